"""The error shape: a Normal bent by a monotone piecewise-linear map."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from .._arrays import Array, gauss_legendre

LOG_SQRT_2PI = 0.5 * float(np.log(2 * np.pi))


def normal_pdf(u: Array) -> Array:
    return np.exp(-0.5 * u * u - LOG_SQRT_2PI)


def log_normal_mass(low: Array, high: Array) -> Array:
    """log P(low < U < high) for a standard Normal, accurate in both tails."""
    mirrored = low > 0
    inner = log_ndtr(np.where(mirrored, -low, high))
    outer = log_ndtr(np.where(mirrored, -high, low))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(high > low, inner + np.log1p(-np.exp(outer - inner)), -np.inf)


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

    def __repr__(self) -> str:
        return f"<WarpedNormal of {len(self.knots) - 1} piece(s)>"

    def take(self, rows: Any) -> "WarpedNormal":
        """The shapes of some rows."""
        if self.values.ndim == 1:
            return self
        return WarpedNormal(self.knots, np.atleast_2d(self.values[rows]))

    def _line(self, piece: Any) -> tuple[Array, Array]:
        """The intercept and slope of T on a piece."""
        rows = (np.arange(len(self.values)),) if self.values.ndim == 2 else ()
        start, end = self.values[*rows, piece], self.values[*rows, piece + 1]
        slope = (end - start) / (self.knots[piece + 1] - self.knots[piece])
        return start - slope * self.knots[piece], slope

    def _pieces(self) -> Iterator[tuple[float, float, Array, Array]]:
        edges = np.r_[-np.inf, self.knots[1:-1], np.inf]
        for piece in range(len(edges) - 1):
            yield edges[piece], edges[piece + 1], *self._line(piece)

    def warp(self, u: ArrayLike) -> Array:
        """T(u)."""
        intercept, slope = self._line(np.searchsorted(self.knots[1:-1], u))
        return intercept + slope * u

    def normal_score(self, z: ArrayLike) -> Array:
        """The u for which T(u) = z."""
        return self._unwarp(z)[0]

    def _unwarp(self, z: ArrayLike) -> tuple[Array, Array]:
        if self.values.ndim == 1:
            piece = np.searchsorted(self.values[1:-1], z)
        else:
            piece = np.count_nonzero(self.values[:, 1:-1] < np.asarray(z)[..., None], axis=-1)
        intercept, slope = self._line(piece)
        return (z - intercept) / slope, slope

    def quadrature(self) -> tuple[Array, Array, Array]:
        """Nodes in U, their weights, and the matrix that takes `values` to T at the nodes."""
        u, weight = gauss_legendre(np.union1d(self.knots, np.arange(-9.0, 21)), 6)
        piece = np.searchsorted(self.knots[1:-1], u)
        along = (u - self.knots[piece]) / np.diff(self.knots)[piece]
        unit = np.eye(len(self.knots))
        return u, weight * normal_pdf(u), unit[:, piece] * (1 - along) + unit[:, piece + 1] * along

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

    def logpdf(self, z: ArrayLike) -> Array:
        """The log of the density."""
        u, slope = self._unwarp(z)
        return -0.5 * u * u - LOG_SQRT_2PI - np.log(slope)

    def pdf(self, z: ArrayLike) -> Array:
        """The density."""
        return np.exp(self.logpdf(z))

    def rvs(self, size: int | tuple[int, ...] = 1, random_state: int | None = None) -> Array:
        """Random draws."""
        return self.warp(np.random.default_rng(random_state).standard_normal(size))

    def mean(self) -> Any:
        """E Z."""
        _, weight, to_nodes = self.quadrature()
        # Row by row, so that a row's result does not depend on its batch, as it would in BLAS.
        return np.einsum("...k,k->...", self.values, to_nodes @ weight)

    def var(self) -> Any:
        """The variance."""
        _, weight, to_nodes = self.quadrature()
        centred, products = self.values - self.mean()[..., None], to_nodes * weight @ to_nodes.T
        neighbours = centred[..., 1:] * centred[..., :-1] * np.diag(products, 1)
        return (centred**2 * np.diag(products)).sum(axis=-1) + 2 * neighbours.sum(axis=-1)

    def std(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self.var())

    def half_gap(self) -> Any:
        """E|Z - Z'| / 2, for two independent draws."""
        u, weight, to_nodes = self.quadrature()
        return self.values @ (to_nodes @ (weight * (2 * ndtr(u) - 1)))

    def _parts(self, z: ArrayLike | None, upper: bool) -> Iterator[tuple[Any, Any, Array, Array]]:
        """The pieces, cut to the side of z."""
        u = None if z is None else self.normal_score(z)
        for low, high, intercept, slope in self._pieces():
            cut = (low if upper else high) if u is None else np.clip(u, low, high)
            yield cut if upper else low, high if upper else cut, intercept, slope

    def partial_mean(self, z: ArrayLike, upper: bool) -> Array:
        """E[Z; Z > z] if `upper`, and else E[Z; Z <= z]."""
        total: Any = 0.0
        for low, high, intercept, slope in self._parts(z, upper):
            mass = ndtr(-low) - ndtr(-high) if upper else ndtr(high) - ndtr(low)
            total = total + intercept * mass + slope * (normal_pdf(low) - normal_pdf(high))
        return total

    def log_mgf(self, t: Array, z: ArrayLike | None = None, upper: bool = False) -> Array:
        """log E[exp(tZ)]. With z, only Z > z counts if `upper`, and else only Z <= z."""
        if z is None and len(self.knots) == 2:
            intercept, slope = self._line(0)
            return t * intercept + (t * slope) ** 2 / 2
        total: Any = -np.inf
        for low, high, intercept, slope in self._parts(z, upper):
            tilt = t * slope
            mass = log_normal_mass(low - tilt, high - tilt)
            total = np.logaddexp(total, t * intercept + tilt**2 / 2 + mass)
        return total

    def exp_half_gap(self, t: Array) -> Array:
        """E|exp(tZ) - exp(tZ')| / 2, for two independent draws."""
        total = np.zeros_like(t)
        for u, weight in zip(*self.quadrature()[:2], strict=True):
            total += weight * (2 * ndtr(u) - 1) * np.expm1(np.minimum(t * self.warp(u), 700))
        return total
