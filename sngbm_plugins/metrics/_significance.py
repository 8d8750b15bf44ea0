"""Tell miscalibration, and a difference between two models, from chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._arrays import Array
from .._data.targets import read_labels
from .._distributions.predictive import Predictive
from .._estimators.mixin import as_levels
from .._estimators.records import as_distribution, kept_by
from .._risk.dependence import Dependence, for_rows
from .._risk.monitor import check, holds_dates
from .._risk.paired import clustered_error
from .._risk.shocks import Blur
from ._scores import pinball_by_row, read_outcomes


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
    y, weight = read_outcomes(y, len(dist), sample_weight)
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
    y, weight = read_outcomes(y, len(first), sample_weight)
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
        return pinball_by_row(y, dist, as_levels(score)[:, None])[0]
    if score not in ("crps", "nll"):
        raise ValueError(f"score must be 'crps', 'nll' or a quantile's level, not {score!r}.")
    return dist.crps(y) if score == "crps" else -dist.logpdf(y)
