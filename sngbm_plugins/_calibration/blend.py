"""Blend a row's two sets of quantiles, and correct the result.

A blend of two right distributions is too wide, and off centre where they disagree. So a last
table says at which levels to read it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._arrays import Array, Raw
from .quantile_table import LEVELS, SCORES, STEP, QuantileTable, Ranking, read_at

# Shares are compared by the pinball loss at these of `LEVELS`, from 4% to 96%.
TRIED = slice(6, 19, 2)
# The second quantiles must lower that loss by this share to be used.
LEAST_GAIN = 0.002
MEAN_GRID, GAP_GRID = np.linspace(-2, 2, 7), np.linspace(-1.3, 1.3, 3)
# The mean of a row's quantiles is about their sum with these weights.
MEAN_WEIGHTS = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
# These rows have shaped the blend already, so each tells much less the second time. At full worth,
# a few extreme rows of a small table would decide the outer cells.
REUSED_WORTH = 0.1
# About this many numbers were fitted to them, so new rows err more by as many over the rows.
FITTED_NUMBERS = 15


def best_shares(first: Array, second: Array, z: Array, weight: Array) -> tuple[float, float] | None:
    """The second's share in the lower and the upper quantiles of z, or None if it does not help."""
    shares, levels = np.linspace(0, 1, 5), LEVELS[TRIED]
    errors = (z[:, None] - first[:, TRIED] - share * (second - first)[:, TRIED] for share in shares)
    losses = np.array([weight @ (error * (levels - (error < 0))) for error in errors])
    by_side = np.array([losses[:, side].sum(axis=1) for side in (levels < 0.5, levels >= 0.5)])
    if by_side.min(axis=1).sum() > (1 - LEAST_GAIN) * by_side[:, 0].sum():
        return None
    lower, upper = shares[by_side.argmin(axis=1)].tolist()
    return lower, upper


def blended(first: Array, second: Array, shares: tuple[float, float]) -> Array:
    return np.sort(first + np.interp(SCORES, [-1, 1], shares) * (second - first))


@dataclass(frozen=True)
class BlendCorrection:
    """A table of normal scores, over the blend's mean and that mean's gap from mu in sigmas."""

    mean: Ranking
    gap: Ranking
    table: QuantileTable

    @classmethod
    def fit(
        cls, quantiles: Array, z: Array, weight: Array, params: Raw, factor: float, worth: float
    ) -> Self:
        """The served model's errors are `factor` times these."""
        piece = np.count_nonzero(quantiles[:, 1:-1] < z[:, None], axis=1)
        start, end = (quantiles[np.arange(len(z)), piece + k] for k in (0, 1))
        scores = SCORES[piece] + STEP * np.clip((z - start) / np.maximum(end - start, 1e-12), -1, 2)
        scores *= factor * (1 + FITTED_NUMBERS / len(z))
        means, gaps = _mean_and_gap(quantiles, params)
        mean, gap = Ranking.of(means), Ranking.of(gaps)
        coordinates, grids = [mean(means), gap(gaps)], [MEAN_GRID, GAP_GRID]
        table = QuantileTable.fit(scores, weight, coordinates, grids, REUSED_WORTH * worth)
        return cls(mean, gap, table)

    def __call__(self, quantiles: Array, params: Raw) -> Array:
        means, gaps = _mean_and_gap(quantiles, params)
        return read_at(quantiles, self.table(self.mean(means), self.gap(gaps)))


def _mean_and_gap(quantiles: Array, params: Raw) -> tuple[Array, Array]:
    gap = quantiles @ MEAN_WEIGHTS
    return params["mu"] + np.exp(params["psi"]) * gap, gap
