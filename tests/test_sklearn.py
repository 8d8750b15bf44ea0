"""The estimators within scikit-learn, and what they promise about state."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
import xgboost as xgb
from mapie.regression import SplitConformalRegressor
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import TEST, TRAIN, assert_same, estimator

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, metrics
from sngbm_plugins.dask import DaskSNGBMRegressor
from sngbm_plugins.selection import UncertaintySelector

REPEATED_ROWS = "repeated rows fall into different folds, while a weighted row lies in one"
QUICK = {"n_estimators": 10, "learning_rate": 0.4, "n_jobs": 1}


def expected_failures(model):
    """On the checks' rows, the selector's output and the linear models' ignore the folds."""
    kinds = (
        ()
        if isinstance(model, UncertaintySelector | DistributionEstimator)
        else ("dense", "sparse")
    )
    return {f"check_sample_weight_equivalence_on_{kind}_data": REPEATED_ROWS for kind in kinds}


@parametrize_with_checks(
    [
        SNGBMRegressor(cv=2),
        SNGBMRegressor(estimator("lightgbm", **QUICK)),
        DaskSNGBMRegressor(estimator("xgboost", **QUICK), cv=2),
        DistributionEstimator(Ridge(), Ridge()),
        UncertaintySelector(SNGBMRegressor(estimator("xgboost", **QUICK), cv=2)),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline(backend):
    pipeline = make_pipeline(StandardScaler(), SNGBMRegressor(estimator(backend), cv=2))
    grid = {"sngbmregressor__estimator__n_estimators": [1, 30]}
    search = GridSearchCV(pipeline, grid, scoring=metrics.crps_scorer, cv=2).fit(TRAIN.X, TRAIN.y)
    assert list(search.best_params_.values()) == [30]
    expected = metrics.crps(TEST.y, metrics.predict_dist(search, TEST.X))
    assert search.score(TEST.X, TEST.y) == -expected


def test_routing_carries_groups_and_weights(backend):
    groups, weight = np.arange(len(TRAIN.y)) // 5, TRAIN.sigma
    model = SNGBMRegressor(estimator(backend), cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model).set_fit_request(groups=True, sample_weight=True))
        results = cross_validate(
            routed,
            TRAIN.X,
            TRAIN.y,
            cv=GroupKFold(2),
            scoring=metrics.nll_scorer,
            params={"groups": groups, "sample_weight": weight},
        )
    a, b = next(GroupKFold(2).split(TRAIN.X, groups=groups))
    model.fit(TRAIN.X[a], TRAIN.y[a], weight[a], groups=groups[a])
    expected = metrics.nll(TRAIN.y[b], model.predict_dist(TRAIN.X[b]), weight[b])
    assert results["test_score"][0] == pytest.approx(-expected)


def test_several_scorers_take_weights_and_permutation_importance_sees_the_spread(fitted):
    scoring = {"nll": metrics.nll_scorer, "crps": metrics.crps_scorer}
    search = GridSearchCV(clone(fitted), {"cv": [2]}, scoring=scoring, refit="nll", cv=2)
    search.fit(TRAIN.X, TRAIN.y, sample_weight=TRAIN.sigma)
    model = clone(search.best_estimator_).fit(TRAIN.X[1_250:], TRAIN.y[1_250:], TRAIN.sigma[1_250:])
    expected = metrics.crps_scorer(model, TRAIN.X[:1_250], TRAIN.y[:1_250], TRAIN.sigma[:1_250])
    # In 1.6 a search gives no scorer the weights, unless metadata routing is on.
    if sklearn.__version__.startswith("1.6"):
        expected = metrics.crps_scorer(model, TRAIN.X[:1_250], TRAIN.y[:1_250])
    assert search.cv_results_["split0_test_crps"][0] == pytest.approx(expected)
    found = permutation_importance(
        fitted, TEST.X, TEST.y, scoring=scoring, n_repeats=1, sample_weight=TEST.sigma
    )
    assert found["nll"].importances_mean[2] > 10 * found["nll"].importances_mean[3:].max()


def test_censoring_is_scored_as_such_or_refused():
    y, side, model = np.minimum(TRAIN.y, 1), TRAIN.y > 1, SNGBMRegressor(estimator("lightgbm"))
    options = {
        "scoring": metrics.nll_scorer,
        "params": {"censoring": side},
        "cv": 2,
        "error_score": "raise",
    }
    with pytest.raises(ValueError, match="fitted with censoring"):
        cross_validate(model, TRAIN.X, y, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model.set_fit_request(censoring=True), TRAIN.X, y, **options)
    dist = model.fit(TRAIN.X[1_250:], y[1_250:], censoring=side[1_250:]).predict_dist(
        TRAIN.X[:1_250]
    )
    assert -found["test_score"][0] == pytest.approx(
        metrics.nll(y[:1_250], dist, censoring=side[:1_250])
    )
    with pytest.raises(ValueError, match="Use nll_scorer"):
        metrics.crps_scorer(model, TRAIN.X, y, censoring=side)


def test_a_distribution_comes_through_wrappers_or_is_refused_by_name():
    model = SNGBMRegressor(estimator("lightgbm", n_estimators=5))
    selected = RFE(model, n_features_to_select=3, step=2).fit(TRAIN.X, TRAIN.y)
    np.testing.assert_array_equal(
        metrics.predict_dist(FrozenEstimator(selected), TEST.X).params["mu"],
        selected.predict(TEST.X),
    )
    with pytest.raises(TypeError, match="Ridge gives no distribution"):
        metrics.predict_dist(TransformedTargetRegressor(Ridge()).fit(TRAIN.X, TRAIN.y), TEST.X)
    with pytest.raises(ValueError, match="needs an estimator to set it on"):
        GridSearchCV(SNGBMRegressor(), {"estimator__max_depth": [2]}).fit(TRAIN.X, TRAIN.y)


def test_a_pipeline_transforms_a_routed_eval_set(backend):
    model = SNGBMRegressor(estimator(backend), calibration=None)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = make_pipeline(
            StandardScaler(),
            model.set_fit_request(eval_X=True, eval_y=True),
            transform_input=["eval_X"],
        )
        steps.fit(9 * TRAIN.X, TRAIN.y, eval_X=9 * TEST.X, eval_y=TEST.y)
        dist = metrics.predict_dist(steps, 9 * TEST.X)
    assert next(iter(model.evals_result_.values()))["nll"][-1] == pytest.approx(
        metrics.nll(TEST.y, dist), rel=1e-4
    )


def test_a_clone_of_the_dask_estimator_keeps_its_requests():
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(DaskSNGBMRegressor().set_fit_request(groups=True))
        assert model.get_metadata_routing().fit.requests["groups"] is True


def test_mapie(fitted):
    conformal = SplitConformalRegressor(fitted, prefit=True)
    _, bounds = conformal.conformalize(TEST.X[:2_000], TEST.y[:2_000]).predict_interval(
        TEST.X[2_000:]
    )
    inside = (bounds[:, 0, 0] <= TEST.y[2_000:]) & (bounds[:, 1, 0] >= TEST.y[2_000:])
    assert inside.mean() == pytest.approx(0.9, abs=0.025)


def test_a_clone_is_unfitted(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict_dist(TEST.X)


def test_an_interrupted_fit_leaves_the_earlier_model():
    class Interrupt(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            raise KeyboardInterrupt

    model = SNGBMRegressor(estimator("xgboost")).fit(TRAIN.X, TRAIN.y)
    before = model.predict_dist(TEST.X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(estimator__callbacks=[Interrupt()]).fit(TRAIN.X[:, :2], TRAIN.y)
    with pytest.raises(ValueError, match="NaN"):
        model.calibrate(TEST.X, TEST.y * np.nan)
    assert_same(model.predict_dist(TEST.X), before)


@pytest.mark.parametrize("cv", ["auto", "off"])
def test_the_callers_data_and_estimator_are_untouched(backend, cv):
    config = estimator(backend, random_state=np.random.RandomState(0))
    untouched = copy.deepcopy(config)
    X, y, weight, offset = (a.copy() for a in (TRAIN.X, TRAIN.y, TRAIN.sigma, TRAIN.mu))
    for array in (X, y, weight, offset):
        array.flags.writeable = False
    SNGBMRegressor(config, cv=cv, calibration=None).fit(X, y, weight, base_margin=offset)
    assert config.random_state.rand() == untouched.random_state.rand()
    assert vars(config) | {"random_state": 0} == vars(untouched) | {
        "random_state": 0,
        **nan_of(config),
    }


def nan_of(config):
    """NaN equals only itself, as the same object."""
    return {"missing": config.missing} if hasattr(config, "missing") else {}


def test_predicting_from_many_threads(fitted):
    parts = np.array_split(TEST.X, 100)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(fitted.predict_interval, parts))
    np.testing.assert_array_equal(np.concatenate(results), fitted.predict_interval(TEST.X))
