"""The loop against the paper's Algorithm 1, and against the plain estimators."""

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy import optimize, stats
from support import TEST, TRAIN, assert_same, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor
from sngbm_plugins._backends.lightgbm.growing import WIDE_COLUMNS
from sngbm_plugins._training import loop


def fit_tree(backend, X, gradient):
    """A least-squares tree on the gradient, as a function of rows."""
    if backend == "xgboost":
        params = {"max_depth": 3, "eta": 1, "base_score": 0}
        tree = xgb.train(params, xgb.QuantileDMatrix(X, gradient), 1)
        return tree.inplace_predict
    params = {"max_depth": 3, "learning_rate": 1, "boost_from_average": False, "verbose": -1}
    return lgb.train(params, lgb.Dataset(X, gradient), 1).predict


def algorithm_1(backend, X, y, X_new, rounds, rate):
    def nll(rho, mu, psi, f, g):
        return -stats.norm.logpdf(y, mu - rho * f, np.exp(psi - rho * g)).sum()

    both, n = np.r_[X, X_new], len(y)
    mu, psi = np.full(len(both), y.mean()), np.full(len(both), np.log(y.std(ddof=1)))
    steps = []
    for _ in range(rounds):
        f = fit_tree(backend, X, mu[:n] - y)(both).astype(float)
        g = fit_tree(backend, X, (1 - (mu[:n] - y) ** 2 * np.exp(-2 * psi[:n])) / 2)(both)
        on_train = mu[:n], psi[:n], f[:n], g[:n].astype(float)
        steps.append(optimize.minimize_scalar(nll, bracket=(0.5, 1), args=on_train).x)
        mu, psi = mu - rate * steps[-1] * f, psi - rate * steps[-1] * g
    return mu[n:], psi[n:], steps


