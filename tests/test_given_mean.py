"""A mean that is frozen, or that its backend trains under its own objective."""

import pickle

import data
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from support import (
    TEST,
    TRAIN,
    assert_same,
    covered,
    default_config,
    estimator,
    native,
    readable,
    rmse,
    sample,
)

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, explain, load_model, train

LATER = sample(3_000, seed=2)


def amounts(rows):
    return np.exp(rows.y / 3)


def pseudo_huber(y, prediction):
    root = np.sqrt(1 + (prediction - y) ** 2)
    return (prediction - y) / root, 1 / root


CONFIGS = [
    *(
        ("xgboost", {"objective": f"reg:{name}"})
        for name in ("absoluteerror", "pseudohubererror", "squaredlogerror", "tweedie", "gamma")
    ),
    ("xgboost", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    ("xgboost", {"objective": "count:poisson"}),
    ("xgboost", {"objective": pseudo_huber}),
    ("xgboost", {"booster": "dart", "rate_drop": 0.1}),
    ("xgboost", {"tree_method": "exact"}),
    ("xgboost", "forest"),
    *(
        ("lightgbm", {"objective": name})
        for name in ("L1", "huber", "fair", "quantile", "mape", "tweedie", "gamma", "poisson")
    ),
    ("lightgbm", {"objective": pseudo_huber}),
    ("lightgbm", {"boosting_type": "dart"}),
    ("lightgbm", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
    ("lightgbm", {"linear_tree": True}),
    ("lightgbm", {"reg_sqrt": True}),
]


@pytest.mark.parametrize(("backend", "params"), CONFIGS, ids=readable)
def test_predict_is_the_plain_estimators_and_the_pit_is_uniform(backend, params, tmp_path):
    config = (
        xgb.XGBRFRegressor(n_estimators=20) if params == "forest" else estimator(backend, **params)
    )
    SNGBMRegressor(config).fit(LATER.X, amounts(LATER)).save_model(tmp_path / "model")
    model, plain = (
        load_model(tmp_path / "model"),
        config.fit(LATER.X, amounts(LATER)).predict(TEST.X),
    )
    np.testing.assert_array_equal(model.predict(TEST.X), plain)
    np.testing.assert_allclose(native(model.get_booster("mu"), TEST.X), plain, rtol=0, atol=1e-5)
    dist = model.predict_dist(TEST.X)
    # Both the 3,000 rows that calibrate and the 5,000 that test are samples.
    assert stats.kstest(dist.pit(amounts(TEST)), "uniform").statistic < 1.95 * np.sqrt(
        1 / 3_000 + 1 / 5_000
    )
    assert dist.mean().mean() == pytest.approx(amounts(TEST).mean(), rel=0.03)
    assert model.feature_importances_.argmax() == 0
    if params != {"linear_tree": True}:
        values = explain.contributions(model, TEST.X[:50])
        np.testing.assert_allclose(values.sum(axis=1), dist.params["mu"][:50], rtol=1e-5)
        assert values.abs().mean()[:-1].idxmax() == "f0"


def test_the_backend_stops_early_and_takes_weights_offsets_and_categories(backend):
    def frame(rows):
        return (
            pd.DataFrame(rows.X)
            .assign(kind=pd.Categorical(np.where(rows.X[:, 1] > 0, "z", "a"), ["z", "a"]))
            .rename(columns=str)
        )

    (X, X_new), (y, y_new) = map(frame, (TRAIN, TEST)), map(amounts, (TRAIN, TEST))
    offset, new_offset = TRAIN.X[:, 0] / 2, TEST.X[:, 0] / 2
    objective = "reg:tweedie" if backend == "xgboost" else "tweedie"
    config = estimator(backend, objective=objective, n_estimators=300, early_stopping_rounds=3)
    arguments = {"sample_weight": TRAIN.sigma, "eval_set": [(X_new, y_new)]}
    if backend == "xgboost":
        config.set_params(enable_categorical=True)
        arguments |= {"base_margin": offset, "base_margin_eval_set": [new_offset], "verbose": False}
        plain = clone(config).fit(X, y, **arguments).predict(X_new, base_margin=new_offset)
    else:
        arguments |= {"init_score": offset, "eval_init_score": [new_offset]}
        plain = clone(config).fit(X, y, **arguments).predict(X_new) * np.exp(new_offset)
    model = SNGBMRegressor(config).fit(X, y, **arguments)
    np.testing.assert_allclose(model.predict(X_new, base_margin=new_offset), plain, rtol=1e-6)
    (scores,) = next(iter(model.evals_result_.values())).values()
    assert model.best_iteration == np.argmin(scores) < 200 and model.best_score == pytest.approx(
        min(scores)
    )
    assert covered(model.predict_dist(X_new, base_margin=new_offset), y_new) == pytest.approx(
        0.9, abs=0.04
    )


@pytest.mark.parametrize("custom", [False, True])
def test_train_takes_other_objectives(backend, custom):
    library, y = {"xgboost": xgb, "lightgbm": lgb}[backend], amounts(TRAIN)
    params, arguments = (
        {"max_depth": 6, "objective": "reg:gamma" if library is xgb else "gamma"},
        {},
    )

    def matrix():
        return xgb.QuantileDMatrix(TRAIN.X, y) if library is xgb else lgb.Dataset(TRAIN.X, y)

    def objective(prediction, rows):
        return pseudo_huber(rows.get_label(), prediction)

    if custom and library is xgb:
        params, arguments = {"max_depth": 6}, {"obj": objective}
    elif custom:
        params["objective"] = objective
    model = train(params, matrix(), 60, **arguments)
    plain = native(
        library.train(
            params | {"verbosity": 0 if library is xgb else -1}, matrix(), 60, **arguments
        ),
        TEST.X,
    )
    np.testing.assert_allclose(model.predict(TEST.X), plain, rtol=1e-6)
    assert covered(model.predict_dist(TEST.X), amounts(TEST)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("objective", ["reg:squarederror", "survival:aft"])
def test_a_matrixs_label_bounds_are_censoring(objective):
    y, kind = amounts(LATER), np.arange(3_000) % 3
    # Known only between whole numbers, or to pass 1.5, or exactly.
    lower = np.choose(kind, [np.floor(y), np.minimum(y, 1.5), y])
    upper = np.choose(kind, [np.floor(y) + 1, np.where(y > 1.5, np.inf, y), y])
    matrix = xgb.DMatrix(LATER.X, label_lower_bound=lower, label_upper_bound=upper)
    params = {"max_depth": 3, "objective": objective}
    model = train(params, matrix, 40, distribution="lognormal")
    assert covered(model.predict_dist(TEST.X), amounts(TEST)) == pytest.approx(0.9, abs=0.04)
    if objective == "survival:aft":
        np.testing.assert_array_equal(
            model.predict(TEST.X), native(xgb.train(params, matrix, 40), TEST.X)
        )


def test_dart_adds_its_offset_once():
    model = SNGBMRegressor(estimator("xgboost", booster="dart", rate_drop=0.1))
    model.fit(TRAIN.X, TRAIN.y + 5, base_margin=np.full(len(TRAIN.y), 5))
    assert rmse(model.predict(TEST.X, base_margin=7), TEST.mu + 7) < 0.5 * TEST.mu.std()
    assert covered(model.predict_dist(TEST.X, base_margin=7), TEST.y + 7) == pytest.approx(
        0.9, abs=0.03
    )


def test_fit_takes_an_aft_config_with_censoring():
    config = estimator("xgboost", objective="survival:aft", aft_loss_distribution_scale=0.3)
    y, model = amounts(LATER), SNGBMRegressor(config)
    dist = model.fit(LATER.X, np.minimum(y, 1.5), censoring=y > 1.5).predict_dist(TEST.X)
    assert model.family_.name == "lognormal"
    # No row says how the outcomes lie beyond the limit.
    for level in (0.05, 0.5, 0.95):
        limit = np.minimum(dist.ppf(level), 1.5)
        assert np.mean(amounts(TEST) < limit) == pytest.approx(dist.cdf(limit).mean(), abs=0.025)


@pytest.fixture(scope="module")
def trained(backend):
    return default_config(backend).fit(TRAIN.X, amounts(TRAIN))


@pytest.mark.parametrize("family", ["normal", "lognormal", "gamma"])
@pytest.mark.parametrize("form", ["estimator", "booster file"])
def test_a_frozen_model_is_served_unchanged(trained, family, form, tmp_path):
    before, inner = pickle.dumps(trained), trained
    if form == "booster file":
        booster = trained.get_booster() if hasattr(trained, "get_booster") else trained.booster_
        booster.save_model(tmp_path / "booster.json")
        inner = type(booster)(model_file=tmp_path / "booster.json")
    model = clone(SNGBMRegressor(FrozenEstimator(inner), distribution=family)).fit(
        LATER.X, amounts(LATER)
    )
    assert pickle.dumps(trained) == before
    model.save_model(tmp_path / "model")
    assert_same(load_model(tmp_path / "model").predict_dist(TEST.X), model.predict_dist(TEST.X))
    assert covered(model.predict_dist(TEST.X), amounts(TEST)) == pytest.approx(0.9, abs=0.03)
    model = load_model(tmp_path / "model").calibrate(TEST.X[:2_500], 0.8 * amounts(TEST)[:2_500])
    np.testing.assert_array_equal(model.predict(TEST.X), trained.predict(TEST.X))
    assert model.predict_dist(TEST.X).mean().mean() == pytest.approx(
        0.8 * amounts(TEST).mean(), rel=0.03
    )


def test_a_frozen_model_keeps_its_own_columns_and_codes(backend):
    def frame(rows):
        kind = np.array(list("zmb"))[(rows.X[:, 0] * 1.5 + 1.5).astype(int)]
        return pd.DataFrame(
            {"x y": rows.X[:, 1], "kind": pd.Categorical(kind, list("zmqb")), "s": rows.X[:, 2]}
        )

    plain = default_config(backend).fit(frame(TRAIN), TRAIN.y)
    later = frame(LATER).astype({"kind": str}).assign(extra=1).iloc[:, ::-1]
    model = SNGBMRegressor(FrozenEstimator(plain))
    if backend == "xgboost" and xgb.__version__.startswith("3.0"):
        with pytest.raises(ValueError, match="does not record the categories"):
            model.fit(later, LATER.y)
        later["kind"] = frame(LATER).kind
    model.fit(later, LATER.y)
    np.testing.assert_array_equal(model.predict(frame(TEST)), plain.predict(frame(TEST)))


@pytest.mark.parametrize("wrapper", [SNGBMRegressor, DistributionEstimator])
def test_a_frozen_models_training_rows_and_a_forecast_of_logs_are_refused(
    backend, trained, wrapper
):
    for rows in (slice(None), slice(None, 500, -1)):
        with pytest.raises(ValueError, match="was trained on them"):
            wrapper(FrozenEstimator(trained)).fit(TRAIN.X[rows], amounts(TRAIN)[rows])
    of_logs = estimator(backend).fit(TRAIN.X, np.log(1e4 * amounts(TRAIN)))
    with pytest.raises(ValueError, match="forecasts ln y"):
        wrapper(FrozenEstimator(of_logs), distribution="lognormal").fit(
            LATER.X, 1e4 * amounts(LATER)
        )


def test_a_distribution_estimator_takes_a_frozen_forecast_of_y(backend):
    plain = estimator(backend).fit(TRAIN.X, 1e4 * amounts(TRAIN))
    model = DistributionEstimator(FrozenEstimator(plain), distribution="lognormal")
    dist = model.fit(LATER.X, 1e4 * amounts(LATER)).predict_dist(TEST.X)
    np.testing.assert_array_equal(model.predict(TEST.X), plain.predict(TEST.X))
    assert covered(dist, 1e4 * amounts(TEST)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("name", ["weekly_wage", "rain", "loan_amount"])
def test_frozen_models_on_everyday_tables(backend, name):
    X, y, X_test, y_test = data.everyday(name)
    plain, half = default_config(backend), len(y) // 2
    model = SNGBMRegressor(FrozenEstimator(plain.fit(X[:half], y[:half]))).fit(X[half:], y[half:])
    np.testing.assert_array_equal(model.predict(X_test), plain.predict(X_test))
    assert np.mean(np.abs(model.predict_dist(X_test).pit(y_test) - 0.5) < 0.45) == pytest.approx(
        0.9, abs=0.03
    )


def test_what_a_given_mean_rules_out_is_named(backend, trained):
    frozen = FrozenEstimator(trained)
    for arguments in (
        {"cv": "off"},
        {"average": True},
        {"booster_params": {"mu": {"max_depth": 2}}},
    ):
        with pytest.raises(ValueError, match="trained in lockstep"):
            SNGBMRegressor(frozen, **arguments).fit(LATER.X, LATER.y)
    with pytest.raises(ValueError, match="has 4 features"):
        SNGBMRegressor(frozen).fit(LATER.X[:, :4], LATER.y)
    with pytest.raises(ValueError, match="not fitted"):
        SNGBMRegressor(FrozenEstimator(estimator(backend))).fit(LATER.X, LATER.y)
    with pytest.raises(TypeError, match="FrozenEstimator"):
        SNGBMRegressor(trained.get_booster() if backend == "xgboost" else trained.booster_).fit(
            LATER.X, LATER.y
        )
