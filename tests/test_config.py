"""Every parameter does what its owner expects, or is refused with the reason."""

import inspect
import json
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import random_configs
import xgboost as xgb
from sklearn.base import clone
from support import ROOT, TEST, TRAIN, assert_same, covered, estimator, rmse

from sngbm_plugins import SNGBMRegressor
from sngbm_plugins._backends import BACKENDS
from sngbm_plugins._backends.config import Scope
from sngbm_plugins._backends.lightgbm.aliases import ALIASES
from sngbm_plugins._backends.xgboost.config import main_names


def fit(config, X=TRAIN.X, y=TRAIN.y, **arguments):
    return SNGBMRegressor(config, **{"cv": 2, **arguments}).fit(X, y)


def classified(backend):
    rules = BACKENDS[backend].RULES
    return rules.scope.keys() | rules.refused.keys() | rules.by_backend.keys()


def test_every_xgboost_parameter_is_classified():
    config = json.loads(xgb.train({}, xgb.DMatrix(TRAIN.X, TRAIN.y), 1).save_config())["learner"]
    trees = config["gradient_booster"]
    sections = [config["generic_param"], config["learner_train_param"], trees["tree_train_param"]]
    sections += [trees["gbtree_train_param"], trees["updater"][0]["hist_train_param"]]
    names = {name for section in (*sections, xgb.XGBRegressor().get_params()) for name in section}
    # These two are XGBoost's own state, and no input.
    assert main_names(dict.fromkeys(names, 0)).keys() - classified("xgboost") <= {
        "updater_seq",
        "rng_state",
    }


def test_every_lightgbm_parameter_and_alias_is_classified():
    installed = lgb.basic._ConfigAliases._get_all_param_aliases()
    assert installed.keys() <= classified("lightgbm")
    for main, names in installed.items():
        assert {ALIASES.get(name, name) for name in names} == {main}
    assert {ALIASES.get(n, n) for n in lgb.LGBMRegressor().get_params()} <= classified("lightgbm")


def test_every_fit_argument_is_taken(backend):
    config = estimator(backend, n_estimators=1)
    parameters = inspect.signature(config.fit).parameters
    defaults = {name: p.default for name, p in parameters.items() if name not in ("X", "y")}
    assert SNGBMRegressor(config).fit(TRAIN.X, TRAIN.y, **defaults).best_iteration == 0
    with pytest.raises(TypeError, match="'sample_wieght'"):
        SNGBMRegressor(config).fit(TRAIN.X, TRAIN.y, sample_wieght=TRAIN.sigma)


def test_the_docs_name_every_parameter_that_has_an_effect(backend):
    page = (ROOT / "docs" / "configs.md").read_text()
    rules = BACKENDS[backend].RULES
    inert = {name for name, scope in rules.scope.items() if scope is Scope.INERT}
    assert classified(backend) - inert <= set(re.findall(r"`(\w+)", page))


@pytest.mark.parametrize(
    ("backend", "params", "message"),
    [
        ("xgboost", {"max_dept": 3}, "'max_dept' is not a parameter.*'max_depth'"),
        ("xgboost", {"booster": "gblinear"}, "gblinear"),
        ("xgboost", {"multi_strategy": "multi_output_tree"}, "its own booster"),
        ("xgboost", {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "no single"),
        ("xgboost", {"objective": "survival:cox"}, "no single forecast"),
        ("xgboost", {"eval_metric": "auc"}, "'auc' is not supported"),
        ("xgboost", {"eta": 0.01}, "set twice"),
        ("xgboost", {"early_stopping_rounds": 5}, "needs an eval_set"),
        ("xgboost", {"n_estimators": 0}, "at least 1 round"),
        ("lightgbm", {"num_leafs": 3}, "'num_leafs' is not a parameter.*'num_leaves'"),
        ("lightgbm", {"loss": "lambdarank"}, "no single forecast"),
    ],
)
def test_refusals(backend, params, message):
    with pytest.raises(ValueError, match=message):
        fit(estimator(backend, **params))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sigma": {}}, "'sigma'"),
        ({"psi": {"max_dept": 2}}, "max_dept"),
        ({"psi": {"max_bin": 8}}, "cannot differ"),
        ({"psi": {"n_estimators": 8}}, "cannot differ"),
    ],
)
def test_bad_booster_params(backend, overrides, message):
    with pytest.raises(ValueError, match=message):
        fit(estimator(backend), booster_params=overrides)


def test_booster_params_reach_one_booster(backend):
    model = fit(estimator(backend), booster_params={"psi": {"max_depth": 1}})
    splits = {name: model.feature_importance(name, "weight").sum() for name in ("mu", "psi")}
    trees = {
        name: parameter.forest.tree_count for name, parameter in model.model_.parameters.items()
    }
    assert splits["psi"] == trees["psi"]
    assert splits["mu"] > 5 * trees["mu"]


@pytest.mark.filterwarnings("ignore:.*is ignored")
@pytest.mark.parametrize(
    "aliases",
    [
        {"num_round": 7},
        {"eta": 0.9},
        {"min_data": 300},
        {"l2_regularization": 900},
        {"lambda": 900},
    ],
)
def test_lightgbm_aliases_resolve_as_in_lightgbm(aliases, monkeypatch):
    monkeypatch.setattr("sngbm_plugins._training.loop.line_search", lambda *_: 1.0)
    config = estimator("lightgbm", **aliases)
    model = fit(config, cv="off", calibration=None)
    plain = config.fit(TRAIN.X, TRAIN.y).predict(TEST.X)
    np.testing.assert_allclose(model.predict(TEST.X), plain, atol=1e-4)


