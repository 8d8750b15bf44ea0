"""Simulate totals of rows that share shocks.

A row's latent score is a weighted sum of independent standard Normal factors, one of which is its
own. In half of the draws one factor is widened, so that the far tails are well sampled whether a
shock or one huge outcome makes them. Weights undo that: defensive importance sampling (Hesterberg,
1995).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from .._arrays import Array, blocks
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from .dependence import Dependence, joined, shares_by_kind

# Rows times draws that are in memory at once, and the most random numbers that are.
BLOCK, POOL = 500_000, 2**24
WIDENING = 3.0
# So many of a total's factors, the weightiest, are drawn evenly, from a Sobol' sequence.
EVEN_FACTORS = 32
# A row's quantiles are tabulated as far as this normal score, and a total's are kept at these.
REACH, TOTAL_SCORES = 6.5, np.linspace(-4.5, 4.5, 73)


@dataclass(frozen=True)
class _Kind:
    """The factors of one kind of shock. No two totals have one in common."""

    of_row: Array
    # For each factor: the first row that has it, and where its draws start in the pool.
    first_row: Array
    start: Array
    # It is widened in the draws from the first of these to the second.
    widened: Array
    # The root of its share of the variance, in each draw.
    loading: Array


def simulate(
    dist: Predictive,
    amount: Array,
    totals: Array,
    mean: Array,
    labels: dict[str, Array],
    dependence: Dependence,
    draws: int,
    rng: np.random.Generator,
) -> WarpedNormal:
    """Each total's distribution, whose `mean` is known. The rows' `totals` rise from 0."""
    kinds, pool = _factors(amount * dist, totals, labels, dependence, draws, rng)
    bounds, parts, unfinished = dist._bounds(), [], np.zeros((2, draws))
    for block in blocks(totals, max(BLOCK // draws, 1)):
        rows, own = np.arange(*block.indices(len(totals))), totals[block] - totals[block.start]
        scores, sums = np.zeros((len(rows), draws), np.float32), np.zeros((2, own[-1] + 1, draws))
        for kind in kinds:
            factors, position = np.unique(kind.of_row[block], return_inverse=True)
            start, end = kind.widened[factors].T[..., None]
            values = pool[kind.start[factors]]
            values[(start <= np.arange(draws)) & (np.arange(draws) < end)] *= WIDENING
            scores += (values * kind.loading)[position]
            # How much likelier each draw has become, counted once for each factor.
            first = kind.first_row[factors] - block.start
            counted = (first >= 0) & (end > start)[:, 0]
            odds = np.exp(np.minimum(values[counted] ** 2 * (1 - WIDENING**-2) / 2, 60))
            shares = (end - start)[counted, 0] / (draws * WIDENING)
            sums[1] += _adding(own[first[counted]], shares, own[-1] + 1) @ odds
        outcomes = _outcomes(dist[rows], bounds[:, block], scores, rng)
        sums[0] = _adding(own, amount[block], own[-1] + 1) @ outcomes
        sums[:, 0] += unfinished
        goes_on = block.stop < len(totals) and totals[block.stop] == totals[rows[-1]]
        unfinished, done = (sums[:, -1], sums[:, :-1]) if goes_on else (0 * unfinished, sums)
        parts += [_knots(done[0], 1 / (0.5 + done[1]))] if done.shape[1] else []
    knots, values = np.concatenate(parts, axis=1)
    ends = np.sort(amount * np.where(amount == 0, 0, bounds), axis=0)
    return _with_mean(_with_tails(knots, values, *(np.bincount(totals, end) for end in ends)), mean)


def _adding(total: Array, weight: Array, count: int) -> Any:
    return sparse.csr_matrix((weight, (total, np.arange(len(total)))), (count, len(total)))


def _factors(
    dist: Predictive,
    totals: Array,
    labels: dict[str, Array],
    dependence: Dependence,
    draws: int,
    rng: np.random.Generator,
) -> tuple[list[_Kind], Array]:
    """Each kind, and the pool of draws. A factor is widened as often as it sways its total."""
    even = (
        qmc.Sobol(EVEN_FACTORS + 1, seed=rng).random_base2(int(np.ceil(np.log2(draws))))[:draws].T
    )
    shares = shares_by_kind(dependence, np.quantile(dependence.period_shares, even[-1]))
    shares = {name: shares[name] + np.zeros(draws) for name in labels}
    shares["own"] = np.maximum(1 - sum(shares.values()), 0)
    codes = [joined(totals, own) for own in labels.values()] + [np.arange(len(totals))]
    first_rows = [np.unique(own, return_index=True)[1] for own in codes]
    # A width that a heavy tail shows in, and that is never infinite.
    width = np.ptp(dist.ppf([[1e-4], [1 - 1e-4]]), axis=0) + 1e-100
    width /= np.bincount(totals, width)[totals]
    sway = np.concatenate(
        [
            s.mean() * np.bincount(own, width) ** 2
            for s, own in zip(shares.values(), codes, strict=True)
        ]
    )
    total = totals[np.concatenate(first_rows)]
    order = np.lexsort((-sway, total))
    total, sway = total[order], (sway / np.bincount(total, sway)[total])[order]
    rank = np.arange(len(order)) - np.searchsorted(total, total)
    # The factors share out the first half of each total's draws.
    ends = np.round((np.cumsum(sway) - total) * (draws / 2))
    widened = np.c_[np.where(rank > 0, np.roll(ends, 1), 0), ends]
    # Where the pool is too small for all, factors read the same numbers in different draws.
    stride = int(np.clip(POOL // (rank.max() + 1), 1, draws))
    start = np.where(rank < EVEN_FACTORS, rank * draws, EVEN_FACTORS * draws + rank * stride)
    pool = rng.standard_normal(max(start.max() + draws, EVEN_FACTORS * draws), np.float32)
    pool[: EVEN_FACTORS * draws] = ndtri(even[:-1].clip(1e-12)).ravel()
    places = np.split(np.argsort(order), np.cumsum([len(rows) for rows in first_rows])[:-1])
    kinds = [
        _Kind(own, first, start[place], widened[place], np.sqrt(share, dtype=np.float32))
        for own, first, place, share in zip(codes, first_rows, places, shares.values(), strict=True)
    ]
    return kinds, sliding_window_view(pool, draws)


def _outcomes(dist: Predictive, bounds: Array, scores: Array, rng: np.random.Generator) -> Array:
    """From a table of each row's quantiles, which keeps point masses and whole numbers."""
    cells = int(np.clip(scores.shape[1] // 16, 100, 2_000))
    step = 2 * REACH / cells
    # Each row's grid has its own start, so that rounding to it cancels out in a total.
    lowest = -REACH + step * rng.random(len(scores))
    table = dist.ppf(ndtr(lowest + step * np.arange(cells)[:, None])).clip(*bounds).T.copy()
    rises = np.diff(table, prepend=table[:, :1], append=table[:, -1:])
    slopes = np.minimum(rises[:, :-1], rises[:, 1:]) * (table != table.round())
    place = ((scores - lowest[:, None].astype(np.float32)) / np.float32(step)).clip(0, cells - 1)
    cell = (place + 0.5).astype(np.int32)
    place -= cell
    cell += np.arange(0, table.size, cells, dtype=np.int32)[:, None]
    return table.take(cell) + place * slopes.take(cell)


def _knots(sums: Array, weight: Array) -> Array:
    """The scores and values of a line through each total's quantiles, flat where draws tie."""
    order = np.argsort(sums)
    sums, weight = (np.take_along_axis(values, order, -1) for values in (sums, weight))
    reached = np.c_[np.zeros(len(sums)), np.cumsum(weight, axis=1)]
    reached /= reached[:, -1:]
    found = np.empty((2, len(sums), 2 * len(TOTAL_SCORES)))
    for k, (own, levels) in enumerate(zip(sums, reached, strict=True)):
        values = own[np.searchsorted(levels[1:], ndtr(TOTAL_SCORES))]
        first, last = (np.searchsorted(own, values, side) for side in ("left", "right"))
        is_mass = last - first > 1
        smooth = np.interp(ndtr(TOTAL_SCORES), (levels[1:] + levels[:-1]) / 2, own)
        ends = np.where(is_mass, ndtri(levels[np.array([first, last])]), TOTAL_SCORES)
        found[:, k] = ends.T.ravel(), np.where(is_mass, values, smooth).repeat(2)
    found[0] = found[0].clip(*TOTAL_SCORES[[0, -1]])
    return np.maximum.accumulate(found, axis=-1)


def _with_tails(knots: Array, values: Array, low: Array, high: Array) -> WarpedNormal:
    """Go on past the knots as over the last unit of score, up to the ends of the possible."""
    further, unit = np.array([2.0, 1e3, 2e3]), 2 * round(1 / (TOTAL_SCORES[1] - TOTAL_SCORES[0]))
    below = values[:, :1] - further[::-1] * (values[:, [unit]] - values[:, :1])
    above = values[:, -1:] + further * (values[:, -1:] - values[:, [-1 - unit]])
    knots = np.c_[knots[:, :1] - further[::-1], knots, knots[:, -1:] + further]
    return WarpedNormal.through(
        knots, np.c_[below, values, above].clip(low[:, None], high[:, None])
    )


def _with_mean(shapes: WarpedNormal, mean: Array) -> WarpedNormal:
    """By a slight shift of the scores, which leaves every outcome possible that was."""

    def shifted(amount: Array) -> WarpedNormal:
        return WarpedNormal.through(shapes.knots - amount[:, None], shapes.values)

    shift = np.zeros(len(mean))
    slope = (shifted(shift + 0.01).mean() - shapes.mean()) / 0.01
    for _ in range(6):
        gap = mean - shifted(shift).mean()
        shift = np.clip(shift + gap / np.where(slope > 0, slope, np.inf), -0.2, 0.2)
    return shifted(shift)
