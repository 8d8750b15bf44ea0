"""A small table of quantiles over two coordinates, and the pieces that it is made of."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from .._arrays import Array

# The normal scores at which a row's quantiles are kept. Beyond them lies 0.016% on each side.
STEP = 0.3
SCORES = STEP * np.arange(-12, 13)
MIDDLE = len(SCORES) // 2
LEVELS = ndtr(SCORES)
# A cell's estimate counts for as much as its coarser parent's once it rests on this many rows.
PRIOR_ROWS = 15
# The least step between a cell's quantiles, over its parent's. Ties would earn infinite density.
LEAST_RATIO = 0.05


def weighted_quantiles(rising: Array, weight: Array, levels: Array) -> Array:
    """The quantiles of sorted values, or zeros if none has a weight."""
    if not (rows := np.flatnonzero(weight)).size:
        return np.zeros(len(levels))
    reached = np.cumsum(weight := weight[rows])
    return np.interp(levels * reached[-1], reached - weight / 2, rising[rows])


def read_at(quantiles: Array, scores: Array) -> Array:
    """Each row's quantiles at other normal scores than `SCORES`. The outer pieces run on."""
    place = (scores - SCORES[0]) / STEP
    piece = np.clip(place.astype(int), 0, len(SCORES) - 2)
    flat = piece + len(SCORES) * np.arange(len(quantiles))[:, None]
    start, end = quantiles.take(flat), quantiles.take(flat + 1)
    return start + (place - piece) * (end - start)


@dataclass(frozen=True)
class Ranking:
    """Takes a value to its normal score among the calibration rows, and no further than theirs."""

    values: Array
    scores: Array

    @classmethod
    def of(cls, sample: Array) -> Self:
        scores = np.linspace(-3, 3, 25)
        values, tie = np.unique(np.quantile(sample, ndtr(scores)), return_inverse=True)
        return cls(values, np.bincount(tie, scores) / np.bincount(tie))

    def __call__(self, values: Array) -> Array:
        return np.interp(values, self.values, self.scores)


def hats(scores: Array, grid: Array) -> Array:
    """Each row's weights on an even grid's two nearest points, with shape (len(grid), n)."""
    distance = np.abs(np.clip(scores, grid[0], grid[-1]) - grid[:, None])
    return np.maximum(1 - distance / (grid[1] - grid[0]), 0)


@dataclass(frozen=True)
class QuantileTable:
    """Quantiles at `SCORES` of a nearly Normal error, interpolated between the cells of a grid."""

    first_grid: Array
    second_grid: Array
    # One row for each cell, with the second coordinate running fastest.
    quantiles: Array

    @classmethod
    def fit(
        cls, error: Array, weight: Array, coordinates: list[Array], grids: list[Array], worth: float
    ) -> Self:
        """Refine the Normal's quantiles in turn: by all rows, by one coordinate, and by both.

        Each row is `worth` this share of an independent one.
        """
        order = np.argsort(error)
        error, weights = error[order], weight[None, order]
        quantiles = _refined(SCORES[None], error, weights, worth)
        for scores, grid in zip(coordinates, grids, strict=True):
            weights = (weights[:, None] * hats(scores[order], grid)).reshape(-1, len(error))
            quantiles = _refined(np.repeat(quantiles, len(grid), axis=0), error, weights, worth)
        return cls(grids[0], grids[1], quantiles)

    def refitted(self, scores: Array, weight: Array, worth: float) -> Self:
        """Read at other levels, so that outcomes which now get these normal scores fit it."""
        order = np.argsort(scores)
        wanted = _refined(SCORES[None], np.clip(scores[order], -4, 4), weight[None, order], worth)
        return replace(self, quantiles=read_at(self.quantiles, wanted))

    def skewed(self, amount: float) -> Self:
        """With the same medians, a longer upper tail and a shorter lower one."""
        steps = np.diff(self.quantiles) * np.exp(amount * (SCORES[1:] - STEP / 2))
        risen = np.c_[np.zeros(len(steps)), np.cumsum(steps, axis=1)]
        return replace(self, quantiles=risen + (self.quantiles - risen)[:, [MIDDLE]])

    def __call__(self, first: Array, second: Array) -> Array:
        """Each row's quantiles, with shape (n, len(SCORES))."""
        (row, down), (column, along) = (
            _cell(first, self.first_grid),
            _cell(second, self.second_grid),
        )
        width, count = len(self.second_grid), len(first)
        corners = (row * width + column)[:, None] + [0, 1, width, width + 1]
        shares = np.c_[
            (1 - down) * (1 - along), (1 - down) * along, down * (1 - along), down * along
        ]
        # Sparse, as a row needs only the four cells around it.
        weights = sparse.csr_array(
            (shares.ravel(), corners.ravel(), 4 * np.arange(count + 1)),
            (count, len(self.quantiles)),
        )
        return weights @ self.quantiles


def _cell(scores: Array, grid: Array) -> tuple[Array, Array]:
    """The point of an even grid below each score, and the share of the way to the next."""
    place = np.clip((scores - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1)
    below = np.minimum(place.astype(int), len(grid) - 2)
    return below, place - below


def _refined(parent: Array, error: Array, weights: Array, worth: float) -> Array:
    """Each cell's own quantiles, as far as its rows support them.

    From the median outwards, a step is a multiple of the parent's. Where rows run out, the last
    multiple carries on, so a cell with a short tail keeps it short.
    """
    own = np.array([weighted_quantiles(error, cell, LEVELS) for cell in weights])
    rows = (
        worth
        * weights.sum(axis=1) ** 2
        / np.maximum(np.einsum("ij,ij->i", weights, weights), 1e-300)
    )
    refined = parent.copy()
    refined[:, MIDDLE] += (own - parent)[:, MIDDLE] * rows / (rows + 2 * PRIOR_ROWS)
    for outwards in (-1, 1):
        ratio = np.ones(len(parent))
        for k in range(MIDDLE + outwards, MIDDLE + outwards * (MIDDLE + 1), outwards):
            inner = k - outwards
            step, between = parent[:, k] - parent[:, inner], rows * abs(LEVELS[k] - LEVELS[inner])
            wanted = np.maximum((own[:, k] - refined[:, inner]) / step, LEAST_RATIO)
            ratio += (wanted - ratio) * between / (between + PRIOR_ROWS)
            refined[:, k] = refined[:, inner] + ratio * step
    return refined
