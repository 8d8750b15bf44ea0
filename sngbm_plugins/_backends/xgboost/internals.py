"""Every use of something that XGBoost does not document. tests/test_internals.py checks each."""

from typing import Any

import xgboost as xgb

from ..protocol import StandIn


def min_delta(callback: xgb.callback.EarlyStopping) -> float:
    """The constructor's argument, which has no public attribute."""
    return float(vars(callback)["_min_delta"])


def missing_marker(matrix: xgb.DMatrix) -> float:
    """The constructor's argument, which has no getter."""
    return float(matrix.missing)


def category_table(document: dict[str, Any]) -> dict[str, Any] | None:
    """The part of a saved model with which XGBoost 3.1 and later recode a frame's categories."""
    return document["learner"]["gradient_booster"]["model"].get("cats")


def trees_and_dropout_weights(document: dict[str, Any]) -> tuple[list[Any], Any]:
    """A saved model's trees, and dart's factors. Versions differ in how dart nests them."""
    booster = document["learner"]["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    weights = booster.get("weight_drop", model.get("weight_drop", []))
    return model["trees"], weights if len(weights) else None


class CallbackModel(StandIn, xgb.Booster):
    """A Booster by type only, as XGBoost's callbacks take anything else for a cross-validation."""
