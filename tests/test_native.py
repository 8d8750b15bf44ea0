"""`train`, on the libraries' own matrices."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from support import TEST, TRAIN, assert_same, covered, native, rmse

from sngbm_plugins import SNGBMRegressor, load_model, train

PARAMS = {"max_depth": 5, "eta": 0.3}
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(TRAIN.y))


class Pages(xgb.DataIter):
    def __init__(self, folder):
        super().__init__(cache_prefix=str(folder / "cache"))
        self.page = 0

    def next(self, input_data):
        if self.page == 2:
            return False
        rows = slice(self.page, None, 2)
        input_data(data=TRAIN.X[rows], label=TRAIN.y[rows], weight=WEIGHT[rows])
        self.page += 1
        return True

    def reset(self):
        self.page = 0


MATRICES = {
    "DMatrix": lambda _: xgb.DMatrix(TRAIN.X, TRAIN.y, weight=WEIGHT),
    "QuantileDMatrix": lambda _: xgb.QuantileDMatrix(TRAIN.X, TRAIN.y, weight=WEIGHT),
    "paged DMatrix": lambda folder: xgb.DMatrix(Pages(folder)),
    "ExtMemQuantileDMatrix": lambda folder: xgb.ExtMemQuantileDMatrix(Pages(folder)),
    "Dataset": lambda _: lgb.Dataset(TRAIN.X, TRAIN.y, weight=WEIGHT),
    "constructed": lambda _: lgb.Dataset(TRAIN.X, TRAIN.y, weight=WEIGHT).construct(),
}


def matrix(backend, X, y, offset=None, **options):
    if backend == "xgboost":
        return xgb.DMatrix(X, y, base_margin=offset, enable_categorical=True, **options)
    return lgb.Dataset(X, y, init_score=offset, **options)


@pytest.mark.parametrize("kind", MATRICES)
def test_every_matrix_is_calibrated(kind, tmp_path):
    model = train(PARAMS, MATRICES[kind](tmp_path), 60)
    dist = model.predict_dist(TEST.X)
    assert model.best_iteration == 59
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.025)
    library = lgb if kind in ("Dataset", "constructed") else xgb
    plain = native(library.train(PARAMS, MATRICES[kind](tmp_path), 60), TEST.X)
    assert rmse(model.predict(TEST.X), TEST.mu) < 1.02 * rmse(plain, TEST.mu)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_a_tiny_matrix_keeps_its_categories_blanks_and_weights(kind):
    X = pd.DataFrame(TRAIN.X[:400], columns=list("abcde")).mask(TRAIN.X[:400] > 0.9)
    X["e"] = pd.Categorical(np.where(TRAIN.X[:400, 4] > 0, "up", "down"), ["up", "down"])
    y = TRAIN.y[:400] + 3 * (X["e"] == "up")
    dtrain = kind(X[:200], y[:200], weight=WEIGHT[:200], enable_categorical=True)
    evals = [(xgb.DMatrix(X[200:], y[200:], enable_categorical=True), "new")]
    model, scores = train(PARAMS, dtrain, 3, evals), {}
    plain = xgb.train(PARAMS, dtrain, 3, evals=evals, evals_result=scores, verbose_eval=False)
    np.testing.assert_allclose(model.predict(X[200:]), plain.predict(evals[0][0]), atol=1e-4)
    assert model.evals_result_["new"]["rmse"] == pytest.approx(scores["new"]["rmse"], rel=1e-4)


def test_train_equals_fit(backend, tmp_path):
    y = TRAIN.y.astype(np.float32)
    train(PARAMS, matrix(backend, TRAIN.X, y), 20).save_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    refitted = SNGBMRegressor(model.estimator).fit(TRAIN.X, y)
    assert_same(model.predict_dist(TEST.X), refitted.predict_dist(TEST.X), 1e-5)


def test_offsets_are_used_and_the_matrix_is_left_alone(backend):
    offset = (1e4 * TRAIN.X[:, 3]).astype(np.float32)
    dtrain = matrix(backend, TRAIN.X, TRAIN.y + offset, offset)
    model = train(PARAMS, dtrain, 20)
    assert rmse(model.predict(TEST.X, base_margin=0), TEST.mu) < 0.3
    if backend == "lightgbm":
        assert dtrain.data is TRAIN.X and not dtrain.params
        return
    np.testing.assert_array_equal(dtrain.get_base_margin(), offset)
    np.testing.assert_array_equal(model.predict(dtrain), model.predict(TRAIN.X, base_margin=offset))
    with pytest.raises(ValueError, match="eval set"):
        train(PARAMS, dtrain, evals=[(xgb.DMatrix(TEST.X, TEST.y), "no offsets")])
    np.testing.assert_array_equal(dtrain.get_base_margin(), offset)


def test_large_start_scores_do_not_round_the_trees_away():
    dtrain, dvalid = (
        lgb.Dataset(rows.X, rows.y, init_score=np.full(len(rows.y), 2.0**34))
        for rows in (TRAIN, TEST)
    )
    model = train(PARAMS, dtrain, 20, valid_sets=[dvalid])
    error = rmse(model.predict(TEST.X, base_margin=2.0**34), TEST.y)
    assert error < 0.75
    assert model.evals_result_["valid_0"]["l2"][-1] == pytest.approx(error**2, rel=1e-4)


def test_a_constructed_dataset_trains_as_before():
    dataset = lgb.Dataset(TRAIN.X, TRAIN.y, params={"verbose": -1}).construct()
    before = lgb.train({"verbose": -1}, dataset, 5).predict(TEST.X)
    params = dict(dataset.params)
    train({"min_data_in_leaf": 5}, dataset, 5, cv="off", calibration=None)
    assert dataset.params == params
    np.testing.assert_array_equal(lgb.train({"verbose": -1}, dataset, 5).predict(TEST.X), before)


def test_rows_of_weight_zero_are_hidden(backend):
    X, y = np.r_[TRAIN.X, TEST.X], np.r_[np.exp(TRAIN.y), np.full(len(TEST.y), -5)]
    dtrain = matrix(backend, X, y, weight=1.0 * (y > 0))
    dist = train(PARAMS, dtrain, 20, distribution="lognormal").predict_dist(TEST.X)
    assert covered(dist, np.exp(TEST.y)) == pytest.approx(0.9, abs=0.025)


def test_each_librarys_keywords(backend):
    dtrain, dvalid, recorded = (
        matrix(backend, TRAIN.X, TRAIN.y),
        matrix(backend, TEST.X, TEST.y),
        {},
    )

    def worst(predictions, rows):
        return "worst", np.abs(predictions - rows.get_label()).max()

    if backend == "xgboost":
        evals = [(dtrain, "training"), (dvalid, "valid_1")]
        options = {"early_stopping_rounds": 3, "evals_result": recorded, "custom_metric": worst}
        model = train(PARAMS, dtrain, 200, evals=evals, **options)
    else:
        model = train(
            PARAMS,
            train_set=dtrain,
            valid_sets=[dtrain, dvalid],
            feval=lambda predictions, rows: (*worst(predictions, rows), False),
            callbacks=[lgb.early_stopping(3), lgb.record_evaluation(recorded)],
        )
    assert list(recorded) == ["training", "valid_1"]
    assert model.best_iteration == np.argmin(recorded["valid_1"]["worst"])
    assert model.best_score == pytest.approx(np.abs(model.predict(TEST.X) - TEST.y).max(), rel=1e-4)


def test_names_and_categories_come_from_the_matrix(backend):
    kind = pd.Categorical(
        np.array(list("zmb"))[(TRAIN.X[:, 3] * 1.5 + 1.5).astype(int)], list("zmb")
    )
    X = pd.DataFrame({"main driver": TRAIN.X[:, 0], "kind": kind})
    y = 3 * TRAIN.X[:, 0] + 5.0 * (kind == "m")
    model = train(PARAMS, matrix(backend, X, y), 30)
    assert list(model.feature_names_in_) == list(X.columns)
    assert rmse(model.predict(X[["kind", "main driver"]]), y) < 0.1
    if not (backend == "xgboost" and xgb.__version__.startswith("3.0")):
        assert rmse(model.predict(X.astype({"kind": str})), y) < 0.1


def test_refusals(backend):
    dtrain = matrix(backend, TRAIN.X, TRAIN.y)
    with pytest.raises(ValueError, match=r"SNGBMRegressor\.fit"):
        train(PARAMS, dtrain, init_model="earlier")
    with pytest.raises(TypeError, match="DMatrix"):
        train(PARAMS, TRAIN.X)
    with pytest.raises(ValueError, match="label"):
        train(PARAMS, matrix(backend, TRAIN.X, None))
