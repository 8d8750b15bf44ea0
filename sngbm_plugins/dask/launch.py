"""Run one pinned task on each worker, and end them all on the first failure."""

import os
import pickle
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle
from distributed import Client, Semaphore, Variable, get_worker, wait
from distributed.comm import get_address_host

from .._cluster.worker import Job, Outcome, reachable_address, tracker
from .parts import Part, outline, to_shard

POLL_SECONDS = 0.2
MEETING_SECONDS = 600


def launch(client: Client, job: Job, train: list[Any], evals: list[list[Any]]) -> Outcome:
    data_sets = [train, *evals]
    wait([part for parts in data_sets for part in parts])
    outlines = client.gather([client.submit(outline, parts[0]) for parts in data_sets])
    holders = client.who_has(train)
    held = [address for addresses in holders.values() for address in addresses]
    addresses = sorted(client.nthreads(), key=lambda a: (-held.count(a), a))[: job.workers]
    shares = [_share_out(client, parts, addresses) for parts in data_sets]
    name = f"sngbm-{uuid.uuid4().hex}"
    # A semaphore is leased, so it frees itself if this process is killed. The workers' are taken
    # in order, or two fits could each hold one that the other is waiting for.
    with client.as_current(), ExitStack() as leases:
        for address in sorted(addresses):
            leases.enter_context(Semaphore(name=f"sngbm-{address}"))
        wanted = Semaphore(name=name)
        leases.callback(wanted.close)
        leases.enter_context(wanted)
        return _run_everywhere(client, job, outlines, shares, addresses, name)


def _run_everywhere(
    client: Client,
    job: Job,
    outlines: list[Part],
    shares: list[dict[str, list[Any]]],
    addresses: list[str],
    name: str,
) -> Outcome:
    """The tasks run for as long as the semaphore of this `name` is held."""
    futures = [
        client.submit(
            _run_worker,
            # As bytes, or Dask would walk the dataclasses and rebuild them.
            cloudpickle.dumps((job, outlines)),
            rank,
            name,
            [share[address] for share in shares],
            workers=[address],
            key=f"{name}-{rank}",
        )
        for rank, address in enumerate(addresses)
    ]
    try:
        while not all(future.status == "finished" for future in futures):
            if failed := [f for f in futures if f.status in ("error", "cancelled")]:
                failed[0].result()
            # The task of a lost worker stays pending for ever.
            if lost := set(addresses) - set(client.nthreads()):
                raise RuntimeError(f"Training failed: the worker(s) {sorted(lost)} were lost.")
            time.sleep(POLL_SECONDS)
        outcome = futures[0].result()
        assert outcome is not None
        return outcome
    except BaseException:
        client.cancel(futures)
        raise


def _share_out(client: Client, parts: list[Any], addresses: list[str]) -> dict[str, list[Any]]:
    """Leave each partition where it is, unless that worker already has its share."""
    holders = client.who_has(parts)
    shares: dict[str, list[Any]] = {address: [] for address in addresses}
    left: list[Any] = []
    for part in parts:
        room = [
            a
            for a in holders[part.key]
            if a in shares and len(shares[a]) < len(parts) // len(shares)
        ]
        (shares[room[0]] if room else left).append(part)
    for part in left:
        min(shares.values(), key=len).append(part)
    return shares


def _run_worker(
    description: bytes, rank: int, name: str, data_sets: Sequence[Sequence[Part]]
) -> Outcome | None:
    job, outlines = pickle.loads(description)
    shards = [to_shard(parts, job, like) for parts, like in zip(data_sets, outlines, strict=True)]
    worker = get_worker()
    in_process = worker.address.startswith("inproc")
    host = (
        "127.0.0.1"
        if in_process
        else reachable_address(
            get_address_host(worker.address), [get_address_host(worker.scheduler.address)]
        )
    )
    # As n_jobs counts a machine's cores, but over this worker's threads.
    jobs = job.settings.config.threads or -1
    threads = jobs if jobs > 0 else max(worker.state.nthreads + 1 + jobs, 1)
    meeting, wanted = Variable(f"{name}-tracker"), Semaphore(name=name)
    with ExitStack() as stack:
        if rank == 0 and job.workers > 1:
            meeting.set(stack.enter_context(tracker(host, job.workers)))
            stack.callback(meeting.delete)
        tracker_args = _meet(meeting, wanted) if job.workers > 1 else {}
        return _in_child((job, shards, threads, tracker_args, rank, host), threads, wanted)


def _meet(meeting: Variable, wanted: Semaphore) -> dict[str, Any]:
    deadline = time.monotonic() + MEETING_SECONDS
    while wanted.get_value() and time.monotonic() < deadline:
        with suppress(TimeoutError):
            return dict(meeting.get(timeout=1))
    raise TimeoutError("The first worker did not start its part of the fit.")


def _in_child(work: Any, threads: int, wanted: Semaphore) -> Outcome | None:
    """Train in a process that can be ended: LightGBM aborts or spins when a peer is lost."""
    command = [sys.executable, "-m", "sngbm_plugins._cluster.child", str(os.getpid())]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    # Dask sets this to 1, and XGBoost takes it for a limit.
    environment["OMP_NUM_THREADS"] = str(threads)
    # With Dask's setting, every round would hand its arrays back to the system and ask again.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child,
        ThreadPoolExecutor(1) as reader,
    ):
        reply = reader.submit(child.communicate, cloudpickle.dumps(work))
        try:
            while not reply.done() and wanted.get_value():
                with suppress(TimeoutError):
                    reply.result(POLL_SECONDS)
        finally:
            child.kill()
    if not (output := reply.result()[0]):
        raise RuntimeError(f"A training process ended with code {child.returncode} and no model.")
    result: Outcome | BaseException | None = pickle.loads(output)
    if isinstance(result, BaseException):
        raise result
    return result
