"""Predictive distributions of counts."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._arrays import Array, Raw, gauss_legendre
from .predictive import ScipyPredictive

# A negative binomial of this size is a Poisson to nine digits, and SciPy can still compute it.
MAX_SIZE = 1e9


class CountPredictive(ScipyPredictive):
    """`logpdf` and `pdf` are the log probability and the probability, as are `logpmf` and `pmf`."""

    @abstractmethod
    def size_biased(self) -> Any:
        """The SciPy distribution of Y - 1, when each count's probability is multiplied by it."""

    @abstractmethod
    def log_power(self, versine: float) -> Array:
        """log |E exp(itY)|^2, where `versine` is 1 - cos t."""

    def logpdf(self, y: ArrayLike) -> Array:
        return self.frozen().logpmf(y)

    def logpmf(self, y: ArrayLike) -> Array:
        return self.logpdf(y)

    def pmf(self, y: ArrayLike) -> Array:
        return self.pdf(y)

    def mass(self, y: ArrayLike) -> Array:
        return self.pdf(y)

    def ppf(self, q: ArrayLike) -> Array:
        return np.maximum(super().ppf(q), 0)

    def _isf(self, q: Array) -> Array:
        return np.maximum(super()._isf(q), 0)

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        biased = self.size_biased()
        return self.mean() * (biased.sf(y - 1) if upper else biased.cdf(y - 1))

    def crps(self, y: ArrayLike) -> Array:
        """E|Y - y| - E|Y - Y'| / 2, the second from the characteristic function."""
        y = np.asarray(y, dtype=float)
        distance = self._distance(y)
        gap = np.zeros(len(self))
        edges = np.r_[0, np.geomspace(1e-10, np.pi, 32)]
        for t, weight in zip(*gauss_legendre(edges, 6), strict=True):
            versine = 2 * np.sin(t / 2) ** 2
            gap -= weight * np.expm1(self.log_power(versine)) / versine / np.pi
        return distance - gap / 2


class PoissonPredictive(CountPredictive):
    def frozen(self) -> Any:
        return stats.poisson(np.exp(self.params["mu"]))

    def size_biased(self) -> Any:
        return self.frozen()

    def log_power(self, versine: float) -> Array:
        return -2 * versine * np.exp(self.params["mu"])


def mean_and_size(raw: Raw) -> tuple[Array, Array]:
    return np.exp(raw["mu"]), np.minimum(np.exp(-2 * raw["psi"]), MAX_SIZE)


class NegativeBinomialPredictive(CountPredictive):
    def frozen(self) -> Any:
        mean, size = mean_and_size(self.params)
        return stats.nbinom(size, size / (size + mean))

    def size_biased(self) -> Any:
        mean, size = mean_and_size(self.params)
        return stats.nbinom(size + 1, size / (size + mean))

    def log_power(self, versine: float) -> Array:
        mean, size = mean_and_size(self.params)
        return -size * np.log1p(2 * versine * mean / size * (1 + mean / size))
