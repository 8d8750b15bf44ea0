"""Scores for a predictive distribution. Each takes the outcomes, then the distribution.

Lower is better for all but `coverage` and `accuracy`. The proper scores follow Gneiting and
Raftery (2007); `mape` and `accuracy` are those of the SN-GBM paper.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ._arrays import Array
from ._data.targets import as_vector, check_weights, read_labels
from ._distributions.predictive import Predictive
from ._estimators.mixin import as_levels
from ._estimators.scoring import DistributionScorer, in_units_of_y, unwrapped

__all__ = [
    "accuracy",
    "accuracy_by_uncertainty",
    "coverage",
    "coverage_by",
    "crps",
    "crps_scorer",
    "interval_score",
    "mape",
    "nll",
    "nll_scorer",
    "pinball",
    "predict_dist",
    "uncertainty_threshold",
]


def _outcomes(y: Any, rows: int, sample_weight: Any) -> tuple[Array, Array]:
    y = as_vector(y, "The outcome y", rows)
    weight = (
        np.ones(rows) if sample_weight is None else as_vector(sample_weight, "sample_weight", rows)
    )
    check_weights(weight)
    if bad := int((~np.isfinite(y) & (weight > 0)).sum()):
        raise ValueError(f"The outcome y is NaN or infinite in {bad} row(s).")
    return np.where(weight > 0, y, 1.0), weight


def _average(values: Array, weight: Array) -> Any:
    """Over the last axis. Rows of weight 0 are left out, since their score may be infinite."""
    counted = weight > 0
    if not counted.any():
        return np.nan
    return np.average(values[..., counted], axis=-1, weights=weight[counted])


def nll(y: Any, dist: Predictive, sample_weight: Any = None, *, censoring: Any = None) -> float:
    """The negative log-likelihood, -log p(y), in the units of y.

    At a point mass p is a probability, and elsewhere a density. So compare NLLs only between
    models with the same point masses, as those fitted on the same y have.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.
    censoring : array-like of shape (n,), optional
        -1, 0 or 1 where the true outcome is at most, exactly or at least y.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    return float(_average(-dist.log_likelihood(y, censoring), weight))


def crps(y: Any, dist: Predictive, sample_weight: Any = None) -> float:
    """The continuous ranked probability score, E|Y - y| - E|Y - Y'| / 2.

    It is the absolute error of a whole distribution, in the units of y.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    return float(_average(dist.crps(y), weight))


def pinball(y: Any, dist: Predictive, quantile: ArrayLike = 0.5, sample_weight: Any = None) -> Any:
    """The pinball loss max(q e, (q - 1) e), where e is y less the q-quantile.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    quantile : float or array-like, default 0.5
        The level q, or several.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float or ndarray
        The weighted mean over the rows, for each level. Lower is better.
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    levels = as_levels(quantile)[:, None]
    error = y - dist.ppf(levels)
    loss = _average(np.maximum(levels * error, (levels - 1) * error), weight)
    return loss if np.ndim(quantile) else float(loss[0])


def coverage(y: Any, dist: Predictive, coverage: float = 0.9, sample_weight: Any = None) -> float:
    """The share of outcomes within the central interval, ends included.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    coverage : float, default 0.9
        The probability inside the central interval.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted share. With point masses it can rightly exceed `coverage`.
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    low, high = dist.interval(coverage)
    return float(_average((low <= y) & (y <= high), weight))


def coverage_by(
    y: Any,
    dist: Any,
    by: Any,
    coverage: float = 0.9,
    sample_weight: Any = None,
    *,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Check the intervals and the level in each segment or period.

    By period this is a drift monitor: a flag, with `predicted_over_actual` far from 1 or many
    misses, says that it is time to `calibrate`. The tests take rows to be independent, so a
    shock that a period's rows share is flagged too.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of `validation.backtest`
        Their predicted distributions.
    by : array-like of shape (n,)
        Each row's segment or period.
    coverage : float, default 0.9
        The central interval. A miss is a randomised PIT outside it, so that each side should have
        ``(1 - coverage) / 2`` of the rows even where there are point masses.
    sample_weight : array-like of shape (n,), optional
        The rows' weights.
    alpha : float, default 0.05
        About the share of labels that are flagged when nothing is wrong.

    Returns
    -------
    pandas.DataFrame
        A row for each label, with ``rows``; the shares ``below`` and ``above``, each with Jeffreys'
        confidence bounds such as ``below_low`` and ``below_high``; ``predicted_over_actual``; and
        ``flag``, which is True where either share or the mean normal score is beyond chance.
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    if not (0 < coverage < 1 and 0 < alpha < 1):
        raise ValueError(
            f"coverage and alpha must lie between 0 and 1, not {coverage} and {alpha}."
        )
    is_frame = isinstance(dist, pd.DataFrame)
    pit, mean = dist[["pit", "mean"]].to_numpy().T if is_frame else (dist.pit(y), dist.mean())
    codes, labels = read_labels(by, "by", len(y), missing=True)

    def total(values: Array) -> Array:
        return np.bincount(codes, np.where(weight > 0, weight * values, 0.0), len(labels))

    # Three tests share alpha, and each has two sides.
    side, level, mass = (1 - coverage) / 2, alpha / 6, total(np.ones(len(y)))
    table = {"rows": np.bincount(codes, weight > 0, len(labels)).astype(int)}
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = mass**2 / total(weight)
        score = total(stats.norm.ppf(np.clip(pit, 1e-6, 1 - 1e-6))) / mass
        flag = np.abs(score) * np.sqrt(rows) > stats.norm.isf(level)
        for name, missed in (("below", pit < side), ("above", pit > 1 - side)):
            share = total(missed) / mass
            belief = stats.beta(share * rows + 0.5, (1 - share) * rows + 0.5)
            low, high = (
                np.where(share > 0, belief.ppf(level), 0),
                np.where(share < 1, belief.isf(level), 1),
            )
            table |= {name: share, f"{name}_low": low, f"{name}_high": high}
            flag |= (side < low) | (side > high)
        table |= {"predicted_over_actual": total(mean) / total(y), "flag": flag}
    return pd.DataFrame(table, labels)


def interval_score(
    y: Any, dist: Predictive, coverage: float = 0.9, sample_weight: Any = None
) -> float:
    """The interval's width, plus 2 / (1 - coverage) times the distance by which it misses.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    coverage : float, default 0.9
        The probability inside the central interval.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    low, high = dist.interval(coverage)
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return float(_average(high - low + 2 / (1 - coverage) * miss, weight))


