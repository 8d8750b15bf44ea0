"""Intervals that are right by default."""

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from support import TEST, TRAIN, covered, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor
from sngbm_plugins.datasets import make_sme_revenue

OVERFIT = {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6}
ROWS = np.arange(len(TRAIN.y))


def test_sigma_tracks_the_truth_and_each_third_is_covered(backend):
    panel = make_sme_revenue(1_500, 12)
    X, train = (
        panel[["sector", "employees", "concentration", "month", "last_revenue"]],
        panel.entity < 800,
    )
    model = SNGBMRegressor(
        estimator(backend, n_estimators=100, max_depth=5), distribution="lognormal"
    )
    model.fit(X[train], panel.target[train], groups=panel.entity[train])
    dist, test = model.predict_dist(X[~train]), panel[~train]
    assert np.corrcoef(dist.params["psi"], np.log(test.sigma))[0, 1] > 0.9
    for third in np.array_split(np.argsort(test.sigma.to_numpy()), 3):
        assert covered(dist[third], test.target.to_numpy()[third]) == pytest.approx(0.9, abs=0.035)


def test_a_config_that_overfits_is_still_calibrated(backend):
    config, train = estimator(backend, **OVERFIT | {"n_estimators": 300}), sample(3_000)
    dist = SNGBMRegressor(config).fit(train.X, train.y).predict_dist(TEST.X)
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.025)
    assert covered(dist, TEST.y, 0.5) == pytest.approx(0.5, abs=0.04)
    assert rmse(dist.mean(), TEST.y) < 1.01 * rmse(
        config.fit(train.X, train.y).predict(TEST.X), TEST.y
    )


@pytest.mark.parametrize(
    "cv",
    [None, 2, 0.3, KFold(4), TimeSeriesSplit(3), [(ROWS[:1_500], ROWS[1_500:])]],
    ids=["none", "folds", "share", "splitter", "time", "pair"],
)
def test_every_form_of_cv(backend, cv):
    model = SNGBMRegressor(estimator(backend, **OVERFIT), cv=cv).fit(TRAIN.X, TRAIN.y)
    # The booster on all rows errs less than those on the first stretch, by more than is measured.
    highest = 0.96 if isinstance(cv, TimeSeriesSplit) else 0.935
    assert 0.87 < covered(model.predict_dist(TEST.X), TEST.y) < highest


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "too few"),
        (1.5, "between 0 and 1"),
        ("of", "cv must be"),
        (ShuffleSplit(3, test_size=0.5, random_state=0), "disjoint"),
        ([(ROWS, ROWS[:9])], "both of its sides"),
        ([], "no splits"),
        (5_000, "empty"),
    ],
)
def test_bad_cv(cv, message):
    with pytest.raises(ValueError, match=message):
        SNGBMRegressor(estimator("xgboost"), cv=cv).fit(TRAIN.X, TRAIN.y)


@pytest.mark.parametrize("cv", ["auto", 0.4, GroupKFold(3)])
def test_groups_keep_near_copies_of_a_row_from_leaking(backend, cv):
    firm = np.repeat(np.arange(600), 4)
    X, y = TRAIN.X[firm], TRAIN.y[firm] + TRAIN.X[:2_400, 4] / 100
    model = SNGBMRegressor(estimator(backend, **OVERFIT), cv=cv)
    dist = model.fit(X, y, groups=firm.astype(str)).predict_dist(TEST.X)
    assert 0.86 < covered(dist, TEST.y) < 0.95
    if cv == "auto":
        assert covered(model.fit(X, y).predict_dist(TEST.X), TEST.y) < 0.7


def test_a_splitter_may_not_part_a_group():
    with pytest.raises(ValueError, match="GroupKFold"):
        SNGBMRegressor(cv=KFold(3)).fit(TRAIN.X, TRAIN.y, groups=ROWS % 50)


