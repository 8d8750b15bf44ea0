"""The gamma family, for positive amounts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln, polygamma

from .._arrays import Array, Raw
from .._distributions.predictive import Predictive, ScipyPredictive
from ._base import Family

# Keeps the coefficient of variation of a constant target at about 1e-4, not 0.
MIN_DEVIANCE = 5e-9


class GammaPredictive(ScipyPredictive):
    def frozen(self) -> Any:
        shape = np.exp(-2 * self.params["psi"])
        return stats.gamma(shape, scale=np.exp(self.params["mu"]) / shape)

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        shape, mean = np.exp(-2 * self.params["psi"]), np.exp(self.params["mu"])
        size_biased = stats.gamma(shape + 1, scale=mean / shape)
        return mean * (size_biased.sf(y) if upper else size_biased.cdf(y))


def _deviance(raw: Raw, y: Array) -> Array:
    log_ratio = np.log(y) - raw["mu"]
    return np.expm1(log_ratio) - log_ratio + MIN_DEVIANCE


@dataclass(frozen=True)
class Gamma(Family):
    """The family ``"gamma"``. mu is the log of the mean, and psi the log of std / mean."""

    name: ClassVar[str] = "gamma"
    support: ClassVar[str] = "positive targets"

    def in_support(self, y: Array) -> Array:
        return y > 0

    def nll(self, raw: Raw, y: Array) -> Array:
        k = np.exp(-2 * raw["psi"])
        return gammaln(k) + k * (1 + 2 * raw["psi"]) + k * _deviance(raw, y) + np.log(y)

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        k = np.exp(-2 * raw["psi"])
        if name == "mu":
            return k * (1 - y * np.exp(-raw["mu"]))
        return -2 * k * (digamma(k) + 2 * raw["psi"] + _deviance(raw, y))

    def fisher(self, name: str, raw: Raw) -> Array:
        k = np.exp(-2 * raw["psi"])
        if name == "mu":
            return k
        # For a large k the exact form is all rounding, and its series is exact enough.
        return np.where(k > 1e3, 2 + 2 / (3 * k), 4 * k * (k * polygamma(1, k) - 1))

    def distribution(self, params: Raw) -> Predictive:
        return GammaPredictive(params)
