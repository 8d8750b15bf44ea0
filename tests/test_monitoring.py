"""Eval sets, early stopping, callbacks, the progress bar and continued training."""

import lightgbm as lgb
import numpy as np
import optuna
import pytest
import xgboost as xgb
from optuna_integration import LightGBMPruningCallback, XGBoostPruningCallback
from sklearn.metrics import mean_absolute_error, median_absolute_error
from support import TEST, TRAIN, assert_same, covered, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor, metrics

EVAL = sample(1_000, seed=2)
EVAL_SET = [(EVAL.X, EVAL.y)]
DEEP = {"max_depth": 6, "learning_rate": 0.3}


def fit(backend, params=None, callbacks=None, cv=3, calibration="auto", **fit_args):
    config = estimator(backend, **params or {})
    if backend == "xgboost":
        config.set_params(callbacks=callbacks)
    else:
        fit_args["callbacks"] = callbacks
    return SNGBMRegressor(config, cv=cv, calibration=calibration).fit(
        TRAIN.X, TRAIN.y, **{"eval_set": EVAL_SET, **fit_args}
    )


def history(model):
    return list(model.evals_result_.values())[-1]


@pytest.mark.parametrize("cv", [3, "off"])
def test_early_stopping_ends_at_the_best_round(backend, cv):
    model = fit(backend, {**DEEP, "n_estimators": 300, "early_stopping_rounds": 5}, cv=cv)
    watched = history(model)["nll" if cv == "off" else "rmse" if backend == "xgboost" else "l2"]
    assert model.best_iteration == np.argmin(watched) == len(watched) - 6
    assert model.best_score == min(watched)
    assert covered(model.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.03)
    if cv == "off":
        shorter = fit(backend, {**DEEP, "n_estimators": model.best_iteration + 1}, cv=cv)
        assert_same(model.predict_dist(TEST.X), shorter.predict_dist(TEST.X))
        assert np.array_equal(model.feature_importance("psi"), shorter.feature_importance("psi"))


def test_an_outlier_in_the_eval_set_does_not_stop_the_mean(backend):
    y = np.exp(EVAL.y + 12 * (np.arange(len(EVAL.y)) == EVAL.sigma.argmin()))
    config = estimator(backend, n_estimators=200, early_stopping_rounds=5)
    model = SNGBMRegressor(config, distribution="lognormal")
    mu = (
        model.fit(TRAIN.X, np.exp(TRAIN.y), eval_set=[(EVAL.X, y)])
        .predict_dist(EVAL.X)
        .params["mu"]
    )
    assert model.best_score == pytest.approx(rmse(mu, np.log(y)), rel=1e-5)
    assert model.best_iteration > np.argmin(history(model)["nll"]) + 10


def test_recorded_scores_are_the_models(backend):
    key = "eval_metric" if backend == "xgboost" else "metric"
    config = estimator(backend, n_estimators=200, early_stopping_rounds=4, **{key: "mae"})
    model = SNGBMRegressor(config, distribution="lognormal", calibration=None)
    y, weight = np.exp(EVAL.y), EVAL.sigma
    model.fit(TRAIN.X, np.exp(TRAIN.y), eval_set=[(EVAL.X, y)], sample_weight_eval_set=[weight])
    dist, scores = model.predict_dist(EVAL.X), history(model)
    mae = scores["mae" if backend == "xgboost" else "l1"]
    assert model.best_iteration == np.argmin(mae)
    assert min(mae) == pytest.approx(
        mean_absolute_error(y, dist.mean(), sample_weight=weight), 1e-4
    )
    assert scores["nll"][model.best_iteration] == pytest.approx(metrics.nll(y, dist, weight), 1e-4)


def test_a_metric_of_the_users_own(backend):
    if backend == "xgboost":
        model = fit(backend, {"eval_metric": median_absolute_error}, calibration=None)
    else:
        name = "median_absolute_error"
        model = fit(
            backend,
            calibration=None,
            eval_metric=lambda y, p: (name, median_absolute_error(y, p), False),
        )
    expected = median_absolute_error(EVAL.y, model.predict(EVAL.X))
    assert history(model)["median_absolute_error"][-1] == pytest.approx(expected, rel=1e-4)


def test_watching_does_not_change_the_model(backend):
    assert_same(fit(backend).predict_dist(TEST.X), fit(backend, eval_set=None).predict_dist(TEST.X))


def test_early_stopping_callbacks_equal_the_parameter(backend):
    stop = xgb.callback.EarlyStopping(rounds=4) if backend == "xgboost" else lgb.early_stopping(4)
    by_callback = fit(backend, {"n_estimators": 200, **DEEP}, [stop])
    by_parameter = fit(backend, {"n_estimators": 200, **DEEP, "early_stopping_rounds": 4})
    assert by_callback.best_iteration == by_parameter.best_iteration < 100


