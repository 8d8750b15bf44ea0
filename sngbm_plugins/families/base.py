"""What a family must supply, and what is derived from that."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize

from .._arrays import Array, Raw, dot, take
from .._collective import Collective
from .._distributions.predictive import Predictive
from .._losses.outliers import tame_wild_targets

FAMILIES: dict[str, type["Family"]] = {}
# One row's natural gradient is capped here, or a few outliers would decide whole leaves.
GRADIENT_LIMIT = 12.0
MAX_SLOPE = 4.0
# An intercept stops short of where all rows together say less about it than this.
MIN_INFORMATION = 0.25


@dataclass(frozen=True)
class Unseen:
    """Rows that the boosters did not learn from, with the boosters' outputs on them."""

    y: Array
    weight: Array
    trees: Raw
    offsets: Raw
    # The first parameter from a second fold that is also blind to the row, or NaN.
    second_opinion: Array | None = None
    # The share of the variance between boosters that averaging them removes.
    averaged_out: float = 0.0
    # A label that the rows of a group share.
    groups: Array | None = None

    def independent_rows(self, size: Array) -> float:
        """How many independent rows would tell as much about the errors' `size` (NaN: no row)."""
        rows = np.isfinite(size)
        weight = self.weight[rows]
        if not rows.any():
            return 0.0
        count = weight.sum() ** 2 / dot(weight, weight)
        deviation = weight * (size[rows] - np.average(size[rows], weights=weight))
        if self.groups is None or not deviation.any():
            return float(count)
        by_group = np.bincount(np.unique(self.groups[rows], return_inverse=True)[1], deviation)
        return float(count / max(dot(by_group, by_group) / dot(deviation, deviation), 1))


