"""A distribution in other units."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, as_floats
from .predictive import Predictive


class AffinePredictive(Predictive):
    """factor * Y + shift, for a positive factor."""

    def __init__(self, inner: Predictive, factor: Any, shift: Any = 0.0) -> None:
        self.params, self._inner, self._factor, self._shift = inner.params, inner, factor, shift
        if hasattr(inner, "labels"):
            self.labels = inner.labels

    def __getitem__(self, rows: Any) -> Self:
        numbers = (np.broadcast_to(v, len(self))[rows] for v in (self._factor, self._shift))
        chosen = type(self)(self._inner[rows], *numbers)
        chosen.params = super().__getitem__(rows).params
        return chosen

    def _inside(self, y: ArrayLike) -> Array:
        y = as_floats(y)
        x = (y - self._shift) / self._factor
        # Rounding must not take a count off its point mass.
        with np.errstate(invalid="ignore"):
            is_whole = abs(x - x.round()) * self._factor <= 1e-15 * (abs(y) + abs(self._shift))
        return np.where(is_whole, x.round(), x)

    def mean(self) -> Array:
        return self._factor * self._inner.mean() + self._shift

    def std(self) -> Array:
        return self._factor * self._inner.std()

    def mass(self, y: ArrayLike) -> Array:
        return self._inner.mass(self._inside(y))

    def logpdf(self, y: ArrayLike) -> Array:
        return self._inner.logpdf(self._inside(y)) - np.log(self._factor) * (self.mass(y) == 0)

    def cdf(self, y: ArrayLike) -> Array:
        return self._inner.cdf(self._inside(y))

    def sf(self, y: ArrayLike) -> Array:
        return self._inner.sf(self._inside(y))

    def ppf(self, q: ArrayLike) -> Array:
        return self._factor * self._inner.ppf(q) + self._shift

    def _bounds(self) -> Array:
        return self._factor * self._inner._bounds() + self._shift

    def _isf(self, q: Array) -> Array:
        return self._factor * self._inner._isf(q) + self._shift

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        inside = self._inner._partial_mean(self._inside(y), upper)
        return self._factor * inside + self._shift * (self.sf(y) if upper else self.cdf(y))

    def crps(self, y: ArrayLike) -> Array:
        return self._factor * self._inner.crps(self._inside(y))


class SignedPredictive(Predictive):
    """sign * Y, where each row's sign is -1, 0 or 1."""

    def __init__(self, inner: Predictive, sign: Array) -> None:
        self.params, self._inner, self._sign = inner.params, inner, sign

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self._inner[rows], np.atleast_1d(self._sign[rows]))

    def _choose(self, positive: Any, negative: Any, zero: Any) -> Array:
        return np.where(self._sign > 0, positive, np.where(self._sign < 0, negative, zero))

    def mean(self) -> Array:
        return self._sign * self._inner.mean()

    def std(self) -> Array:
        return abs(self._sign) * self._inner.std()

    def mass(self, y: ArrayLike) -> Array:
        return np.where(self._sign == 0, as_floats(y) == 0, self._inner.mass(self._sign * y))

    def logpdf(self, y: ArrayLike) -> Array:
        at_zero = np.where(as_floats(y) == 0, 0, -np.inf)
        return np.where(self._sign == 0, at_zero, self._inner.logpdf(self._sign * y))

    def cdf(self, y: ArrayLike) -> Array:
        inner, y = self._inner, as_floats(y)
        return self._choose(inner.cdf(y), inner.sf(-y) + inner.mass(-y), y >= 0)

    def sf(self, y: ArrayLike) -> Array:
        inner, y = self._inner, as_floats(y)
        return self._choose(inner.sf(y), np.maximum(inner.cdf(-y) - inner.mass(-y), 0), y < 0)

    def ppf(self, q: ArrayLike) -> Array:
        return self._choose(self._inner.ppf(q), -self._inner._isf(as_floats(q)), 0.0)

    def _bounds(self) -> Array:
        bounds = self._inner._bounds()
        return self._choose(bounds, -bounds[::-1], 0.0)

    def _isf(self, q: Array) -> Array:
        return self._choose(self._inner._isf(q), -self._inner.ppf(q), 0.0)

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        inner, at_edge = self._inner, y * self._inner.mass(-y)
        mirrored = -inner._partial_mean(-y, not upper) + (-at_edge if upper else at_edge)
        return self._choose(inner._partial_mean(y, upper), mirrored, 0.0)

    def crps(self, y: ArrayLike) -> Array:
        return np.where(self._sign == 0, abs(as_floats(y)), self._inner.crps(self._sign * y))


def in_other_units(dist: Predictive, factor: Any, shift: Any) -> Any:
    """What `factor * dist + shift` is."""
    if isinstance(factor, Predictive) or isinstance(shift, Predictive):
        raise TypeError("Distributions share shocks, so they do not add up. Use portfolio.total.")
    factor, shift = as_floats(factor), as_floats(shift)
    for values in (factor, shift):
        if values.shape not in ((), (1,), (len(dist),)) or not np.isfinite(values).all():
            raise ValueError(
                f"A distribution takes one finite number, or one for each of its {len(dist)} rows."
            )
    if (factor <= 0).any():
        dist = SignedPredictive(dist, np.broadcast_to(np.sign(factor), len(dist)))
    return AffinePredictive(dist, np.where(factor == 0, 1.0, abs(factor)), shift)
