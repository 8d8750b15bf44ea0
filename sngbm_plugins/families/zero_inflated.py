"""The zero-inflated log-normal family: exactly zero, or else log-normal."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from .._arrays import Array, Raw
from .._collective import Collective
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from .base import Family
from .lognormal import LogNormal, LogNormalPredictive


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


def _split(y: Array) -> tuple[Array, Array]:
    """Which rows are positive, and their logs with a harmless 0 for the rest."""
    positive = y > -np.inf
    return positive, np.where(positive, y, 0.0)


@dataclass(frozen=True)
class ZeroInflatedLogNormal(LogNormal):
    """`zero` is the log-odds of exactly 0. mu and psi learn from the positive rows alone."""

    name: ClassVar[str] = "zero_inflated_lognormal"
    parameters: ClassVar[tuple[str, ...]] = ("mu", "psi", "zero")
    support: ClassVar[str] = "targets of 0 or more"

    def in_support(self, y: Array) -> Array:
        return y >= 0

    def encode(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(y)

    def censored(self) -> Family:
        return Family.censored(self)

    def informative(self, name: str, y: Array) -> Array:
        return np.ones(len(y), dtype=bool) if name == "zero" else y > -np.inf

    def prepare(
        self, y: Array, weight: Array, offsets: Raw, workers: Collective, robust: bool
    ) -> tuple[Family, Array]:
        positive, logs = _split(y)
        family, logs = super().prepare(logs, weight * positive, offsets, workers, robust)
        return family, np.where(positive, logs, -np.inf)

    def start(self, y: Array, weight: Array, offsets: Raw, workers: Collective) -> dict[str, float]:
        positive, logs = _split(y)
        offset = offsets.get("zero", np.zeros(len(y)))
        odds = -workers.mean(offset, weight)
        for _ in range(30):
            odds += (
                step := self.intercept_step("zero", {"zero": odds + offset}, y, weight, workers)
            )
            if abs(step) < 1e-6:
                break
        return {**super().start(logs, weight * positive, offsets, workers), "zero": odds}

    def nll(self, raw: Raw, y: Array) -> Array:
        positive, logs = _split(y)
        odds = raw["zero"]
        return np.where(positive, super().nll(raw, logs) + odds, 0.0) - log_expit(odds)

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        positive, logs = _split(y)
        if name == "zero":
            return expit(raw["zero"]) - ~positive
        return super().gradient(name, raw, logs) * positive

    def fisher(self, name: str, raw: Raw) -> Array:
        """For mu and psi, the information in a positive row."""
        if name == "zero":
            return expit(raw["zero"]) * expit(-raw["zero"])
        return super().fisher(name, raw)

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        if name == "zero":
            return self.gradient(name, raw, y), self.fisher(name, raw)
        return super().tree_targets(name, raw, _split(y)[1])

    def distribution(self, params: Raw) -> Predictive:
        return ZeroInflatedPredictive(params, self.error_shape)
