"""A LightGBM model that gives the mean."""

from collections.abc import Iterator
from typing import Any, Self

import lightgbm as lgb
import numpy as np

from ..._arrays import Array
from ..._data.schema import Schema
from ..forecaster import Forecaster
from ..protocol import Start
from . import internals
from .config import NO_FORECAST
from .forest import LightGBMForest

RESPONSE_OF = {
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy"), "logistic"),
    "cross_entropy_lambda": "softplus",
}


class LightGBMForecaster(LightGBMForest, Forecaster):
    def __init__(self, booster: lgb.Booster) -> None:
        super().__init__(booster)
        (objective, *options), is_average, self._is_linear = internals.model_kind(booster)
        if objective.startswith(NO_FORECAST) or booster.num_model_per_iteration() > 1:
            raise ValueError(f"A model under {objective} forecasts no y.")
        self.response = "square" if "sqrt" in options else RESPONSE_OF.get(objective, "identity")
        sigmoid = next((float(o.split(":")[1]) for o in options if o.startswith("sigmoid:")), 1.0)
        # A random forest's raw score is the sum of its trees, and its forecast their mean.
        self._trees = booster.num_trees() if is_average else 1
        self.gain, self.offset_gain = sigmoid / self._trees, sigmoid

    @classmethod
    def of(cls, model: Any) -> Self:
        """A copy, which ends at the best round, as `predict` does."""
        booster = model if isinstance(model, lgb.Booster) else model.booster_
        return cls.from_bytes(booster.model_to_string().encode())

    def forecast(self, X: Any, offset: Array | None) -> Array:
        if offset is None:
            return self.booster.predict(X, num_threads=self._threads)
        return self.respond(self.predict(X) + self._trees * offset)

    def round_output(self, X: Any, round_: int) -> Array:
        return self.booster.predict(X, round_, 1, raw_score=True, num_threads=self._threads)

    def contributions(self, X: Any) -> Array:
        if self._is_linear:
            raise ValueError("LightGBM has no SHAP values for a model with linear_tree.")
        return super().contributions(X)

    def columns(self) -> tuple[list[str] | None, int]:
        names = self.booster.feature_name()
        return None if names == [f"Column_{i}" for i in range(len(names))] else names, len(names)

    def leaf_counts(self, X: Any, step: int) -> Iterator[tuple[Array, Array]]:
        for round_, trained in list(enumerate(self.leaf_rows()))[::step]:
            leaves = self.booster.predict(X, round_, 1, pred_leaf=True, num_threads=self._threads)
            yield np.bincount(np.ravel(leaves), minlength=len(trained)), trained

    def categories(self, schema: Schema, declared: list[bool]) -> dict[int, list[Any]]:
        categorical = np.flatnonzero(schema.is_listed).tolist()
        lists = self.booster.pandas_categorical or []
        if lists and len(lists) != len(categorical):
            raise ValueError(
                f"The model was trained on a frame with {len(lists)} categorical column(s), but X "
                f"has {len(categorical)}. Give them the category dtype."
            )
        return dict(zip(categorical, lists, strict=False))

    def export(self, slope: float, intercept: float, schema: Schema, start: Start) -> lgb.Booster:
        booster = self.of(self.booster).booster
        if any(column.is_spelt_out for column in schema.columns):
            booster.pandas_categorical = None
        return booster
