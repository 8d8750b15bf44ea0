"""Forecast each entity of a long table, such as firms' monthly revenue."""

import numbers
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ._arrays import Array
from ._distributions.predictive import Predictive
from ._estimators.mixin import as_levels
from ._estimators.records import backtest_frame, quantile_columns, record
from ._estimators.regressor import SNGBMRegressor
from ._model.file import write_model
from ._panel.features import Decomposition, by_origin, long_run
from ._panel.table import SEASONS, Panel

__all__ = ["PanelForecaster"]

# The baseline has done most of the work, so small trees suffice.
CONFIG: dict[str, Any] = {
    "n_estimators": 150,
    "learning_rate": 0.05,
    "num_leaves": 15,
    "min_child_samples": 50,
    "colsample_bytree": 0.5,
    "max_bin": 63,
    "verbose": -1,
}
# A row's weight is its size to this power. 0 suits relative errors, and 1 errors in money, but
# would leave a few large entities to learn from. It halves with each three years or so of age.
SIZE_POWER, HALF_LIFE = 0.25, 3
# Folds that keep each span of one horizon together also show the shocks that entities share. With
# fewer spans than this their errors are too uncertain, and folds keep entities together instead.
LEAST_SPANS = 20


@dataclass(frozen=True)
class _Rows:
    """A row for each origin and each entity that is active then, in order of time."""

    panel: Panel
    origin: Array
    column: Array
    X: pd.DataFrame
    baseline: Array


