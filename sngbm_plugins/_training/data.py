"""What a fit learns from, whichever entry point read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._arrays import Array
from .._backends import BACKENDS
from .._backends.config import Config
from .._backends.padding import Padded
from .._backends.protocol import Binned
from .._collective import Collective
from .._data.schema import Schema
from .._data.targets import Targets, check_targets
from ..families import Family


@dataclass(frozen=True)
class DataSet:
    # The encoded features, or None where a native matrix hides them.
    X: Any
    targets: Targets


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    train: DataSet
    # An integer for each row's group, which is the same on every worker.
    groups: Array | None
    evals: Mapping[str, DataSet]
    # The caller's own native matrices, if there are any.
    native: Binned | None = None

    def bin(self, config: Config, workers: Collective) -> Binned:
        X, weight, evals = self.train.X, self.train.targets.weight, self.evals.values()
        binned = self.native or BACKENDS[config.backend].bin_rows(
            X, weight, [rows.X for rows in evals], self.schema, config, workers
        )
        return Padded(binned, len(weight), workers)

    def check(self, family: Family, workers: Collective) -> None:
        check_targets(self.train.targets, family, workers)
        for name, rows in self.evals.items():
            try:
                check_targets(rows.targets, family, workers)
                if set(rows.targets.offsets) != set(self.train.targets.offsets):
                    raise ValueError("It needs the same offsets as the training rows.")
            except ValueError as error:
                raise ValueError(f"In the eval set {name!r}: {error}") from None
