"""The normal or log-normal likelihood for targets that are known only to lie beyond a value."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import erfcx, log_ndtr

from .._arrays import Array, Raw
from .._collective import Collective
from .._distributions.predictive import Predictive
from .base import Family, Line, Unseen
from .location_scale import LocationScale, for_the_average


@dataclass(frozen=True)
class Censored(Family):
    """Trains in place of `exact`. A target is a pair: its value, and -1, 0 or 1.

    A censored row holds less information than `fisher` says, which only shortens the step: mu's
    natural gradient is mu less the row's expected target, as in the EM algorithm.
    """

    exact: LocationScale

    def in_support(self, y: Array) -> Array:
        return self.exact.in_support(y)

    def encode(self, y: Array) -> Array:
        return self.exact.encode(y)

    def distribution(self, params: Raw) -> Predictive:
        return self.exact.distribution(params)

    def prepare(
        self, y: Array, weight: Array, offsets: Raw, workers: Collective, robust: bool
    ) -> tuple[Family, Array]:
        # The likelihood stays the plain one: a robust loss would disagree with the censored rows'.
        exact, values = LocationScale.prepare(self.exact, y[:, 0], weight, offsets, workers, robust)
        assert isinstance(exact, LocationScale)
        return replace(self, exact=exact, unit=exact.unit), np.c_[values, y[:, 1]]

    def guess(self, y: Array, weight: Array, workers: Collective) -> dict[str, float]:
        return self.exact.guess(y[:, 0], weight, workers)

    def _margin(self, raw: Raw, y: Array) -> Array:
        """How many sigmas mu lies on the side where the target is known to be."""
        return y[:, 1] * (raw["mu"] - y[:, 0]) * np.exp(-raw["psi"])

    def nll(self, raw: Raw, y: Array) -> Array:
        return np.where(y[:, 1] == 0, self.exact.nll(raw, y[:, 0]), -log_ndtr(self._margin(raw, y)))

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        margin = self._margin(raw, y)
        hazard = np.sqrt(2 / np.pi) / erfcx(-margin / np.sqrt(2))
        beyond = hazard * margin if name == "psi" else -hazard * y[:, 1] * np.exp(-raw["psi"])
        return np.where(y[:, 1] == 0, self.exact.gradient(name, raw, y[:, 0]), beyond)

    def fisher(self, name: str, raw: Raw) -> Array:
        return self.exact.fisher(name, raw)

    def calibrate(self, unseen: Unseen, shape: bool) -> tuple[Self, dict[str, Line]]:
        """The scale alone: the errors beyond the limit, which would give the shape, are unknown."""
        _, lines = super().calibrate(unseen, shape)
        raw = self.calibrated(unseen, lines)
        error = np.where(unseen.y[:, 1] == 0, unseen.y[:, 0] - raw["mu"], np.nan)
        return self, for_the_average(lines, unseen, raw, error)

    def predicting(self) -> Family:
        return self.exact
