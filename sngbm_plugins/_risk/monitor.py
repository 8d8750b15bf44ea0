"""Test each segment's or period's errors against chance, and against ordinary shared shocks."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, ndtri

from .._arrays import Array
from .dependence import Dependence
from .shocks import Blur, Periods, as_scores

# A bias is lasting if the shocks of one of these numbers of periods in a row all lean one way.
RUNS = (2, 3, 4, 6)


def holds_dates(labels: pd.Index) -> bool:
    """Text counts if it is dates in the order year, month and day."""
    labels = pd.Index(labels.dropna().to_numpy())
    if labels.inferred_type == "string":
        return bool(labels.str.fullmatch(r"\d{4}-\d\d(-\d\d.*)?").all())
    return labels.inferred_type in ("datetime64", "datetime", "date", "period")


def check(
    pit: Array,
    weight: Array,
    codes: Array,
    side: float,
    alpha: float,
    blur: Blur,
    shocks: Dependence | int | None,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The table's columns of misses, and where each test fires.

    `shocks` says what is ordinary. A number is the overlap of periods that are to show it.
    """
    periods = Periods.of(as_scores(pit), weight, codes)
    rows, overlap = periods.rows, getattr(shocks, "overlap", shocks)
    shock, noise = periods.shocks(blur, shocks.period if isinstance(shocks, Dependence) else 0.0)
    # Three tests share alpha, and each has two sides.
    level, variance, of_spread, free = alpha / 6, 0.0, 0.0, np.inf
    if isinstance(shocks, Dependence):
        variance, of_spread = float(np.mean(shocks.period_shares)), shocks.spread_variance
    elif shocks:
        variance, of_spread = periods.ordinary(blur, shocks)
        # Each period is in two differences, which are so worth two thirds as many.
        free = max(2 / 3 * np.count_nonzero(rows), 1)
    # An estimated variance needs Student's t.
    margin = (stats.t.isf(level, free) / stats.norm.isf(level)) ** 2
    score = shock / np.sqrt(noise + margin * variance)
    columns: dict[str, Array] = {}
    fired = {}
    # How far ordinary shocks move a share of misses, on the probit scale.
    allowed = -ndtri(level) * np.sqrt(margin * (variance + of_spread * ndtri(side) ** 2))
    for name, missed in (("below", pit < side), ("above", pit > 1 - side)):
        share = np.bincount(codes, weight * missed) / np.bincount(codes, weight)
        belief = stats.beta(share * rows + 0.5, (1 - share) * rows + 0.5)
        low = np.where(share > 0, belief.ppf(level), 0)
        high = np.where(share < 1, belief.isf(level), 1)
        columns |= {name: share, f"{name}_low": low, f"{name}_high": high}
        # Jeffreys' bound, widened by the method of variance estimates recovery (Zou and Donner).
        middle, bound = ndtri(belief.mean()), ndtri(np.where(share > side, low, high))
        fired[name] = np.abs(middle - ndtri(side)) > np.hypot(middle - bound, allowed)
    fired["level"] = ndtr(-np.abs(score)) < level
    if overlap:
        fired["lasting"] = _in_a_run(score, overlap, level / 2)
    return columns, fired


def _in_a_run(score: Array, overlap: Any, level: float) -> Array:
    """The run rules of a control chart, between periods that share no shock."""
    found = np.zeros(len(score), bool)
    for length in RUNS:
        run = np.array([pd.Series(score).shift(k * int(overlap)) for k in range(length)])
        least = -ndtri(level ** (1 / length))
        found |= (run > least).all(axis=0) | (run < -least).all(axis=0)
    return found
