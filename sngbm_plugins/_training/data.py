"""What a fit learns from, whichever entry point read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._backends.config import Config
from .._backends.protocol import Binned
from .._collective import Collective
from .._data.schema import Schema
from .._data.targets import Targets, check_targets
from ..families import Family
from .resume import Earlier


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    targets: Targets
    # An integer for each row's group, which is the same on every worker.
    groups: Array | None
    evals: Mapping[str, Targets]
    # Bins the features of the training rows and the eval sets.
    bin: Callable[[Config], Binned]
    earlier: Earlier | None = None

    def check(self, family: Family, workers: Collective) -> None:
        check_targets(self.targets, family, workers)
        for name, targets in self.evals.items():
            try:
                check_targets(targets, family, workers)
                if set(targets.offsets) != set(self.targets.offsets):
                    raise ValueError("It needs the same offsets as the training rows.")
            except ValueError as error:
                raise ValueError(f"In the eval set {name!r}: {error}") from None

    def held_out(self, workers: Collective) -> list[str]:
        """The eval sets that do not repeat the training rows."""

        def totals(targets: Targets) -> Array:
            y = targets.y[targets.weight > 0]
            return workers.sum([len(y), y.sum()])

        own = totals(self.targets)
        return [n for n, t in self.evals.items() if not np.allclose(totals(t), own, 1e-12, 0)]
