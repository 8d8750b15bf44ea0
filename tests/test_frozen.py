"""A frozen model keeps its own codes, knows its own rows, and may be a Pipeline."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TEST, TRAIN, chance, covered, default_config, estimator, native, sample

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, explain, export, load_model

KEEPS_LISTS = hasattr(xgb.Booster, "get_categories")
LATER = sample(2_500, seed=2)


def shops(names, seed):
    rng = np.random.default_rng(seed)
    code, x = rng.integers(len(names), size=600), rng.normal(size=600)
    X = pd.DataFrame({"x": x, "size": pd.Categorical.from_codes(code, names)})
    return X, 100 + 20 * code + 5 * x + rng.normal(size=600)


@pytest.mark.parametrize("patience", [None, 3])
@pytest.mark.parametrize(
    "names", [["small", "medium", "large"], ["Zürich", "Bern", "Genève"], [30, 10, 20]], ids=str
)
def test_codes_are_known_or_refused(names, patience):
    (X, y), (later, outcome) = shops(names, 0), shops(names, 1)
    plain = estimator(
        "xgboost", n_estimators=300, early_stopping_rounds=patience, enable_categorical=True
    )
    plain.fit(X, y, eval_set=[shops(names, 2)], verbose=False)
    model, expected = SNGBMRegressor(FrozenEstimator(plain)), plain.predict(later)
    values = later.astype({"size": type(names[0])})
    assert np.array_equal(model.fit(later, outcome).predict(values), expected)
    for other in values, values.astype({"size": "category"}):
        if not KEEPS_LISTS and (other["size"].dtype == "category" or names[0] == 30):
            continue  # The plain model takes these for its codes too.
        try:
            assert np.array_equal(model.fit(other, outcome).predict(later), expected)
        except ValueError as error:
            assert "category dtype" in str(error) and (names[0] == "Zürich" or not KEEPS_LISTS)


@pytest.mark.skipif(not KEEPS_LISTS, reason="XGBoost 3.0 cannot recode a frame")
@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_an_early_stopped_means_booster_keeps_its_categories(booster):
    names = ["small", "medium", "large"]
    (X, y), (later, outcome) = shops(names, 0), shops(names, 1)
    config = estimator(
        "xgboost",
        objective="reg:tweedie",
        n_estimators=200,
        early_stopping_rounds=2,
        booster=booster,
    )
    model = SNGBMRegressor(config).fit(X, y, eval_set=[(later, outcome)])
    reordered = later.astype({"size": str}).astype({"size": "category"})
    np.testing.assert_allclose(
        native(model.get_booster(), reordered), model.predict(later), rtol=1e-6
    )


def test_a_model_of_integers_gets_a_categorys_values(backend):
    (X, y), (later, outcome) = shops([30, 10, 20], 0), shops([30, 10, 20], 1)
    listed = {"categorical_feature": ["size"]} if backend == "lightgbm" else {}
    plain, numbers = (
        estimator(backend).fit(X.astype({"size": int}), y, **listed),
        later.astype({"size": int}),
    )
    model = SNGBMRegressor(FrozenEstimator(plain)).fit(later, outcome)
    ours = SNGBMRegressor(estimator(backend)).fit(X.astype({"size": int}), y, **listed)
    assert np.array_equal(model.predict(later), plain.predict(numbers))
    assert np.array_equal(ours.predict(later), ours.predict(numbers))
    with pytest.raises(TypeError, match="trained on numbers"):
        model.fit(*shops(["a", "b"], 1))


def test_categories_that_the_model_never_had_are_refused(backend):
    plain = default_config(backend).fit(*shops(["a", "b", "c", "d"], 0))
    with pytest.raises(ValueError, match="column 'size'"):
        SNGBMRegressor(FrozenEstimator(plain)).fit(*shops(["x"], 1))


CONFIGS = [{}, {"reg_alpha": 1, "reg_lambda": 10}, {"subsample": 0.7}]


@pytest.mark.parametrize("params", CONFIGS, ids=str)
def test_a_share_of_its_own_rows_is_refused_and_new_outcomes_are_not(backend, params):
    params = params | ({"subsample_freq": 1} if backend == "lightgbm" else {})
    model = SNGBMRegressor(
        FrozenEstimator(default_config(backend).set_params(**params).fit(TRAIN.X, TRAIN.y))
    )
    for new in 0, 600, 2_500:
        with pytest.raises(ValueError, match="was trained on them"):
            model.fit(np.r_[TRAIN.X, LATER.X[:new]], np.r_[TRAIN.y, LATER.y[:new]])
    again = TRAIN.mu + TRAIN.sigma * np.random.default_rng(5).normal(size=2_500)
    for X, y in (TRAIN.X, again), (LATER.X, LATER.y):
        assert covered(model.fit(X, y).predict_dist(TEST.X), TEST.y) == pytest.approx(
            0.9, abs=chance(5_000, 2_500)
        )


def test_a_low_quantile_is_no_model_of_logs():
    y, later = (np.random.default_rng(0).gamma(2, 3 + rows.X[:, 0]) for rows in (TRAIN, TEST))
    plain = estimator("lightgbm", objective="quantile", alpha=0.1).fit(TRAIN.X, y)
    model = SNGBMRegressor(FrozenEstimator(plain)).fit(TEST.X[:2_500], later[:2_500])
    assert covered(model.predict_dist(TEST.X[2_500:]), later[2_500:]) == pytest.approx(
        0.9, abs=chance(2_500, 2_500)
    )


def frame(rows):
    return pd.DataFrame(10 + rows.X, np.arange(len(rows.X)) + 7, list("abcde"))


def test_a_frozen_pipeline(backend, tmp_path):
    plain = make_pipeline(StandardScaler(), default_config(backend)).fit(frame(TRAIN), TRAIN.y)
    model, X = SNGBMRegressor(FrozenEstimator(plain)).fit(frame(LATER), LATER.y), frame(TEST)
    model = pickle.loads(pickle.dumps(model.calibrate(X[:500], TEST.y[:500])))
    assert np.array_equal(model.predict(X), plain.predict(X)) and list(
        model.feature_names_in_
    ) == list(X)
    assert covered(model.predict_dist(X), TEST.y) == pytest.approx(0.9, abs=chance(5_000, 2_500))
    assert explain.contributions(model, X[:50]).abs().mean()[:-1].idxmax() == "a"
    for write in model.save_model, lambda path: export.to_folder(model, path):
        with pytest.raises(TypeError, match=r"freeze pipeline\[-1\]"):
            write(tmp_path / "model")
    for wrapper in SNGBMRegressor, DistributionEstimator:
        with pytest.raises(ValueError, match="was trained on them"):
            wrapper(FrozenEstimator(plain)).fit(frame(TRAIN), TRAIN.y)


def test_explain_takes_a_pipeline_and_export_says_what_to_do(tmp_path):
    pipeline = make_pipeline(StandardScaler(), SNGBMRegressor(estimator("lightgbm")))
    X = frame(TEST)[:20]
    table = explain.quantile_contributions(pipeline.fit(frame(TRAIN), TRAIN.y), X, 0.1)
    assert table.index.equals(X.index) and list(table) == [*X, "baseline"]
    np.testing.assert_allclose(
        table.sum(axis=1), pipeline[-1].predict_dist(pipeline[0].transform(X)).ppf(0.1)
    )
    np.testing.assert_allclose(explain.contributions(pipeline, X).sum(axis=1), pipeline.predict(X))
    assert explain.importance(pipeline, "total_gain").idxmax().tolist() == ["a", "c"]
    with pytest.raises(TypeError, match=r"Pass pipeline\[-1\]"):
        export.to_onnx(pipeline, tmp_path / "model.onnx")


def test_a_copy_of_a_loaded_frozen_model_is_whole(backend, tmp_path):
    frozen = FrozenEstimator(estimator(backend).fit(TRAIN.X, TRAIN.y))
    SNGBMRegressor(frozen).fit(LATER.X, LATER.y).save_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    before, twin = model.predict_interval(TEST.X), copy.deepcopy(model)
    assert np.array_equal(twin.predict_interval(TEST.X), before)
    assert np.mean(
        twin.calibrate(TEST.X, TEST.y + 3).predict_interval(TEST.X) - before
    ) == pytest.approx(3, abs=0.1)
    assert np.array_equal(model.predict_interval(TEST.X), before)
