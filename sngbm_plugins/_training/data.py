"""What a fit learns from, whichever entry point read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array
from .._backends import BACKENDS
from .._backends.config import Config
from .._backends.padding import Padded
from .._backends.protocol import Binned
from .._collective import Collective
from .._data.schema import Schema
from .._data.targets import EXPOSURE, Targets, check_targets
from .._model.exposure import Exposure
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
                    raise ValueError("It needs the same offsets and exposure as the training rows.")
            except ValueError as error:
                raise ValueError(f"In the eval set {name!r}: {error}") from None

    def beside_given_mean(self) -> "TrainingData":
        """A given mean has taken in its offset, and the eval sets have served to train it."""
        return replace(
            self, train=DataSet(self.train.X, self.train.targets.without_offset("mu")), evals={}
        )

    def exposed_by(self, logs: Array) -> "TrainingData":
        targets = self.train.targets
        exposed = replace(targets, offsets={**targets.offsets, EXPOSURE: logs})
        return replace(self, train=DataSet(self.train.X, exposed))

    def for_boosting(self, exposure: Exposure, family: Family) -> "TrainingData":
        train, *evals = (
            DataSet(rows.X, exposure.for_boosting(rows.targets, family))
            for rows in (self.train, *self.evals.values())
        )
        return replace(self, train=train, evals=dict(zip(self.evals, evals, strict=True)))

    def seen_in_evals(self, fingerprints: Sequence[Any], workers: Collective) -> dict[str, int]:
        """About how many training rows each eval set holds."""

        def totals(targets: Targets) -> Array:
            y = np.where(targets.weight > 0, targets.y, 0.0)
            return workers.sum([len(y), y.sum(), (y * np.arange(len(y))).sum()])

        seen = {}
        for name, rows in self.evals.items():
            y, counted = rows.targets.y, rows.targets.weight > 0
            # Rows of a few flags leave no fingerprint, but the very same set still shows.
            is_same = np.array_equal(totals(rows.targets), totals(self.train.targets))
            seen[name] = (
                workers.count(counted)
                if is_same
                else max(f.seen(rows.X, y, counted, workers) for f in fingerprints)
            )
        return seen
