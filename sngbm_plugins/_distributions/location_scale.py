"""A location plus a scale times an error, on the scale of y or of ln y."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Raw
from .predictive import Predictive
from .warped_normal import WarpedNormal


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


class LogNormalPredictive(Predictive):
    """exp(mu + exp(psi) * Z), where Z follows `shape`."""

    def __init__(self, params: Raw, shape: WarpedNormal) -> None:
        super().__init__(params)
        self.shape = shape

    @property
    def _sigma(self) -> Array:
        return np.exp(self.params["psi"])

    def _standardise(self, y: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return (np.log(np.maximum(np.asarray(y, float), 0)) - self.params["mu"]) / self._sigma

    def mean(self) -> Array:
        return np.exp(self.params["mu"] + self.shape.log_mgf(self._sigma))

    def relative_std(self) -> Array:
        sigma = self._sigma
        excess = self.shape.log_mgf(2 * sigma) - 2 * self.shape.log_mgf(sigma)
        # For a tiny sigma the difference above is rounding noise, and sigma is the answer.
        return np.where(sigma < 1e-5, sigma, np.sqrt(np.expm1(np.abs(excess))))

    def std(self) -> Array:
        return self.mean() * self.relative_std()

    def logpdf(self, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        jacobian = np.log(np.where(y > 0, y, 1.0)) + self.params["psi"]
        return self.shape.logpdf(self._standardise(y)) - jacobian

    def cdf(self, y: ArrayLike) -> Array:
        return self.shape.cdf(self._standardise(y))

    def sf(self, y: ArrayLike) -> Array:
        return self.shape.sf(self._standardise(y))

    def ppf(self, q: ArrayLike) -> Array:
        return np.exp(self.params["mu"] + self._sigma * self.shape.ppf(q))

    def distance(self, y: ArrayLike) -> Array:
        """E|Y - y|."""
        z = self._standardise(y)
        mean_below = np.exp(self.params["mu"] + self.shape.log_mgf(self._sigma, below=z))
        return np.asarray(y, float) * (2 * self.shape.cdf(z) - 1) + self.mean() - 2 * mean_below

    def half_gap(self) -> Array:
        """E|Y - Y'| / 2."""
        return np.exp(self.params["mu"]) * self.shape.exp_half_gap(self._sigma)

    def crps(self, y: ArrayLike) -> Array:
        return self.distance(y) - self.half_gap()
