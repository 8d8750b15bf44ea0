"""The Poisson and negative binomial families, for counts."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import digamma, gammaln

from .._arrays import Array, Raw, dot, gauss_legendre
from .._distributions.predictive import Predictive, ScipyPredictive
from .base import GRADIENT_LIMIT, Line, Unseen
from .log_mean import LogMean

# Past this ratio of variance to mean, a Poisson's 90% interval covers under 86%.
OVERDISPERSED = 1.25
MAX_SIZE = 1e9


class CountPredictive(ScipyPredictive):
    """`logpdf` and `pdf` are the log probability and the probability, as are `logpmf` and `pmf`."""

    @abstractmethod
    def size_biased_cdf(self, y: Array) -> Array:
        """E[Y; Y <= y] / E[Y]."""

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

    def crps(self, y: ArrayLike) -> Array:
        """E|Y - y| - E|Y - Y'| / 2, the second from the characteristic function."""
        y = np.asarray(y, dtype=float)
        distance = y * (2 * self.cdf(y) - 1) + self.mean() * (1 - 2 * self.size_biased_cdf(y))
        gap = np.zeros(len(self))
        edges = np.r_[0, np.geomspace(1e-10, np.pi, 32)]
        for t, weight in zip(*gauss_legendre(edges, 6), strict=True):
            versine = 2 * np.sin(t / 2) ** 2
            gap -= weight * np.expm1(self.log_power(versine)) / versine / np.pi
        return distance - gap / 2


class PoissonPredictive(CountPredictive):
    def frozen(self) -> Any:
        return stats.poisson(np.exp(self.params["mu"]))

    def size_biased_cdf(self, y: Array) -> Array:
        return self.cdf(y - 1)

    def log_power(self, versine: float) -> Array:
        return -2 * versine * np.exp(self.params["mu"])


def _mean_and_size(raw: Raw) -> tuple[Array, Array]:
    return np.exp(raw["mu"]), np.minimum(np.exp(-2 * raw["psi"]), MAX_SIZE)


class NegativeBinomialPredictive(CountPredictive):
    def frozen(self) -> Any:
        mean, size = _mean_and_size(self.params)
        return stats.nbinom(size, size / (size + mean))

    def size_biased_cdf(self, y: Array) -> Array:
        mean, size = _mean_and_size(self.params)
        return stats.nbinom.cdf(y - 1, size + 1, size / (size + mean))

    def log_power(self, versine: float) -> Array:
        mean, size = _mean_and_size(self.params)
        return -size * np.log1p(2 * versine * mean / size * (1 + mean / size))


@dataclass(frozen=True)
class Count(LogMean):
    objectives: ClassVar[tuple[str, ...]] = ("squared_error", "poisson")
    support: ClassVar[str] = "whole numbers from 0 up (for a rate, put log exposure in base_margin)"

    def in_support(self, y: Array) -> Array:
        return (y >= 0) & (y == np.floor(y))

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        return self.fisher("mu", raw) * (1 - y * np.exp(-raw["mu"]))

    def row_weight(self, raw: Raw, mean: Array) -> Array:
        return self.fisher("mu", raw)


@dataclass(frozen=True)
class Poisson(Count):
    """One parameter: the variance is the mean, exp(mu)."""

    name: ClassVar[str] = "poisson"
    parameters: ClassVar[tuple[str, ...]] = ("mu",)

    def nll(self, raw: Raw, y: Array) -> Array:
        return np.exp(raw["mu"]) - y * raw["mu"] + gammaln(y + 1)

    def fisher(self, name: str, raw: Raw) -> Array:
        return np.exp(raw["mu"])

    def distribution(self, params: Raw) -> Predictive:
        return PoissonPredictive(params)

    def calibrate(self, unseen: Unseen, shape: bool) -> tuple[Self, dict[str, Line]]:
        """There is no spread to adjust, so say when the one that the mean implies is too small."""
        mean = np.exp(self.calibrated(unseen, {})["mu"])
        squared = (unseen.y - mean) ** 2
        ratio = dot(unseen.weight, squared) / dot(unseen.weight, mean)
        if ratio > max(OVERDISPERSED, 1 + 3 * np.sqrt(2 / unseen.independent_rows(squared))):
            warnings.warn(
                f"On unseen rows the variance is {ratio:.1f} times what a Poisson allows, so its "
                'intervals are too narrow. Use distribution="negative_binomial".',
                stacklevel=2,
            )
        return self, {}


@dataclass(frozen=True)
class NegativeBinomial(Count):
    """The mean is m = exp(mu) and the variance m + (m exp(psi))^2, which are orthogonal.

    psi's Fisher information has no closed form. That of a Normal with this variance stands in:
    2 q^2, where q is the second term's share of the variance.
    """

    name: ClassVar[str] = "negative_binomial"

    def nll(self, raw: Raw, y: Array) -> Array:
        mean, size = _mean_and_size(raw)
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return size * np.log1p(mean / size) + y * np.log1p(size / mean) - ways

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        if name == "mu":
            return super().gradient(name, raw, y)
        mean, size = _mean_and_size(raw)
        by_size = digamma(size) - digamma(y + size) + np.log1p(mean / size)
        return -2 * size * (by_size + (y - mean) / (size + mean))

    def fisher(self, name: str, raw: Raw) -> Array:
        mean, size = _mean_and_size(raw)
        share = mean / (size + mean)
        return size * share if name == "mu" else 2 * share**2

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        if name == "mu":
            return super().tree_targets(name, raw, y)
        # A row with a small mean says little about psi, so leaves weigh rows by information.
        limit = 2 * GRADIENT_LIMIT
        return np.clip(self.gradient(name, raw, y), -limit, limit), self.fisher(name, raw)

    def distribution(self, params: Raw) -> Predictive:
        return NegativeBinomialPredictive(params)
