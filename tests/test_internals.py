"""What we assume of the backends beyond their docs. A failure here names what a release changed."""

import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from support import TRAIN

from sngbm_plugins._backends.config import Config
from sngbm_plugins._backends.lightgbm import internals as of_lightgbm
from sngbm_plugins._backends.lightgbm.callbacks import LightGBMCallbacks
from sngbm_plugins._backends.xgboost import internals as of_xgboost
from sngbm_plugins._backends.xgboost import ubjson
from sngbm_plugins._backends.xgboost.callbacks import XGBoostCallbacks
from sngbm_plugins._backends.xgboost.forest import portable

QUIET = {"verbose": -1}
FRAME = pd.DataFrame({"x": TRAIN.X[:, 0], "kind": pd.Categorical(np.where(TRAIN.y > 0, "b", "a"))})


def test_xgboost_keeps_min_delta_and_the_missing_marker():
    assert of_xgboost.min_delta(xgb.callback.EarlyStopping(rounds=1, min_delta=0.25)) == 0.25
    assert of_xgboost.missing_marker(xgb.DMatrix(TRAIN.X, missing=-9)) == -9


@pytest.mark.skipif(xgb.__version__.startswith("3.0"), reason="XGBoost 3.0 keeps no categories")
def test_xgboost_saves_its_categories_beside_the_trees():
    booster = xgb.train({}, xgb.DMatrix(FRAME, TRAIN.y, enable_categorical=True), 1)
    table = of_xgboost.category_table(ubjson.loads(portable(bytes(booster.save_raw()))))
    assert bytes(table["enc"][1]["values"]) == b"ab"


@pytest.mark.parametrize("dart", [{}, {"booster": "dart", "rate_drop": 0.5}])
def test_xgboost_saves_a_weight_for_each_dart_tree(dart):
    booster = xgb.train(dart, xgb.DMatrix(TRAIN.X, TRAIN.y), 6)
    trees, weights = of_xgboost.trees_and_dropout_weights(json.loads(booster.save_raw("json")))
    assert len(trees) == 6
    assert (len(weights) == 6 and min(weights) < 1) if dart else weights is None


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({"objective": "l1", "reg_sqrt": True}, (["regression_l1", "sqrt"], False, False)),
        ({"boosting": "rf", "feature_fraction": 0.5}, (["regression"], True, False)),
        ({"linear_tree": True}, (["regression"], False, True)),
    ],
)
def test_lightgbms_text_model_says_what_kind_it_is(params, kind):
    booster = lgb.train(QUIET | params, lgb.Dataset(TRAIN.X, TRAIN.y), 3)
    assert of_lightgbm.model_kind(booster) == kind


def test_xgboosts_scheduler_drives_the_stand_in():
    scheduler = xgb.callback.LearningRateScheduler([0.5, 0.25])
    callbacks = XGBoostCallbacks(Config("xgboost", {}, 2, 1.0, callbacks=(scheduler,)))
    callbacks.after(0, {}, {})
    callbacks.before(1, {})
    # Newer versions set a round's rate before it, and older ones after it.
    is_on_time = "before_iteration" in vars(type(scheduler))
    assert callbacks.learning_rate == (0.25 if is_on_time else 0.5)


def test_ubjson_reads_what_xgboosts_json_says_and_writes_it_back():
    matrix = xgb.DMatrix(FRAME, TRAIN.y, enable_categorical=True)
    booster = xgb.train({"max_depth": 3}, matrix, 3)
    document = ubjson.loads(bytes(booster.save_raw("ubj")))

    def assert_equal(ours, theirs):
        if isinstance(theirs, dict):
            assert ours.keys() == theirs.keys()
            for key in theirs:
                assert_equal(ours[key], theirs[key])
        elif isinstance(ours, list):
            for pair in zip(ours, theirs, strict=True):
                assert_equal(*pair)
        elif isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(ours, np.array(theirs, ours.dtype))
        else:
            assert ours == theirs

    assert_equal(document, json.loads(booster.save_raw("json")))
    again = xgb.Booster(model_file=bytearray(ubjson.dumps(document)))
    assert again.save_raw("json") == booster.save_raw("json")


def test_a_lightgbm_subset_is_the_public_one():
    whole, rows = lgb.Dataset(TRAIN.X, TRAIN.y, params=QUIET).construct(), np.arange(0, 900, 3)
    ours = of_lightgbm.subset(whole, rows.astype(np.int32), QUIET)
    assert ours.get_ref_chain() == {ours}
    one, other = (lgb.train(QUIET, part, 3) for part in (ours, whole.subset(rows.tolist())))
    np.testing.assert_array_equal(one.predict(TRAIN.X), other.predict(TRAIN.X))


def test_a_lightgbm_dataset_is_constructed_as_a_copy_and_names_its_categories():
    dataset = lgb.Dataset(FRAME, TRAIN.y)
    copy = of_lightgbm.constructed_copy(dataset, dict(QUIET), [], None)
    assert of_lightgbm.is_constructed(copy) and not of_lightgbm.is_constructed(dataset)
    assert dataset.data is FRAME
    assert of_lightgbm.categories(copy) == ([1], [["a", "b"]])
    codes = of_lightgbm.constructed_copy(lgb.Dataset(np.eye(3), [0, 1, 2]), dict(QUIET), [2], None)
    assert of_lightgbm.categories(codes) == ([2], [])


def test_lightgbms_callbacks_say_what_they_are():
    stop = lgb.early_stopping(7, first_metric_only=True, min_delta=0.5)
    assert of_lightgbm.early_stopping_settings(stop) == (7, 0.5, True)
    assert of_lightgbm.early_stopping_settings(lgb.log_evaluation()) is None
    before, order = of_lightgbm.callback_timing(lgb.log_evaluation())
    assert not before and order < of_lightgbm.callback_timing(stop)[1]


def test_lightgbms_callbacks_drive_the_stand_in_and_read_our_scores():
    recorded = {}
    listed = lgb.reset_parameter(learning_rate=[0.5, 0.25]), lgb.record_evaluation(recorded)
    callbacks = LightGBMCallbacks(Config("lightgbm", {}, 2, 1.0, callbacks=listed))
    callbacks.before(0, {})
    callbacks.after(0, {}, {"valid": [("l2", 3.0, False)]})
    assert (callbacks.learning_rate, recorded) == (0.5, {"valid": {"l2": [3.0]}})