def _errors(y: Any, forecast: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    """Absolute errors, absolute outcomes and weights. A distribution forecasts its median."""
    point = (
        forecast.median() if isinstance(forecast, Predictive) else as_vector(forecast, "forecast")
    )
    y, weight = _outcomes(y, len(point), sample_weight)
    return np.abs(point - y), np.abs(y), weight


def _mape(error: Array, size: Array, weight: Array) -> float:
    return float(_average(error / np.where(size > 0, size, 1), weight * (size > 0)))


def mape(y: Any, dist: Any, sample_weight: Any = None) -> float:
    """The relative error |median - y| / |y|, over the rows where y is not 0.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or array-like of shape (n,)
        The distributions, whose medians are the forecasts, or point forecasts.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.
    """
    return _mape(*_errors(y, dist, sample_weight))


def accuracy(y: Any, dist: Any, tolerance: float = 0.3, sample_weight: Any = None) -> float:
    """The share of rows with |median - y| <= tolerance * |y|.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or array-like of shape (n,)
        The distributions, whose medians are the forecasts, or point forecasts.
    tolerance : float, default 0.3
        The relative error up to which a forecast counts as accurate.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted share. Higher is better.
    """
    error, size, weight = _errors(y, dist, sample_weight)
    return float(_average(error <= tolerance * size, weight))


def accuracy_by_uncertainty(
    y: Any, dist: Predictive, buckets: int = 10, tolerance: float = 0.3, sample_weight: Any = None
) -> pd.DataFrame:
    """`mape` and `accuracy` in equal buckets of `relative_std`, the least uncertain first.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    buckets : int, default 10
        The number of buckets.
    tolerance : float, default 0.3
        The relative error up to which a forecast counts as accurate.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    pandas.DataFrame
        For each bucket: ``rows``, ``max_uncertainty``, ``mape`` and ``accuracy``.
    """
    error, size, weight = _errors(y, dist, sample_weight)
    uncertainty, counted = dist.relative_std(), np.flatnonzero(weight)
    if not 1 <= buckets <= len(counted):
        raise ValueError(f"buckets must lie between 1 and the {len(counted)} rows, not {buckets}.")
    order = counted[np.argsort(uncertainty[counted], kind="stable")]
    table = [
        {
            "rows": len(rows),
            "max_uncertainty": uncertainty[rows[-1]],
            "mape": _mape(error[rows], size[rows], weight[rows]),
            "accuracy": _average(error[rows] <= tolerance * size[rows], weight[rows]),
        }
        for rows in np.array_split(order, buckets)
    ]
    return pd.DataFrame(table, index=pd.RangeIndex(1, buckets + 1, name="bucket"))


def uncertainty_threshold(
    y: Any,
    dist: Predictive,
    accuracy: float = 0.9,
    tolerance: float = 0.3,
    sample_weight: Any = None,
) -> float:
    """The largest `relative_std` such that the rows up to it, together, are this accurate.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive
        Their predicted distributions.
    accuracy : float, default 0.9
        The share of accurate rows that is wanted.
    tolerance : float, default 0.3
        The relative error up to which a forecast counts as accurate.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The threshold, or 0 if there is none, so that no row passes.
    """
    if not 0 < accuracy <= 1:
        raise ValueError(f"accuracy must be a share, such as 0.9, not {accuracy}.")
    error, size, weight = _errors(y, dist, sample_weight)
    counted = weight > 0
    levels, level = np.unique(dist.relative_std()[counted], return_inverse=True)
    hits = np.cumsum(np.bincount(level, (weight * (error <= tolerance * size))[counted]))
    enough = hits >= accuracy * np.cumsum(np.bincount(level, weight[counted]))
    return float(levels[enough][-1]) if enough.any() else 0.0


def predict_dist(estimator: Any, X: Any, **arguments: Any) -> Predictive:
    """Predict distributions through scikit-learn's wrappers, which have no such method.

    Parameters
    ----------
    estimator : fitted estimator
        A model, perhaps inside a `Pipeline`, a search, `RFE`, `FrozenEstimator`, or a
        `TransformedTargetRegressor` whose transform rises.
    X : array-like, frame or sparse matrix of shape (n, features)
        The features. A frame's columns are matched by name.
    **arguments
        Passed to the model's `predict_dist`.

    Returns
    -------
    Predictive
        One object for all rows, in the units of y.
    """
    return in_units_of_y(*unwrapped(estimator, X), **arguments)


nll_scorer = DistributionScorer(nll, takes_censoring=True)
"""The negated `nll`, for ``scoring=`` in scikit-learn."""
crps_scorer = DistributionScorer(crps)
"""The negated `crps`, for ``scoring=`` in scikit-learn."""
