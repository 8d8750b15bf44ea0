"""Proper scores, coverage, and the scorers for scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._data.targets import as_vector, check_weights
from .._distributions.predictive import Predictive
from .._estimators.mixin import as_levels
from .._estimators.records import as_distribution
from .._estimators.scoring import DistributionScorer, in_units_of_y, unwrapped


def read_outcomes(y: Any, rows: int, sample_weight: Any) -> tuple[Array, Array]:
    y = as_vector(y, "The outcome y", rows)
    weight = (
        np.ones(rows) if sample_weight is None else as_vector(sample_weight, "sample_weight", rows)
    )
    check_weights(weight)
    if bad := int((~np.isfinite(y) & (weight > 0)).sum()):
        raise ValueError(f"The outcome y is NaN or infinite in {bad} row(s).")
    return np.where(weight > 0, y, 1.0), weight


def weighted_mean(values: Array, weight: Array) -> Any:
    """Over the last axis. Rows of weight 0 are left out, since their score may be infinite."""
    counted = weight > 0
    if not counted.any():
        return np.nan
    return np.average(values[..., counted], axis=-1, weights=weight[counted])


def nll(y: Any, dist: Any, sample_weight: Any = None, *, censoring: Any = None) -> float:
    """The negative log-likelihood, -log p(y), in the units of y.

    At a point mass p is a probability, and elsewhere a density. So compare NLLs only between
    models with the same point masses, as those fitted on the same y have.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.
    censoring : array-like of shape (n,), optional
        -1, 0 or 1 where the true outcome is at most, exactly or at least y.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> round(nll([0, 0], dist), 3)
    0.919
    """
    y, weight = read_outcomes(y, len(dist), sample_weight)
    return float(weighted_mean(-as_distribution(dist).log_likelihood(y, censoring), weight))


def crps(y: Any, dist: Any, sample_weight: Any = None) -> float:
    """The continuous ranked probability score, E|Y - y| - E|Y - Y'| / 2.

    It is the absolute error of a whole distribution, in the units of y.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> round(crps([0, 0], dist), 3)
    0.234
    """
    y, weight = read_outcomes(y, len(dist), sample_weight)
    return float(weighted_mean(as_distribution(dist).crps(y), weight))


def pinball(y: Any, dist: Any, quantile: ArrayLike = 0.5, sample_weight: Any = None) -> Any:
    """The pinball loss max(q e, (q - 1) e), where e is y less the q-quantile.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    quantile : float or array-like, default 0.5
        The level q, or several.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float or ndarray
        The weighted mean over the rows, for each level. Lower is better.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> pinball([-1, 3], dist, 0.5)
    1.0
    """
    y, weight = read_outcomes(y, len(dist), sample_weight)
    loss = weighted_mean(
        pinball_by_row(y, as_distribution(dist), as_levels(quantile)[:, None]), weight
    )
    return loss if np.ndim(quantile) else float(loss[0])


def pinball_by_row(y: Array, dist: Predictive, levels: Array) -> Array:
    error = y - dist.ppf(levels)
    return np.maximum(levels * error, (levels - 1) * error)


def coverage(y: Any, dist: Any, coverage: float = 0.9, sample_weight: Any = None) -> float:
    """The share of outcomes within the central interval, ends included.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    coverage : float, default 0.9
        The probability inside the central interval.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted share. With point masses it can rightly exceed `coverage`.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> coverage([-1, 3], dist, 0.9)
    0.5
    """
    y, weight = read_outcomes(y, len(dist), sample_weight)
    low, high = as_distribution(dist).interval(coverage)
    return float(weighted_mean((low <= y) & (y <= high), weight))


def interval_score(y: Any, dist: Any, coverage: float = 0.9, sample_weight: Any = None) -> float:
    """The interval's width, plus 2 / (1 - coverage) times the distance by which it misses.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
        Their predicted distributions.
    coverage : float, default 0.9
        The probability inside the central interval.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.

    Returns
    -------
    float
        The weighted mean over the rows. Lower is better.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(2), "psi": np.zeros(2)})
    >>> round(interval_score([-1, 1], dist, 0.9), 2)
    3.29
    """
    y, weight = read_outcomes(y, len(dist), sample_weight)
    low, high = as_distribution(dist).interval(coverage)
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return float(weighted_mean(high - low + 2 / (1 - coverage) * miss, weight))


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

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2))
    >>> len(predict_dist(make_pipeline(StandardScaler(), model).fit(X, y), X[:3]))
    3
    """
    return in_units_of_y(*unwrapped(estimator, X), **arguments)


nll_scorer = DistributionScorer(nll, takes_censoring=True)
"""The negated `nll`, for ``scoring=`` in scikit-learn."""
crps_scorer = DistributionScorer(crps)
"""The negated `crps`, for ``scoring=`` in scikit-learn."""
