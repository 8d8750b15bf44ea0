"""Predictive distributions: one object for many rows, in the units of the target."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Raw, gauss_legendre


class Predictive(ABC):
    """One distribution for each row, with SciPy's method names.

    Arguments broadcast against the rows as in SciPy: a scalar or an array of length n gives
    shape (n,), and an array of shape (k, 1) gives (k, n). `params` holds the boosters' outputs.
    """

    def __init__(self, params: Raw) -> None:
        self.params = {name: np.asarray(raw, dtype=float) for name, raw in params.items()}

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def std(self) -> Array: ...

    @abstractmethod
    def logpdf(self, y: ArrayLike) -> Array:
        """The log density; at a value with a probability of its own, the log of that."""

    @abstractmethod
    def cdf(self, y: ArrayLike) -> Array: ...

    @abstractmethod
    def sf(self, y: ArrayLike) -> Array: ...

    @abstractmethod
    def ppf(self, q: ArrayLike) -> Array: ...

    def __len__(self) -> int:
        return len(next(iter(self.params.values())))

    def __getitem__(self, rows: Any) -> Self:
        chosen = copy.copy(self)
        chosen.params = {name: np.atleast_1d(raw[rows]) for name, raw in self.params.items()}
        return chosen

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} rows: {', '.join(self.params)}>"

    def var(self) -> Array:
        return self.std() ** 2

    def median(self) -> Array:
        return self.ppf(0.5)

    def pdf(self, y: ArrayLike) -> Array:
        return np.exp(self.logpdf(y))

    def log_likelihood(self, y: ArrayLike, censoring: ArrayLike | None = None) -> Array:
        """`logpdf`, but the log of `cdf` where `censoring` is -1, and of `sf` where it is 1."""
        if censoring is None:
            return self.logpdf(y)
        side = np.asarray(censoring, dtype=float)
        with np.errstate(divide="ignore"):
            beyond = np.log(np.where(side < 0, self.cdf(y), self.sf(y)))
        return np.where(side == 0, self.logpdf(y), beyond)

    def mass(self, y: ArrayLike) -> Array:
        """The probability of exactly y, which is 0 wherever the distribution is continuous."""
        return np.zeros(np.broadcast_shapes(np.shape(y), (len(self),)))

    def interval(self, confidence: float) -> tuple[Array, Array]:
        """The ends of the central interval that holds this share of the probability."""
        if not 0 <= confidence <= 1:
            raise ValueError(f"The coverage must lie between 0 and 1, such as 0.9: {confidence}.")
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Array:
        """Random draws. `size` is the result's shape, as in SciPy: (k, n) for k draws a row.

        A size that does not end in n, which SciPy would refuse, gets n appended.
        """
        shape = () if size is None else tuple(np.atleast_1d(size))
        if shape[-1:] != (len(self),):
            shape = (*shape, len(self))
        return self.ppf(np.random.default_rng(random_state).uniform(1e-300, 1, shape))

    def pit(self, y: ArrayLike, random_state: Any = 0) -> Array:
        """cdf(y), spread at random over any jump at y. Uniform if the distribution is right."""
        jump = self.mass(y)
        return self.cdf(y) - jump * np.random.default_rng(random_state).random(jump.shape)

    def relative_std(self) -> Array:
        """std / |mean|. For an exact log-normal this is sqrt(exp(sigma^2) - 1)."""
        with np.errstate(divide="ignore"):
            return self.std() / np.abs(self.mean())

    def prob_within(self, tolerance: float = 0.3) -> Array:
        """P(|median - y| <= tolerance * |y|): the chance that the forecast counts as accurate."""
        if not 0 < tolerance < 1:
            raise ValueError(f"tolerance must lie between 0 and 1, such as 0.3: {tolerance}.")
        forecast = self.median()
        low, high = np.sort([forecast / (1 + tolerance), forecast / (1 - tolerance)], axis=0)
        return self.cdf(high) - self.cdf(low) + self.mass(low)

    def crps(self, y: ArrayLike) -> Array:
        """The continuous ranked probability score: twice the pinball loss over all quantiles."""
        y = np.asarray(y, dtype=float)
        below = np.clip(self.cdf(y), 1e-9, 1 - 1e-9)
        score = np.zeros_like(below)
        # The integrand has a kink at cdf(y), so each side is integrated apart.
        edges = np.array([0, 0.003, 0.05, 0.5, 0.95, 0.997, 1])
        for node, weight in zip(*gauss_legendre(edges, 6), strict=True):
            lower, upper = below * node, (1 - below) * node
            score += weight * below * lower * (y - self.ppf(lower))
            score += weight * (1 - below) * upper * (self.ppf(1 - upper) - y)
        return 2 * score


class ScipyPredictive(Predictive):
    """A predictive distribution that SciPy computes. Subclasses supply `frozen`."""

    @abstractmethod
    def frozen(self) -> Any:
        """The frozen SciPy distribution for `params`."""

    def mean(self) -> Array:
        return self.frozen().mean()

    def std(self) -> Array:
        return self.frozen().std()

    def logpdf(self, y: ArrayLike) -> Array:
        return self.frozen().logpdf(y)

    def cdf(self, y: ArrayLike) -> Array:
        return self.frozen().cdf(y)

    def sf(self, y: ArrayLike) -> Array:
        return self.frozen().sf(y)

    def ppf(self, q: ArrayLike) -> Array:
        return self.frozen().ppf(q)
