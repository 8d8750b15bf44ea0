"""Predictive distributions: one object for many rows, in the units of the target."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Raw, as_floats, gauss_legendre, random_stream


class Predictive(ABC):
    """One distribution for each row, with SciPy's method names.

    Arguments broadcast against the rows as in SciPy: a scalar or an array of length n gives
    shape (n,), and an array of shape (k, 1) gives (k, n). ``len(dist)`` is n, and ``dist[rows]``
    is the distribution of some of the rows. ``0.2 * dist + 100`` is that in other units, and the
    numbers may also be one for each row.

    Parameters
    ----------
    params : dict of str to array-like of shape (n,)
        The boosters' outputs, by name.

    Attributes
    ----------
    params : dict of str to ndarray of shape (n,)
        What each exported booster predicts, plus any offset.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> (10 * dist + [100, 200]).ppf(0.05).round(1)
    array([ 83.6, 183.6])
    """

    def __init__(self, params: Raw) -> None:
        self.params = {name: as_floats(raw) for name, raw in params.items()}

    def __len__(self) -> int:
        return len(next(iter(self.params.values())))

    def __getitem__(self, rows: Any) -> Self:
        chosen = copy.copy(self)
        chosen.params = {name: np.atleast_1d(raw[rows]) for name, raw in self.params.items()}
        return chosen

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} rows: {', '.join(self.params)}>"

    # So that an array or a series on the left leaves the operation to this class.
    __array_ufunc__, __pandas_priority__ = None, 5_000

    def _in_units(self, factor: Any, shift: Any) -> "Predictive":
        from .affine import in_other_units

        return in_other_units(self, factor, shift)

    def __mul__(self, factor: ArrayLike) -> "Predictive":
        return self._in_units(factor, 0)

    def __add__(self, shift: ArrayLike) -> "Predictive":
        return self._in_units(1, shift)

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> "Predictive":
        return self * -1

    def __sub__(self, shift: Any) -> "Predictive":
        negated: Any = -shift if isinstance(shift, Predictive) else np.negative(shift)
        return self + negated

    def __rsub__(self, shift: ArrayLike) -> "Predictive":
        return -self + shift

    def __truediv__(self, divisor: ArrayLike) -> "Predictive":
        return self * (1 / np.asarray(divisor, dtype=float))

    @abstractmethod
    def mean(self) -> Array:
        """Compute each row's mean.

        Returns
        -------
        ndarray of shape (n,)
        """

    @abstractmethod
    def std(self) -> Array:
        """Compute each row's standard deviation.

        Returns
        -------
        ndarray of shape (n,)
        """

    @abstractmethod
    def logpdf(self, y: ArrayLike) -> Array:
        """Compute the log of `pdf`.

        Parameters
        ----------
        y : array-like
            Outcomes.

        Returns
        -------
        ndarray
        """

    @abstractmethod
    def cdf(self, y: ArrayLike) -> Array:
        """Compute P(Y <= y).

        Parameters
        ----------
        y : array-like
            Outcomes.

        Returns
        -------
        ndarray
        """

    @abstractmethod
    def sf(self, y: ArrayLike) -> Array:
        """Compute P(Y > y), accurately even where it is tiny.

        Parameters
        ----------
        y : array-like
            Outcomes.

        Returns
        -------
        ndarray
        """

    @abstractmethod
    def ppf(self, q: ArrayLike) -> Array:
        """Compute quantiles: the least y with ``cdf(y) >= q``.

        Parameters
        ----------
        q : array-like
            Levels from 0 to 1.

        Returns
        -------
        ndarray
        """

    def var(self) -> Array:
        """Compute each row's variance.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.std() ** 2

    def median(self) -> Array:
        """Compute each row's median.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.ppf(0.5)

    def pdf(self, y: ArrayLike) -> Array:
        """Compute the density or, at a value with a probability of its own, that probability.

        Parameters
        ----------
        y : array-like
            Outcomes.

        Returns
        -------
        ndarray
        """
        return np.exp(self.logpdf(y))

    def mass(self, y: ArrayLike) -> Array:
        """Compute P(Y = y), which is 0 wherever the distribution is continuous.

        Parameters
        ----------
        y : array-like
            Outcomes.

        Returns
        -------
        ndarray
        """
        return np.zeros(np.broadcast_shapes(np.shape(y), (len(self),)))

    def log_likelihood(self, y: ArrayLike, censoring: ArrayLike | None = None) -> Array:
        """Compute the log-likelihood of outcomes that may be censored.

        Parameters
        ----------
        y : array-like
            Outcomes.
        censoring : array-like, optional
            -1, 0 or 1 where the outcome is at most, exactly or at least y.

        Returns
        -------
        ndarray
            The log of P(Y <= y), of `pdf`, or of P(Y >= y).
        """
        if censoring is None:
            return self.logpdf(y)
        side = np.asarray(censoring, dtype=float)
        with np.errstate(divide="ignore"):
            beyond = np.log(np.where(side < 0, self.cdf(y), self.sf(y) + self.mass(y)))
        return np.where(side == 0, self.logpdf(y), beyond)

    def interval(self, confidence: float) -> tuple[Array, Array]:
        """Compute the central interval that holds a share of the probability.

        Parameters
        ----------
        confidence : float
            The share, such as 0.9.

        Returns
        -------
        low, high : ndarray of shape (n,)
        """
        if not 0 <= confidence <= 1:
            raise ValueError(f"The coverage must lie between 0 and 1, such as 0.9: {confidence}.")
        low, high = self.ppf([[(1 - confidence) / 2], [(1 + confidence) / 2]])
        return low, high

    def sample(self, draws: int, random_state: Any = None) -> Array:
        """Draw outcomes, independently from row to row.

        Real rows share shocks, so sums of these draws vary too little. `portfolio.total` gives
        the distribution of a sum.

        Parameters
        ----------
        draws : int
            How many for each row.
        random_state : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        ndarray of shape (draws, n)
        """
        return self.rvs((draws, len(self)), random_state)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Array:
        """Draw outcomes as SciPy does, independently from row to row.

        Prefer `sample`, whose result has one shape whatever the number of rows. Sums of
        independent draws vary too little; use `portfolio.total` for a sum.

        Parameters
        ----------
        size : int or tuple of int, optional
            The result's shape. One that does not end in n, which SciPy would refuse, gets n
            appended.
        random_state : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        ndarray
        """
        shape = () if size is None else tuple(np.atleast_1d(size))
        if shape[-1:] != (len(self),):
            shape = (*shape, len(self))
        return self.ppf(np.random.default_rng(random_state).uniform(1e-300, 1, shape))

    def pit(self, y: ArrayLike, random_state: Any = 0) -> Array:
        """Compute the probability integral transform (PIT): each outcome's place, from 0 to 1.

        Parameters
        ----------
        y : array-like
            Outcomes.
        random_state : int or numpy.random.Generator, default 0
            At a point mass, the place is drawn at random from the jump in `cdf`.

        Returns
        -------
        ndarray
            Uniform, if the distributions are right.
        """
        jump = self.mass(y)
        return self.cdf(y) - jump * random_stream(random_state, "pit").random(jump.shape)

    def relative_std(self) -> Array:
        """Compute std / |mean|. For an exact log-normal this is sqrt(exp(sigma²) - 1).

        Returns
        -------
        ndarray of shape (n,)
        """
        with np.errstate(divide="ignore"):
            return self.std() / np.abs(self.mean())

    def prob_within(self, tolerance: float = 0.3) -> Array:
        """Compute P(|median - Y| <= tolerance |Y|), the chance that the forecast is accurate.

        Parameters
        ----------
        tolerance : float, default 0.3
            The relative error that counts as accurate.

        Returns
        -------
        ndarray of shape (n,)
        """
        if not 0 < tolerance < 1:
            raise ValueError(f"tolerance must lie between 0 and 1, such as 0.3: {tolerance}.")
        forecast = self.median()
        low, high = np.sort([forecast / (1 + tolerance), forecast / (1 - tolerance)], axis=0)
        return self.cdf(high) - self.cdf(low) + self.mass(low)

    def expected_excess(self, threshold: ArrayLike) -> Array:
        """Compute E max(Y - threshold, 0), such as the expected loss above a deductible.

        Parameters
        ----------
        threshold : array-like
            Finite values, in the units of y.

        Returns
        -------
        ndarray
        """
        threshold = np.asarray(threshold, dtype=float)
        return np.maximum(self._partial_mean(threshold, True) - threshold * self.sf(threshold), 0)

    def tail_mean(self, share: ArrayLike, side: str = "lower") -> Array:
        """Compute the mean of the lowest or highest outcomes, also known as expected shortfall.

        For the lower side, that is the average of ``ppf(q)`` over q from 0 to `share`.

        Parameters
        ----------
        share : array-like
            The tail's probability, above 0 and at most 1.
        side : {"lower", "upper"}, default "lower"
            Which tail.

        Returns
        -------
        ndarray
        """
        share = np.asarray(share, dtype=float)
        if side not in ("lower", "upper") or not np.all((share > 0) & (share <= 1)):
            raise ValueError(
                f"A tail is 'lower' or 'upper' with a share in (0, 1]: {side!r}, {share}."
            )
        upper, finite = side == "upper", np.minimum(share, 1 - 1e-15)
        edge = self._isf(finite) if upper else self.ppf(finite)
        # A point mass at the edge belongs to the tail only in part.
        lacking = share - (self.sf(edge) if upper else self.cdf(edge))
        return (self._partial_mean(edge, upper) + edge * lacking) / share

    def crps(self, y: ArrayLike) -> Array:
        """Compute the continuous ranked probability score, E|Y - y| - E|Y - Y'| / 2.

        Parameters
        ----------
        y : array-like
            Outcomes.

        Returns
        -------
        ndarray
            Each row's score, in the units of y. It is twice the pinball loss over all levels.
        """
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

    def _bounds(self) -> Array:
        """Each row's least and greatest outcome, without the thin tail past a learnt bound."""
        return self.ppf([[0.0], [1.0]])

    def _isf(self, q: Array) -> Array:
        """The quantile at level 1 - q. A subclass can do better where that rounds to 1."""
        return self.ppf(np.minimum(1 - q, 1 - 1e-16))

    def _distance(self, y: Array) -> Array:
        """E|Y - y|."""
        return y * (2 * self.cdf(y) - 1) + self.mean() - 2 * self._partial_mean(y, False)

    def _partial_mean(self, y: Array, upper: bool) -> Array:
        """E[Y; Y > y] if `upper`, else E[Y; Y <= y]. Here, from the smaller tail's quantiles."""
        below, above = self.cdf(y), self.sf(y)
        chance = np.minimum(below, above)
        tail = np.zeros_like(chance)
        # Over the log of the level, as a heavy tail's mean lies at tiny levels.
        for depth, weight in zip(*gauss_legendre(np.r_[0, 2.0 ** np.arange(7)], 6), strict=True):
            level = np.maximum(chance * np.exp(-depth), 1e-100)
            quantile = np.where(above < below, self._isf(level), self.ppf(level))
            tail += weight * chance * np.exp(-depth) * quantile
        return np.where((above < below) == upper, tail, self.mean() - tail)


class ScipyPredictive(Predictive):
    """A continuous predictive distribution that SciPy computes. A subclass supplies `frozen`."""

    @abstractmethod
    def frozen(self) -> Any:
        """Build the SciPy distribution for `params`.

        Returns
        -------
        scipy.stats frozen distribution
            With one set of parameters for each row.
        """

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

    def _isf(self, q: Array) -> Array:
        return self.frozen().isf(q)
