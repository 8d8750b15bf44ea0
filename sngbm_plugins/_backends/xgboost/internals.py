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
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"].get("cats")


def in_oldest_form(document: dict[str, Any]) -> dict[str, Any]:
    """XGBoost 3.0 takes a later base_score for 0.5, and up to 3.2 it misses later dart factors.

    Older versions also fail on what 3.5 has renamed or left out.
    """
    learner, weights = document["learner"], trees_and_dropout_weights(document)[1]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    sizes["base_score"] = sizes["base_score"].strip("[]")
    learner["objective"].setdefault("reg_loss_param", {"scale_pos_weight": "1"})
    learner["objective"].setdefault("poisson_regression_param", {"max_delta_step": "0.7"})
    for column in (category_table(document) or {}).get("enc", ()):
        if "utf8_bytes" in column:
            column["values"] = column.pop("utf8_bytes").view("i1")
    if weights is not None and "gbtree" not in booster:
        for holder in booster, booster["model"]:
            holder.pop("weight_drop", None)
        learner["gradient_booster"] = {"name": "dart", "gbtree": booster, "weight_drop": weights}
    return document


def trees_and_dropout_weights(document: dict[str, Any]) -> tuple[list[Any], Any]:
    """A saved model's trees, and dart's factors. Versions differ in how dart nests them."""
    booster = document["learner"]["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    weights = booster.get("weight_drop", model.get("weight_drop", []))
    return model["trees"], weights if len(weights) else None


class CallbackModel(StandIn, xgb.Booster):
    """A Booster by type only, as XGBoost's callbacks take anything else for a cross-validation."""
