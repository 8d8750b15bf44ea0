"""A baseline forecast for each entity, and features in its unit, from the past alone.

Arrays are by period and entity, with NaN where a value is unknown.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._arrays import Array

# The long runs of history that are read, and the weight of each season beside the next.
RUNS_READ, FADING = 6, 0.8
# A ratio beyond this is an opening, a closure or a slip, whose size tells no more.
FARTHEST = 20.0
# The baseline is the median of these simple forecasts.
IN_BASELINE = ("level_1", "level_2", "level_4", "level_2_own", "median_3", "median_6", "regrown")


class Decomposition(NamedTuple):
    """How the season is found. A saved model keeps its own, since its trees read the result."""

    removes_growth: bool = True
    # Of backfitting. Where a window holds only a part of a season, trend and season settle slowly.
    passes: int = 4


def long_run(season: int) -> int:
    """The periods over which an entity's size is measured: whole seasons, and 12 or more."""
    return season * math.ceil(12 / season)


def _ratio(above: Array, below: Array) -> Array:
    return np.clip(above / np.where(below > 0, below, np.nan), -FARTHEST, FARTHEST)


def _average(values: Array, weights: Array) -> Array:
    """Over the first axis, of the known values."""
    return np.tensordot(weights, np.nan_to_num(values), 1) / np.tensordot(
        weights, np.isfinite(values), 1
    )


def _smoothed(values: Array, half_life: float) -> Array:
    return _average(values, 0.5 ** (np.arange(len(values))[::-1] / half_life))


