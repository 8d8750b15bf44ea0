"""Have XGBoost train the mean by itself."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import xgboost as xgb
from sklearn.base import clone

from ..._arrays import Array
from ..._data.frames import native_rows
from ..._data.schema import Schema
from ..._data.targets import Targets
from ..config import Config, parameters_of
from .forecaster import XGBoostForecaster
from .forest import accepted_names
from .growing import needs_own_edges
from .matrices import slicer

DataSets = Sequence[tuple[Any, Targets]]


class EstimatorTrainer:
    """The scikit-learn estimator's own `fit`."""

    def __init__(self, estimator: Any, config: Config, schema: Schema, data_sets: DataSets) -> None:
        self._schema, self._config, ((self._X, self._targets), *evals) = schema, config, data_sets
        self._estimator = clone(estimator).set_params(missing=np.nan)
        if schema.has_categories:
            self._estimator.set_params(enable_categorical=True)
        watched = {
            "eval_set": [(self._rows(X), targets.y) for X, targets in evals],
            "sample_weight_eval_set": [targets.weight for _, targets in evals],
            "base_margin_eval_set": [targets.offsets.get("mu") for _, targets in evals],
        }
        model = self._fit(clone(self._estimator), slice(None), watched if evals else {})
        self._served = XGBoostForecaster.of(model)
        self.history = {n: dict(s) for n, s in (model.evals_result() if evals else {}).items()}
        self.best_score = getattr(model, "best_score", None)

    def _rows(self, X: Any) -> Any:
        return native_rows(X, self._schema, accepted_names(self._schema))

    def _fit(self, model: Any, rows: Any, watched: dict[str, Any]) -> Any:
        targets = self._targets.take(rows)
        weight = targets.weight if (targets.weight != 1).any() else None
        arguments = {"verbose": False, **self._config.fit_arguments, **watched}
        margin = targets.offsets.get("mu")
        return model.fit(
            self._rows(self._X[rows]),
            targets.y,
            sample_weight=weight,
            base_margin=margin,
            **arguments,
        )

    def served(self) -> XGBoostForecaster:
        return self._served

    def forecast(self, train: Array | None, rows: Array) -> Array:
        model = self._served
        if train is not None:
            blind = clone(self._estimator)
            if not isinstance(blind, xgb.XGBRFRegressor):
                blind.set_params(
                    n_estimators=model.tree_count, early_stopping_rounds=None, callbacks=None
                )
            model = XGBoostForecaster.of(self._fit(blind, train, {"verbose": False}))
        return model.forecast(self._X[rows], self._targets.take(rows).offsets.get("mu"))


class MatrixTrainer:
    """`xgboost.train`. Not every matrix can be sliced, so stand-ins hide rows by weight 0."""

    def __init__(
        self, params: Mapping[str, Any], matrix: xgb.DMatrix, rounds: int, **arguments: Any
    ) -> None:
        self._params, self._matrix, self._objective = dict(params), matrix, arguments.get("obj")
        self._margin = matrix.get_base_margin().copy()
        self.history: dict[str, Any] = {}
        booster = xgb.train(self._params, matrix, rounds, evals_result=self.history, **arguments)
        self._served = XGBoostForecaster.of(booster)
        self.best_score = getattr(booster, "best_score", None)

    def served(self) -> XGBoostForecaster:
        return self._served

    def forecast(self, train: Array | None, rows: Array) -> Array:
        matrix, booster = self._matrix, self._served.booster
        with _replaced(matrix.get_base_margin, matrix.set_base_margin, self._margin):
            if train is not None and needs_own_edges(matrix.num_row(), self._params):
                cut, rounds = slicer(matrix), self._served.tree_count
                booster = xgb.train(self._params, cut(train), rounds, obj=self._objective)
                return booster.predict(cut(rows))
            if train is not None:
                weight = matrix.get_weight()
                with _replaced(
                    matrix.get_weight, matrix.set_weight, train * (weight if len(weight) else 1)
                ):
                    # A custom objective need not look at the weights.
                    own = self._objective and (
                        lambda *both: [v * train for v in self._objective(*both)]
                    )
                    booster = xgb.train(self._params, matrix, self._served.tree_count, obj=own)
            return booster.predict(matrix)[rows]


@contextmanager
def _replaced(
    get: Callable[[], Array], set_: Callable[[Array], None], values: Array
) -> Iterator[None]:
    before = get().copy()
    set_(values.astype(np.float32))
    try:
        yield
    finally:
        set_(before)


def estimator_trainer(estimator: Any, config: Config, schema: Schema, data_sets: DataSets) -> Any:
    if config.objective != "survival:aft":
        return EstimatorTrainer(estimator, config, schema, data_sets)
    # The estimator's `fit` cannot pass the bounds of a label, which this objective needs.
    matrices = []
    for X, targets in data_sets:
        lower, upper = targets.label_bounds()
        options: dict[str, Any] = {
            "label_lower_bound": np.maximum(lower, 0),
            "label_upper_bound": upper,
        }
        options |= {"weight": targets.weight, "base_margin": targets.offsets.get("mu")}
        rows = native_rows(X, schema, accepted_names(schema))
        matrices.append(xgb.DMatrix(rows, enable_categorical=True, **options))
    own = parameters_of(estimator)
    return MatrixTrainer(
        {k: v for k, v in copy.deepcopy(estimator).get_xgb_params().items() if v is not None},
        matrices[0],
        config.rounds,
        evals=[(matrix, f"validation_{i}") for i, matrix in enumerate(matrices[1:])],
        early_stopping_rounds=own["early_stopping_rounds"],
        callbacks=own["callbacks"],
        verbose_eval=False,
    )
