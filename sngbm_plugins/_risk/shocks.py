"""Read each period's shock off its rows' PITs.

A row's outcome is its quantile at a latent normal score. Where the distribution is continuous, the
PIT shows that score. At a point mass it shows a random one from the same interval, which blurs it.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from .._arrays import Array, random_stream
from .._distributions.predictive import Predictive

# Normal scores are counted in cells around these.
SCORES = np.linspace(-4.8, 4.8, 97)
EDGES = np.r_[-np.inf, (SCORES[1:] + SCORES[:-1]) / 2, np.inf]
CHANCES = np.diff(ndtr(EDGES))
# The values that a shock may take. They lie densely near 0, where many rows can tell them apart.
SHOCKS = np.sinh(np.linspace(-8, 8, 1_201)) * 5 / np.sinh(8)
SHOCK_EDGES = np.r_[-np.inf, (SHOCKS[1:] + SHOCKS[:-1]) / 2, np.inf]
CORRELATIONS = np.linspace(0, 0.995, 100)
# So many rows show where a set of rows has its point masses.
BLUR_ROWS = 300


def as_scores(pit: Array) -> Array:
    return ndtri(np.clip(np.nan_to_num(pit, nan=0.5), *ndtr(SCORES[[0, -1]])))


def cell_of(score: Array) -> Array:
    return np.searchsorted(EDGES[1:-1], score)


def pit_range(dist: Predictive, y: Array) -> tuple[Array, Array]:
    high = dist.cdf(y)
    return np.maximum(high - dist.mass(y), 0), high


@dataclass(frozen=True)
class Blur:
    """For a typical row, the chance of each cell of the PIT's score, given the latent one's."""

    matrix: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.eye(len(SCORES)))

    @classmethod
    def of(cls, dist: Predictive, weight: Array) -> Self:
        rng, shares = random_stream(0, "blur"), np.cumsum(weight) / weight.sum()
        few = dist[np.searchsorted(shares, (np.arange(BLUR_ROWS) + 0.5) / BLUR_ROWS)]
        levels = ndtr(SCORES[:, None] + (rng.random(BLUR_ROWS) - 0.5) * (SCORES[1] - SCORES[0]))
        low, high = pit_range(few, few.ppf(levels))
        matrix = np.diag(np.mean(high - low < 1e-9, axis=1))
        for cell, is_mass in enumerate(high - low >= 1e-9):
            start, end = low[cell, is_mass, None], high[cell, is_mass, None]
            passed = np.clip((ndtr(EDGES) - start) / (end - start), 0, 1)
            matrix[cell] += np.diff(passed.sum(axis=0)) / BLUR_ROWS
        return cls(matrix)

    @property
    def latent(self) -> Array:
        """The latent score's mean, given each cell of the PIT's."""
        return (CHANCES * SCORES) @ self.matrix / np.maximum(CHANCES @ self.matrix, 1e-300)

    @property
    def kept(self) -> float:
        """The share of the latent score's variance that a PIT shows."""
        return float(CHANCES @ self.latent**2)

    def correlation(self, product: float) -> float:
        """That of two rows' latent scores, from the mean product of their `latent`."""
        response = self.matrix @ self.latent
        products = _partner_cells() @ response @ (CHANCES * response)
        return float(np.interp(product, products - products[0], CORRELATIONS))


@cache
def _partner_cells() -> Array:
    """For each correlation and each score, the chance of each cell of another score."""
    return np.array([_cells(r * SCORES, np.sqrt(1 - r * r)) for r in CORRELATIONS])


def _cells(means: Array, deviation: float) -> Array:
    """Each cell's chance under each mean, accurate in both tails."""
    edges = (EDGES - means[:, None]) / deviation
    return np.where(edges[:, 1:] > 0, -np.diff(ndtr(-edges)), np.diff(ndtr(edges)))


@dataclass(frozen=True)
class Periods:
    """For each period, the share of its weight in each cell, and the rows that it is worth."""

    histograms: Array
    rows: Array

    @classmethod
    def of(cls, score: Array, weight: Array, period: Array) -> Self:
        size = (period.max() + 1) * len(SCORES)
        sums = np.bincount(period * len(SCORES) + cell_of(score), weight, size)
        sums, squares = sums.reshape(-1, len(SCORES)), np.bincount(period, weight**2)
        totals = sums.sum(axis=1)
        return cls(sums / np.where(totals, totals, 1)[:, None], totals**2 / (squares + 1e-300))

    def likelihood(self, blur: Blur, share: float) -> Array:
        """Of each of the SHOCKS in each period, if the shocks have this share of the variance."""
        chances = _cells(SHOCKS, np.sqrt(1 - min(share, 0.95))) @ blur.matrix
        logs = (self.rows[:, None] * self.histograms) @ np.log(chances + 1e-300).T
        return softmax(logs, axis=1)

    def shocks(self, blur: Blur, share: float) -> tuple[Array, Array]:
        """Each period's shock, and the variance of that estimate.

        A weak prior keeps both finite for a period without any of a rare event.
        """
        belief = self.likelihood(blur, share) * np.diff(ndtr(SHOCK_EDGES / 2))
        belief /= belief.sum(axis=1, keepdims=True)
        mean = belief @ SHOCKS
        return mean, np.maximum(belief @ SHOCKS**2 - mean**2, 1e-9)

    def spreads(self) -> tuple[Array, Array]:
        """The log of the spread of each period's scores, and the variance of that estimate."""
        distance = np.abs(SCORES - (self.histograms @ SCORES)[:, None])
        spread, free = (self.histograms * distance).sum(axis=1), np.maximum(self.rows - 1, 1e-9)
        logs = np.log(np.maximum(spread, 0.01) * np.sqrt(np.pi / 2 * (1 + 1 / free)))
        return np.where(free > 1, logs, 0), (np.pi / 2 - 1) / free

    def ordinary(self, blur: Blur, overlap: int = 1) -> tuple[float, float]:
        """The variances of an ordinary shock, and of an ordinary period's log spread."""
        shocks, spreads = np.array(self.shocks(blur, 0.0)), np.array(self.spreads())
        of_shocks = _ordinary_variance(*shocks[:, self.rows > 0])
        return overlap * of_shocks, overlap * _ordinary_variance(*spreads[:, self.rows > 1])


def _ordinary_variance(values: Array, noise: Array) -> float:
    """How much periods vary beyond their `noise`, from their successive differences.

    The largest are capped, so that neither a lasting shift nor one wild period counts for much.
    """
    if len(values) < 2:
        return 0.0
    steps = np.abs(np.diff(values))
    steps = np.minimum(steps, 3 * np.median(steps) / ndtri(0.75))
    return max(float(np.mean(steps**2) / 2 - np.median(noise)), 0.0)
