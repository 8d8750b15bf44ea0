"""The distribution of a total, whose rows share shocks.

Rows are joined by a Gaussian copula. A row's normal score, the inverse Normal cdf of its PIT, is
a sum of independent parts: one that its period shares, optionally one for its segment in that
period and one for its entity in all periods, and one of its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from ._arrays import Array, blocks, dot, random_stream
from ._calibration.support import Support
from ._data.targets import as_vector, check_weights, read_labels
from ._distributions.location_scale import LocationScalePredictive
from ._distributions.predictive import Predictive
from ._distributions.warped_normal import WarpedNormal

__all__ = ["Dependence", "fit_dependence", "total"]

# A row's quantile function is tabulated at these normal scores, and a total's kept at these.
_ROW_SCORES, _TOTAL_SCORES = np.linspace(-4.8, 4.8, 65), np.linspace(-3, 3, 25)
# Rows times draws: as many as are simulated by default, and as many as are in memory at once.
_SIMULATED, _BLOCK = 10_000_000, 1_000_000
_LEAST_DRAWS, _MOST_DRAWS = 1_000, 20_000


@dataclass(frozen=True)
class Dependence:
    """The share of a row's variance, in normal scores, that each kind of shock accounts for.

    Attributes
    ----------
    period_shares : ndarray
        Equally likely values for the period's share. They spread widely if periods were few.
    segment, entity : float or None
        The shares of a segment's and of an entity's shock, or None where none was learnt.
    """

    period_shares: Array
    segment: float | None = None
    entity: float | None = None

    @property
    def period(self) -> float:
        """The median of `period_shares`: the correlation of any two rows of one period."""
        return float(np.median(self.period_shares))

    def __repr__(self) -> str:
        return f"Dependence(period={self.period:.3g}, segment={self.segment}, entity={self.entity})"


def fit_dependence(
    pit: Any,
    period: Any = None,
    sample_weight: Any = None,
    *,
    segment: Any = None,
    entity: Any = None,
    overlap: int = 1,
) -> Dependence:
    """Learn how much rows move together, from the errors of a back-test.

    Parameters
    ----------
    pit : array-like of shape (n,)
        Each row's PIT, from a model that had not seen its period: the ``pit`` column of
        `validation.backtest`. Or the whole frame of `PanelForecaster.backtest`, which supplies
        `period`, `sample_weight` and `overlap` too.
    period : array-like of shape (n,)
        Each row's period.
    sample_weight : array-like of shape (n,), optional
        How much each row sways a total, such as its predicted mean.
    segment : array-like of shape (n,), optional
        Rows of one segment and period share a further shock.
    entity : array-like of shape (n,), optional
        Rows of one entity share a shock in all periods, as a firm's next six months do.
    overlap : int, default 1
        How many periods in a row share a shock, because each outcome spans that many. They
        then count as one.

    Returns
    -------
    Dependence
        For `total`.

    Notes
    -----
    With a period's share r, the mean normal score of n rows has the variance r + (1 - r) / n.
    The result holds the posterior of r under Jeffreys' prior, so few periods give wide totals.
    """
    if period is None:
        if not {"pit", "origin", "horizon"} <= set(getattr(pit, "columns", ())):
            raise TypeError("fit_dependence needs each row's period, or a forecaster's back-test.")
        sample_weight = np.abs(pit["mean"]) if sample_weight is None else sample_weight
        pit, period, overlap = pit["pit"], pit["origin"], max(pit["horizon"].max(), overlap)
    pit = as_vector(pit, "pit")
    weight = as_vector(1.0 if sample_weight is None else sample_weight, "sample_weight", len(pit))
    check_weights(weight)
    if bad := np.count_nonzero(~((pit >= 0) & (pit <= 1)) & (weight > 0)):
        raise ValueError(f"pit must lie between 0 and 1, but does not in {bad} row(s).")
    if not overlap >= 1:
        raise ValueError(f"overlap must be a number of periods from 1 up, not {overlap!r}.")
    score = ndtri(np.clip(np.nan_to_num(pit, nan=0.5), *ndtr(_ROW_SCORES[[0, -1]])))
    periods = read_labels(period, "period", len(pit))[0]

    def pairs(labels: Array) -> Array:
        """Over the pairs of rows with one label: the sums of their products and their weights."""
        return np.array(
            [(np.bincount(labels, v) ** 2).sum() - dot(v, v) for v in (weight * score, weight)]
        )

    def correlation(sums: Array, name: str) -> float:
        if not sums[1] > 1e-9 * dot(weight, weight):
            raise ValueError(f"No two rows can show the shock of a {name}. Check the labels.")
        return float(sums[0] / sums[1])

    in_period, of_segment, of_entity = pairs(periods), None, None
    correlation(in_period, "period")
    totals = np.bincount(periods, weight)
    held = totals > 0

    def concentration(labels: Array) -> Array:
        """For each period, the sum of its labels' squared shares of the weight."""
        cell = _joined(periods, labels)
        return (
            np.bincount(periods, weight * np.bincount(cell, weight)[cell])[held] / totals[held] ** 2
        )

    own, others = concentration(np.arange(len(pit))), np.zeros(held.sum())
    if segment is not None:
        segments = read_labels(segment, "segment", len(pit), missing=True)[0]
        within = pairs(_joined(periods, segments))
        of_segment = correlation(within, "segment") - correlation(
            in_period - within, "period beside a segment"
        )
        of_segment = float(np.clip(of_segment, 0, 1))
        others += of_segment * (concentration(segments) - own)
    if entity is not None:
        entities = read_labels(entity, "entity", len(pit))[0]
        within, same_period = pairs(entities), pairs(_joined(periods, entities))
        # Pairs that share a period too have that shock in them already.
        shared = (in_period - same_period)[0] / ((in_period - same_period)[1] or 1) + (
            of_segment or 0
        )
        of_entity = correlation(within - [max(shared, 0) * same_period[1], 0], "entity")
        of_entity = float(np.clip(of_entity, 0, 1 - (of_segment or 0)))
        others += of_entity * (concentration(entities) - own)
    means = np.bincount(periods, weight * score)[held] / totals[held]
    most = 1 - (of_segment or 0) - (of_entity or 0)
    return Dependence(_posterior(means, own, others, most, overlap), of_segment, of_entity)