def test_a_callback_runs_once_a_round_and_can_stop(backend):
    seen = []

    class Watch(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append(evals_log["validation_0"]["nll"][-1])
            return epoch == 9

    def watch(env):
        seen.append({name: value for _, name, value, _ in env.evaluation_result_list}["nll"])
        if env.iteration == 9:
            raise lgb.callback.EarlyStopException(9, env.evaluation_result_list)

    model = fit(backend, callbacks=[Watch() if backend == "xgboost" else watch])
    assert seen == history(model)["nll"] and len(seen) == 10 and model.best_iteration == 9


def test_a_learning_rate_schedule(backend):
    rates = [0.2] * 5 + [1e-9] * 25
    if backend == "xgboost":
        schedule = xgb.callback.LearningRateScheduler(rates)
        plain = estimator(backend, callbacks=[schedule]).fit(TRAIN.X, TRAIN.y)
    else:
        schedule = lgb.reset_parameter(learning_rate=rates)
        plain = estimator(backend).fit(TRAIN.X, TRAIN.y, callbacks=[schedule])
    error = rmse(fit(backend, callbacks=[schedule], calibration=None).predict(TEST.X), TEST.mu)
    assert error == pytest.approx(rmse(plain.predict(TEST.X), TEST.mu), rel=0.04)
    assert error > 2 * rmse(fit(backend).predict(TEST.X), TEST.mu)


def test_callbacks_that_need_one_booster_are_refused(tmp_path):
    with pytest.raises(ValueError, match="TrainingCheckPoint"):
        fit("xgboost", callbacks=[xgb.callback.TrainingCheckPoint(tmp_path)])
    with pytest.raises(AttributeError, match="no single booster"):
        fit("lightgbm", callbacks=[lambda env: env.model.save_model(tmp_path / "x")])
    with pytest.raises(ValueError, match="learning rate only"):
        fit("lightgbm", callbacks=[lgb.reset_parameter(num_leaves=lambda i: 5)])


def test_optuna_prunes(backend):
    def objective(trial):
        if backend == "xgboost":
            pruning = XGBoostPruningCallback(trial, "validation_0-rmse")
        else:
            pruning = LightGBMPruningCallback(trial, "l2")
        return history(fit(backend, {"learning_rate": [0.3, 0.01][trial.number]}, [pruning]))[
            "nll"
        ][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]


def test_a_bad_eval_set_is_named(backend):
    with pytest.raises(ValueError, match=r"eval set 'valid.*NaN or infinite in 1000 rows"):
        fit(backend, eval_set=[(EVAL.X, EVAL.y * np.nan)])


@pytest.mark.parametrize("verbose", ["auto", False, True])
def test_silent_unless_asked(backend, verbose, capfd):
    config = (
        xgb.XGBRegressor(n_estimators=5)
        if backend == "xgboost"
        else lgb.LGBMRegressor(n_estimators=5)
    )
    SNGBMRegressor(config, verbose=verbose).fit(TRAIN.X, TRAIN.y)
    out, err = capfd.readouterr()
    assert out == "" and ("5/5" in err if verbose is True else err == "")


def test_continuing_on_the_same_rows_stays_calibrated(backend, tmp_path):
    first = fit(backend, {**DEEP, "n_estimators": 40}, eval_set=None)
    first.save_model(tmp_path / "first")
    second = fit(backend, {**DEEP, "n_estimators": 30}, init_model=tmp_path / "first")
    third = fit(backend, {**DEEP, "n_estimators": 30}, xgb_model=second)
    whole = fit(backend, {**DEEP, "n_estimators": 100})
    assert third.best_iteration == 99
    assert rmse(third.predict(TEST.X), whole.predict(TEST.X)) < 0.15
    assert rmse(third.predict(TRAIN.X), TRAIN.y) < 0.8 * rmse(first.predict(TRAIN.X), TRAIN.y)
    assert covered(third.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.03)
    point = history(third)["rmse"][-1] if backend == "xgboost" else history(third)["l2"][-1] ** 0.5
    assert point == pytest.approx(rmse(third.model_.outputs(EVAL.X, {})[0]["mu"], EVAL.y), rel=1e-4)


def test_continuing_on_new_rows(backend):
    first, new = fit(backend, {"n_estimators": 5}), sample(2_000, seed=3)
    second = SNGBMRegressor(estimator(backend, n_estimators=5)).fit(new.X, new.y, xgb_model=first)
    # Before calibration, which stretches a mean that is far from done.
    before, after = (m.model_.outputs(TEST.X, {})[0]["mu"] for m in (first, second))
    assert rmse(after, TEST.mu) < 0.7 * rmse(before, TEST.mu)
    assert covered(second.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(ValueError, match=r"has seen about 2[45]\d\d of these 2500"):
        fit(backend, xgb_model=second)


def test_continuing_is_refused_where_it_would_leak(backend):
    X, y = np.r_[TRAIN.X, EVAL.X], np.r_[TRAIN.y, EVAL.y]
    with pytest.raises(ValueError, match=r"has seen about 2[45]\d\d of these 3500"):
        SNGBMRegressor(estimator(backend)).fit(X, y, xgb_model=fit(backend))
    with pytest.raises(TypeError, match="base_margin"):
        fit(backend, xgb_model=estimator(backend).fit(X, y))
