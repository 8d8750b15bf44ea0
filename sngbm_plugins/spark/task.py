"""The barrier task: read this partition's rows, meet the other tasks, and train."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import BarrierTaskContext, TaskContext

from .._arrays import Array
from .._cluster.worker import Job, Shard, joined, reachable_address, tracker, train_shard
from .._data.targets import Targets
from .columns import to_matrix
from .resources import on_gpu, task_threads

RESULT_SCHEMA = "position int, model binary, warnings string"
CHUNK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Task:
    job: Job
    # The input's columns other than features.
    row_columns: Sequence[str]

    def run(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context is not None
        train, evals = self._read(batches)
        rank, size = context.partitionId(), self.job.workers
        with ExitStack() as stack:
            host, tracker_args = "127.0.0.1", {}
            if size > 1:
                barrier = BarrierTaskContext.get()
                hosts = [task.address.rsplit(":", 1)[0] for task in barrier.getTaskInfos()]
                host = reachable_address(hosts[rank], hosts)
                mine = stack.enter_context(tracker(host, size)) if rank == 0 else {}
                # This takes a second, so it serves to meet and never to train.
                tracker_args = json.loads(barrier.allGather(json.dumps(mine))[0])
            workers = stack.enter_context(joined(tracker_args, rank, size, host))
            gpus = context.resources().get("gpu")
            job = replace(
                self.job, settings=on_gpu(self.job.settings, gpus.addresses[0] if gpus else rank)
            )
            outcome = train_shard(job, train, evals, task_threads(), workers)
        if outcome is not None:
            for position, chunk in enumerate(chunks(outcome.model)):
                row = [pa.array([position], pa.int32()), [chunk], [json.dumps(outcome.warnings)]]
                yield pa.record_batch(row, names=["position", "model", "warnings"])

    def _read(self, batches: Iterable[pa.RecordBatch]) -> tuple[Shard, list[Shard]]:
        matrices = [to_matrix([], self.job.schema)]
        parts: dict[str, list[Any]] = {name: [np.empty(0, np.int64)] for name in self.row_columns}
        for batch in batches:
            matrices.append(to_matrix(batch, self.job.schema))
            for name, pieces in parts.items():
                pieces.append(batch[name].to_numpy(zero_copy_only=False))
        X, values = np.concatenate(matrices), {n: np.concatenate(v) for n, v in parts.items()}
        del matrices, parts
        # A shuffle delivers rows in any order, and the same call must give the same model.
        order = np.argsort(values["id"], kind="stable")
        if "validation" not in values:
            return _shard(X, values, order), []
        held_out = values["validation"][order].astype(bool)
        return _shard(X, values, order[~held_out]), [_shard(X, values, order[held_out])]


def _shard(X: Array, values: dict[str, Array], rows: Array) -> Shard:
    taken = {name: column[rows] for name, column in values.items()}
    offsets = {n.removeprefix("offset_"): v for n, v in taken.items() if n.startswith("offset_")}
    weight = taken.get("weight", np.ones(len(rows)))
    targets = Targets(
        taken["label"].astype(float), weight.astype(float), offsets, taken.get("censoring")
    )
    return Shard(X[rows], targets, taken.get("group"))


def chunks(data: bytes) -> list[bytes]:
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
