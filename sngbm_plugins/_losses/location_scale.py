"""Losses for a location and a scale. For the log-normal families, their y is ln y."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit, log_expit

from .._arrays import Array, Raw
from .._collective import Collective
from .._data.targets import Targets
from .._distributions.warped_normal import LOG_SQRT_2PI, log_normal_mass
from ..families import Normal
from .base import OUT_OF_FOLD, Loss

# The smallest sigma, in units of the target's spread. Float32 trees resolve little less.
MIN_SIGMA = 1e-5

# The robust loss has GAIN * log(1 + z^2 / KNEE) in place of z^2, so no row's gradient for psi
# exceeds GAIN. GAIN makes the best psi log(sigma) when the errors are Normal, and CURVATURE is
# the loss's expected second derivative there.
KNEE = 5.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(100)
GAIN = float(1 / np.average(_NODES**2 / (KNEE + _NODES**2), weights=_WEIGHTS))
CURVATURE = float(
    np.average(2 * GAIN * KNEE * (_NODES / (KNEE + _NODES**2)) ** 2, weights=_WEIGHTS)
)


@dataclass(frozen=True)
class LocationScaleLoss(Loss):
    """The likelihood, with a floor under each error so that an exact fit leaves sigma above 0."""

    def error(self, raw: Raw, y: Array) -> Array:
        error = y - raw["mu"]
        return np.copysign(np.sqrt(error * error + (MIN_SIGMA * self.unit) ** 2), error)

    def value(self, raw: Raw, y: Array) -> Array:
        return self.family.nll({**raw, "mu": np.array(0.0)}, self.error(raw, y))

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        error = self.error(raw, y)
        gradient = self.family.gradient(name, {**raw, "mu": np.array(0.0)}, error)
        return gradient * (y - raw["mu"]) / error if name == "mu" else gradient

    def first_guess(self, targets: Targets, workers: Collective) -> dict[str, float]:
        return {"mu": workers.mean(targets.y, targets.weight), "psi": float(np.log(self.unit))}


@dataclass(frozen=True)
class NormalLoss(LocationScaleLoss):
    """mu is fitted by least squares. Under `robust`, one outlier cannot decide a leaf of psi."""

    robust: bool = False
    least_squares: ClassVar[bool] = True

    def _squared_z(self, raw: Raw, y: Array) -> Array:
        squared = raw["mu"] - y
        squared *= squared
        squared += (MIN_SIGMA * self.unit) ** 2
        squared *= np.exp(-2 * raw["psi"])
        return squared

    def value(self, raw: Raw, y: Array) -> Array:
        z2 = self._squared_z(raw, y)
        misfit = GAIN * np.log1p(z2 / KNEE) if self.robust else z2
        value = raw["psi"] + misfit / 2 + LOG_SQRT_2PI
        return value if isinstance(self.family, Normal) else value + y

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        z2 = self._squared_z(raw, y)
        damping = GAIN / (KNEE + z2) if self.robust else 1.0
        if name == "psi":
            return 1 - damping * z2
        return damping * (raw["mu"] - y) * np.exp(-2 * raw["psi"])

    def curvature(self, name: str, raw: Raw) -> Array:
        is_robust = name == "psi" and self.robust
        return np.array(CURVATURE) if is_robust else self.family.fisher(name, raw)

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        if name == "mu":
            return raw["mu"] - y, None
        return self.gradient(name, raw, y) / self.curvature(name, raw), None

    def start(self, targets: Targets, workers: Collective) -> dict[str, float]:
        offsets, weight = targets.offsets, targets.weight
        free = targets.y - offsets.get("mu", 0.0)
        mean = workers.mean(free, weight)
        variance = workers.mean(((free - mean) * np.exp(-offsets.get("psi", 0.0))) ** 2, weight)
        rows = max(workers.count(weight > 0), 2)
        variance = max(variance * rows / (rows - 1), (MIN_SIGMA * self.unit) ** 2)
        return {"mu": mean, "psi": float(np.log(variance) / 2)}


def _positive_logs(y: Array) -> tuple[Array, Array]:
    """Which rows are positive, and their logs with a harmless 0 for the rest."""
    positive = y > -np.inf
    return positive, np.where(positive, y, 0.0)


@dataclass(frozen=True)
class ZeroInflatedLoss(NormalLoss):
    """A logistic loss for `zero`, and the normal one on the rows whose ln y is not -inf."""

    def informative(self, name: str, y: Array) -> Array:
        return np.ones(len(y), dtype=bool) if name == "zero" else y > -np.inf

    def value(self, raw: Raw, y: Array) -> Array:
        (positive, logs), odds = _positive_logs(y), raw["zero"]
        return np.where(positive, super().value(raw, logs) + odds, 0.0) - log_expit(odds)

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        positive, logs = _positive_logs(y)
        if name == "zero":
            return expit(raw["zero"]) - ~positive
        return super().gradient(name, raw, logs) * positive

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        if name == "zero":
            return self.gradient(name, raw, y), self.curvature(name, raw)
        return super().tree_targets(name, raw, _positive_logs(y)[1])

    def start(self, targets: Targets, workers: Collective) -> dict[str, float]:
        offset = targets.offsets.get("zero", np.zeros(len(targets)))
        odds = -workers.mean(offset, targets.weight)
        for _ in range(30):
            odds += (step := self.intercept_step("zero", {"zero": odds + offset}, targets, workers))
            if abs(step) < 1e-6:
                break
        positive, logs = _positive_logs(targets.y)
        positives = replace(targets, y=logs, weight=targets.weight * positive)
        return {**super().start(positives, workers), "zero": odds}


@dataclass(frozen=True)
class CensoredLoss(Loss):
    """The normal likelihood for y of three columns: a value, and the least and most it can be.

    A censored row holds less information than `curvature` says, which only shortens the step:
    mu's natural gradient is mu less the row's expected target, as in Buckley and James (1979).
    There is no robust form, which would disagree with the censored rows' likelihood.
    """

    imputes: ClassVar[bool] = True

    @property
    def _exact(self) -> NormalLoss:
        return NormalLoss(self.family, self.unit)

    def _between(self, raw: Raw, y: Array) -> tuple[Array, Array, Array]:
        """The standardised ends, and the log of the probability between them."""
        low, high = (
            np.clip((y[:, i] - raw["mu"]) * np.exp(-raw["psi"]), -1e6, 1e6) for i in (1, 2)
        )
        # An exact row gets a harmless interval.
        high = np.where(y[:, 1] == y[:, 2], low + 1, np.maximum(high, low + 1e-9))
        return low, high, log_normal_mass(low, high)

    def value(self, raw: Raw, y: Array) -> Array:
        exact = self._exact.value(raw, y[:, 0])
        return np.where(y[:, 1] == y[:, 2], exact, -self._between(raw, y)[2])

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        low, high, log_mass = self._between(raw, y)
        at_low, at_high = (np.exp(-z * z / 2 - LOG_SQRT_2PI - log_mass) for z in (low, high))
        if name == "psi":
            censored = high * at_high - low * at_low
        else:
            censored = (at_high - at_low) * np.exp(-raw["psi"])
        return np.where(y[:, 1] == y[:, 2], self._exact.gradient(name, raw, y[:, 0]), censored)

    def tree_targets(self, name: str, raw: Raw, y: Array) -> tuple[Array, Array | None]:
        if name != "mu":
            return super().tree_targets(name, raw, y)
        # A booster that imputed from its own fit would push each censored row ever further out.
        unseen = raw.get(OUT_OF_FOLD, raw["mu"])
        imputed = unseen - super().tree_targets(name, {**raw, "mu": unseen}, y)[0]
        return raw["mu"] - imputed, None

    def first_guess(self, targets: Targets, workers: Collective) -> dict[str, float]:
        return self._exact.first_guess(replace(targets, y=targets.values), workers)
