"""The distribution of y, for a model of some rising function of y, such as log1p."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from .._arrays import Array, as_floats, blocks
from .predictive import Predictive

# Moments are sums over cells of equal width in normal scores. They stop where a sample's tail does.
_EDGES = np.linspace(-4.5, 4.5, 301)
LEVELS, SHARES = ndtr((_EDGES[1:] + _EDGES[:-1]) / 2), np.diff(np.r_[0, ndtr(_EDGES[1:-1]), 1])


class TransformedPredictive(Predictive):
    """`inner` is the distribution of `forward(y)`.

    A model widens its tails past the outcomes that it has seen, which an exponential would turn
    into an infinite mean. So moments count nothing in the top 2% as higher than `ceiling`.
    """

    def __init__(
        self,
        inner: Predictive,
        forward: Callable[[Array], Array],
        inverse: Callable[[Array], Array],
        ceiling: float,
    ) -> None:
        self.params, self._inner, self._ceiling = inner.params, inner, ceiling
        self._forward, self._inverse = forward, inverse

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self._inner[rows], self._forward, self._inverse, self._ceiling)

    def _inside(self, y: ArrayLike) -> Array:
        y = as_floats(y)
        with np.errstate(all="ignore"):
            inside = self._forward(y)
        # Outside the function's domain lie the outcomes that are too low or too high for it.
        outside = np.where(y < self._inverse(np.median(self._inner[:1].median())), -np.inf, np.inf)
        return np.where(np.isnan(inside) & ~np.isnan(y), outside, inside)

    def _expect(self, term: Callable[[Array, Any], Array], y: Any = 0.0) -> Array:
        """The mean of `term(outcomes, y)`, with outcomes of shape (levels, rows)."""
        y = np.broadcast_to(y, np.broadcast_shapes(np.shape(y), (len(self),)))
        found = np.empty(y.shape)
        for rows in blocks(self.params[next(iter(self.params))], 1_000):
            inside = self._inner[rows].ppf(LEVELS[:, None])
            highest = np.maximum(self._ceiling, inside[np.searchsorted(LEVELS, 0.98)])
            outcomes = self._inverse(np.minimum(inside, highest))
            for index in np.ndindex(y.shape[:-1]):
                found[*index, rows] = SHARES @ term(outcomes, y[*index, rows])
        return found

    def mean(self) -> Array:
        return self._expect(lambda outcomes, _: outcomes)

    def std(self) -> Array:
        return np.sqrt(self._expect(lambda outcomes, _: (outcomes - SHARES @ outcomes) ** 2))

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        excess = np.maximum if upper else np.minimum
        beyond = self._expect(lambda outcomes, edge: excess(outcomes - edge, 0), y)
        return beyond + y * (self.sf(y) if upper else self.cdf(y))

    def crps(self, y: ArrayLike) -> Array:
        return self._expect(lambda q, y: 2 * (y - q) * (LEVELS[:, None] - (y < q)), as_floats(y))

    def mass(self, y: ArrayLike) -> Array:
        return self._inner.mass(self._inside(y))

    def logpdf(self, y: ArrayLike) -> Array:
        inside = self._inside(y)
        middle = np.nan_to_num(inside, posinf=0, neginf=0)
        step = 1e-5 * (np.abs(middle) + self._inner.std())
        stretch = (self._inverse(middle + step) - self._inverse(middle - step)) / (2 * step)
        with np.errstate(divide="ignore"):
            return self._inner.logpdf(inside) - np.where(self.mass(y) > 0, 0, np.log(stretch))

    def cdf(self, y: ArrayLike) -> Array:
        return self._inner.cdf(self._inside(y))

    def sf(self, y: ArrayLike) -> Array:
        return self._inner.sf(self._inside(y))

    def ppf(self, q: ArrayLike) -> Array:
        return self._inverse(self._inner.ppf(q))

    def _isf(self, q: Array) -> Array:
        return self._inverse(self._inner._isf(q))

    def _bounds(self) -> Array:
        return self._inverse(self._inner._bounds())