def _median(values: Array) -> Array:
    """Over the first axis, of the known values. `np.nanmedian` is several times slower."""
    rising, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0, keepdims=True)
    return np.take_along_axis(rising, np.r_[(count - 1) // 2, count // 2] % len(values), 0).mean(0)


def _trend(values: Array, season: int) -> Array:
    """The centred moving average over a season."""
    sums, counts = (
        uniform_filter1d(v, season, axis=0, mode="constant")
        for v in (np.nan_to_num(values), 1.0 * np.isfinite(values))
    )
    return np.where(sums > 1e-9 * np.nanmax(values, axis=0), sums / counts, np.nan)


def _without_growth(values: Array, season: int) -> Array:
    """Less the panel's typical growth, which a moving average would take for season at its ends."""
    logs = np.log(np.where(values > 0, values, np.nan))
    # Changes over a whole season have no season in them. A shorter history must do without.
    for lag in season, 1:
        changes = (logs[lag:] - logs[:-lag]) / lag
        if len(changes := changes[np.isfinite(changes)]):
            return values * np.exp(np.median(changes) * np.arange(len(values))[::-1, None])
    return values


def seasonal_indices(past: Array, season: int, passes: int) -> dict[str, Array]:
    """By classical decomposition: the panel's, the entity's own, and a credibility blend of both.

    The blend is Bühlmann's: an entity's own pattern counts as far as it has repeated itself.
    """
    years, blend = len(past) // season, np.ones((season, past.shape[1]))
    weights = FADING ** np.arange(years)[::-1]
    for _ in range(passes):
        ratios = _ratio(past, _trend(past / np.tile(blend, (years, 1)), season))
        usual = _median(ratios.T).reshape(years, season, 1)
        panel = np.nan_to_num(_average(usual, weights), nan=1.0).clip(1 / FARTHEST)
        panel /= panel.mean()
        gaps = ratios.reshape(years, season, -1) - usual
        count, mean = np.isfinite(gaps).sum(axis=0), np.nan_to_num(_average(gaps, weights))
        squares, pairs = np.nansum(gaps**2, axis=0), (count * (count - 1)).sum(axis=0)
        repeated = (np.nansum(gaps, axis=0) ** 2 - squares).sum(axis=0)
        variance = squares.sum(axis=0) / count.sum(axis=0)
        # The correlation between seasons, as if half a season more had shown one of 0.3.
        correlation = np.nan_to_num((repeated / variance + 0.3 * season) / (pairs + season))
        correlation = correlation.clip(0, 0.999)
        credibility = count * correlation / (1 + (count - 1) * correlation)
        blend = (panel + credibility * mean).clip(1 / FARTHEST)
    return {"": blend, "_panel": panel + 0 * blend, "_own": (panel + mean).clip(1 / FARTHEST)}


def at_origin(
    past: Array, horizon: int, season: int, method: Decomposition
) -> tuple[dict[str, Array], Array]:
    """The features, and the baseline for an average period of the horizon."""
    span = long_run(season)
    length = span * int(np.clip(math.ceil(len(past) / span), 2, RUNS_READ))
    past = np.pad(past[-length:], ((max(length - len(past), 0), 0), (0, 0)), constant_values=np.nan)
    sizes, ahead = np.abs(past), np.arange(horizon) % season
    size = np.nanmean(sizes[-span:], axis=0)
    steady = _without_growth(sizes, season) if method.removes_growth else sizes
    indices = seasonal_indices(steady, season, method.passes)
    adjusted = {k: past / np.tile(index, (length // season, 1)) for k, index in indices.items()}
    guesses = {
        f"level_{half_life}{kind}": index[ahead].mean(axis=0) * _smoothed(adjusted[kind], half_life)
        for kind, index in indices.items()
        for half_life in ((0.5, 2) if kind else (0.3, 1, 2, 4, 8))
    }
    plain, scale = adjusted[""], indices[""][ahead].mean(axis=0)
    guesses |= {f"median_{k}": scale * _median(plain[-k:]) for k in (3, 6, span)}
    growth = _ratio(past[season:], past[:-season])
    last_season = np.nanmean(past[-season:][ahead], axis=0)
    guesses["regrown"] = last_season * _smoothed(growth.clip(0.5, 2), 2)
    guesses["regrown_by_median"] = last_season * _median(growth[-6:])
    baseline = _median(np.abs([guesses[name] for name in IN_BASELINE])).clip(size / 5, 5 * size)
    guesses["last_season"] = last_season
    guesses |= {f"lag_{k}": past[-k] for k in (1, 2)}
    guesses |= {f"adjusted_{k}": scale * plain[-k] for k in (1, 2, 3)}
    guesses |= {f"mean_{k}": np.nanmean(past[-k:], axis=0) for k in (3, span)}
    changes = np.abs(np.diff(plain, axis=0))
    guesses |= {f"change_{k}": scale * _smoothed(changes, k) for k in (2, 10)}
    # An entity with nothing to show is measured against its older periods, or against the others.
    for other in np.nanmean(sizes, axis=0), np.nanmedian(size[size > 0]), 1.0:
        baseline = np.where(baseline > 0, baseline, other)
    columns = {name: _ratio(guess, baseline) for name, guess in guesses.items()}
    columns |= {
        "log_size": np.log(baseline),
        "season_ahead": scale,
        "growth": _smoothed(growth, 2),
        "long_growth": _median(growth[-3 * span :]),
        "periods_known": np.isfinite(past[-2 * span :]).sum(axis=0),
        "zero_share": _smoothed(np.where(np.isnan(past), np.nan, past == 0), 4),
    }
    return columns, baseline


def by_origin(
    values: Array, is_active: Array, horizon: int, season: int, method: Decomposition, first: int
) -> tuple[dict[str, Array], Array]:
    """The features and the baseline of each active cell from the period `first` on, in order."""
    parts, baselines, errors = [], np.full(values.shape, np.nan), np.full(values.shape, np.nan)
    memory = long_run(season)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for origin in range(max(first - horizon - memory, 0), len(values)):
            active = is_active[origin]
            if not active.any():
                continue
            columns, baseline = at_origin(values[: origin + 1, active], horizon, season, method)
            baselines[origin, active] = horizon * baseline
            if origin >= horizon:
                outcome = values[origin + 1 - horizon : origin + 1].sum(axis=0)
                errors[origin] = (outcome / baselines[origin - horizon] - 1).clip(-1, 1)
            known = errors[max(origin + 1 - memory, 0) : origin + 1, active]
            columns |= {"last_error": known[-1], "usual_error": np.nanmean(np.abs(known), axis=0)}
            columns |= {"bias": np.nanmean(known, axis=0)}
            if origin >= first:
                parts.append(np.array(list(columns.values()), dtype=np.float32))
    features = dict(zip(columns, np.concatenate(parts, axis=1), strict=True))
    return features, baselines[first:][is_active[first:]]
