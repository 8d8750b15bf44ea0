"""The input of calibration."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Raw, dot
from .._data.targets import Targets

# More rows than this would slow calibration without changing it.
CALIBRATION_ROWS = 100_000


@dataclass(frozen=True)
class Unseen:
    """Rows that the model did not learn from, with its outputs on them before any offset."""

    targets: Targets
    outputs: Raw
    # A label that the rows of a group share.
    groups: Array | None = None
    # The first parameter's output from another model that has not seen the row either, or NaN.
    second_output: Array | None = None
    # The share of the variance between two such models that the served model is free of.
    averaged_out: float = 0.0

    def independent_rows(self, size: Array) -> float:
        """How many independent rows would tell as much about the errors' `size` (NaN: no row)."""
        rows = np.isfinite(size)
        weight = self.targets.weight[rows]
        if not rows.any():
            return 0.0
        count = weight.sum() ** 2 / dot(weight, weight)
        deviation = weight * (size[rows] - np.average(size[rows], weights=weight))
        if self.groups is None or not deviation.any():
            return float(count)
        by_group = np.bincount(np.unique(self.groups[rows], return_inverse=True)[1], deviation)
        return float(count / max(dot(by_group, by_group) / dot(deviation, deviation), 1))
