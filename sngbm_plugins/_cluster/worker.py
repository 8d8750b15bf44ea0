"""What each worker of a cluster runs, whichever launcher started it."""

import hashlib
import socket
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from ipaddress import ip_address
from typing import Any

import numpy as np
from xgboost import collective
from xgboost.tracker import RabitTracker

from .._arrays import Array
from .._collective import ALONE, Collective
from .._data.schema import Schema
from .._data.targets import Targets
from .._model.file import to_bytes
from .._model.model import Model
from .._training.data import DataSet, TrainingData
from .._training.fit import fit_model
from .._training.settings import Settings
from .._training.user_splits import is_simple

# A worker that hears nothing from the others for this long fails the fit.
TIMEOUT_SECONDS = 600


def refuse_given_mean(settings: Settings) -> None:
    if reason := settings.config.by_backend:
        raise ValueError(
            f"A cluster trains the mean in lockstep, which {reason} rules out. Train it with the "
            "backend's own estimator, and wrap that in SNGBMRegressor(FrozenEstimator(...))."
        )


@dataclass(frozen=True)
class Job:
    """The part of a fit that is the same on every worker."""

    schema: Schema
    settings: Settings
    # The constructor arguments of the local estimator that the model becomes.
    arguments: dict[str, Any]
    eval_names: Sequence[str]
    workers: int

    def __post_init__(self) -> None:
        refuse_given_mean(self.settings)
        if not is_simple(self.settings.cv):
            raise ValueError("On a cluster, cv must be 'auto', 'off', a fold count or a share.")
        if self.settings.config.stopping is not None and not self.eval_names:
            raise ValueError("early_stopping_rounds needs validation rows, but none were given.")
        if self.settings.config.callbacks:
            raise ValueError("callbacks would run on each worker apart, so a cluster refuses them.")


@dataclass(frozen=True)
class Shard:
    """One worker's rows of one data set. `groups` holds a 64-bit hash of each row's group."""

    X: Array
    targets: Targets
    groups: Array | None = None

    def padded(self) -> "Shard":
        """The backends need a row on every worker, so an empty shard gets one of weight 0."""
        if len(self.X):
            return self
        targets = Targets(
            np.ones(1),
            np.zeros(1),
            {name: np.zeros(1) for name in self.targets.offsets},
            None if self.targets.censoring is None else np.zeros(1),
        )
        groups = None if self.groups is None else np.zeros(1, np.uint64)
        return Shard(np.full((1, self.X.shape[1]), np.nan, self.X.dtype), targets, groups)


@dataclass(frozen=True)
class Outcome:
    """The saved model, and the warnings that the user would otherwise never see."""

    model: bytes
    warnings: list[str]

    def announce(self) -> None:
        for message in self.warnings:
            warnings.warn(message, stacklevel=3)


def reachable_address(host: str, peers: Sequence[str]) -> str:
    """This host's address for the others. Debian resolves a host's own name to loopback."""
    own, others = socket.gethostbyname(host), map(socket.gethostbyname, peers)
    remote = next((peer for peer in others if not ip_address(peer).is_loopback), None)
    if remote is None or not ip_address(own).is_loopback:
        return own
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        # This picks a route, and sends nothing.
        probe.connect((remote, 1))
        return str(probe.getsockname()[0])


@contextmanager
def tracker(host: str, workers: int) -> Iterator[dict[str, Any]]:
    """Start XGBoost's tracker, and give the arguments with which workers join it."""
    server = RabitTracker(n_workers=workers, host_ip=host, sortby="task")
    server.start()
    yield dict(server.worker_args())
    server.wait_for()
    server.free()


@contextmanager
def joined(tracker_args: dict[str, Any], rank: int, size: int, host: str) -> Iterator[Collective]:
    """Join the other workers. XGBoost's collective carries the sums for both backends."""
    if size == 1:
        yield ALONE
        return
    # Ranks follow the task ids sorted as text.
    collective.init(**tracker_args, dmlc_task_id=f"{rank:06d}", dmlc_timeout=TIMEOUT_SECONDS)
    yield Collective(_allreduce, collective.get_rank(), size, host)
    # Not after an error: the goodbye waits for peers, and the launcher ends this process anyway.
    collective.finalize()


def _allreduce(values: Array) -> Array:
    return collective.allreduce(values, collective.Op.SUM)


def train_shard(
    job: Job, train: Shard, evals: Sequence[Shard], threads: int, workers: Collective
) -> Outcome | None:
    """Fit with the other workers. The first of them returns the model."""
    train, evals = train.padded(), [shard.padded() for shard in evals]
    config = job.settings.config
    held = {n: DataSet(s.X, s.targets) for n, s in zip(job.eval_names, evals, strict=True)}
    data = TrainingData(job.schema, DataSet(train.X, train.targets), train.groups, held)
    settings = replace(job.settings, config=replace(config, threads=threads), verbose=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model = fit_model(data, settings, workers)
    _check_agreement(model, train.X, workers)
    if workers.rank > 0:
        return None
    messages = list(dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning))
    return Outcome(to_bytes(replace(model, threads=config.threads), job.arguments), messages)


def _check_agreement(model: Model, X: Array, workers: Collective) -> None:
    """A broken network makes workers grow different trees without any error of its own."""
    digest, probe = hashlib.sha256(), workers.gather(X[:20])
    for parameter in model.parameters.values():
        # Not the model's text: under voting, that holds each worker's own value for the root.
        for values in (*parameter.forest.splits_and_gains(), parameter.trees(probe)):
            digest.update(values.tobytes())
    digests = workers.gather(np.frombuffer(digest.digest(), np.uint8)[None, :])
    if (digests != digests[0]).any():
        raise RuntimeError("The workers ended with different trees, so the model is discarded.")
