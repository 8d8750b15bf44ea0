"""device="cuda" and CuPy inputs. These tests need a GPU."""

import json
import warnings

import numpy as np
import pytest
import xgboost as xgb
from support import TEST, TRAIN, assert_same, covered, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor


def device_taken():
    """Asked for a GPU where there is none, XGBoost goes on with the CPU."""
    with warnings.catch_warnings(action="ignore"):
        config = json.loads(xgb.Booster({"device": "cuda", "num_feature": 1}).save_config())
    return config["learner"]["generic_param"]["device"]


pytestmark = pytest.mark.skipif(device_taken() == "cpu", reason="XGBoost finds no GPU")


@pytest.mark.parametrize(("rows", "cv"), [(4_000, "auto"), (30_000, 0.2), (30_000, "off")])
def test_cuda_trains_and_predicts(rows, cv):
    train, held = sample(rows), sample(2_000, seed=2)
    model = SNGBMRegressor(estimator("xgboost", device="cuda"), cv=cv)
    dist = model.fit(train.X, train.y, eval_set=[(held.X, held.y)]).predict_dist(TEST.X)
    assert rmse(dist.mean(), TEST.mu) < 0.2
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.025)


def test_cupy_inputs_give_the_same_model():
    cupy = pytest.importorskip("cupy")
    model, groups = SNGBMRegressor(estimator("xgboost")), np.arange(len(TRAIN.y)) // 2
    expected = model.fit(TRAIN.X, TRAIN.y, groups=groups).predict_dist(TEST.X)
    model.fit(cupy.asarray(TRAIN.X), cupy.asarray(TRAIN.y), groups=cupy.asarray(groups))
    assert_same(model.predict_dist(cupy.asarray(TEST.X)), expected)
