"""The loss of any family, and that of the families whose mu is the log of the mean."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._arrays import Array, Raw, dot
from .._collective import Collective
from .._data.targets import Targets
from ..families import Family, Gamma

# One row's natural gradient for a spread is capped at that of an error of five sigmas, or a few
# outliers would decide whole leaves.
GRADIENT_LIMIT = 12.0
# An intercept stops short of where all rows together say less about it than this.
MIN_INFORMATION = 0.25
# Among the parameters: the first one, from a booster that has not seen the row.
OUT_OF_FOLD = "out_of_fold"


@dataclass(frozen=True)
class Loss:
    """The family's likelihood as it is."""

    family: Family
    # The size of the first parameter's natural gradient.
    unit: float = 1.0
    # The first parameter's loss is a parabola, and its natural gradient ignores the others.
    least_squares: ClassVar[bool] = False
    # The first parameter's `tree_targets` fill in outcomes, for which they need OUT_OF_FOLD.
    imputes: ClassVar[bool] = False

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.family.parameters

    def unit_of(self, name: str) -> float:
        return self.unit if name == self.parameters[0] else 1.0

    def value(self, raw: Raw, y: Array) -> Array:
        return self.family.nll(raw, y)

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        return self.family.gradient(name, raw, y)

    def curvature(self, name: str, raw: Raw) -> Array:
        """The expected second derivative, which for a likelihood is the Fisher information."""
        return self.family.fisher(name, raw)

    def informative(self, name: str, y: Array) -> Array:
        """Which rows say anything about this parameter."""
        return np.ones(len(y), dtype=bool)

    def link(self, base_score: float) -> float:
        """The first parameter's raw value for a config's `base_score`."""
        return base_score

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        """The gradient and hessian (None for 1) that a tree fits, before sample weights."""
        natural = self.gradient(name, raw, y) / self.curvature(name, raw)
        if name == self.parameters[0]:
            return natural, None
        return np.clip(natural, -GRADIENT_LIMIT, GRADIENT_LIMIT), None

    def first_guess(self, targets: Targets, workers: Collective) -> dict[str, float]:
        return dict.fromkeys(self.parameters, 0.0)

    def start(self, targets: Targets, workers: Collective) -> dict[str, float]:
        """The constants that fit best beside the offsets, by Fisher scoring."""
        start, raw = self.first_guess(targets, workers), {}
        for name in self.parameters:
            offset = targets.offsets.get(name, np.zeros(len(targets)))
            start[name] -= workers.mean(offset, targets.weight)
            raw[name] = start[name] + offset
        for _ in range(50):
            largest = 0.0
            for name in self.parameters:
                shift = self.intercept_step(name, raw, targets, workers)
                start[name] += shift
                raw[name] += shift
                largest = max(largest, abs(shift) / self.unit_of(name))
            if largest < 1e-5:
                break
        return start

    def intercept_step(self, name: str, raw: Raw, targets: Targets, workers: Collective) -> float:
        """One step of Fisher scoring on a constant added to this parameter."""
        weight = targets.weight
        slope, curvature, mass, rows = workers.sum(
            [
                dot(weight, self.gradient(name, raw, targets.y)),
                (weight * self.curvature(name, raw)).sum(),
                weight.sum(),
                float(np.count_nonzero(weight)),
            ]
        )
        if not curvature > 0:
            return 0.0
        unit = self.unit_of(name)
        step = float(np.clip(-slope / curvature, -unit, unit))
        if curvature * unit**2 * rows < MIN_INFORMATION * mass:
            # With no zeros or no excess variance, say, the best intercept lies at infinity.
            moved = {**raw, name: raw[name] + step}
            after = workers.sum((weight * self.curvature(name, moved)).sum())
            return step if after >= curvature else 0.0
        return step


@dataclass(frozen=True)
class LogMeanLoss(Loss):
    """For the gamma and count families. Leaves weigh rows by their information."""

    def link(self, base_score: float) -> float:
        if base_score <= 0:
            raise ValueError(f"The {self.family.name} family's mean cannot start at {base_score}.")
        return float(np.log(base_score))

    def first_guess(self, targets: Targets, workers: Collective) -> dict[str, float]:
        mean = workers.mean(targets.y, targets.weight) or 1 / workers.count(targets.weight > 0)
        return {**super().first_guess(targets, workers), "mu": float(np.log(mean))}

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        is_gamma = isinstance(self.family, Gamma)
        if name == "mu":
            # A leaf takes the natural step, damped to 2 (r - 1) / (r + 1) for r = y / mean. That
            # is within 4% of log r for r from 1/2 to 2, and cannot overshoot as r - 1 does.
            weight, ratio = 1.0 if is_gamma else self.curvature(name, raw), y / np.exp(raw["mu"])
            return weight * (1 - ratio), weight * (1 + ratio) / 2
        if is_gamma:
            return super().tree_targets(name, raw, y)
        # A count with a small mean says little about psi.
        limit = 2 * GRADIENT_LIMIT
        return np.clip(self.gradient(name, raw, y), -limit, limit), self.curvature(name, raw)
