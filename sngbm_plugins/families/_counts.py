"""The Poisson and negative binomial families, for counts."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from .._arrays import Array, Raw
from .._distributions.counts import NegativeBinomialPredictive, PoissonPredictive, mean_and_size
from .._distributions.predictive import Predictive
from ._base import Family


@dataclass(frozen=True)
class Count(Family):
    """The mean is exp(mu), so mu's offset is the log of the exposure."""

    support: ClassVar[str] = "whole numbers from 0 up (for a rate, put log exposure in base_margin)"

    def in_support(self, y: Array) -> Array:
        return (y >= 0) & (y == np.floor(y))

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        return self.fisher("mu", raw) * (1 - y * np.exp(-raw["mu"]))


@dataclass(frozen=True)
class Poisson(Count):
    """The family ``"poisson"``. It has one parameter: the mean and the variance are exp(mu)."""

    name: ClassVar[str] = "poisson"
    parameters: ClassVar[tuple[str, ...]] = ("mu",)

    def nll(self, raw: Raw, y: Array) -> Array:
        return np.exp(raw["mu"]) - y * raw["mu"] + gammaln(y + 1)

    def fisher(self, name: str, raw: Raw) -> Array:
        return np.exp(raw["mu"])

    def distribution(self, params: Raw) -> Predictive:
        return PoissonPredictive(params)


@dataclass(frozen=True)
class NegativeBinomial(Count):
    """The family ``"negative_binomial"``: the mean is m = exp(mu), the variance m + (m exp(psi))².

    psi's Fisher information has no closed form. That of a Normal with this variance stands in:
    2 q², where q is the second term's share of the variance.
    """

    name: ClassVar[str] = "negative_binomial"

    def nll(self, raw: Raw, y: Array) -> Array:
        mean, size = mean_and_size(raw)
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return size * np.log1p(mean / size) + y * np.log1p(size / mean) - ways

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        if name == "mu":
            return super().gradient(name, raw, y)
        mean, size = mean_and_size(raw)
        by_size = digamma(size) - digamma(y + size) + np.log1p(mean / size)
        return -2 * size * (by_size + (y - mean) / (size + mean))

    def fisher(self, name: str, raw: Raw) -> Array:
        mean, size = mean_and_size(raw)
        share = mean / (size + mean)
        return size * share if name == "mu" else 2 * share**2

    def distribution(self, params: Raw) -> Predictive:
        return NegativeBinomialPredictive(params)
