"""Have LightGBM train the mean by itself."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import lightgbm as lgb
import numpy as np

from ..._arrays import Array
from ..._data.frames import native_rows
from ..._data.schema import Schema
from ..._data.targets import Targets
from ..config import Config
from . import internals
from .aliases import ALIASES
from .config import main_names
from .forecaster import LightGBMForecaster
from .forest import accepted_names


def _for_fixed_rounds(params: Mapping[str, Any]) -> dict[str, Any]:
    deciding = ("num_iterations", "early_stopping_round")
    return {k: v for k, v in params.items() if ALIASES.get(k, k) not in deciding}


def _best_score(booster: lgb.Booster) -> float | None:
    scores = [score for by_metric in booster.best_score.values() for score in by_metric.values()]
    return float(scores[0]) if scores and booster.best_iteration > 0 else None


class EstimatorTrainer:
    """The scikit-learn estimator's own `fit`."""

    def __init__(
        self,
        estimator: Any,
        config: Config,
        schema: Schema,
        data_sets: Sequence[tuple[Any, Targets]],
    ) -> None:
        self._schema = schema
        self._class = type(estimator)
        ((self._X, self._targets), *evals) = data_sets
        self._params = estimator.get_params()
        self._params |= {} if "verbosity" in config.params else {"verbose": -1}
        watched = dict(config.fit_arguments)
        if evals:
            pairs = [(self._rows(X), targets.y) for X, targets in evals]
            # LightGBM 4.7 deprecates eval_set. The test can go when that is the oldest.
            is_new = "eval_X" in inspect.signature(estimator.fit).parameters
            watched |= (
                dict(zip(("eval_X", "eval_y"), zip(*pairs, strict=True), strict=True))
                if is_new
                else {"eval_set": pairs}
            )
            watched["eval_sample_weight"] = [targets.weight for _, targets in evals]
            watched["eval_init_score"] = [targets.offsets.get("mu") for _, targets in evals]
        model = self._fit(self._params, slice(None), watched)
        self._served, self.best_score = LightGBMForecaster.of(model), _best_score(model.booster_)
        self.history = {name: dict(scores) for name, scores in model.evals_result_.items()}

    def _rows(self, X: Any) -> Any:
        return native_rows(X, self._schema, accepted_names(self._schema))

    def _fit(self, params: dict[str, Any], rows: Any, arguments: dict[str, Any]) -> Any:
        targets, columns = self._targets.take(rows), self._schema.columns
        return self._class(**params).fit(
            self._rows(self._X[rows]),
            targets.y,
            sample_weight=targets.weight if (targets.weight != 1).any() else None,
            init_score=targets.offsets.get("mu"),
            categorical_feature=[i for i, column in enumerate(columns) if column.is_categorical],
            **arguments,
        )

    def served(self) -> LightGBMForecaster:
        return self._served

    def forecast(self, train: Array | None, rows: Array) -> Array:
        model = self._served
        if train is not None:
            params = _for_fixed_rounds(self._params) | {"n_estimators": model.tree_count}
            model = LightGBMForecaster.of(self._fit(params, train, {}))
        return model.forecast(self._X[rows], self._targets.take(rows).offsets.get("mu"))


estimator_trainer = EstimatorTrainer


class MatrixTrainer:
    """`lightgbm.train`, with blind models on subsets of the Dataset."""

    def __init__(
        self, params: Mapping[str, Any], matrix: lgb.Dataset, rounds: int, **arguments: Any
    ) -> None:
        self._params = {"verbosity": -1, **main_names(params)}

        def constructed(dataset: lgb.Dataset, reference: lgb.Dataset | None) -> lgb.Dataset:
            if internals.is_constructed(dataset):
                return dataset
            own = main_names(dataset.params or {}) | self._params
            own = {name: value for name, value in own.items() if not callable(value)}
            return internals.constructed_copy(dataset, own, [], reference)

        self._whole = constructed(matrix, None)
        evals = [
            self._whole if d is matrix else constructed(d, self._whole)
            for d in arguments.pop("valid_sets")
        ]
        self.history: dict[str, Any] = {}
        arguments["callbacks"] = [*arguments["callbacks"], lgb.record_evaluation(self.history)]
        self._trained = lgb.train(
            self._params, self._whole, rounds, evals, keep_training_booster=True, **arguments
        )
        self._served = LightGBMForecaster.of(self._trained)
        self.best_score = _best_score(self._trained)

    def served(self) -> LightGBMForecaster:
        return self._served

    def forecast(self, train: Array | None, rows: Array) -> Array:
        booster, found = self._trained, []
        if train is not None:
            params, rounds = _for_fixed_rounds(self._params), self._served.tree_count
            booster = lgb.train(params, self._subset(train), rounds, keep_training_booster=True)

        def keep(values: Array, _: lgb.Dataset) -> list[Any]:
            found.append(values.copy())
            return []

        # A Dataset holds only bins, so its predictions come through an evaluation function.
        booster.eval(self._subset(rows), "rows", keep)
        return found[0]

    def _subset(self, mask: Array) -> lgb.Dataset:
        return self._whole.subset(np.flatnonzero(mask).tolist())
