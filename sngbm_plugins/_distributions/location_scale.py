"""A location plus a scale times an error, on the scale of y or of ln y."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Raw, as_floats
from .predictive import Predictive
from .warped_normal import WarpedNormal


class Point(NamedTuple):
    """A value that outcomes may take exactly, such as a point mass or a bound."""

    y: float
    # The same on the scale of mu, and how far from that an outcome still counts as on it.
    on_scale: float
    tolerance: float


def snapped(values: Array, points: tuple[Point, ...]) -> Array:
    """Outcomes on the scale of mu, with those that only rounding parts from a point put on it."""
    for point in points:
        values = np.where(abs(values - point.on_scale) <= point.tolerance, point.on_scale, values)
    return values


class LocationScalePredictive(Predictive):
    """mu + exp(psi) * Z, where Z follows `shape`: a frozen SciPy distribution or a WarpedNormal.

    A shape that all rows share has mean 0 and variance 1.
    """

    def __init__(self, params: Raw, shape: Any) -> None:
        super().__init__(params)
        # Apart from `params`, which show the boosters' outputs whatever is made of them.
        self._mu: Any = self.params.get("mu")
        self._psi: Any = self.params.get("psi")
        self.shape = shape
        self._points: tuple[Point, ...] = ()
        self._bounded = False, False

    @classmethod
    def of_rows(
        cls,
        params: Raw,
        shapes: WarpedNormal,
        points: tuple[Point, ...] = (),
        bounded: tuple[bool, bool] = (False, False),
    ) -> Self:
        """Where each row's shape is that of y itself, or of ln y, and needs no mu or psi.

        On a side that is `bounded`, the last value but one is the bound.
        """
        dist = cls(params, shapes)
        dist._mu = dist._psi = 0 * shapes.values[:, 0]
        dist._points, dist._bounded = points, bounded
        return dist

    def __getitem__(self, rows: Any) -> Self:
        chosen = super().__getitem__(rows)
        chosen.shape = self.shape.take(rows) if self._varies else self.shape
        chosen._mu, chosen._psi = np.atleast_1d(self._mu[rows], self._psi[rows])
        return chosen

    @property
    def _varies(self) -> bool:
        return isinstance(self.shape, WarpedNormal) and self.shape.values.ndim == 2

    @property
    def _sigma(self) -> Array:
        return np.exp(self._psi)

    def _standardise(self, y: ArrayLike) -> Array:
        return (snapped(as_floats(y), self._points) - self._mu) / self._sigma

    def _restore(self, z: Array) -> Array:
        return self._mu + self._sigma * z

    def _log_stretch(self, y: ArrayLike) -> Array:
        """The log of dy / dz."""
        return self._psi

    def mean(self) -> Array:
        return self._mu + (self._sigma * self.shape.mean() if self._varies else 0.0)

    def std(self) -> Array:
        return self._sigma * self.shape.std() if self._varies else self._sigma

    def mass(self, y: ArrayLike) -> Array:
        if not self._varies:
            return super().mass(y)
        return np.exp(self.shape.log_mass(self._standardise(y)))

    def logpdf(self, y: ArrayLike) -> Array:
        z = self._standardise(y)
        density = self.shape.logpdf(z) - self._log_stretch(y)
        if not self._varies:
            return density
        log_mass = self.shape.log_mass(z)
        return np.where(log_mass > -np.inf, log_mass, density)

    def cdf(self, y: ArrayLike) -> Array:
        return self.shape.cdf(self._standardise(y))

    def sf(self, y: ArrayLike) -> Array:
        return self.shape.sf(self._standardise(y))

    def ppf(self, q: ArrayLike) -> Array:
        return self._restore(self.shape.ppf(q))

    def _bounds(self) -> Array:
        if not any(self._bounded):
            return super()._bounds()
        learnt = self._restore(self.shape.values[:, [1, -2]].T)
        return np.where(np.array(self._bounded)[:, None], learnt, super()._bounds())

    def _isf(self, q: Array) -> Array:
        return self._restore(self.shape.isf(q))

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        if not isinstance(self.shape, WarpedNormal):
            return super()._partial_mean(y, upper)
        errors = self._sigma * self.shape.partial_mean(self._standardise(y), upper)
        return self._mu * (self.sf(y) if upper else self.cdf(y)) + errors

    def _half_gap(self) -> Array:
        return self._sigma * self.shape.half_gap()

    def crps(self, y: ArrayLike) -> Array:
        if not isinstance(self.shape, WarpedNormal):
            return super().crps(y)
        return self._distance(np.asarray(y, dtype=float)) - self._half_gap()


class LogNormalPredictive(LocationScalePredictive):
    """exp(mu + exp(psi) * Z), where Z follows a WarpedNormal."""

    def _standardise(self, y: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return super()._standardise(np.log(np.maximum(as_floats(y), 0)))

    def _restore(self, z: Array) -> Array:
        logs = super()._restore(z)
        y = np.exp(logs)
        for point in self._points:
            y = np.where(logs == point.on_scale, point.y, y)
        return y

    def _log_stretch(self, y: ArrayLike) -> Array:
        y = as_floats(y)
        return self._psi + np.log(np.where(y > 0, y, 1.0))

    def mean(self) -> Array:
        return np.exp(self._mu + self.shape.log_mgf(self._sigma))

    def relative_std(self) -> Array:
        sigma = self._sigma
        excess = self.shape.log_mgf(2 * sigma) - 2 * self.shape.log_mgf(sigma)
        # For a tiny spread the difference above is rounding noise, and that of ln y is the answer.
        of_logs = super().std()
        return np.where(of_logs < 1e-4, of_logs, np.sqrt(np.expm1(np.abs(excess))))

    def std(self) -> Array:
        return self.mean() * self.relative_std()

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        tilted = self.shape.log_mgf(self._sigma, self._standardise(y), upper)
        return np.exp(self._mu + tilted)

    def _half_gap(self) -> Array:
        return np.exp(self._mu) * self.shape.exp_half_gap(self._sigma)
