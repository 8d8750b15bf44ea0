"""The distribution of a total, whose rows share shocks.

Rows are joined by a Gaussian copula. A row's outcome is its quantile at a latent normal score,
which is a sum of independent parts: one that its period shares, optionally some for its segment,
its entity and its forecast's origin, and one of its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ._arrays import random_stream, take
from ._data.targets import as_vector, check_weights, read_labels
from ._distributions.joined import JoinedPredictive
from ._distributions.location_scale import LocationScalePredictive
from ._distributions.predictive import Predictive
from ._estimators.records import as_distribution, kept_by
from ._risk.dependence import Dependence, Errors, for_rows, shock_labels
from ._risk.shocks import Blur, as_scores
from ._risk.simulation import simulate

__all__ = ["Dependence", "fit_dependence", "total"]

# By default about so many rows times draws are simulated, with the draws between these powers of 2.
_SIMULATED, _LEAST_DRAWS, _MOST_DRAWS = 2**24, 10, 16


def fit_dependence(
    pit: Any,
    period: Any = None,
    sample_weight: Any = None,
    *,
    segment: Any = None,
    entity: Any = None,
    origin: Any = None,
    overlap: int = 1,
) -> Dependence:
    """Learn how much rows move together, from the errors of a back-test.

    Parameters
    ----------
    pit : the frame of a back-test, or array-like of shape (n,)
        Each row's PIT, from a model that had not seen its period. The frame of
        `PanelForecaster.backtest` also supplies `period` and `overlap`.
    period : array-like of shape (n,)
        The period of each row's outcome.
    sample_weight : array-like of shape (n,), optional
        How much each row sways a total: its predicted deviation, or failing that its mean. A
        back-test knows the deviations, and uses those by default and in place of its means.
        The shares of `entity` and `origin` count all rows alike.
    segment : array-like of shape (n,), optional
        Rows of one segment and period share a further shock.
    entity : array-like of shape (n,), optional
        Rows of one entity share a shock in all periods.
    origin : array-like of shape (n,), optional
        The period in which each forecast was made. The steps from one origin share their errors.
        It is needed where an entity's period repeats.
    overlap : int, default 1
        How many periods in a row share a shock, because each outcome spans that many. They
        then count as one.

    Returns
    -------
    Dependence
        For `total`, `metrics.coverage_by` and `calibrate`.

    Notes
    -----
    The result holds the posterior of the period's share under Jeffreys' prior, so few periods give
    wide totals. At a point mass a PIT is partly random. A back-test's frame and its ``pit`` column
    know where those lie. For other PITs, `total` takes them to lie as in its own rows.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> rng, period = np.random.default_rng(0), np.repeat(np.arange(300), 50)
    >>> score = 0.2**0.5 * rng.normal(size=300)[period] + 0.8**0.5 * rng.normal(size=15_000)
    >>> round(fit_dependence(norm.cdf(score), period).period, 1)
    0.2
    """
    dist = kept_by(pit)
    if isinstance(pit, pd.DataFrame) and "pit" in pit:
        if sample_weight is None and dist is None:
            sample_weight = pit["std"]
        if period is None and {"origin", "horizon"} <= set(pit.columns):
            period, overlap = pit["origin"], max(int(pit["horizon"].max()), overlap)
        pit = pit["pit"]
    if period is None:
        raise TypeError("fit_dependence needs each row's period, or a forecaster's back-test.")
    pit = as_vector(pit, "pit")
    weight = as_vector(1.0 if sample_weight is None else sample_weight, "sample_weight", len(pit))
    if dist is not None and (sample_weight is None or np.allclose(weight, abs(dist.mean()))):
        # Half the mean absolute deviation, which one row's heavy tail cannot swell.
        weight = dist.expected_excess(dist.mean()) + 1e-300
    check_weights(weight)
    if bad := np.count_nonzero(~((pit >= 0) & (pit <= 1)) & (weight > 0)):
        raise ValueError(f"pit must lie between 0 and 1, but does not in {bad} row(s).")
    if not overlap >= 1:
        raise ValueError(f"overlap must be a number of periods from 1 up, not {overlap!r}.")
    labels = shock_labels(len(pit), period, segment, entity, origin)
    errors = Errors(as_scores(pit), weight / weight.max(), labels, overlap)
    if dist is None:
        return replace(errors.dependence(Blur.none(), Blur.none()), _errors=errors)
    return errors.dependence(Blur.of(dist, weight), Blur.of(dist, 1.0 * (weight > 0)))


def total(
    dist: Any,
    dependence: Dependence,
    by: Any = None,
    *,
    amount: Any = None,
    period: Any = None,
    segment: Any = None,
    entity: Any = None,
    origin: Any = None,
    draws: int | None = None,
    random_state: Any = 0,
) -> Predictive:
    """Simulate the distribution of a sum of rows.

    Parameters
    ----------
    dist : Predictive, or the frame of a back-test
        The rows' distributions.
    dependence : Dependence
        From `fit_dependence`.
    by : array-like of shape (n,), optional
        Sum the rows of each label apart. By default there is one total.
    amount : array-like of shape (n,), optional
        Each row's outcome is multiplied by this, such as an exposure.
    period : array-like of shape (n,), optional
        Each row's period. By default all rows are of one period.
    segment, entity, origin : array-like of shape (n,), optional
        Each is needed if `dependence` was fitted with it.
    draws : int, optional
        The number of simulations: from 1,024 to 65,536 by default, the more the fewer rows.
    random_state : int or numpy.random.Generator, default 0
        The seed.

    Returns
    -------
    Predictive
        A row for each total, in the sorted order of `by`. Its attribute ``labels`` lists them.
        The mean is exact, and so is the total of one row. The rest comes from the draws. It keeps
        point masses, such as the chance of no loss at all, and stays within the rows' bounds.

    Examples
    --------
    >>> from sngbm_plugins.families import Poisson
    >>> claims = Poisson().distribution({"mu": np.log(np.full(10, 0.1))})
    >>> total(claims, Dependence(np.array([0.0]))).cdf(0).round(2)
    array([0.37])
    """
    dist, rng = as_distribution(dist), random_stream(random_state, "total")
    rows = len(dist)
    amount = as_vector(1.0 if amount is None else amount, "amount", rows)
    if bad := np.count_nonzero(~np.isfinite(amount)):
        raise ValueError(f"amount is not finite in {bad} row(s).")
    if draws is None:
        draws = 2 ** int(np.clip(np.log2(_SIMULATED / rows), _LEAST_DRAWS, _MOST_DRAWS))
    if draws < 100:
        raise ValueError("draws must be 100 or more.")
    dependence = for_rows(dependence, dist, amount != 0)
    for name, given in ("segment", segment), ("entity", entity), ("origin", origin):
        if (given is None) != (getattr(dependence, name) is None):
            raise ValueError(f"Pass {name}= to both fit_dependence and total, or to neither.")
    labels = shock_labels(rows, period, segment, entity, origin)
    totals, names = read_labels(np.zeros(rows, int) if by is None else by, "by", rows, missing=True)
    order, is_alone = np.argsort(totals, kind="stable"), np.bincount(totals) == 1
    alone, summed = order[is_alone[totals[order]]], order[~is_alone[totals[order]]]
    params = {"mu": np.bincount(totals, amount * dist.mean())}
    parts, places = [(amount * dist)[alone]], [np.flatnonzero(is_alone)]
    if len(summed):
        own, codes = np.unique(totals[summed], return_inverse=True)
        shapes = simulate(
            dist[summed],
            amount[summed],
            codes,
            params["mu"][own],
            take(labels, summed),
            dependence,
            draws,
            rng,
        )
        parts.append(LocationScalePredictive.of_rows(take(params, own), shapes))
        places.append(own)
    result: Any = JoinedPredictive(parts, places, params)
    result.labels = names
    return result
