"""A Normal bent by a monotone piecewise-linear map: the form of every calibrated distribution.

The exports record these formulas as they run, so they keep to what `_export/graph.py` knows.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from .._arrays import Array, entries

LOG_SQRT_2PI = 0.5 * float(np.log(2 * np.pi))
# The outer pieces run on to this normal score, which stands for infinity.
FAR = 1e6
# A moment takes no piece for narrower than this, in normal scores, or it would be all rounding.
NARROWEST = 1e-5


def normal_pdf(u: Array) -> Array:
    return np.exp(-0.5 * u * u - LOG_SQRT_2PI)


def log_normal_mass(low: Array, high: Array) -> Array:
    """log P(low < U < high) for a standard Normal, accurate in both tails."""
    # The interval or its mirror image, whichever lies lower.
    inner, outer = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(high > low, inner + np.log1p(-np.exp(outer - inner)), -np.inf)


def _masses(edges: Array) -> Array:
    """The standard Normal's probability between each two edges, accurate in both tails."""
    is_upper = np.where(edges > 0, 1.0, 0.0)
    return np.diff((1 - 2 * is_upper) * ndtr(-abs(edges))) + np.diff(is_upper)


def _entries(table: Array, position: Array) -> Array:
    """From a table that all rows share, or from each row's own."""
    if table.ndim == 1:
        return entries(table, position)
    # Where several values are asked of each row, the rows run along the last axis.
    return entries(table, position[..., None])[..., 0]


def _piece(edges: Array, x: Any, side: str) -> Array:
    """The piece that holds x. On an edge, that is the one to its `side`."""
    if edges.ndim == 1:
        return np.searchsorted(edges[1:-1], x, side)  # type: ignore[call-overload]
    inner, x = edges[:, 1:-1], np.expand_dims(x, -1)
    return np.count_nonzero(inner < x if side == "left" else inner <= x, axis=-1)


