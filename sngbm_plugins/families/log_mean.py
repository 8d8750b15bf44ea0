"""What the families whose mu is the log of the mean have in common."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Raw
from .._collective import Collective
from .base import Family


@dataclass(frozen=True)
class LogMean(Family):
    """The mean is exp(mu), so mu's offset is the log of the exposure."""

    def link(self, base_score: float) -> float:
        if base_score <= 0:
            raise ValueError(f"The {self.name} family's mean cannot start at {base_score}.")
        return float(np.log(base_score))

    def guess(self, y: Array, weight: Array, workers: Collective) -> dict[str, float]:
        mean = workers.mean(y, weight) or 1 / workers.count(weight > 0)
        return {**super().guess(y, weight, workers), "mu": float(np.log(mean))}

    def row_weight(self, raw: Raw, mean: Array) -> Array:
        """mu's gradient is this times (1 - y / mean)."""
        return np.ones_like(mean)

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        """A leaf takes the natural step, damped to 2 (r - 1) / (r + 1) for r = y / mean.

        That is within 4% of log r for r from 1/2 to 2, and cannot overshoot as r - 1 does.
        """
        if name != "mu":
            return super().tree_targets(name, raw, y)
        mean = np.exp(raw["mu"])
        weight, ratio = self.row_weight(raw, mean), y / mean
        return weight * (1 - ratio), weight * (1 + ratio) / 2
