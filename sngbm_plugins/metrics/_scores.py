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
from ._estimators.records import as_distribution, kept_by
from ._estimators.scoring import DistributionScorer, in_units_of_y, unwrapped
from ._risk.dependence import Dependence, for_rows
from ._risk.monitor import check, holds_dates
from ._risk.paired import clustered_error
from ._risk.shocks import Blur

__all__ = [
    "accuracy",
    "accuracy_by_uncertainty",
    "compare",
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
    y, weight = _outcomes(y, len(dist), sample_weight)
    return float(_average(-as_distribution(dist).log_likelihood(y, censoring), weight))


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
    y, weight = _outcomes(y, len(dist), sample_weight)
    return float(_average(as_distribution(dist).crps(y), weight))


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
    y, weight = _outcomes(y, len(dist), sample_weight)
    loss = _average(_pinball(y, as_distribution(dist), as_levels(quantile)[:, None]), weight)
    return loss if np.ndim(quantile) else float(loss[0])


def _pinball(y: Array, dist: Predictive, levels: Array) -> Array:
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
    y, weight = _outcomes(y, len(dist), sample_weight)
    low, high = as_distribution(dist).interval(coverage)
    return float(_average((low <= y) & (y <= high), weight))


def coverage_by(
    y: Any,
    dist: Any,
    by: Any,
    coverage: float = 0.9,
    sample_weight: Any = None,
    *,
    alpha: float = 0.05,
    dependence: Dependence | None = None,
) -> pd.DataFrame:
    """Check the intervals and the level in each segment or period.

    By period this is a drift monitor. A period's rows share a shock, so its tests allow for an
    ordinary one. The labels are periods if there is a `dependence`, or if `by` holds dates.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    dist : Predictive, or the frame of a back-test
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
    dependence : Dependence, optional
        From `portfolio.fit_dependence`: how large an ordinary shock is. Without it, the periods
        themselves must show that, which takes a dozen or so.

    Returns
    -------
    pandas.DataFrame
        A row for each label, with ``rows``; the shares ``below`` and ``above``, each with Jeffreys'
        confidence bounds such as ``below_low`` and ``below_high``; ``predicted_over_actual``;
        ``flag``; and ``test``, which names the tests that fired. "below" and "above" are of those
        shares, "level" is of the outcomes' place in their distributions, and "lasting" fires when
        several periods in a row lean one way.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> dist = Normal().distribution({"mu": np.zeros(400), "psi": np.zeros(400)})
    >>> y = np.random.default_rng(0).normal(np.repeat([0, -1], 200))
    >>> coverage_by(y, dist, np.repeat(["north", "south"], 200)).flag.tolist()
    [False, True]
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    if not (0 < coverage < 1 and 0 < alpha < 1):
        raise ValueError(
            f"coverage and alpha must lie between 0 and 1, not {coverage} and {alpha}."
        )
    codes, labels = read_labels(by, "by", len(y), missing=True)
    overlap = int(dist["horizon"].max()) if "horizon" in getattr(dist, "columns", ()) else 1
    if (kept := kept_by(dist)) is None and isinstance(dist, pd.DataFrame):
        # A back-test from a file still has what the tests need most.
        (pit, mean), blur = dist[["pit", "mean"]].to_numpy().T, Blur.none()
    else:
        dist = as_distribution(dist) if kept is None else kept
        pit, mean, blur = dist.pit(y), dist.mean(), Blur.of(dist, weight)
        dependence = dependence and for_rows(dependence, dist, weight > 0)
    shocks = dependence or (overlap if holds_dates(labels) else None)
    with np.errstate(divide="ignore", invalid="ignore"):
        misses, fired = check(pit, weight, codes, (1 - coverage) / 2, alpha, blur, shocks)
        predicted, actual = (np.bincount(codes, np.where(weight, weight * v, 0)) for v in (mean, y))
        table = {"rows": np.bincount(codes, weight > 0).astype(int), **misses}
        table["predicted_over_actual"] = predicted / actual
    names = [", ".join(name for name in fired if fired[name][k]) for k in range(len(labels))]
    return pd.DataFrame(table | {"flag": [bool(name) for name in names], "test": names}, labels)


def compare(
    y: Any,
    first: Any,
    second: Any,
    groups: Any = None,
    *,
    score: str | float = "crps",
    sample_weight: Any = None,
    confidence: float = 0.95,
) -> pd.Series:
    """Test whether one model scores better than another on the same rows.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcomes.
    first, second : Predictive, or the frame of a back-test
        The two models' distributions.
    groups : array-like of shape (n,) or (n, 2), optional
        Labels of rows that share errors, such as the entity, the period, or both as two columns.
        For a forecaster's back-tests, the default is the entity and each horizon's span of origins.
    score : "crps", "nll" or float, default "crps"
        A number is the level of a pinball loss.
    sample_weight : array-like of shape (n,), optional
        The rows' weights. A row of weight 0 is left out.
    confidence : float, default 0.95
        That of the interval.

    Returns
    -------
    pandas.Series
        ``first_score`` and ``second_score``; their ``difference``, which is negative if the first
        is better; its confidence interval from ``low`` to ``high``; and a two-sided ``p_value``.

    Examples
    --------
    >>> from sngbm_plugins.families import Normal
    >>> right = Normal().distribution({"mu": np.zeros(1_000), "psi": np.zeros(1_000)})
    >>> bool(compare(right.rvs(random_state=0), right, 2 * right).high < 0)
    True
    """
    if len(first) != len(second) or not 0 < confidence < 1:
        raise ValueError(
            f"compare needs the same rows twice and a confidence under 1, not {len(first)} and "
            f"{len(second)} rows and {confidence}."
        )
    y, weight = _outcomes(y, len(first), sample_weight)
    counted = weight > 0
    for frame in (own for own in (first, second) if isinstance(own, pd.DataFrame) and "y" in own):
        if other := np.count_nonzero(frame["y"].to_numpy()[counted] != y[counted]):
            raise ValueError(f"A back-test's outcomes differ from y in {other} row(s).")
        if groups is None and {"entity", "origin", "horizon"} <= set(frame.columns):
            span = read_labels(frame["origin"], "origin", None)[0] // frame["horizon"]
            groups = frame[["entity"]].assign(span=span)
    scores = np.array([_by_row(score, y, as_distribution(own))[counted] for own in (first, second)])
    if bad := np.count_nonzero(~np.isfinite(scores).all(axis=0)):
        raise ValueError(f"The score is infinite in {bad} row(s), whose outcome a model rules out.")
    columns = np.asarray(np.arange(len(y)) if groups is None else groups).T
    codes = [read_labels(own, "groups", len(y), True)[0][counted] for own in np.atleast_2d(columns)]
    one, other = np.average(scores, axis=1, weights=weight[counted])
    error, free = clustered_error(scores[0] - scores[1], weight[counted], codes)
    gap, margin = one - other, error * stats.t.isf((1 - confidence) / 2, free)
    found = {"first_score": one, "second_score": other, "difference": gap}
    chance = 2 * stats.t.sf(abs(gap) / (error or 1e-300), free)
    return pd.Series(found | {"low": gap - margin, "high": gap + margin, "p_value": chance})


def _by_row(score: str | float, y: Array, dist: Predictive) -> Array:
    if not isinstance(score, str):
        return _pinball(y, dist, as_levels(score)[:, None])[0]
    if score not in ("crps", "nll"):
        raise ValueError(f"score must be 'crps', 'nll' or a quantile's level, not {score!r}.")
    return dist.crps(y) if score == "crps" else -dist.logpdf(y)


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
    """
    y, weight = _outcomes(y, len(dist), sample_weight)
    low, high = as_distribution(dist).interval(coverage)
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return float(_average(high - low + 2 / (1 - coverage) * miss, weight))


def _errors(y: Any, forecast: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    """Absolute errors, absolute outcomes and weights. A distribution forecasts its median."""
    if isinstance(forecast, Predictive) or "pit" in getattr(forecast, "columns", ()):
        forecast = as_distribution(forecast).median()
    point = as_vector(forecast, "forecast")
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
    dist : Predictive, the frame of a back-test, or array-like of shape (n,)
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
    """
    error, size, weight = _errors(y, dist, sample_weight)
    return float(_average(error <= tolerance * size, weight))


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
            "accuracy": _average(error[rows] <= tolerance * size[rows], weight[rows]),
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
    """
    if not 0 < accuracy <= 1:
        raise ValueError(f"accuracy must be a share, such as 0.9, not {accuracy}.")
    error, size, weight = _errors(y, dist, sample_weight)
    counted = weight > 0
    levels, level = np.unique(as_distribution(dist).relative_std()[counted], return_inverse=True)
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