class Line(NamedTuple):
    """raw = intercept + slope * trees + offset."""

    intercept: float = 0.0
    slope: float = 1.0

    def shifted(self, amount: float) -> "Line":
        return Line(self.intercept + float(amount), self.slope)


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood with one booster for each parameter.

    A subclass sets `name` and `parameters`, and supplies `nll`, `gradient`, `fisher` and
    `distribution`. Its dataclass fields are saved with the model, so they must suit JSON.
    """

    name: ClassVar[str]
    # The user's estimator configures the first. The others get modest trees, and can rest.
    parameters: ClassVar[tuple[str, ...]] = ("mu", "psi")
    # These learn only from rows that the first parameter's booster has not seen.
    from_unseen: ClassVar[tuple[str, ...]] = ("psi",)
    # The losses that a wrapped config may name.
    objectives: ClassVar[tuple[str, ...]] = ("squared_error",)
    # The first parameter's loss is a parabola, and its natural gradient ignores the others.
    least_squares: ClassVar[bool] = False
    support: ClassVar[str] = "any finite target"

    # The size of the first parameter's natural gradient, which its booster sees as 1.
    unit: float = field(default=1.0, kw_only=True, repr=False)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @abstractmethod
    def nll(self, raw: Raw, y: Array) -> Array:
        """Each row's negative log-likelihood."""

    @abstractmethod
    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        """The derivative of `nll` by one parameter."""

    @abstractmethod
    def fisher(self, name: str, raw: Raw) -> Array:
        """That parameter's entry on the diagonal of the Fisher matrix."""

    @abstractmethod
    def distribution(self, params: Raw) -> Predictive:
        """The distribution that these booster outputs stand for."""

    @property
    def error_shape(self) -> Any:
        """The distribution of (y - mu) / sigma, for families that have one."""
        raise AttributeError(f"The {self.name} family has no error shape.")

    def in_support(self, y: Array) -> Array:
        """Which targets the family can describe."""
        return np.ones(len(y), dtype=bool)

    def encode(self, y: Array) -> Array:
        """The target as `nll` and `gradient` take it."""
        return y

    def censored(self) -> "Family":
        """The variant whose targets are (value, censoring) pairs."""
        raise ValueError(f"censoring needs the normal or lognormal family, not {self.name}.")

    def predicting(self) -> "Family":
        """The family that the finished model keeps."""
        return self

    def link(self, base_score: float) -> float:
        """The first parameter's raw value for a config's `base_score`."""
        return base_score

    def informative(self, name: str, y: Array) -> Array:
        """Which rows say anything about this parameter."""
        return np.ones(len(y), dtype=bool)

    def prepare(
        self, y: Array, weight: Array, offsets: Raw, workers: Collective, robust: bool
    ) -> tuple["Family", Array]:
        """The family to train with and its targets. `robust` permits guards against outliers."""
        # With an exposure, a far larger target may be just what is expected.
        wild_stands_out = robust and self.parameters[0] not in offsets
        return self, tame_wild_targets(y, weight, workers) if wild_stands_out else y

    def guess(self, y: Array, weight: Array, workers: Collective) -> dict[str, float]:
        """Where the search for the start values begins."""
        return dict.fromkeys(self.parameters, 0.0)

    def start(self, y: Array, weight: Array, offsets: Raw, workers: Collective) -> dict[str, float]:
        """The constants that fit best, by Fisher scoring."""
        start = self.guess(y, weight, workers)
        raw = {}
        for name in self.parameters:
            offset = offsets.get(name, np.zeros(len(y)))
            start[name] -= workers.mean(offset, weight)
            raw[name] = start[name] + offset
        for _ in range(50):
            largest = 0.0
            for name in self.parameters:
                shift = self.intercept_step(name, raw, y, weight, workers)
                start[name] += shift
                raw[name] += shift
                largest = max(largest, abs(shift) / self.unit_of(name))
            if largest < 1e-5:
                break
        return start

    def unit_of(self, name: str) -> float:
        return self.unit if name == self.parameters[0] else 1.0

    def intercept_step(
        self, name: str, raw: Raw, y: Array, weight: Array, workers: Collective
    ) -> float:
        """One step of Fisher scoring on a constant added to this parameter."""
        slope, curvature, mass, rows = workers.sum(
            [
                dot(weight, self.gradient(name, raw, y)),
                (weight * self.fisher(name, raw)).sum(),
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
            after = workers.sum((weight * self.fisher(name, {**raw, name: raw[name] + step})).sum())
            return step if after >= curvature else 0.0
        return step

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        """The gradient and hessian (None for 1) that a tree fits, before sample weights.

        By default the natural gradient. Where rows differ widely in information, return the
        plain gradient and the Fisher information, so that a leaf weighs its rows by it.
        """
        natural = self.gradient(name, raw, y) / self.fisher(name, raw)
        if name == self.parameters[0]:
            return natural, None
        return np.clip(natural, -GRADIENT_LIMIT, GRADIENT_LIMIT), None

    def calibrate(self, unseen: Unseen, shape: bool) -> tuple[Self, dict[str, Line]]:
        """Refit an intercept and a slope for each parameter but the first."""
        lines: dict[str, Line] = {}
        for name in self.parameters[1:]:
            lines[name] = self._fit_line(name, unseen, self.calibrated(unseen, lines))
        return self, lines

    def calibrated(self, unseen: Unseen, lines: dict[str, Line]) -> dict[str, Array]:
        """The raw values on the unseen rows, once `lines` apply."""
        raw = {}
        for name, trees in unseen.trees.items():
            intercept, slope = lines.get(name, Line())
            raw[name] = intercept + slope * trees + unseen.offsets[name]
        return raw

    def _fit_line(self, name: str, unseen: Unseen, raw: Raw) -> Line:
        rows = self.informative(name, unseen.y)
        if not rows.any():
            return Line()
        raw, y, weight = take(raw, rows), unseen.y[rows], unseen.weight[rows]
        weight = weight / weight.sum()
        centre = dot(weight, unseen.trees[name][rows])
        spread = unseen.trees[name][rows] - centre
        before = self.nll(raw, y)

        def objective(change: Array) -> tuple[float, Array]:
            moved = {**raw, name: raw[name] + change[0] + change[1] * spread}
            gradient = weight * self.gradient(name, moved, y)
            # A weak prior keeps the slope near 1 where a few rows cannot settle it.
            prior = change[1] / len(y)
            loss = dot(weight, self.nll(moved, y) - before) + prior * change[1] / 2
            return loss, np.array([gradient.sum(), dot(gradient, spread) + prior])

        bounds = [(-30.0, 30.0), (-1.0, MAX_SLOPE - 1)]
        shift, extra = optimize.minimize(objective, [0, 0], jac=True, bounds=bounds).x
        return Line(float(shift - extra * centre), float(1 + extra))


def as_family(distribution: "str | Family") -> Family:
    """The family that a `distribution` argument stands for."""
    if isinstance(distribution, Family):
        return distribution
    if not isinstance(distribution, str) or distribution not in FAMILIES:
        raise ValueError(
            f"Unknown distribution {distribution!r}. Use a Family or one of {sorted(FAMILIES)}."
        )
    return FAMILIES[distribution]()
