"""Distributions in which some values have a probability of their own."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from .._arrays import Array, Raw
from .location_scale import LogNormalPredictive
from .predictive import Predictive
from .warped_normal import WarpedNormal


class ZeroInflatedPredictive(Predictive):
    """0 with probability expit(zero). At 0, `logpdf` is the log of that probability."""

    def __init__(self, params: Raw, shape: WarpedNormal) -> None:
        super().__init__(params)
        self.shape = shape

    @property
    def positive(self) -> LogNormalPredictive:
        """The distribution given that y is not 0."""
        return LogNormalPredictive(self.params, self.shape)

    def _chances(self) -> tuple[Array, Array]:
        return expit(self.params["zero"]), expit(-self.params["zero"])

    def mean(self) -> Array:
        return self._chances()[1] * self.positive.mean()

    def std(self) -> Array:
        zero, other = self._chances()
        return self.positive.mean() * np.sqrt(other * (self.positive.relative_std() ** 2 + zero))

    def mass(self, y: ArrayLike) -> Array:
        return self._chances()[0] * (np.asarray(y) == 0)

    def logpdf(self, y: ArrayLike) -> Array:
        odds = self.params["zero"]
        above = log_expit(-odds) + self.positive.logpdf(y)
        return np.where(np.asarray(y) == 0, log_expit(odds), above)

    def cdf(self, y: ArrayLike) -> Array:
        zero, other = self._chances()
        return np.minimum(zero * (np.asarray(y) >= 0) + other * self.positive.cdf(y), 1)

    def sf(self, y: ArrayLike) -> Array:
        return np.where(np.asarray(y) < 0, 1.0, self._chances()[1] * self.positive.sf(y))

    def ppf(self, q: ArrayLike) -> Array:
        zero, other = self._chances()
        level = np.where(np.asarray(q) <= zero, 0, 1 - (1 - np.asarray(q)) / other)
        return self.positive.ppf(np.maximum(level, 0))

    def crps(self, y: ArrayLike) -> Array:
        (zero, other), positive = self._chances(), self.positive
        distance = zero * np.abs(y) + other * positive.distance(y)
        return distance - zero * other * positive.mean() - other**2 * positive.half_gap()
