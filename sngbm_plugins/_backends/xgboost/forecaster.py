"""An XGBoost model that gives the mean."""

import json
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import xgboost as xgb

from ..._arrays import Array
from ..._data.schema import Column, Schema
from ..forecaster import Forecaster
from ..protocol import Start
from .categories import listed_categories, stored_categories
from .config import NO_FORECAST
from .forest import XGBoostForest, finite, first_rounds, portable

RESPONSE_OF = {
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft"), "exp"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "logistic"),
}


class XGBoostForecaster(XGBoostForest, Forecaster):
    def __init__(self, booster: xgb.Booster) -> None:
        super().__init__(booster)
        learner = json.loads(booster.save_config())["learner"]
        objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
        outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
        if learner["gradient_booster"]["name"] == "gblinear":
            raise ValueError("A gblinear model has no trees. DistributionEstimator can wrap it.")
        if outputs > 1 or objective.startswith(NO_FORECAST):
            raise ValueError(
                f"A model under {objective}, with {outputs} output(s), forecasts no y."
            )
        self.response = RESPONSE_OF.get(objective, "identity")

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(xgb.Booster(model_file=bytearray(portable(data))))

    @classmethod
    def of(cls, model: Any) -> Self:
        """A copy, cut where the estimator's own `predict` stops. A Booster's uses every round."""
        if isinstance(model, xgb.Booster):
            return cls(model.copy())
        booster = model.get_booster()
        if not hasattr(model, "best_iteration"):
            return cls(booster.copy())
        return cls(first_rounds(booster, model.best_iteration + 1))

    def forecast(self, X: Any, offset: Array | None) -> Array:
        if offset is not None:
            return self.from_margin(X, offset)
        return self.booster.inplace_predict(X, validate_features=False)

    def round_output(self, X: Any, round_: int) -> Array:
        return self.sum_of_trees(X, (round_, round_ + 1))

    def columns(self) -> tuple[list[str] | None, int]:
        return self.booster.feature_names, self.booster.num_features()

    def leaf_counts(self, X: Any, step: int) -> Iterator[tuple[Array, Array]]:
        matrix = xgb.DMatrix(finite(X))
        for round_ in range(0, self.tree_count, step):
            own = XGBoostForest(self.booster[round_ : round_ + 1])
            leaves = own.booster.predict(matrix, pred_leaf=True, validate_features=False)
            cover = own.first_leaf_covers()
            yield (
                np.bincount(
                    leaves.reshape(len(leaves), -1)[:, 0].astype(int), minlength=len(cover)
                ),
                cover,
            )

    def categories(self, schema: Schema, declared: list[bool]) -> dict[int, list[Any]]:
        found, stored = {}, stored_categories(self.booster)
        for i, kind in enumerate(self.booster.feature_types or ()):
            column = schema.columns[i]
            if kind == "c" and i in stored:
                found[i] = listed_categories(stored[i], column, declared[i])
            elif kind == "c" and column.categories is not None:
                self._check_own_codes(i, column, declared[i])
                found[i] = list(column.declared)
        return found

    def _check_own_codes(self, position: int, column: Column, is_declared: bool) -> None:
        """With no list of categories, as under XGBoost 3.0, a model reads the frame's own codes."""
        splits = (split for tree in self.trees() for split in tree.categories.values())
        used = (code for split in splits if split.column == position for code in split.codes)
        if not is_declared or max(used, default=0) >= len(column.declared):
            raise ValueError(
                f"The frozen model does not record the categories of column {column.name!r}. Give "
                "it the very category dtype, or the integers, that it had in that model's training."
            )

    def export(self, slope: float, intercept: float, schema: Schema, start: Start) -> xgb.Booster:
        return self.booster.copy()