class PanelForecaster(BaseEstimator):
    """Predict each entity's distribution for the sum of its next periods.

    A seasonal baseline gives each entity its size. The estimator learns the outcome over that
    baseline, from features in the same unit, so large and small entities teach each other.

    A period without a row is unknown, unless the entity has no later row. Then it has closed, and
    the period counts as 0. An entity is active if it has a row in the panel's last period.

    Parameters
    ----------
    estimator : SNGBMRegressor, optional
        It is cloned. Its outcomes are ratios, so a family of counts does not suit it. The default
        is a small LightGBM config: zero-inflated log-normal, or normal if any outcome is negative.
    horizon : int, default 6
        The number of periods to sum.
    season : "auto" or int, default "auto"
        The periods in a season, or 1 for none. "auto" gives 12 for months, 13 for four weeks, 52
        for weeks, 4 for quarters and 7 for days.
    entity, date, target : str
        The names of the panel's columns.
    features : list of str, default ()
        Further columns. A forecast reads them from the entity's row in the last known period.

    Attributes
    ----------
    model_ : SNGBMRegressor
        The fitted estimator.
    season_ : int
        The periods in a season.
    step_ : str
        A period's length in days or calendar months, such as "7D" or "1M".

    Examples
    --------
    >>> from sngbm_plugins.datasets import make_sme_revenue
    >>> panel = make_sme_revenue(50, 24)
    >>> PanelForecaster(horizon=3).fit(panel).predict(panel, [0.05, 0.5]).columns.tolist()
    ['mean', 'q0.05', 'q0.5']
    """

    model_: SNGBMRegressor
    season_: int
    step_: str
    _decomposition: Decomposition

    def __init__(
        self,
        estimator: SNGBMRegressor | None = None,
        *,
        horizon: int = 6,
        season: str | int = "auto",
        entity: str = "entity",
        date: str = "date",
        target: str = "target",
        features: Sequence[str] = (),
    ) -> None:
        self.estimator = estimator
        self.horizon = horizon
        self.season = season
        self.entity = entity
        self.date = date
        self.target = target
        self.features = features

    def fit(self, panel: Any) -> Self:
        """Learn from every origin whose outcome the panel shows.

        Parameters
        ----------
        panel : pandas or Polars frame
            One row for each entity and period, in any order.

        Returns
        -------
        PanelForecaster
            This forecaster.
        """
        rows = self._rows(panel)
        self.model_ = self._fitted(rows, len(rows.panel.starts))
        self.season_, self.step_ = self._season(rows.panel), rows.panel.step
        self._decomposition = Decomposition()
        return self

    def predict_dist(self, panel: Any) -> Predictive:
        """Predict each active entity's distribution, from the panel's last period on.

        Parameters
        ----------
        panel : pandas or Polars frame
            The history, which may be newer than that of `fit` and have other entities. Pass all
            entities together, since each borrows from the others' seasonal pattern.

        Returns
        -------
        Predictive
            In the target's units. Its attribute ``labels`` lists the entities, sorted.
        """
        X, baseline = self.inputs(panel)
        dist = baseline * self.model_.predict_dist(X)
        dist.labels = X.index
        return dist

    def predict(self, panel: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """Tabulate each active entity's mean and quantiles.

        Parameters
        ----------
        panel : pandas or Polars frame
            As in `predict_dist`.
        quantiles : array-like, default (0.05, 0.5, 0.95)
            The levels.

        Returns
        -------
        pandas.DataFrame
            Indexed by entity, with the column ``mean`` and one such as ``q0.05`` for each level.
        """
        dist: Any = self.predict_dist(panel)
        columns = {"mean": dist.mean(), **quantile_columns(dist, as_levels(quantiles))}
        return pd.DataFrame(columns, dist.labels)

    def inputs(self, panel: Any) -> tuple[pd.DataFrame, Array]:
        """Build what `model_` needs for the forecast from the panel's last period.

        Parameters
        ----------
        panel : pandas or Polars frame
            As in `predict_dist`.

        Returns
        -------
        X : pandas.DataFrame
            The features, indexed by entity.
        baseline : ndarray
            The factor from the predictions of `model_` to the target's units.
        """
        check_is_fitted(self)
        rows = self._rows(panel, to_predict=True)
        return rows.X.set_axis(rows.panel.entities[rows.column].rename(self.entity)), rows.baseline

    def backtest(
        self,
        panel: Any,
        *,
        origins: int | None = None,
        refits: int = 3,
        quantiles: ArrayLike = (0.05, 0.5, 0.95),
    ) -> pd.DataFrame:
        """Forecast from the last origins with a known outcome, knowing only what was known then.

        Parameters
        ----------
        panel : pandas or Polars frame
            As in `fit`. The forecaster need not be fitted, and is left as it is.
        origins : int, optional
            How many origins to test. By default 12, or fewer to leave half of them to train on.
        refits : int, default 3
            How many models share those origins. Each learns from the periods up to its first.
        quantiles : array-like, default (0.05, 0.5, 0.95)
            The levels to record.

        Returns
        -------
        pandas.DataFrame
            The columns ``entity``, ``origin`` and ``horizon``, then those of `validation.backtest`.
        """
        rows, levels, frames, dists = self._rows(panel), as_levels(quantiles), [], []
        starts, entities = rows.panel.starts, rows.panel.entities
        end = len(starts) - self.horizon
        origins = max(min(12, (end - self.horizon) // 2), 1) if origins is None else origins
        if min(origins, refits) < 1 or origins > end - self.horizon:
            raise ValueError(
                f"A test in time of {origins} origin(s) and {refits} refit(s) is impossible with "
                f"{len(starts)} periods: it needs twice the horizon, and one for each origin."
            )
        y = rows.panel.outcomes(self.horizon)[rows.origin, rows.column]
        parts = np.array_split(np.arange(end - origins, end), min(refits, origins))
        for split, own in enumerate(parts):
            if not (tested := np.isin(rows.origin, own) & ~np.isnan(y)).any():
                continue
            model = self._fitted(rows, own[0] + 1)
            dist = rows.baseline[tested] * model.predict_dist(rows.X[tested])
            labels = {
                "entity": entities[rows.column[tested]],
                "origin": starts[rows.origin[tested]],
                "horizon": self.horizon,
            }
            frames.append(pd.DataFrame(labels | record(dist, y[tested], levels, split)))
            dists.append(dist)
        return backtest_frame(frames, dists).reset_index(drop=True)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Save to one file without pickle, which `sngbm_plugins.load_model` opens.

        Parameters
        ----------
        path : str or path-like
            The file.
        """
        check_is_fitted(self)
        params = self.get_params(deep=False) | {"estimator": self.estimator is not None}
        params["features"] = self._feature_names()
        own = {"params": params, "season": self.season_, "step": self.step_}
        own["decomposition"] = self._decomposition._asdict()
        arguments = self.model_.get_params(deep=False)
        write_model(path, self.model_.model_, {**arguments, "forecaster": own})

    def _feature_names(self) -> list[str]:
        return [self.features] if isinstance(self.features, str) else list(self.features)

    def _season(self, panel: Panel) -> int:
        season: Any = SEASONS.get(panel.step, 1) if self.season == "auto" else self.season
        for name, value in ("horizon", self.horizon), ("season", season):
            if not isinstance(value, numbers.Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a number of periods from 1 up, not {value!r}.")
        return int(season)

    def _rows(self, frame: Any, to_predict: bool = False) -> _Rows:
        given, names = nw.from_native(frame), self._feature_names()
        wanted = list(dict.fromkeys([self.entity, self.date, self.target, *names]))
        if absent := [name for name in wanted if name not in given.collect_schema()]:
            raise ValueError(
                f"The panel has no column {absent}. Name yours with entity=, date= and target=."
            )
        table = given.lazy().select(wanted).collect().to_pandas()
        step = self.step_ if to_predict else ""
        panel = Panel.of(table[self.entity], table[self.date], table[self.target], step)
        if to_predict and panel.step != step:
            raise ValueError(f"The model learnt periods of {step}, but these are of {panel.step}.")
        before, last = np.r_[0, (panel.rows >= 0).sum(axis=1)][-2:]
        if last < before / 2:
            warnings.warn(
                f"Only {last} entities have a row in the last period, after {before} in the one "
                "before. The others count as closed. If that period is incomplete, leave it out.",
                stacklevel=3,
            )
        first, season = to_predict * (len(panel.starts) - 1), self._season(panel)
        method, is_active = self._decomposition if to_predict else Decomposition(), panel.rows >= 0
        features, baseline = by_origin(panel.values, is_active, self.horizon, season, method, first)
        origin, column = np.nonzero(panel.rows[first:] >= 0)
        extra = table[names].iloc[panel.rows[first:][origin, column]].reset_index(drop=True)
        own = pd.DataFrame({name + "_" * (name in names): v for name, v in features.items()})
        return _Rows(panel, first + origin, column, pd.concat([own, extra], axis=1), baseline)

    def _fitted(self, rows: _Rows, periods: int) -> SNGBMRegressor:
        """A model of the outcomes that the first `periods` show."""
        if not isinstance(self.estimator, SNGBMRegressor | None):
            raise TypeError(f"Wrap the estimator: SNGBMRegressor({type(self.estimator).__name__}).")
        y = rows.panel.outcomes(self.horizon, periods)[rows.origin, rows.column]
        if not (known := ~np.isnan(y)).any():
            raise ValueError(
                f"No entity shows {self.horizon} periods in a row after its first, so there is "
                "nothing to learn from. Use a longer panel or a shorter horizon."
            )
        y, baseline, age = y[known], rows.baseline[known], periods - rows.origin[known]
        half_life = HALF_LIFE * long_run(self._season(rows.panel))
        weight = baseline**SIZE_POWER * 0.5 ** (age / half_life)
        model = _default_estimator(y) if self.estimator is None else clone(self.estimator)
        spans, entities = rows.origin[known] // self.horizon, rows.column[known]
        by_time = len(np.unique(spans)) >= min(LEAST_SPANS, len(np.unique(entities)))
        groups = spans if by_time else entities
        return model.fit(rows.X[known], y / baseline, weight / weight.mean(), groups=groups)


def _default_estimator(y: Array) -> SNGBMRegressor:
    """Neither logs nor medians are swayed by the huge ratios of entities that are just opening."""
    if y.min() >= 0 < y.max():
        return SNGBMRegressor(LGBMRegressor(**CONFIG), distribution="zero_inflated_lognormal")
    return SNGBMRegressor(LGBMRegressor(objective="l1", **CONFIG))