def test_the_shape_follows_the_errors(backend):
    errors = stats.lognorm(0.6)
    train, rng = sample(10_000), np.random.default_rng(0)
    y, y_test = (s.mu + s.sigma * errors.rvs(len(s.y), rng) for s in (train, TEST))
    shaped, scaled = (
        SNGBMRegressor(estimator(backend, n_estimators=60), calibration=mode).fit(train.X, y)
        for mode in ("shape", "scale")
    )
    levels = np.array([0.02, 0.25, 0.5, 0.75, 0.98])
    below = (y_test[:, None] < shaped.predict_quantiles(TEST.X, levels)).mean(axis=0)
    np.testing.assert_allclose(below, levels, atol=0.025)
    assert (shaped.error_shape_.mean(), shaped.error_shape_.var()) == pytest.approx(
        (0, 1), abs=1e-9
    )
    np.testing.assert_allclose(scaled.error_shape_.ppf(levels), stats.norm.ppf(levels), atol=1e-9)
    nll = [-m.predict_dist(TEST.X).logpdf(y_test).mean() for m in (shaped, scaled)]
    assert nll[0] < nll[1] - 0.1


def test_normal_errors_keep_a_normal_shape(backend):
    y = TRAIN.mu + (TRAIN.y - TRAIN.mu) / TRAIN.sigma
    shape = SNGBMRegressor(estimator(backend)).fit(TRAIN.X, y).error_shape_
    assert shape.ppf(0.999) == pytest.approx(stats.norm.ppf(0.999))


def test_closures_do_not_blow_up_the_lognormal_mean(backend):
    train, rng = sample(10_000), np.random.default_rng(0)
    y, y_test = (
        np.exp(s.y / 3 - rng.exponential(3, len(s.y)) * (rng.random(len(s.y)) < 0.04))
        for s in (train, TEST)
    )
    dist = (
        SNGBMRegressor(estimator(backend), distribution="lognormal")
        .fit(train.X, y)
        .predict_dist(TEST.X)
    )
    assert dist.mean().sum() == pytest.approx(y_test.sum(), rel=0.04)
    assert dist.rvs(100, random_state=0).mean() == pytest.approx(dist.mean().mean(), rel=0.01)
    assert np.isfinite(dist.logpdf(1e30)).all()


def test_off_calibrates_on_an_eval_set_or_warns(backend):
    model, held = SNGBMRegressor(estimator(backend), cv="off"), sample(2_000, seed=2)
    with pytest.warns(UserWarning, match="no calibration"):
        model.fit(TRAIN.X, TRAIN.y, eval_set=[(TRAIN.X, TRAIN.y)])
    model.set_params(estimator__max_depth=6, estimator__n_estimators=60)
    model.fit(TRAIN.X, TRAIN.y, eval_set=[(held.X, held.y), (TRAIN.X, TRAIN.y)])
    assert covered(model.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(("spread", "bias"), [(3, 0), (0.01, 0), (1, 2)])
def test_calibrate_follows_drift(backend, spread, bias):
    model = SNGBMRegressor(estimator(backend)).fit(TRAIN.X, TRAIN.y)
    newer = sample(3_000, seed=2)
    y_newer, y_test = (s.mu + bias + spread * (s.y - s.mu) for s in (newer, TEST))
    assert model.calibrate(newer.X, y_newer) is model
    assert covered(model.predict_dist(TEST.X), y_test) == pytest.approx(0.9, abs=0.03)
    assert np.mean(model.predict(TEST.X) - TEST.mu) == pytest.approx(bias, abs=0.1)


def test_no_estimator_picks_its_own_rounds():
    noise = np.random.default_rng(0).standard_normal(len(TRAIN.y))
    signal, none = (SNGBMRegressor().fit(TRAIN.X, y) for y in (TRAIN.y, noise))
    assert none.best_iteration < 10 < signal.best_iteration < 200
    assert covered(signal.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.02)
