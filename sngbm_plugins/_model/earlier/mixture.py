"""Format 2's distribution: some point masses, mixed with a continuous body."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._arrays import Array, as_floats
from ..._distributions.location_scale import LocationScalePredictive
from ..._distributions.predictive import Predictive


@dataclass(repr=False, eq=False)
class MixturePredictive(Predictive):
    """`chances` has a column for each of the rising `values`, and a last one for the body.

    No quantile leaves `limits`. What the body has at or under `floor` is a point mass there.
    """

    body: LocationScalePredictive
    values: Array
    chances: Array
    limits: tuple[float, float]
    floor: float | None

    def __post_init__(self) -> None:
        self.params, self._rest = self.body.params, self.chances[:, -1]
        self._masses = [(value, self.chances[:, k]) for k, value in enumerate(self.values)]

    def __getitem__(self, rows: Any) -> Self:
        chances = np.atleast_2d(self.chances[rows])
        return type(self)(self.body[rows], self.values, chances, self.limits, self.floor)

    def _over_masses(self, term: Any) -> Any:
        return sum(mass * term(value) for value, mass in self._masses)

    def mean(self) -> Array:
        return self._over_masses(float) + self._rest * self.body.mean()

    def std(self) -> Array:
        mean = self.mean()
        of_body = self.body.var() + (self.body.mean() - mean) ** 2
        return np.sqrt(self._over_masses(lambda value: (value - mean) ** 2) + self._rest * of_body)

    def mass(self, y: ArrayLike) -> Array:
        found = super().mass(y) + self._over_masses(lambda value: _equals(y, value))
        if self.floor is None:
            return found
        on_floor = self._rest * np.maximum(self.body.cdf(self.floor), 1e-300)
        return found + _equals(y, self.floor) * on_floor

    def logpdf(self, y: ArrayLike) -> Array:
        y, mass = as_floats(y), self.mass(y)
        with np.errstate(divide="ignore"):
            density = np.log(self._rest) + self.body.logpdf(y)
            density = np.where((y < self.limits[0]) | (y > self.limits[1]), -np.inf, density)
            return np.where(mass > 0, np.log(mass), density)

    def cdf(self, y: ArrayLike) -> Array:
        of_masses = self._over_masses(lambda value: _reaches(y, value))
        return np.minimum(of_masses + self._rest * self.body.cdf(y), 1)

    def sf(self, y: ArrayLike) -> Array:
        of_masses = self._over_masses(lambda value: ~_reaches(y, value))
        return np.minimum(of_masses + self._rest * self.body.sf(y), 1)

    def ppf(self, q: ArrayLike) -> Array:
        """The least y, over the stretches between the values, at which the cdf reaches q."""
        q, (low, high) = as_floats(q), map(np.asarray, self.limits)
        passed = below = 0 * self._rest
        for value, mass in self._masses:
            reached = q > below + self._rest * self.body.cdf(value)
            below = below + mass
            passed, low = np.where(reached, below, passed), np.where(reached, value, low)
            high = np.where(reached, high, np.minimum(high, value))
        level = np.where(q == 1, 1.0, np.clip((q - passed) / np.maximum(self._rest, 1e-300), 0, 1))
        inside = self.body.ppf(level)
        inside = inside if self.floor is None else np.maximum(inside, self.floor)
        inside = np.clip(np.where(level > 0, inside, -np.inf), low, high)
        # NaN for a level outside 0 to 1.
        return inside + 0 * np.sqrt(q * (1 - q))

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        of_masses = self._over_masses(lambda value: value * (_reaches(y, value) != upper))
        return of_masses + self._rest * self.body._partial_mean(y, upper)

    def _half_gap(self) -> Array:
        def from_mass(value: float) -> Array:
            between = self._over_masses(lambda other: abs(other - value)) / 2
            return between + self._rest * self.body._distance(np.array(value))

        return self._rest**2 * self.body._half_gap() + self._over_masses(from_mass)

    def crps(self, y: ArrayLike) -> Array:
        return self._distance(as_floats(y)) - self._half_gap()


def _equals(y: ArrayLike, value: float) -> Array:
    return np.isclose(y, value, rtol=2.0**-23, atol=0)


def _reaches(y: ArrayLike, value: float) -> Array:
    return (as_floats(y) >= value) | _equals(y, value)
