"""The error shape: a Normal bent by a monotone piecewise-linear map."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from .._arrays import Array, gauss_legendre

LOG_SQRT_2PI = 0.5 * float(np.log(2 * np.pi))


def normal_pdf(u: Array) -> Array:
    return np.exp(-0.5 * u * u - LOG_SQRT_2PI)


def _log_mass(low: Array, high: Array) -> Array:
    """log P(low < U < high) for a standard Normal, accurate in both tails."""
    mirrored = low > 0
    inner = log_ndtr(np.where(mirrored, -low, high))
    outer = log_ndtr(np.where(mirrored, -high, low))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(high > low, inner + np.log1p(-np.exp(outer - inner)), -np.inf)


class WarpedNormal:
    """The distribution of Z = T(U), where U is standard Normal.

    T joins the points (`knots`, `values`) by straight lines and carries the outer two on.
    So quantiles, moments and E[exp(tZ)] have closed forms, and both tails end as a Normal's.
    """

    def __init__(self, knots: ArrayLike = (-1.0, 1.0), values: ArrayLike = (-1.0, 1.0)) -> None:
        self.knots = np.asarray(knots, dtype=float)
        self.values = np.asarray(values, dtype=float)
        self.slopes = np.diff(self.values) / np.diff(self.knots)
        if not (len(self.slopes) and np.all(np.diff(self.knots) > 0) and np.all(self.slopes > 0)):
            raise ValueError("An error shape needs at least two knots and values, both rising.")
        self._intercepts = self.values[:-1] - self.slopes * self.knots[:-1]
        self._edges = np.r_[-np.inf, self.knots[1:-1], np.inf]

    def __repr__(self) -> str:
        return f"<WarpedNormal of {len(self.slopes)} piece(s)>"

    def _warp(self, u: Array) -> Array:
        piece = np.searchsorted(self.knots[1:-1], u)
        return self._intercepts[piece] + self.slopes[piece] * u

    def _unwarp(self, z: ArrayLike) -> tuple[Array, Array]:
        piece = np.searchsorted(self.values[1:-1], z)
        return (z - self._intercepts[piece]) / self.slopes[piece], piece

    def _pieces(self) -> Iterator[tuple[float, float, float, float]]:
        return zip(self._edges[:-1], self._edges[1:], self._intercepts, self.slopes, strict=True)

    def _quadrature(self) -> tuple[Array, Array, Array]:
        u, weight = gauss_legendre(np.union1d(self.knots, np.arange(-9.0, 21)), 6)
        return u, self._warp(u), weight * normal_pdf(u)

    def ppf(self, q: ArrayLike) -> Array:
        return self._warp(ndtri(q))

    def cdf(self, z: ArrayLike) -> Array:
        return ndtr(self._unwarp(z)[0])

    def sf(self, z: ArrayLike) -> Array:
        return ndtr(-self._unwarp(z)[0])

    def logpdf(self, z: ArrayLike) -> Array:
        u, piece = self._unwarp(z)
        return -0.5 * u * u - LOG_SQRT_2PI - np.log(self.slopes)[piece]

    def pdf(self, z: ArrayLike) -> Array:
        return np.exp(self.logpdf(z))

    def rvs(self, size: int | tuple[int, ...] = 1, random_state: int | None = None) -> Array:
        return self._warp(np.random.default_rng(random_state).standard_normal(size))

    def mean(self) -> float:
        _, z, weight = self._quadrature()
        return float(weight @ z)

    def var(self) -> float:
        _, z, weight = self._quadrature()
        return float(weight @ (z - weight @ z) ** 2)

    def std(self) -> float:
        return float(np.sqrt(self.var()))

    def crps(self, z: ArrayLike) -> Array:
        """E|Z - z| - E|Z - Z'| / 2."""
        u, _ = self._unwarp(z)
        mean_below = np.zeros_like(u)
        for low, high, intercept, slope in self._pieces():
            end = np.clip(u, low, high)
            mean_below += intercept * (ndtr(end) - ndtr(low))
            mean_below += slope * (normal_pdf(np.asarray(low)) - normal_pdf(end))
        nodes, values, weight = self._quadrature()
        half_gap = weight @ (values * (2 * ndtr(nodes) - 1))
        return z * (2 * ndtr(u) - 1) + self.mean() - 2 * mean_below - half_gap

    def log_mgf(self, t: Array, below: ArrayLike | None = None) -> Array:
        """log E[exp(tZ)], counting only Z <= `below` if that is given."""
        if below is None and len(self.slopes) == 1:
            return t * self._intercepts[0] + (t * self.slopes[0]) ** 2 / 2
        top = np.inf if below is None else self._unwarp(below)[0]
        total = np.full(np.broadcast_shapes(np.shape(t), np.shape(top)), -np.inf)
        for low, high, intercept, slope in self._pieces():
            tilt = t * slope
            mass = _log_mass(low - tilt, np.minimum(high, top) - tilt)
            total = np.logaddexp(total, t * intercept + tilt**2 / 2 + mass)
        return total

    def exp_half_gap(self, t: Array) -> Array:
        """E|exp(tZ) - exp(tZ')| / 2."""
        total = np.zeros_like(t)
        for u, z, weight in zip(*self._quadrature(), strict=True):
            total += weight * (2 * ndtr(u) - 1) * np.expm1(np.minimum(t * z, 700))
        return total
