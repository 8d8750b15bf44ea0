"""Exactly zero, or else a positive outcome."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from .._arrays import Array, as_floats
from .location_scale import LogNormalPredictive
from .predictive import Predictive


class ZeroInflatedPredictive(Predictive):
    """0 at the log-odds ``params["zero"]``, and otherwise what `body` says."""

    def __init__(self, body: LogNormalPredictive) -> None:
        self.params, self.body = body.params, body
        self._zero, self._rest = expit(self.params["zero"]), expit(-self.params["zero"])

    def __getitem__(self, rows: object) -> Self:
        return type(self)(self.body[rows])

    def mean(self) -> Array:
        return self._rest * self.body.mean()

    def std(self) -> Array:
        return self.body.mean() * np.sqrt(self._rest * (self.body.relative_std() ** 2 + self._zero))

    def mass(self, y: ArrayLike) -> Array:
        return np.where(as_floats(y) == 0, self._zero, self._rest * self.body.mass(y))

    def logpdf(self, y: ArrayLike) -> Array:
        odds = self.params["zero"]
        return np.where(as_floats(y) == 0, log_expit(odds), log_expit(-odds) + self.body.logpdf(y))

    def cdf(self, y: ArrayLike) -> Array:
        return np.minimum(self._zero * (as_floats(y) >= 0) + self._rest * self.body.cdf(y), 1)

    def sf(self, y: ArrayLike) -> Array:
        return np.minimum(self._zero * (as_floats(y) < 0) + self._rest * self.body.sf(y), 1)

    def ppf(self, q: ArrayLike) -> Array:
        q = np.asarray(q, dtype=float)
        level = np.clip(1 - (1 - q) / np.maximum(self._rest, 1e-300), 0, 1)
        quantiles = np.where(q <= self._zero, 0.0, self.body.ppf(level))
        return quantiles + np.where((q < 0) | (q > 1), np.nan, 0.0)

    def _bounds(self) -> Array:
        return np.array([np.zeros(len(self)), self.body._bounds()[1]])

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        return self._rest * self.body._partial_mean(y, upper)

    def crps(self, y: ArrayLike) -> Array:
        half_gap = self._rest**2 * self.body._half_gap() + self._zero * self.mean()
        return self._distance(as_floats(y)) - half_gap
