"""The normal family, whose error shape calibration may bend."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from .._arrays import Array, Raw, dot, take
from .._calibration.shape import fit_shape
from .._collective import Collective
from .._distributions.warped_normal import LOG_SQRT_2PI, WarpedNormal
from .._losses.outliers import winsorise
from .base import Family, Line, Unseen
from .censored import Censored
from .location_scale import MIN_SIGMA, LocationScale, for_the_average

# Under `robust`, psi learns from GAIN / 2 * log(1 + z^2 / KNEE) in place of z^2 / 2, so no row's
# gradient exceeds GAIN. GAIN makes the best psi log(sigma) when the errors are Normal, and
# CURVATURE is that loss's expected second derivative there.
KNEE = 5.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(100)
GAIN = float(1 / np.average(_NODES**2 / (KNEE + _NODES**2), weights=_WEIGHTS))
CURVATURE = float(
    np.average(2 * GAIN * KNEE * (_NODES / (KNEE + _NODES**2)) ** 2, weights=_WEIGHTS)
)


@dataclass(frozen=True)
class Normal(LocationScale):
    """y ~ N(mu, exp(psi)^2). The natural gradient is (mu - y, (1 - z^2) / 2)."""

    name: ClassVar[str] = "normal"
    least_squares: ClassVar[bool] = True

    knots: tuple[float, ...] = field(default=(-1.0, 1.0), kw_only=True, repr=False)
    values: tuple[float, ...] = field(default=(-1.0, 1.0), kw_only=True, repr=False)
    robust: bool = field(default=False, kw_only=True, repr=False)

    @property
    def error_shape(self) -> WarpedNormal:
        return WarpedNormal(self.knots, self.values)

    def censored(self) -> Family:
        return Censored(type(self)())

    def prepare(
        self, y: Array, weight: Array, offsets: Raw, workers: Collective, robust: bool
    ) -> tuple[Family, Array]:
        return LocationScale.prepare(
            replace(self, robust=robust), y, weight, offsets, workers, robust
        )

    def start(self, y: Array, weight: Array, offsets: Raw, workers: Collective) -> dict[str, float]:
        free = y - offsets.get("mu", 0.0)
        mean = workers.mean(free, weight)
        variance = workers.mean(((free - mean) * np.exp(-offsets.get("psi", 0.0))) ** 2, weight)
        rows = max(workers.count(weight > 0), 2)
        variance = max(variance * rows / (rows - 1), (MIN_SIGMA * self.unit) ** 2)
        return {"mu": mean, "psi": float(np.log(variance) / 2)}

    def nll(self, raw: Raw, y: Array) -> Array:
        z2 = self.squared_error(raw, y)
        misfit = GAIN * np.log1p(z2 / KNEE) if self.robust else z2
        return raw["psi"] + misfit / 2 + LOG_SQRT_2PI

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        z2 = self.squared_error(raw, y)
        if name == "psi":
            return 1 - GAIN * z2 / (KNEE + z2) if self.robust else 1 - z2
        damping = GAIN / (KNEE + z2) if self.robust else 1.0
        return damping * (raw["mu"] - y) * np.exp(-2 * raw["psi"])

    def fisher(self, name: str, raw: Raw) -> Array:
        if name == "mu":
            return np.exp(-2 * raw["psi"])
        return np.array(CURVATURE if self.robust else 2.0)

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        if name == "mu":
            return raw["mu"] - y, None
        natural = self.gradient(name, raw, y)
        natural /= float(self.fisher(name, raw))
        return natural, None

    def max_tail_slope(self, sigma: Array) -> float:
        """How steep the upper tail of errors with a mean square of 1 may be."""
        return np.inf

    def calibrate(self, unseen: Unseen, shape: bool) -> tuple[Self, dict[str, Line]]:
        """Refit psi's line with the robust loss, then its level and the shape from the errors."""
        _, lines = Family.calibrate(replace(self, robust=True), unseen, shape)
        raw = self.calibrated(unseen, lines)
        lines = for_the_average(lines, unseen, raw, unseen.y - raw["mu"])
        rows = self.informative("psi", unseen.y)
        independent = unseen.independent_rows(np.abs(unseen.y - raw["mu"]) * np.exp(-raw["psi"]))
        if not rows.any():
            return self, lines
        raw, y, weight = take(raw, rows), unseen.y[rows], unseen.weight[rows]
        z = winsorise(np.copysign(np.sqrt(self.squared_error(raw, y)), y - raw["mu"]))
        scale = np.sqrt(dot(weight, z * z) / weight.sum())
        fitted = WarpedNormal()
        if shape:
            steepest = self.max_tail_slope(scale * np.exp(raw["psi"]))
            fitted = fit_shape(z / scale, weight, independent, steepest)
        lines["psi"] = lines["psi"].shifted(np.log(scale * fitted.std()))
        knots, values = tuple(fitted.knots.tolist()), tuple((fitted.values / fitted.std()).tolist())
        return replace(self, knots=knots, values=values, robust=False), lines
