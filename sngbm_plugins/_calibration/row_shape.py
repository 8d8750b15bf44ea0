"""Two ways to give each row its own quantiles. For the log-normal families, y is ln y here.

The first lends a row the standardised errors of rows with a similar mu and psi. It suits data
that the features predict well. The second works on the ranks of y, with a small booster of its
own. It suits skewed and noisy data, on which the mean says little about a typical outcome.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from .._arrays import Array, Raw
from .._distributions.warped_normal import WarpedNormal
from .quantile_table import QuantileTable, Ranking, hats, weighted_quantiles

# In normal scores. psi's grid reaches far, as the few rows with a huge sigma are a kind apart.
PSI_GRID, MU_GRID = np.linspace(-2.7, 2.7, 7), np.linspace(-2, 2, 5)
CENTRE_GRID, WIDTH_GRID = np.linspace(-2, 2, 5), np.linspace(-1.3, 1.3, 3)
# The width in ranks is a function of the centre, linear between these points.
CURVE_GRID = np.linspace(-2.5, 2.5, 7)
# No row's width in ranks is under this share of the average, where a regression may put it.
LEAST_WIDTH = 0.3
# Q rises by at least this share of its usual slope.
LEAST_SLOPE = 0.002


@dataclass(frozen=True)
class ErrorQuantiles:
    """mu + sigma * T(u), where T is the shared shape and u comes from a table."""

    psi: Ranking
    mu: Ranking
    table: QuantileTable

    @classmethod
    def fit(cls, z: Array, weight: Array, params: Raw, shape: WarpedNormal, worth: float) -> Self:
        psi, mu = Ranking.of(params["psi"]), Ranking.of(params["mu"])
        coordinates = [psi(params["psi"]), mu(params["mu"])]
        scores = shape.normal_score(z)
        return cls(
            psi, mu, QuantileTable.fit(scores, weight, coordinates, [PSI_GRID, MU_GRID], worth)
        )

    def __call__(self, params: Raw, shape: WarpedNormal) -> Array:
        """Each row's quantiles of z."""
        scores, knots = (
            self.table(self.psi(params["psi"]), self.mu(params["mu"])),
            long_knots(shape),
        )
        # The same as `shape.warp`, and quicker on scores that rise along each row.
        return np.interp(scores, knots, shape.warp(knots))


def long_knots(shape: WarpedNormal) -> Array:
    """Its knots, and one on each side beyond any score in a table."""
    return np.r_[-1e3, shape.knots, 1e3]


def normal_scores(y: Array, sample: Array, weight: Array) -> Array:
    """Where each y lies in a weighted sample, as a normal score. Ties get the middle of theirs."""
    values, tie = np.unique(sample, return_inverse=True)
    shares = np.bincount(tie, weight) / weight.sum()
    levels = np.clip(np.cumsum(shares) - shares / 2, 0.5 / len(sample), 1 - 0.5 / len(sample))
    return np.interp(y, values, ndtri(levels))


@dataclass(frozen=True)
class RankRegression:
    """The centre and width of y's normal score, by least squares on the boosters' outputs."""

    mu: Ranking
    psi: Ranking
    centre_weights: Array
    centre: Ranking
    width_weights: Array
    least_width: float

    @classmethod
    def fit(cls, scores: Array, weight: Array, outputs: Raw) -> Self:
        mu, psi = Ranking.of(outputs["mu"]), Ranking.of(outputs["psi"])
        terms = _terms(mu, psi, outputs)
        centre_weights = _least_squares(terms, scores, weight)
        centres = centre_weights @ terms
        centre, size = Ranking.of(centres), np.sqrt(np.pi / 2) * np.abs(scores - centres)
        terms = np.r_[terms, hats(centre(centres), CURVE_GRID)]
        least = max(LEAST_WIDTH * float(np.average(size, weights=weight)), 1e-6)
        return cls(mu, psi, centre_weights, centre, _least_squares(terms, size, weight), least)

    def __call__(self, outputs: Raw) -> tuple[Array, Array]:
        terms = _terms(self.mu, self.psi, outputs)
        centres = self.centre_weights @ terms
        widths = self.width_weights @ np.r_[terms, hats(self.centre(centres), CURVE_GRID)]
        return centres, np.maximum(widths, self.least_width)


@dataclass(frozen=True)
class RankQuantiles:
    """Q(centre + width * u), where Q takes normal scores back to y and u comes from a table."""

    regression: RankRegression
    width: Ranking
    table: QuantileTable
    scores: Array
    values: Array

    @classmethod
    def fit(cls, y: Array, weight: Array, outputs: Raw, worth: float) -> Self:
        scores = normal_scores(y, y, weight)
        regression = RankRegression.fit(scores, weight, outputs)
        centres, widths = regression(outputs)
        width = Ranking.of(widths)
        coordinates, grids = [regression.centre(centres), width(widths)], [CENTRE_GRID, WIDTH_GRID]
        table = QuantileTable.fit((scores - centres) / widths, weight, coordinates, grids, worth)
        # Q ends where the rows do, and then goes on at the slope that it has in the middle.
        knots = np.linspace(-1, 1, 41) * -ndtri(0.5 / len(y))
        order = np.argsort(y)
        values = weighted_quantiles(y[order], weight[order], ndtr(knots))
        slope = np.ptp(np.interp([-1, 1], knots, values)) / 2 or np.std(y)
        # Ties would earn infinite density.
        steps = np.maximum(np.diff(values), LEAST_SLOPE * slope * np.diff(knots))
        risen, middle = np.r_[0, np.cumsum(steps)], len(knots) // 2
        # From the median outwards, so that this can only widen a tail.
        values = values[middle] + risen - risen[middle]
        beyond = 10 * slope
        knots = np.r_[knots[0] - 10, knots, knots[-1] + 10]
        return cls(
            regression, width, table, knots, np.r_[values[0] - beyond, values, values[-1] + beyond]
        )

    def __call__(self, outputs: Raw) -> Array:
        """Each row's quantiles of y, less any offset."""
        centres, widths = self.regression(outputs)
        errors = self.table(self.regression.centre(centres), self.width(widths))
        return np.interp(centres[:, None] + widths[:, None] * errors, self.scores, self.values)


def _terms(mu: Ranking, psi: Ranking, outputs: Raw) -> Array:
    rank = outputs["rank"]
    return np.array([np.ones_like(rank), mu(outputs["mu"]), psi(outputs["psi"]), rank])


def _least_squares(terms: Array, y: Array, weight: Array) -> Array:
    """With a ridge worth a tenth of a row, as the terms overlap."""
    weighted = terms * (weight / weight.mean())
    return np.linalg.solve(weighted @ terms.T + 0.1 * np.eye(len(terms)), weighted @ y)