def along(model, feature, level=None):
    grid = np.repeat(TEST.X[:40], 30, axis=0)
    grid[:, feature] = np.tile(np.linspace(-1, 1, 30), 40)
    dist = model.predict_dist(grid)
    return np.diff((dist.mean() if level is None else dist.ppf(level)).reshape(40, 30))


def test_monotone_constraints_bind_mu_alone(backend):
    model = fit(estimator(backend, monotone_constraints=(0, 1, -1, 0, 0)))
    assert along(model, 1).min() >= -1e-6 and along(model, 2).max() <= 1e-6
    assert np.corrcoef(model.predict_dist(TEST.X).std(), TEST.sigma)[0, 1] > 0.6


def test_opposite_signs_make_lower_quantiles_monotone(backend):
    config = estimator(backend, monotone_constraints=[0, 0, 1, 0, 0])
    assert along(fit(config), 2, 0.05).min() < -0.01
    both = fit(config, booster_params={"psi": {"monotone_constraints": [0, 0, -1, 0, 0]}})
    assert along(both, 2, 0.05).min() >= -1e-6


def test_xgboost_constraints_by_name():
    X = pd.DataFrame(TRAIN.X, columns=["a [x]", "b", "c", "d", "e"])
    named = {"monotone_constraints": {"b": 1}, "interaction_constraints": [["a [x]", "c"], ["b"]]}
    placed = {"monotone_constraints": "(0,1,0,0,0)", "interaction_constraints": "[[0,2],[1]]"}
    one, other = (fit(estimator("xgboost", **params), X) for params in (named, placed))
    assert_same(one.predict_dist(X), other.predict_dist(X))
    with pytest.raises(ValueError, match="'z', which is not a column"):
        fit(estimator("xgboost", monotone_constraints={"z": 1}), X)


@pytest.mark.parametrize(
    "config",
    [
        estimator("xgboost", num_parallel_tree=3, subsample=0.6),
        xgb.XGBRFRegressor(n_estimators=20),
        estimator("xgboost", base_score=0.5, feature_weights=[5, 5, 1, 1, 1], colsample_bynode=0.5),
        estimator("lightgbm", data_sample_strategy="goss"),
        estimator("lightgbm", use_quantized_grad=True),
        estimator("lightgbm", min_split_gain=30, subsample=0.5, subsample_freq=1),
    ],
    ids=["forest rounds", "forest", "feature weights", "goss", "quantised", "empty rounds"],
)
def test_unusual_boosting(config):
    dist = fit(config, cv=5).predict_dist(TEST.X)
    plain = rmse(config.fit(TRAIN.X, TRAIN.y).predict(TEST.X), TEST.y)
    assert rmse(dist.mean(), TEST.y) < 1.03 * plain
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.03)


def test_base_score_is_mus_start():
    config = estimator("xgboost", base_score=100, n_estimators=1, learning_rate=0.01)
    assert fit(config, calibration=None).predict(TEST.X).mean() == pytest.approx(99, abs=0.1)


def test_offsets(backend):
    def offsets(rows):
        return {"mu": 1e4 * rows.X[:, 3], "psi": 2 * rows.X[:, 4]}

    def target(rows):
        return rows.mu + offsets(rows)["mu"] + (rows.y - rows.mu) * np.exp(offsets(rows)["psi"] - 2)

    model = SNGBMRegressor(estimator(backend)).fit(
        TRAIN.X, target(TRAIN), base_margin=offsets(TRAIN)
    )
    dist = model.predict_dist(TEST.X, base_margin=offsets(TEST))
    assert rmse(dist.mean(), TEST.mu + offsets(TEST)["mu"]) < 0.2
    assert covered(dist, target(TEST)) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(ValueError, match="fitted with a base_margin"):
        model.predict_interval(TEST.X)


@pytest.mark.parametrize("seeds", [{}, {"random_state": 7}, {"bagging_seed": 11}], ids=str)
def test_lightgbm_samples_the_rows_that_the_plain_estimator_does(seeds):
    # In these first rounds the line search keeps the config's own step.
    config = estimator("lightgbm", n_estimators=8, subsample=0.6, subsample_freq=1, **seeds)
    plain = clone(config).fit(TRAIN.X, TRAIN.y).predict(TEST.X)
    np.testing.assert_allclose(fit(config).predict(TEST.X), plain, atol=1e-4)


def test_an_offset_is_a_shifted_target(backend, fitted):
    # One that says nothing of the errors, or calibration would use that.
    offset = TRAIN.X[:, 4]
    model = SNGBMRegressor(estimator(backend)).fit(TRAIN.X, TRAIN.y + offset, init_score=offset)
    assert_same(model.predict_dist(TEST.X, base_margin=0), fitted.predict_dist(TEST.X), 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_random_configs(seed):
    result = random_configs.trial(seed)
    assert result["finite"] and result["monotone"]
    assert result["coverage"] == pytest.approx(0.9, abs=0.04)
    assert result["rmse_ratio"] < 1.03