def test_off_is_algorithm_1(backend):
    model = SNGBMRegressor(estimator(backend, n_estimators=12), cv="off", calibration=None)
    params = model.fit(TRAIN.X, TRAIN.y).predict_dist(TEST.X).params
    mu, psi, steps = algorithm_1(backend, TRAIN.X, TRAIN.y, TEST.X, rounds=12, rate=0.2)
    assert np.ptp(steps) > 0.05
    np.testing.assert_allclose(params["mu"], mu, atol=5e-4)
    np.testing.assert_allclose(params["psi"], psi, atol=5e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("penalty", [None, "gain", "l1", "step"])
def test_with_a_step_of_one_mu_is_the_plain_prediction(backend, penalty, weighted, monkeypatch):
    monkeypatch.setattr(loop, "line_search", lambda *_: 1.0)
    name = {"gain": "gamma" if backend == "xgboost" else "min_split_gain", "l1": "reg_alpha"}
    value = {"gain": 3e13, "l1": 4e7, "step": 1e6}
    params = {name.get(penalty, "max_delta_step"): value[penalty]} if penalty else {}
    y = 5e6 + 1e6 * TRAIN.y
    weight = np.random.default_rng(0).uniform(0.5, 3, len(y)) if weighted else None

    def plain(**params):
        fitted = estimator(backend, n_estimators=10, **params).fit(TRAIN.X, y, sample_weight=weight)
        return fitted.predict(TEST.X)

    model = SNGBMRegressor(
        estimator(backend, n_estimators=10, **params), cv="off", calibration=None
    )
    np.testing.assert_allclose(
        model.fit(TRAIN.X, y, weight).predict(TEST.X), plain(**params), atol=10
    )
    assert not penalty or np.abs(plain(**params) - plain()).max() > 1e4


@pytest.mark.parametrize("cv", ["off", 0.3, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_lightgbm_grows_the_same_trees_through_labels(cv, weighted):
    """Blank columns make the data wide, where gradients reach LightGBM as labels."""

    def fit(blank):
        X, X_new = (np.c_[rows.X, np.zeros((len(rows.y), blank))] for rows in (TRAIN, TEST))
        config = estimator("lightgbm", subsample=0.7, subsample_freq=1, reg_lambda=5)
        model = SNGBMRegressor(config, cv=cv, calibration=None)
        model.fit(X, TRAIN.y, 2 + TRAIN.X[:, 3] if weighted else None, eval_set=[(X_new, TEST.y)])
        return model.predict_dist(X_new), model.evals_result_["valid_0"]["nll"]

    (narrow, narrow_history), (wide, wide_history) = fit(0), fit(WIDE_COLUMNS)
    assert_same(narrow, wide, 1e-4)
    np.testing.assert_allclose(narrow_history, wide_history, atol=1e-4)


def test_threads_do_not_change_the_model(backend):
    sampling = {"subsample": 0.7, "colsample_bytree": 0.6}
    one, two = (
        SNGBMRegressor(estimator(backend, n_jobs=jobs, **sampling)).fit(TRAIN.X, TRAIN.y)
        for jobs in (1, 2)
    )
    assert_same(one.predict_dist(TEST.X), two.predict_dist(TEST.X), 1e-6)


def test_the_seed_comes_from_the_argument_then_the_estimator(backend):
    def predict(own, wrapped):
        model = SNGBMRegressor(estimator(backend, random_state=wrapped), random_state=own, cv=2)
        return model.fit(TRAIN.X, TRAIN.y).predict_interval(TEST.X)

    assert np.array_equal(predict(None, None), predict(0, 7))
    assert np.array_equal(predict(None, 7), predict(7, None))
    assert not np.array_equal(predict(0, None), predict(7, None))


def test_trees_and_boosters_sample_different_columns(backend):
    config = estimator(backend, colsample_bytree=0.2, n_estimators=40)
    model = SNGBMRegressor(config, cv="off", calibration=None).fit(TRAIN.X, TRAIN.y)
    mu, psi = (model.feature_importance(name, "weight") for name in ("mu", "psi"))
    assert (mu > 0).all() and (psi > 0).all()
    assert not np.array_equal(mu, psi)


def test_large_data_holds_rows_out_and_keeps_rare_features(backend):
    large = sample(210_000)
    flag = np.zeros(len(large.y))
    flag[::7_000] = 1
    X, y = np.c_[large.X, flag], large.y + 100 * flag
    model = SNGBMRegressor(estimator(backend, learning_rate=0.3, max_depth=4)).fit(X, y)
    assert model.model_.parameters["mu"].forest.tree_count == 30
    assert np.mean((model.predict(X) - large.mu)[flag == 1]) > 50
    dist = model.predict_dist(np.c_[TEST.X, np.zeros(len(TEST.X))])
    assert np.mean(np.abs(dist.cdf(TEST.y) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.015)
    assert np.corrcoef(dist.std(), TEST.sigma)[0, 1] > 0.97


@pytest.mark.parametrize("flags", [0, 8])
def test_bin_edges_from_a_sample_cost_the_mean_nothing(backend, flags):
    """Each flag is set in three rows, which a sample of a quarter would often miss."""
    large, rare = sample(210_000), np.zeros((210_000, flags))
    rare[np.arange(3 * flags) * 8_000, np.arange(3 * flags) // 3] = 1
    X, y = np.c_[large.X, rare], large.y + 300 * rare.sum(axis=1)
    leaves = {"min_child_samples": 1} if backend == "lightgbm" else {}
    config = estimator(backend, learning_rate=0.3, max_depth=4, **leaves)
    model = SNGBMRegressor(config)
    X_new = np.c_[TEST.X, np.zeros((len(TEST.X), flags))]
    ours, plain = (rmse(m.fit(X, y).predict(X_new), TEST.y) for m in (model, config))
    assert ours < 1.005 * plain
    assert (model.feature_importance("mu", "weight")[large.X.shape[1] :] > 0).all()
