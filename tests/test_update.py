"""`calibrate` updates the earlier fit: few rows change little, and many correct a drift."""

import copy

import numpy as np
import pytest
from known_targets import TARGETS, features
from support import chance, covered_by_pit, default_config, estimator

from sngbm_plugins import DistributionEstimator, SNGBMRegressor

NEW = features(3_000, np.random.default_rng(9))
CASES = [
    ("95% zeros", "normal"),
    ("30% zeros", "normal"),
    ("30% zeros", "zero_inflated_lognormal"),
    ("amounts", "normal"),
    ("amounts", "lognormal"),
    ("amounts", "gamma"),
    ("amounts", "another regressor"),
    ("heavy_tails", "normal"),
    ("heavy_tails", "student_t"),
]


@pytest.fixture(scope="module", params=CASES, ids=" ".join)
def case(request):
    (name, family), rng = request.param, np.random.default_rng(0)
    config, X = estimator("lightgbm", n_estimators=50), features(6_000, rng)
    model = SNGBMRegressor(config, distribution=family)
    model = DistributionEstimator(config, config) if family == "another regressor" else model

    def draw(rows, seed, factor=1):
        rng = np.random.default_rng(seed)
        X = features(rows, rng) if np.isscalar(rows) else rows
        return X, factor * TARGETS[name](X, rng)[0]

    return model.fit(*draw(X, 1)), draw


@pytest.mark.parametrize("rows", [2, 25, 100])
def test_ordinary_rows_change_little(case, rows):
    model, draw = case
    before = model.predict_dist(NEW[:300])
    for seed in range(10, 16):
        after = copy.copy(model).calibrate(*draw(rows, seed)).predict_dist(NEW[:300])
        assert abs(after.mean().mean() - before.mean().mean()) < 0.05 * before.std().mean()
        assert after.mass(0).mean() == pytest.approx(before.mass(0).mean(), abs=0.02)
        assert (after.ppf(0.001).min() >= 0) == (before.ppf(0.001).min() >= 0)


def test_two_wild_rows_change_next_to_nothing(case):
    model, draw = case
    X, y = draw(2, 3)
    after = copy.copy(model).calibrate(X, 20 * y + 50)
    np.testing.assert_allclose(after.predict_interval(NEW), model.predict_interval(NEW), rtol=0.01)


@pytest.mark.parametrize("factor", [0.4, 30])
def test_two_thousand_rows_correct_a_drift(case, factor):
    model, draw = case
    updated, y = copy.copy(model).calibrate(*draw(2_000, 4, factor)), draw(NEW, 5, factor)[1]
    dist, error = updated.predict_dist(NEW), 3.3 * y.std() * np.sqrt(1 / 2_000 + 1 / 3_000)
    assert covered_by_pit(dist, y) == pytest.approx(0.9, abs=chance(2_000, 3_000))
    assert dist.mean().mean() == pytest.approx(y.mean(), abs=error)
    assert updated.predict(NEW).mean() == pytest.approx(y.mean(), abs=error)
    assert dist.mass(0).mean() == pytest.approx(np.mean(y == 0), abs=0.04)


def test_losses_that_training_showed_outlive_rows_without_any():
    rng = np.random.default_rng(0)
    X = features(5_000, rng)
    model = SNGBMRegressor(estimator("lightgbm")).fit(X, rng.normal(3 + 8 * X[:, 0], 2))
    weak, before = NEW * [0.05, 1, 1, 1], model.predict_dist(NEW * [0.05, 1, 1, 1]).cdf(0).mean()
    model.calibrate(NEW[:100], np.abs(rng.normal(3 + 8 * NEW[:100, 0], 2)))
    assert (
        model.predict_dist(weak).cdf(0).mean() == pytest.approx(before, rel=0.1) and before > 0.02
    )


def test_closures_that_training_never_showed_are_learnt():
    rng = np.random.default_rng(0)
    X = features(3_000, rng)
    model = SNGBMRegressor(estimator("lightgbm")).fit(X, TARGETS["amounts"](X, rng)[0])
    model.calibrate(NEW, TARGETS["amounts"](NEW, rng)[0] * (rng.random(3_000) > 0.1))
    assert model.predict_dist(X).mass(0).mean() == pytest.approx(0.1, abs=chance(3_000))


def test_a_gamma_that_does_not_fit_keeps_its_total(backend):
    # For shares, the gamma's likelihood asks for another level than their total does.
    rng = np.random.default_rng(0)
    X, X_later = features(6_000, rng), features(6_000, rng)
    y, y_later = (TARGETS["shares"](rows, rng)[0].clip(1e-6) for rows in (X, X_later))
    model = SNGBMRegressor(default_config(backend), distribution="gamma").fit(X, y)
    errors = model.calibrate(X_later, 0.7 * y_later).predict(X_later) - 0.7 * y_later
    assert abs(errors.mean()) < 3.3 * errors.std() / np.sqrt(len(errors))


@pytest.mark.parametrize("calibration", ["auto", "monotone"])
@pytest.mark.parametrize("factor", [1, 2])
def test_repeated_updates_leave_the_total_of_predict_right(backend, calibration, factor):
    rng, ratios = np.random.default_rng(0), []

    def draw(rows, factor=1):
        X = rng.random((rows, 4))
        rate = factor * 0.02 * 6 ** X[:, 0]
        return X, 1.0 * (rng.random(rows) < rate), rate

    config = default_config(backend).set_params(monotone_constraints=(1, 0, 0, 0))
    X, _, rate = draw(10_000, factor)
    for _ in range(2):
        model = SNGBMRegressor(config, calibration=calibration).fit(*draw(5_000)[:2])
        for _ in range(6):
            model.calibrate(*draw(2_000, factor)[:2])
            ratios.append(model.predict(X).sum() / rate.sum())
    # An update may leave, or follow, a gap within chance: 3.3 errors of one update's events.
    assert np.abs(np.array(ratios) - 1).max() < 3.3 / np.sqrt(2_000 * rate.mean())


@pytest.mark.parametrize("name", ["30% zeros", "heavy_tails"])
def test_a_mu_that_stops_short_of_the_level_is_no_drift(name):
    rng = np.random.default_rng(0)
    X, later = features(4_000, rng), features(300, rng)
    config = estimator("xgboost", n_estimators=50, learning_rate=0.02, base_score=0)
    model = SNGBMRegressor(config).fit(X, TARGETS[name](X, rng)[0])
    before = model.predict_dist(NEW).mean()
    assert model.predict(NEW).sum() < 0.7 * before.sum()
    model.calibrate(later, TARGETS[name](later, rng)[0])
    np.testing.assert_allclose(model.predict_dist(NEW).mean(), before, rtol=0.01)
