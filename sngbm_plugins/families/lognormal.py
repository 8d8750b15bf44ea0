"""The log-normal family: the normal family on ln y, answering in the units of y."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Raw
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from .normal import Normal

# A tail with slope b adds about exp((sigma * b)^2 / 2) to a row's mean, so sigma * b is capped.
MAX_TAIL_SIGMA = 2.5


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


@dataclass(frozen=True)
class LogNormal(Normal):
    """ln y ~ N(mu, exp(psi)^2)."""

    name: ClassVar[str] = "lognormal"
    support: ClassVar[str] = "positive targets"

    def in_support(self, y: Array) -> Array:
        return y > 0

    def encode(self, y: Array) -> Array:
        return np.log(y)

    def nll(self, raw: Raw, y: Array) -> Array:
        return super().nll(raw, y) + y

    def distribution(self, params: Raw) -> Predictive:
        return LogNormalPredictive(params, self.error_shape)

    def max_tail_slope(self, sigma: Array) -> float:
        return max(1.0, MAX_TAIL_SIGMA / float(np.quantile(sigma, 0.999)))
