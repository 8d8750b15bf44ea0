"""Test a model as it would have been used: trained on the past, and judged on what came next."""

import copy
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import BaseCrossValidator, GroupKFold, GroupShuffleSplit, KFold
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from . import metrics
from ._arrays import Array
from ._data.frames import column_of, row_count, take_rows
from ._data.targets import as_vector, read_labels
from ._distributions.predictive import Predictive
from ._estimators.mixin import as_levels
from ._estimators.records import as_distribution, backtest_frame, record
from ._estimators.regressor import SNGBMRegressor
from ._training.user_splits import index_pairs

__all__ = ["PeriodSplit", "backtest", "distributions"]


class PeriodSplit(BaseCrossValidator):
    """Forward splits for a panel: train on all earlier periods, and test on the next ones.

    It is scikit-learn's `TimeSeriesSplit` over the distinct periods, so the rows of a period stay
    together, and may come in any order.

    Parameters
    ----------
    period : str, or array-like of shape (n,)
        Each row's period: dates, numbers, or other values whose order is that of time. Or the name
        of the column of X that holds them, which also works inside a search or cross-validation.
    n_splits : int, default 5
        The number of splits. Their test parts are the last periods.
    gap : int, default 0
        The periods left out between training and testing. For a target that sums the next h
        periods, use h - 1, so that every training outcome is known when the test begins.
    test_size : int, optional
        The periods in each test part. By default, their number over ``n_splits + 1``.

    Examples
    --------
    >>> splits = PeriodSplit([2021, 2021, 2022, 2023], n_splits=2).split()
    >>> [(train.tolist(), test.tolist()) for train, test in splits]
    [([0, 1], [2]), ([0, 1, 2], [3])]
    """

    def __init__(
        self, period: ArrayLike, n_splits: int = 5, gap: int = 0, *, test_size: int | None = None
    ) -> None:
        self.period, self.n_splits, self.gap, self.test_size = period, n_splits, gap, test_size

    def __repr__(self) -> str:
        return f"PeriodSplit(n_splits={self.n_splits}, gap={self.gap}, test_size={self.test_size})"

    def _labels(self, X: Any) -> tuple[Array, pd.Index]:
        period = column_of(X, self.period) if isinstance(self.period, str) else self.period
        return read_labels(period, "period", None if X is None else row_count(X))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups
            Ignored.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Generate the splits.

        Parameters
        ----------
        X : array-like of shape (n, p), optional
            It holds the periods if `period` is a name. Otherwise only its length is checked.
        y, groups : ignored

        Yields
        ------
        train, test : ndarray of int
            Row positions.
        """
        codes, periods = self._labels(X)
        if periods.inferred_type == "string" and not periods.str.match(r"\d{4}").all():
            raise ValueError(f"Text such as {periods[0]!r} does not sort by time. Pass dates.")
        size = self.test_size or max(len(periods) // (self.n_splits + 1), 1)
        first = len(periods) - self.n_splits * size
        if min(self.n_splits, size, first - self.gap) < 1 or self.gap < 0:
            raise ValueError(f"{self!r} is impossible with {len(periods)} distinct period(s).")
        for start in range(first, len(periods), size):
            tested = (codes >= start) & (codes < start + size)
            yield np.flatnonzero(codes < start - self.gap), np.flatnonzero(tested)


def backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    quantiles: ArrayLike = (0.05, 0.5, 0.95),
    groups: Any = None,
    sample_weight: Any = None,
    base_margin: Any = None,
    exposure: Any = None,
    verbose: str | bool = "auto",
) -> pd.DataFrame:
    """Refit a model on each split, and record its forecast for each row that it has not seen.

    Parameters
    ----------
    estimator : SNGBMRegressor, DistributionEstimator, or a wrapper of one
        A Pipeline or a TransformedTargetRegressor may wrap it. It is cloned for each split.
    X : array-like or frame of shape (n, p)
        The features.
    y : array-like of shape (n,)
        The outcomes.
    cv : int, splitter or list of index pairs, default 5
        `PeriodSplit` tests in time. A number of folds, shuffled or by `groups`, gives honest
        intervals for all the rows themselves, such as for finding anomalies.
    quantiles : array-like, default (0.05, 0.5, 0.95)
        The levels to record.
    groups : array-like of shape (n,), optional
        Passed to the splitter and to the model's `fit`.
    sample_weight : array-like of shape (n,), optional
        Passed to `fit`, and recorded as ``weight``.
    base_margin : array-like of shape (n,), or a dict of them by parameter, optional
        Offsets, for fitting and predicting.
    exposure : array-like of shape (n,), optional
        Each row's exposure, for fitting and predicting.
    verbose : "auto" or bool, default "auto"
        Whether to show a progress bar. "auto" does so in a terminal or notebook.

    Returns
    -------
    pandas.DataFrame
        Indexed by the tested rows' positions in X, in rising order. The columns are ``split``,
        ``y``, ``mean``, ``std``, one such as ``q0.05`` for each level, ``pit``, ``nll`` and
        ``crps``. It keeps the distributions, so every score, plot and total takes it in their
        place, whole or in part.

    Notes
    -----
    A config that stops early gets an eval set from each split's own training rows: the last fifth
    of their periods under `PeriodSplit`, and else a fifth of their groups or of the rows.

    Examples
    --------
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"x": rng.normal(size=3_000), "month": np.arange(3_000) // 250})
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=10, max_depth=2))
    >>> rows = backtest(model, X, rng.normal(X.x), cv=PeriodSplit("month", 2))
    >>> round(metrics.coverage(rows.y, rows), 1)
    0.9
    """
    rows, levels = row_count(X), as_levels(quantiles)
    y = as_vector(y, "y", rows)
    per_row = {
        "groups": None if groups is None else read_labels(groups, "groups", rows, missing=True)[0],
        "sample_weight": None
        if sample_weight is None
        else as_vector(sample_weight, "sample_weight", rows),
        "exposure": _each(exposure, lambda values: as_vector(values, "exposure", rows)),
        "base_margin": _each(base_margin, lambda values: as_vector(values, "base_margin", rows)),
    }
    per_row = {name: values for name, values in per_row.items() if values is not None}
    if isinstance(cv, numbers.Integral):
        cv = KFold(cv, shuffle=True, random_state=0) if groups is None else GroupKFold(cv)
    pairs, frames, dists = index_pairs(cv, X, y, per_row.get("groups")), [], []
    hidden = None if verbose == "auto" else not verbose
    for split, (train, test) in enumerate(tqdm(pairs, "Back-test", unit="split", disable=hidden)):
        train, test = np.arange(rows)[train], np.arange(rows)[test]
        model, tested = _fitted(estimator, X, y, per_row, train, cv), _take(per_row, test)
        dist = metrics.predict_dist(
            model,
            take_rows(X, test),
            **{n: tested[n] for n in ("base_margin", "exposure") if n in tested},
        )
        columns = record(dist, y[test], levels, split)
        columns |= {"weight": tested["sample_weight"]} if sample_weight is not None else {}
        frames.append(pd.DataFrame(columns, pd.Index(test, name="row")))
        dists.append(dist)
    return backtest_frame(frames, dists).sort_index(kind="stable")


def distributions(rows: pd.DataFrame) -> Predictive:
    """Get the distributions that a back-test keeps.

    Parameters
    ----------
    rows : pandas.DataFrame
        From `backtest` or `PanelForecaster.backtest`, or some of its rows in any order.

    Returns
    -------
    Predictive
        In the order of the rows.
    """
    return as_distribution(rows)


def _each(values: Any, change: Any) -> Any:
    if isinstance(values, Mapping):
        return {name: change(own) for name, own in values.items()}
    return None if values is None else change(values)


def _take(per_row: dict[str, Any], rows: Array) -> dict[str, Any]:
    return {name: _each(values, lambda own: own[rows]) for name, values in per_row.items()}


def _fitted(estimator: Any, X: Any, y: Array, per_row: dict[str, Any], rows: Array, cv: Any) -> Any:
    model = last = clone(estimator)
    prefix, wrappers = "", []
    while isinstance(last, Pipeline | TransformedTargetRegressor):
        is_pipeline = isinstance(last, Pipeline)
        prefix += f"{last.steps[-1][0]}__" if is_pipeline else ""
        wrappers.append(last)
        last = last[-1] if is_pipeline else last.regressor
    evals = {}
    if isinstance(last, SNGBMRegressor) and last._settings({}).config.stopping:
        rows, watched = _stopping_split(X, rows, per_row.get("groups"), cv)
        evals = {"eval_set": [_as_passed_on(wrappers, X, y, rows, watched)]}
        own = _take(per_row, watched)
        evals |= {f"{name}_eval_set": [v] for name, v in own.items() if name != "groups"}
    if isinstance(inner := getattr(last, "cv", None), PeriodSplit) and np.ndim(inner.period):
        # Its periods are those of all rows.
        last.cv = copy.copy(inner)
        last.cv.period = pd.Series(inner.period).iloc[rows]
    prefix = "" if get_config()["enable_metadata_routing"] else prefix
    arguments = {prefix + name: v for name, v in (_take(per_row, rows) | evals).items()}
    return model.fit(take_rows(X, rows), y[rows], **arguments)


def _stopping_split(X: Any, rows: Array, groups: Array | None, cv: Any) -> tuple[Array, Array]:
    """Part training rows into those to learn from and those to stop by."""
    if isinstance(cv, PeriodSplit):
        codes = cv._labels(X)[0][rows]
        cv = PeriodSplit(codes, 1, cv.gap, test_size=max(len(np.unique(codes)) // 5, 1))
    else:
        cv = GroupShuffleSplit(1, test_size=0.2, random_state=0)
    ((train, watched),) = index_pairs(cv, rows, None, rows if groups is None else groups[rows])
    return rows[train], rows[watched]


def _as_passed_on(wrappers: list[Any], X: Any, y: Array, train: Array, rows: Array) -> Any:
    """X and y of `rows`, as the wrappers give them to their model once fitted to `train`."""
    X_train, y_train, X, y = take_rows(X, train), y[train], take_rows(X, rows), y[rows]
    for wrapper in wrappers:
        if isinstance(wrapper, TransformedTargetRegressor):
            target = clone(wrapper).set_params(regressor=DummyRegressor()).fit(X_train, y_train)
            y_train, y = (target.transformer_.transform(v[:, None]).ravel() for v in (y_train, y))
        elif len(wrapper) > 1:
            steps = clone(wrapper[:-1])
            X_train, X = steps.fit_transform(X_train, y_train), steps.transform(X)
    return X, y
