"""What the families of the form y = mu + exp(psi) * error have in common."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._arrays import Array, Raw, dot
from .._collective import Collective
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from .._losses.outliers import tame_wild_targets
from .base import Family, Line, Unseen

# The smallest sigma, in units of the target's spread. Float32 trees resolve little less.
MIN_SIGMA = 1e-5


class LocationScalePredictive(Predictive):
    """mu + exp(psi) * Z, where Z follows `shape` and has mean 0 and variance 1."""

    def __init__(self, params: Raw, shape: Any) -> None:
        super().__init__(params)
        self.shape = shape

    def _standardise(self, y: ArrayLike) -> Array:
        return (np.asarray(y, dtype=float) - self.params["mu"]) / self.std()

    def mean(self) -> Array:
        return self.params["mu"].copy()

    def std(self) -> Array:
        return np.exp(self.params["psi"])

    def logpdf(self, y: ArrayLike) -> Array:
        return self.shape.logpdf(self._standardise(y)) - self.params["psi"]

    def cdf(self, y: ArrayLike) -> Array:
        return self.shape.cdf(self._standardise(y))

    def sf(self, y: ArrayLike) -> Array:
        return self.shape.sf(self._standardise(y))

    def ppf(self, q: ArrayLike) -> Array:
        return self.params["mu"] + self.std() * self.shape.ppf(q)

    def crps(self, y: ArrayLike) -> Array:
        if isinstance(self.shape, WarpedNormal):
            return self.std() * self.shape.crps(self._standardise(y))
        return super().crps(y)


@dataclass(frozen=True)
class LocationScale(Family):
    """mu is the mean and psi the log of the standard deviation."""

    def distribution(self, params: Raw) -> Predictive:
        return LocationScalePredictive(params, self.error_shape)

    def prepare(
        self, y: Array, weight: Array, offsets: Raw, workers: Collective, robust: bool
    ) -> tuple[Family, Array]:
        free = y - offsets["mu"] if "mu" in offsets else y
        if robust and (tamed := tame_wild_targets(free, weight, workers)) is not free:
            y = np.where(tamed == free, y, tamed + offsets.get("mu", 0.0))
            free = tamed
        centre = workers.mean(free, weight)
        spread = workers.mean(np.abs(free - centre), weight)
        # A constant target has no spread but rounding, so its size stands in.
        constant = spread <= 1e-13 * abs(centre)
        return replace(self, unit=(1e-3 * abs(centre) or 1e-3) if constant else spread), y

    def guess(self, y: Array, weight: Array, workers: Collective) -> dict[str, float]:
        return {"mu": workers.mean(y, weight), "psi": float(np.log(self.unit))}

    def calibrate(self, unseen: Unseen, shape: bool) -> tuple[Self, dict[str, Line]]:
        _, lines = super().calibrate(unseen, shape)
        raw = self.calibrated(unseen, lines)
        return self, for_the_average(lines, unseen, raw, unseen.y - raw["mu"])

    def squared_error(self, raw: Raw, y: Array) -> Array:
        """z^2, with a floor under the error so that an exact fit cannot drive sigma to 0."""
        error = raw["mu"] - y
        error *= error
        error += (MIN_SIGMA * self.unit) ** 2
        error *= np.exp(-2 * raw["psi"])
        return error


def for_the_average(
    lines: dict[str, Line], unseen: Unseen, raw: Raw, error: Array
) -> dict[str, Line]:
    """Move psi from one fold's errors on these rows to the whole model's errors on new rows."""
    sigma = np.exp(raw["psi"])
    margin = _small_sample_margin(unseen.independent_rows(np.abs(error) / sigma))
    level = np.log(_averaging_gain(unseen, raw["mu"], error, sigma) * margin)
    return {**lines, "psi": lines["psi"].shifted(level)}


def _averaging_gain(unseen: Unseen, first: Array, error: Array, sigma: Array) -> float:
    """The error of the boosters' average, as a share of one fold's error.

    Averaging removes most of the variance between boosters from the squared error. That variance
    comes from the rows that two folds both left out; absolute values keep it robust.
    """
    if unseen.second_opinion is None:
        return 1.0
    rows = np.isfinite(unseen.second_opinion) & np.isfinite(error)
    if rows.sum() < 10:
        return 1.0
    scaled = unseen.weight[rows] / sigma[rows]
    gap = unseen.second_opinion[rows] - first[rows]
    own, other = dot(scaled, np.abs(error[rows])), dot(scaled, np.abs(error[rows] - gap))
    # A second fold that errs much less has seen related rows, and the gap is then no noise.
    if other <= 0.7 * own:
        return 1.0
    between = (dot(scaled, np.abs(gap)) / ((own + other) / 2)) ** 2 / 2
    return float(np.sqrt(1 - min(between, 0.5) * unseen.averaged_out))


def _small_sample_margin(rows: float) -> float:
    """How much wider a 90% interval must be because its centre and scale rest on few rows."""
    rows = max(rows, 2)
    widening = stats.t.ppf(0.95, rows - 1) / stats.norm.ppf(0.95)
    return float(widening * np.sqrt((rows + 1) / (rows - 1)))
