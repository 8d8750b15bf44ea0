"""Distributions in which some values have a probability of their own."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit

from .._arrays import Array
from .location_scale import LocationScalePredictive
from .predictive import Predictive


class PointMassPredictive(Predictive):
    """A mixture of some rising `values` and a continuous `body`.

    `log_chances` has a column for each value, and a last one for the body. No quantile leaves
    `limits`, beyond which the body has no probability to speak of. What the body has at or under
    `floor` counts as a point mass there.
    """

    def __init__(
        self,
        body: LocationScalePredictive,
        values: Array,
        log_chances: Array,
        limits: tuple[float, float] = (-np.inf, np.inf),
        floor: float | None = None,
    ) -> None:
        self.params, self.floor = body.params, floor
        self.body, self.values, self.log_chances, self.limits = body, values, log_chances, limits
        chances = np.exp(log_chances)
        self._masses, self._rest = chances[:, :-1], chances[:, -1]

    def __getitem__(self, rows: Any) -> Self:
        log_chances = np.atleast_2d(self.log_chances[rows])
        return type(self)(self.body[rows], self.values, log_chances, self.limits, self.floor)

    def with_zero(self, log_odds: Array) -> "PointMassPredictive":
        """Exactly 0 at these odds, and else this distribution, whose values are all positive."""
        log_chances = np.c_[log_expit(log_odds), self.log_chances + log_expit(-log_odds)[:, None]]
        return PointMassPredictive(
            self.body, np.r_[0, self.values], log_chances, (0, self.limits[1]), self.floor
        )

    def _over_masses(self, terms: Array) -> Array:
        """The sum of the masses times `terms`, whose last axis runs over the values."""
        return (self._masses * terms).sum(axis=-1)

    def mean(self) -> Array:
        return self._over_masses(self.values) + self._rest * self.body.mean()

    def std(self) -> Array:
        mean = self.mean()
        of_body = self.body.var() + (self.body.mean() - mean) ** 2
        return np.sqrt(self._over_masses((self.values - mean[:, None]) ** 2) + self._rest * of_body)

    def mass(self, y: ArrayLike) -> Array:
        return self._over_masses(self._matches(y)) + self._on_floor(y)

    def _on_floor(self, y: ArrayLike) -> Any:
        if self.floor is None:
            return 0.0
        return _equals(y, self.floor) * self._rest * np.maximum(self.body.cdf(self.floor), 1e-300)

    def _matches(self, y: ArrayLike) -> Array:
        return _equals(_column(y), self.values)

    def _reached(self, y: ArrayLike) -> Array:
        return (self.values <= _column(y)) | self._matches(y)

    def logpdf(self, y: ArrayLike) -> Array:
        matches, y = self._matches(y), np.asarray(y, dtype=float)
        at_mass = np.where(matches, self.log_chances[:, :-1], 0.0).sum(axis=-1)
        density = self.log_chances[:, -1] + self.body.logpdf(y)
        density = np.where((y < self.limits[0]) | (y > self.limits[1]), -np.inf, density)
        if self.floor is not None:
            on_floor = self._on_floor(y)
            density = np.log(on_floor, out=density, where=on_floor > 0)
        return np.where(matches.any(axis=-1), at_mass, density)

    def cdf(self, y: ArrayLike) -> Array:
        return np.minimum(self._over_masses(self._reached(y)) + self._rest * self.body.cdf(y), 1)

    def sf(self, y: ArrayLike) -> Array:
        return np.minimum(self._over_masses(~self._reached(y)) + self._rest * self.body.sf(y), 1)

    def ppf(self, q: ArrayLike) -> Array:
        """The least y, over the stretches between the values, at which the cdf reaches q."""
        q = np.asarray(q, dtype=float)
        passed = np.zeros(np.broadcast_shapes(q.shape, (len(self),)))
        low, high = np.full_like(passed, self.limits[0]), np.full_like(passed, self.limits[1])
        below = np.zeros(len(self))
        for value, mass in zip(self.values, self._masses.T, strict=True):
            reached = q > below + self._rest * self.body.cdf(value)
            below = below + mass
            passed, low = np.where(reached, below, passed), np.where(reached, value, low)
            high = np.where(reached, high, np.minimum(high, value))
        with np.errstate(divide="ignore", invalid="ignore"):
            level = np.where(q == 1, 1.0, np.where(q <= passed, 0.0, (q - passed) / self._rest))
        inside = self.body.ppf(np.minimum(level, 1))
        if self.floor is not None:
            inside = np.where(level > 0, np.maximum(inside, self.floor), inside)
        inside = np.clip(inside, low, high)
        return np.where((q < 0) | (q > 1), np.nan, inside)

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        of_masses = self._over_masses(self.values * (self._reached(y) != upper))
        return of_masses + self._rest * self.body._partial_mean(y, upper)

    def crps(self, y: ArrayLike) -> Array:
        half_gap = self._rest**2 * self.body._half_gap()
        for value, mass in zip(self.values, self._masses.T, strict=True):
            between_masses = self._over_masses(np.abs(self.values - value)) / 2
            half_gap += mass * (between_masses + self._rest * self.body._distance(value))
        return self._distance(np.asarray(y, dtype=float)) - half_gap


def without_masses(body: LocationScalePredictive) -> PointMassPredictive:
    return PointMassPredictive(body, np.empty(0), np.zeros((len(body), 1)))


def _column(y: ArrayLike) -> Array:
    return np.asarray(y, dtype=float)[..., None]


def _equals(y: ArrayLike, values: ArrayLike) -> Array:
    """At float32's precision, since a native matrix holds its labels so."""
    return np.isclose(y, values, rtol=2.0**-23, atol=0)
