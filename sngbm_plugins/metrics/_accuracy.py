"""The SN-GBM paper's scores for a point forecast, and how they vary with the uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._data.targets import as_vector
from .._distributions.predictive import Predictive
from .._estimators.records import as_distribution
from ._scores import read_outcomes, weighted_mean


def _errors(y: Any, forecast: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    """Absolute errors, absolute outcomes and weights. A distribution forecasts its median."""
    if isinstance(forecast, Predictive) or "pit" in getattr(forecast, "columns", ()):
        forecast = as_distribution(forecast).median()
    point = as_vector(forecast, "forecast")
    y, weight = read_outcomes(y, len(point), sample_weight)
    return np.abs(point - y), np.abs(y), weight


def _mape(error: Array, size: Array, weight: Array) -> float:
    return float(weighted_mean(error / np.where(size > 0, size, 1), weight * (size > 0)))


def mape(y: Any, dist: Any, sample_weight: Any = None) -> float:
    """The relative error |median - y| / |y|, over the rows where y is not 0.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, the frame of a back-test, or array-like of shape (n,)
        The distributions, whose medians are the forecasts, or point forecasts.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.

    Examples
    --------
    >>> mape([100, 200], [150, 200])
    0.25
    """
    return _mape(*_errors(y, dist, sample_weight))


def accuracy(y: Any, dist: Any, tolerance: float = 0.3, sample_weight: Any = None) -> float:
    """The share of rows with |median - y| <= tolerance * |y|.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, the frame of a back-test, or array-like of shape (n,)
        The distributions, whose medians are the forecasts, or point forecasts.
    tolerance : float, default 0.3
        The relative error up to which a forecast counts as accurate.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted share. Higher is better.

    Examples
    --------
    >>> accuracy([100, 200], [150, 200], tolerance=0.3)
    0.5
    """
    error, size, weight = _errors(y, dist, sample_weight)
    return float(weighted_mean(error <= tolerance * size, weight))


def accuracy_by_uncertainty(
    y: Any, dist: Any, buckets: int = 10, tolerance: float = 0.3, sample_weight: Any = None
) -> pd.DataFrame:
    """`mape` and `accuracy` in equal buckets of `relative_std`, the least uncertain first.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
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

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.full(2, 100.0), "psi": np.log([5, 50])})
    >>> accuracy_by_uncertainty([102, 40], dist, buckets=2).accuracy.tolist()
    [1.0, 0.0]
    """
    error, size, weight = _errors(y, dist, sample_weight)
    uncertainty, counted = as_distribution(dist).relative_std(), np.flatnonzero(weight)
    if not 1 <= buckets <= len(counted):
        raise ValueError(f"buckets must lie between 1 and the {len(counted)} rows, not {buckets}.")
    order = counted[np.argsort(uncertainty[counted], kind="stable")]
    table = [
        {
            "rows": len(rows),
            "max_uncertainty": uncertainty[rows[-1]],
            "mape": _mape(error[rows], size[rows], weight[rows]),
            "accuracy": weighted_mean(error[rows] <= tolerance * size[rows], weight[rows]),
        }
        for rows in np.array_split(order, buckets)
    ]
    return pd.DataFrame(table, index=pd.RangeIndex(1, buckets + 1, name="bucket"))


def uncertainty_threshold(
    y: Any,
    dist: Any,
    accuracy: float = 0.9,
    tolerance: float = 0.3,
    sample_weight: Any = None,
) -> float:
    """The largest `relative_std` such that the rows up to it, together, are this accurate.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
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

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.full(2, 100.0), "psi": np.log([5, 50])})
    >>> round(uncertainty_threshold([102, 40], dist, accuracy=0.9), 2)
    0.05
    """
    if not 0 < accuracy <= 1:
        raise ValueError(f"accuracy must be a share, such as 0.9, not {accuracy}.")
    error, size, weight = _errors(y, dist, sample_weight)
    counted = weight > 0
    levels, level = np.unique(as_distribution(dist).relative_std()[counted], return_inverse=True)
    hits = np.cumsum(np.bincount(level, (weight * (error <= tolerance * size))[counted]))
    enough = hits >= accuracy * np.cumsum(np.bincount(level, weight[counted]))
    return float(levels[enough][-1]) if enough.any() else 0.0