class WarpedNormal:
    """The distribution of Z = T(U), where U is standard Normal and T is piecewise linear.

    T joins the points (`knots`, `values`) by straight lines, and carries the outer two on. So
    quantiles, moments and E[exp(tZ)] have closed forms, and both tails end as a Normal's do.
    `ppf`, `cdf`, `sf`, `pdf`, `logpdf`, `rvs`, `mean`, `var` and `std` are as in SciPy.

    Parameters
    ----------
    knots : array-like of shape (k,)
        Rising values of U. The defaults give the standard Normal itself.
    values : array-like of shape (k,) or (n, k)
        T at the knots, also rising. With two dimensions, each of n rows has its own T.
    """

    def __init__(self, knots: ArrayLike = (-1.0, 1.0), values: ArrayLike = (-1.0, 1.0)) -> None:
        self.knots = np.asarray(knots, dtype=float)
        self.values = np.asarray(values, dtype=float)
        falls = (np.diff(self.knots) <= 0).any() or (np.diff(self.values) <= 0).any()
        if len(self.knots) < 2 or falls:
            raise ValueError("An error shape needs at least two knots and values, both rising.")

    @classmethod
    def through(cls, knots: Array, values: Array) -> Self:
        """Without checks. Rows may have their own knots too, and a flat piece is a point mass."""
        shape = cls.__new__(cls)
        shape.knots, shape.values = knots, values
        return shape

    def __repr__(self) -> str:
        return f"<WarpedNormal of {self.knots.shape[-1] - 1} piece(s)>"

    def take(self, rows: Any) -> "WarpedNormal":
        """The shapes of some rows."""
        tables = self.knots, self.values
        return self.through(*(t if t.ndim == 1 else np.atleast_2d(t[rows]) for t in tables))

    def tilted(self, z: Array, log_odds: Array) -> "WarpedNormal":
        """With this added to the log-odds of Z <= z. On each side of z the shape stays."""
        cut, factor = self.normal_score(z)[:, None], np.exp(log_odds)[:, None]
        # Far knots move with the last near one, as their probabilities would round away.
        near = np.clip(self.knots, -5, 5)
        below, above = ndtr(np.minimum(near, cut)), ndtr(-np.maximum(near, cut))
        lower = factor * below + (ndtr(-cut) - above)
        upper = factor * (ndtr(cut) - below) + above
        moved = np.sign(upper - lower) * ndtri(np.minimum(lower, upper) / (lower + upper))
        return self.through(self.knots + (moved - near), self.values)

    def _line(self, piece: Array) -> tuple[Array, Array, Array]:
        """The knot and the value at which a piece starts, and its slope."""
        knot, value = _entries(self.knots, piece), _entries(self.values, piece)
        width = np.maximum(_entries(self.knots, piece + 1) - knot, 1e-100)
        return knot, value, (_entries(self.values, piece + 1) - value) / width

    def warp(self, u: ArrayLike) -> Array:
        """T(u)."""
        knot, value, slope = self._line(_piece(self.knots, u, "left"))
        with np.errstate(invalid="ignore"):
            return value + np.where(slope > 0, slope * (u - knot), 0 * np.clip(u, -1, 1))

    def normal_score(self, z: ArrayLike, side: str = "right") -> Array:
        """The u for which T(u) = z. Of the many at a point mass, the last to this `side`."""
        return self._unwarp(z, side)[0]

    def _unwarp(self, z: Any, side: str) -> tuple[Array, Array]:
        knot, value, slope = self._line(_piece(self.values, z, side))
        # Only an outer piece can be both flat and the one that holds z.
        beyond = np.where(z <= value if side == "left" else z < value, -FAR, FAR)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(
                slope > 0, knot + (z - value) / slope, beyond + 0 * np.clip(z, -1, 1)
            ), slope

    def ppf(self, q: ArrayLike) -> Array:
        """The quantile at level q."""
        return self.warp(ndtri(q))

    def isf(self, q: ArrayLike) -> Array:
        """The quantile at level 1 - q."""
        return self.warp(-ndtri(q))

    def cdf(self, z: ArrayLike) -> Array:
        """P(Z <= z)."""
        return ndtr(self.normal_score(z))

    def sf(self, z: ArrayLike) -> Array:
        """P(Z > z)."""
        return ndtr(-self.normal_score(z))

    def log_mass(self, z: ArrayLike) -> Array:
        """log P(Z = z)."""
        low, high = self.normal_score(z, "left"), self.normal_score(z)
        # At a plain knot the two differ by rounding.
        return np.where(high > low + 1e-12, log_normal_mass(low, high), -np.inf)

    def logpdf(self, z: ArrayLike) -> Array:
        """The log of the density."""
        u, slope = self._unwarp(z, "right")
        with np.errstate(divide="ignore"):
            return np.where(slope == 0, -np.inf, -0.5 * u * u - LOG_SQRT_2PI - np.log(slope))

    def pdf(self, z: ArrayLike) -> Array:
        """The density."""
        return np.exp(self.logpdf(z))

    def rvs(self, size: int | tuple[int, ...] = 1, random_state: Any = None) -> Array:
        """Random draws."""
        return self.warp(np.random.default_rng(random_state).standard_normal(size))

    def _pieces(self, z: Any = None, upper: bool = False) -> tuple[Array, Array, Array, Array]:
        """All pieces' edges, cut to the side of z, and their `_line`s."""
        edges = self.knots + np.r_[-FAR, np.zeros(self.knots.shape[-1] - 2), FAR]
        if z is not None:
            cut = self.normal_score(z).clip(-FAR, FAR)[..., None]
            edges = np.maximum(edges, cut) if upper else np.minimum(edges, cut)
        slopes = np.diff(self.values) / np.maximum(np.diff(self.knots), NARROWEST)
        return edges, self.knots[..., :-1], self.values[..., :-1], slopes

    def mean(self) -> Any:
        """E Z."""
        return self.partial_mean(None, False)

    def partial_mean(self, z: ArrayLike | None, upper: bool) -> Array:
        """E[Z; Z > z] if `upper`, and else E[Z; Z <= z]."""
        edges, knots, values, slopes = self._pieces(z, upper)
        mass = _masses(edges)
        return (values * mass - slopes * (np.diff(normal_pdf(edges)) + knots * mass)).sum(axis=-1)

    def var(self) -> Any:
        """The variance."""
        edges, knots, values, slopes = self._pieces()
        density, mass = normal_pdf(edges), _masses(edges)
        # The moments of U - knot on each piece.
        first = -np.diff(density) - knots * mass
        second = mass - np.diff(edges * density) + knots * (np.diff(density) - first)
        values = values - (values * mass + slopes * first).sum(axis=-1)[..., None]
        terms = values**2 * mass + 2 * values * slopes * first + slopes**2 * np.maximum(second, 0)
        return np.maximum(terms.sum(axis=-1), 0)

    def std(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self.var())

    def half_gap(self) -> Any:
        """E|Z - Z'| / 2 for two independent draws, which is the integral of cdf times sf."""
        edges, _, _, slopes = self._pieces()
        below, density = ndtr(edges), normal_pdf(edges)
        area = edges * below * (1 - below) + density * (1 - 2 * below)
        return (slopes * np.diff(area + ndtr(np.sqrt(2) * edges) / np.sqrt(np.pi))).sum(axis=-1)

    def log_mgf(self, t: Any, z: ArrayLike | None = None, upper: bool = False) -> Array:
        """log E[exp(tZ)]. With z, only Z > z counts if `upper`, and else only Z <= z."""
        (edges, knots, values, slopes), t = self._pieces(z, upper), np.expand_dims(t, -1)
        tilt = t * slopes
        logs = t * values + tilt * (tilt / 2 - knots)
        if z is None and knots.shape[-1] == 1:
            return logs[..., 0]
        logs = logs + log_normal_mass(edges[..., :-1] - tilt, edges[..., 1:] - tilt)
        with np.errstate(divide="ignore", over="ignore"):
            return np.log(np.exp(logs).sum(axis=-1))

    def exp_half_gap(self, t: Any) -> Array:
        """E|exp(tZ) - exp(tZ')| / 2, by Gauss-Legendre quadrature of cdf times sf."""
        knots, grid = np.atleast_2d(self.knots), np.arange(-8.0, 20)
        edges = np.sort(np.c_[knots.clip(grid[0], grid[-1]), np.tile(grid, (len(knots), 1))]).T
        logs = np.minimum(t * self.warp(edges), 700)
        total: Any = 0.0
        for node, weight in zip(*np.polynomial.legendre.leggauss(5), strict=True):
            u, log = (v[:-1] + np.diff(v, axis=0) * (node + 1) / 2 for v in (edges, logs))
            tail = ndtr(-np.abs(u))
            total = total + weight / 2 * tail * (1 - tail) * np.exp(log)
        return (total * np.diff(logs, axis=0)).sum(axis=0)
