"""A location plus a scale times an error, on the scale of y or of ln y."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Raw
from .predictive import Predictive
from .warped_normal import WarpedNormal


class LocationScalePredictive(Predictive):
    """mu + exp(psi) * Z, where Z follows `shape`: a frozen SciPy distribution or a WarpedNormal.

    A shape that all rows share has mean 0 and variance 1.
    """

    def __init__(self, params: Raw, shape: Any) -> None:
        super().__init__(params)
        # Apart from `params`, which shows a given mean as it was before calibration.
        self.shape, self._mu = shape, self.params["mu"]

    def __getitem__(self, rows: Any) -> Self:
        chosen = super().__getitem__(rows)
        chosen.shape = self.shape.take(rows) if self._varies else self.shape
        chosen._mu = np.atleast_1d(self._mu[rows])
        return chosen

    @property
    def _varies(self) -> bool:
        return isinstance(self.shape, WarpedNormal) and self.shape.values.ndim == 2

    @property
    def _sigma(self) -> Array:
        return np.exp(self.params["psi"])

    def _standardise(self, y: ArrayLike) -> Array:
        return (np.asarray(y, dtype=float) - self._mu) / self._sigma

    def _restore(self, z: Array) -> Array:
        return self._mu + self._sigma * z

    def mean(self) -> Array:
        return self._restore(self.shape.mean()) if self._varies else self._mu.copy()

    def std(self) -> Array:
        return self._sigma * self.shape.std() if self._varies else self._sigma

    def logpdf(self, y: ArrayLike) -> Array:
        return self.shape.logpdf(self._standardise(y)) - self.params["psi"]

    def cdf(self, y: ArrayLike) -> Array:
        return self.shape.cdf(self._standardise(y))

    def sf(self, y: ArrayLike) -> Array:
        return self.shape.sf(self._standardise(y))

    def ppf(self, q: ArrayLike) -> Array:
        return self._restore(self.shape.ppf(q))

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
            return super()._standardise(np.log(np.maximum(np.asarray(y, float), 0)))

    def _restore(self, z: Array) -> Array:
        return np.exp(super()._restore(z))

    def mean(self) -> Array:
        return np.exp(self._mu + self.shape.log_mgf(self._sigma))

    def relative_std(self) -> Array:
        sigma = self._sigma
        excess = self.shape.log_mgf(2 * sigma) - 2 * self.shape.log_mgf(sigma)
        # For a tiny sigma the difference above is rounding noise, and sigma is the answer.
        return np.where(sigma < 1e-5, sigma, np.sqrt(np.expm1(np.abs(excess))))

    def std(self) -> Array:
        return self.mean() * self.relative_std()

    def logpdf(self, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        return super().logpdf(y) - np.log(np.where(y > 0, y, 1.0))

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        tilted = self.shape.log_mgf(self._sigma, self._standardise(y), upper)
        return np.exp(self._mu + tilted)

    def _half_gap(self) -> Array:
        return np.exp(self._mu) * self.shape.exp_half_gap(self._sigma)
