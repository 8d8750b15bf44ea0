"""An XGBoost model that gives the mean."""

import json
from typing import Any, Self

import xgboost as xgb

from ..._arrays import Array
from ..._data.schema import Schema
from ..forecaster import Forecaster
from ..protocol import Start
from .config import NO_FORECAST
from .forest import XGBoostForest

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
        return cls(xgb.Booster(model_file=bytearray(data)))

    @classmethod
    def of(cls, model: Any) -> Self:
        """A copy, cut where the estimator's own `predict` stops. A Booster's uses every round."""
        if isinstance(model, xgb.Booster):
            return cls(model.copy())
        booster = model.get_booster()
        return cls(
            booster[: model.best_iteration + 1]
            if hasattr(model, "best_iteration")
            else booster.copy()
        )

    def forecast(self, X: Any, offset: Array | None) -> Array:
        if offset is not None:
            return self.from_margin(X, offset)
        return self.booster.inplace_predict(X, validate_features=False)

    def round_output(self, X: Any, round_: int) -> Array:
        return self.sum_of_trees(X, (round_, round_ + 1))

    def columns(self) -> tuple[list[str] | None, int]:
        return self.booster.feature_names, self.booster.num_features()

    def categories(self, categorical: list[int]) -> dict[int, list[Any]]:
        # XGBoost 3.0 keeps none, and later versions garble those outside ASCII.
        if not (
            hasattr(self.booster, "get_categories") and "c" in (self.booster.feature_types or ())
        ):
            return {}
        stored = self.booster.get_categories(export_to_arrow=True).to_arrow() or []
        return {
            i: values.to_pylist()
            for i, (_, values) in enumerate(stored)
            if values is not None and is_intact(values)
        }

    def export(self, slope: float, intercept: float, schema: Schema, start: Start) -> xgb.Booster:
        return self.booster.copy()


def is_intact(categories: Any) -> bool:
    is_text = "string" in str(categories.type)
    return not is_text or all(v.isascii() for v in categories.cast("binary").to_pylist())
