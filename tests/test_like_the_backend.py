"""Whatever the plain estimator accepts, we match or refuse by name."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import random_configs
import xgboost
import xgboost as xgb
from sklearn.base import clone
from support import TEST, TRAIN, assert_same, estimator, native, rmse

from sngbm_plugins import SNGBMRegressor

# Each turns codes from 0 to 5 into a column.
KINDS = {
    "float32": lambda c: (c / 7).astype(np.float32),
    "nullable": lambda c: pd.Series(c, dtype="Int64").mask(c == 2),
    "boolean": lambda c: c % 2 == 0,
    "gaps": lambda c: np.where(c == 3, np.nan, c),
    "text category": lambda c: pd.Categorical.from_codes(c - 1, list("zebua_")),
    "ordered": lambda c: pd.Categorical.from_codes(c, list("FEDCBA"), ordered=True),
    "integer category": lambda c: pd.Categorical(c * 100 - 200),
    "boolean category": lambda c: pd.Categorical(c > 2),
    "float32 category": lambda c: pd.Categorical((c / 10).astype(np.float32)),
    "uint16 category": lambda c: pd.Categorical(c.astype(np.uint16)),
    "Int64 category": lambda c: pd.Series(c, dtype="Int64").astype("category"),
    "bands": lambda c: pd.cut(c, [-1, 0, 2, 3, 4, 5, 9], ordered=True),
}


def random_frame(rng, rows=900):
    kinds = rng.choice(list(KINDS), random_configs.FEATURES - 1)
    codes = rng.integers(6, size=(len(kinds), rows))
    X = pd.DataFrame(
        {"x": rng.normal(size=rows)}
        | {f"{k} {i}": KINDS[k](c) for i, (k, c) in enumerate(zip(kinds, codes, strict=True))}
    )
    return X, 3 * X.x.to_numpy() + sum(rng.normal(0, 2, 6)[c] for c in codes) + rng.normal(
        size=rows
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(40))
def test_random_configs_dtypes_and_containers(seed, monkeypatch):
    """With a step of 1 and no sampling, lockstep's mean is the plain estimator's."""
    monkeypatch.setattr("sngbm_plugins._training.out_of_fold_loop.line_search", lambda *_: 1.0)
    rng, backend = np.random.default_rng(seed), ("xgboost", "lightgbm")[seed % 2]
    (X, y), config = random_frame(rng), random_configs.draw_config(rng, backend)
    config.set_params(n_estimators=8, subsample=1.0, colsample_bytree=1.0)
    config.set_params(
        **{"enable_categorical": True}
        if backend == "xgboost"
        else {"extra_trees": False, "data_sample_strategy": "bagging"}
    )
    if seed % 4 > 1:
        config.set_params(objective="reg:absoluteerror" if backend == "xgboost" else "huber")
        if backend == "xgboost" and xgboost.__version__.startswith("3.0"):
            # It grows no forest under this objective.
            config.set_params(num_parallel_tree=1)
    weight = rng.uniform(0.5, 2, len(y)) if rng.random() < 0.5 else None
    model = SNGBMRegressor(config, calibration=None, cv=2).fit(X, y, weight)
    expected = model.predict(X)
    # Arrow holds no intervals as categories.
    spelt = X.assign(**{n: X[n].cat.rename_categories(str) for n in X if n.startswith("bands")})
    for form in (
        pa.Table.from_pandas(spelt),
        pl.from_pandas(spelt),
        spelt.astype(object),
        X.iloc[:, ::-1],
    ):
        np.testing.assert_allclose(model.predict(form), expected, rtol=1e-6)
    booster = model.get_booster("mu")
    if backend == "lightgbm":
        np.testing.assert_allclose(booster.predict(X), expected, atol=1e-4)
    # Plain XGBoost takes only text and signed integers as categories, and LightGBM no intervals.
    unusual = (
        ("bands",)
        if backend == "lightgbm"
        else ("bands", "boolean c", "float32 c", "uint16", "Int64")
    )
    for name in X:
        if name.startswith(unusual):
            labels = model.categories_[name]
            labels = labels if backend == "xgboost" and "nt" in name else list(map(str, labels))
            X[name] = pd.Categorical.from_codes(X[name].cat.codes, labels, X[name].cat.ordered)
    if backend == "xgboost":
        np.testing.assert_allclose(native(booster, X), expected, atol=1e-4)
    if backend == "xgboost" and seed % 4 == 0:
        # XGBoost's splits depend on the order of the codes, which lockstep takes from the values.
        for name, column in zip(X, model.model_.schema.columns, strict=True):
            if column.categories:
                codes = [column.declared.index(value) for value in column.categories]
                X[name] = X[name].cat.set_categories(X[name].cat.categories[codes])
    plain = clone(config).fit(X, y, sample_weight=weight).predict(X)
    assert rmse(expected, plain) < 1e-3 * y.std()


def grades(codes, ordered):
    return pd.DataFrame({"grade": pd.Categorical.from_codes(codes, list("FEDCBA"), ordered)})


def test_lightgbm_keeps_a_constraint_on_an_ordered_category_and_refuses_one_on_another():
    grade = np.arange(1_500) % 6
    y = np.array([0, 3, 1, 5, 2, 6])[grade] + TRAIN.X[:1_500, 0]
    model = SNGBMRegressor(estimator("lightgbm", monotone_constraints=[1]))
    assert (
        np.diff(model.fit(grades(grade, True), y).predict(grades(np.arange(6), True))).min() > -1e-9
    )
    with pytest.raises(ValueError, match="'grade' is an unordered category"):
        model.fit(grades(grade, False), y)


def test_a_category_left_out_of_categorical_feature_is_a_number():
    grade = np.arange(1_500) % 6
    X, y, config = (
        grades(grade, False),
        grade % 2 + TRAIN.X[:1_500, 0] / 9,
        estimator("lightgbm", max_depth=1, n_estimators=3),
    )
    ours = SNGBMRegressor(config, calibration=None).fit(X, y, categorical_feature=[]).predict(X)
    np.testing.assert_allclose(ours, config.fit(X, y, categorical_feature=[]).predict(X), atol=0.01)


def test_codes_that_a_reader_turned_into_numbers_are_matched_unless_ambiguous(backend):
    def fit(codes):
        X = pd.DataFrame({"zip": np.array(codes)[np.arange(900) % 3]})
        return SNGBMRegressor(estimator(backend)).fit(
            X, 9 * (np.arange(900) % 3) + TRAIN.X[:900, 0]
        )

    model, numbers = fit(["01001", "07000", "98765"]), pd.DataFrame({"zip": [1001, 7000, 98765]})
    np.testing.assert_allclose(model.predict(numbers), [0, 9, 18], atol=0.3)
    with pytest.raises(ValueError, match="7000 could be any of"):
        fit(["007000", "07000", "98765"]).predict(numbers)


def test_a_dmatrix_keeps_its_missing_values_and_zeros(backend):
    X = np.where(TRAIN.X > 0.5, np.nan, TRAIN.X.round(1)).astype(np.float32)
    model = SNGBMRegressor(estimator(backend)).fit(X, TRAIN.y)
    assert_same(model.predict_dist(xgb.DMatrix(X)), model.predict_dist(X))


def test_lightgbm_watches_its_default_metric_beside_eval_metric():
    def stubborn(y, prediction):
        return "stubborn", -float(np.std(prediction)), False

    config = estimator(
        "lightgbm", objective="L2", n_estimators=200, early_stopping_round=3, max_depth=6
    )
    arguments = {"eval_metric": stubborn, "eval_set": [(TEST.X, TEST.y)]}
    model = SNGBMRegressor(config).fit(TRAIN.X, TRAIN.y, **arguments)
    assert model.best_iteration == np.argmin(model.evals_result_["valid_0"]["l2"]) < 60


def test_feature_name_renames_the_boosters_and_the_frame_still_predicts():
    X = pd.DataFrame(TRAIN.X, columns=list("abcde"))
    model = SNGBMRegressor(estimator("lightgbm")).fit(X, TRAIN.y, feature_name=list("vwxyz"))
    assert model.get_booster("psi").feature_name() == list("vwxyz")
    assert rmse(model.predict(X.iloc[:, ::-1]), TRAIN.mu) < 0.2


def test_a_poisson_config_may_start_from_zero():
    config = lgb.LGBMRegressor(
        objective="poisson", boost_from_average=False, n_estimators=1, learning_rate=1e-6
    )
    model = SNGBMRegressor(config, distribution="poisson", calibration=None)
    np.testing.assert_allclose(
        model.fit(TRAIN.X, np.arange(2_500) % 9).predict(TEST.X), 1, atol=1e-4
    )


def test_poisson_metrics_clamp_a_negative_prediction(backend):
    y = np.round(np.maximum(TRAIN.y, 0))
    key, name = (
        ("eval_metric", "poisson-nloglik") if backend == "xgboost" else ("metric", "poisson")
    )
    model = SNGBMRegressor(estimator(backend, **{key: name}), calibration=None)
    model.fit(TRAIN.X[:2_000], y[:2_000], eval_set=[(TRAIN.X[2_000:], y[2_000:])])
    assert model.predict(TRAIN.X[2_000:]).min() < 0
    assert np.isfinite(next(iter(model.evals_result_.values()))[name]).all()