def _posterior(means: Array, own: Array, others: Array, most: float, overlap: int) -> Array:
    """Quantiles of the period's share. On this grid, Jeffreys' prior is flat."""
    floor = float(np.median(own + others))
    shares = np.clip(np.geomspace(floor, floor + most, 1_000) - floor, 0, most)
    variances = (share + (1 - share) * own + others for share in shares)
    log_likelihood = np.array([-(np.log(v) + means**2 / v).sum() / 2 for v in variances]) / overlap
    reached = np.cumsum(np.exp(log_likelihood - log_likelihood.max()))
    return np.interp((np.arange(200) + 0.5) / 200 * reached[-1], reached, shares)


def _joined(one: Array, other: Array) -> Array:
    return np.unique(one * (other.max() + 1) + other, return_inverse=True)[1]


def total(
    dist: Predictive,
    dependence: Dependence,
    by: Any = None,
    *,
    amount: Any = None,
    period: Any = None,
    segment: Any = None,
    entity: Any = None,
    draws: int | None = None,
    random_state: Any = 0,
) -> Predictive:
    """Simulate the distribution of a sum of rows.

    Parameters
    ----------
    dist : Predictive
        The rows' distributions, from `predict_dist`.
    dependence : Dependence
        From `fit_dependence`.
    by : array-like of shape (n,), optional
        Sum the rows of each label apart. By default there is one total.
    amount : array-like of shape (n,), optional
        Each row's outcome is multiplied by this, such as an exposure.
    period : array-like of shape (n,), optional
        Each row's period. By default all rows are of one period.
    segment, entity : array-like of shape (n,), optional
        Each is needed if `dependence` was fitted with it.
    draws : int, optional
        The number of simulations: from 1,000 to 20,000 by default, the more the fewer rows.
    random_state : int or numpy.random.Generator, default 0
        The seed.

    Returns
    -------
    Predictive
        A row for each total, in the sorted order of `by`. Its attribute ``labels`` lists them.
        The mean is exact. The rest is continuous and comes from the draws, with Normal tails
        beyond 0.1% and 99.9%.
    """
    if not isinstance(dependence, Dependence):
        raise TypeError("total needs what fit_dependence returns. Rows are rarely independent.")
    rows, rng = len(dist), random_stream(random_state, "total")
    draws = int(np.clip(_SIMULATED // rows, _LEAST_DRAWS, _MOST_DRAWS)) if draws is None else draws
    amount = as_vector(1.0 if amount is None else amount, "amount", rows)
    if (bad := np.count_nonzero(~np.isfinite(amount))) or draws < 100:
        raise ValueError(
            f"amount is not finite in {bad} row(s)." if bad else "draws must be 100 or more."
        )
    totals, labels = read_labels(
        np.zeros(rows, int) if by is None else by, "by", rows, missing=True
    )
    periods = np.zeros(rows, int) if period is None else read_labels(period, "period", rows)[0]
    shocks = [(periods, rng.choice(dependence.period_shares, draws))]
    for name, given, share in (
        ("segment", segment, dependence.segment),
        ("entity", entity, dependence.entity),
    ):
        if (given is None) != (share is None):
            raise ValueError(f"Pass {name}= to both fit_dependence and total, or to neither.")
        if share is not None:
            codes = read_labels(given, name, rows, missing=name == "segment")[0]
            shocks.append(
                (_joined(periods, codes) if name == "segment" else codes, np.full(draws, share))
            )
    # By total, so that each is finished, and its draws let go, before the next.
    order = np.argsort(totals, kind="stable")
    quantiles, unfinished, seed = (
        np.empty((len(labels), len(_TOTAL_SCORES))),
        0.0,
        int(rng.integers(2**32)),
    )
    for block in blocks(order, max(_BLOCK // draws, 1)):
        own, after = order[block], order[block.stop : block.stop + 1]
        outcomes = _outcomes(dist[own], _scores(shocks, own, draws, seed, rng))
        first = totals[own[0]]
        sums = (
            sparse.csr_matrix((amount[own], (totals[own] - first, np.arange(len(own))))) @ outcomes
        )
        sums[0] += unfinished
        goes_on = len(after) > 0 and totals[after[0]] == totals[own[-1]]
        unfinished, done = (sums[-1], sums[:-1]) if goes_on else (0.0, sums)
        quantiles[first : first + len(done)] = np.quantile(done, ndtr(_TOTAL_SCORES), axis=1).T
    result: Any = _as_distribution(quantiles, np.bincount(totals, amount * dist.mean()))
    result.labels = labels
    return result


def _scores(
    shocks: list[tuple[Array, Array]], rows: Array, draws: int, seed: int, rng: Any
) -> Array:
    """Normal scores of shape (rows, draws). A label has the same shock in every block."""
    rest = np.sqrt(np.maximum(1 - sum(share for _, share in shocks), 0))
    scores = rng.standard_normal((len(rows), draws), np.float32) * rest.astype(np.float32)
    # Evenly spread values in a random order, which are steadier than independent draws.
    even = ndtri((np.arange(draws) + 0.5) / draws)
    for kind, (codes, share) in enumerate(shocks):
        labels, position = np.unique(codes[rows], return_inverse=True)
        values = [np.random.default_rng([seed, kind, label]).permutation(even) for label in labels]
        scores += (np.sqrt(share) * values).astype(np.float32)[position]
    return scores


def _outcomes(dist: Predictive, scores: Array) -> Array:
    table, cells = dist.ppf(ndtr(_ROW_SCORES)[:, None]).T.ravel(), len(_ROW_SCORES) - 1
    place = np.clip(
        (scores - np.float32(_ROW_SCORES[0])) * np.float32(cells / np.ptp(_ROW_SCORES)),
        0,
        cells - 1e-3,
    )
    cell = place.astype(np.int32)
    place -= cell
    cell += np.arange(0, len(table), cells + 1, dtype=np.int32)[:, None]
    return table[cell] + place * np.diff(table, append=0)[cell]


def _as_distribution(quantiles: Array, mean: Array) -> Predictive:
    """A smooth distribution through the simulated quantiles, moved to the exact mean."""
    scale = np.maximum(
        np.ptp(quantiles, axis=1) / np.ptp(_TOTAL_SCORES), 1e-9 * np.abs(mean) + 1e-100
    )
    z = (quantiles - mean[:, None]) / scale[:, None] + 1e-6 * (_TOTAL_SCORES - _TOTAL_SCORES[0])
    shape = WarpedNormal.through(_TOTAL_SCORES, mean[:, None] + scale[:, None] * z)
    if (quantiles >= 0).all():
        # By a factor, since a shift could make a total negative.
        shape = Support(0.0).confine(shape, 0 * mean)
        values = shape.values * (mean / np.maximum(shape.mean(), 1e-300))[:, None]
    else:
        values = shape.values + (mean - shape.mean())[:, None]
    shape = WarpedNormal.through(shape.knots, values)
    return LocationScalePredictive.of_rows({"mu": mean, "psi": np.log(scale)}, shape)
