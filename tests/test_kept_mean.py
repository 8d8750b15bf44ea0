"""Point masses beside a mean that calibration must not move: monotone, by group, or on a trend."""

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit
from support import covered, estimator, rmse

from sngbm_plugins import SNGBMRegressor

CONFIG = {"n_estimators": 80, "learning_rate": 0.15, "max_depth": 4}


def spending(level, rng):
    return rng.gamma(4, level / 4) * (rng.random(len(level)) < 0.7)


def hours(level, rng):
    return np.where(rng.random(len(level)) < 0.3, 40, np.clip(rng.normal(level - 10, 8), 0, 60))


def rating(level, rng):
    return np.clip(np.round(rng.normal(level / 15, 0.6)), 0, 5)


def profit(level, rng):
    """A point mass in the middle, and no bound."""
    return rng.normal(level - 40, 10) * (rng.random(len(level)) < 0.8)


every_target = pytest.mark.parametrize("draw", [spending, hours, rating, profit])


def assert_as_good_as_plain(model, X, y, X_new, y_new):
    dist, plain = model.predict_dist(X_new), model.estimator.fit(X, y).predict(X_new)
    assert rmse(dist.mean(), y_new) < 1.02 * rmse(plain, y_new)
    assert dist.mean().mean() == pytest.approx(plain.mean(), abs=0.02 * y.std())
    return dist


@every_target
def test_a_monotone_mean(backend, draw):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 3_000, 3))
    y, y_new = (draw(10 + 60 * rows[:, 0], rng) for rows in (X, X_new))
    model = SNGBMRegressor(estimator(backend, **CONFIG, monotone_constraints=(1, 0, 0))).fit(X, y)
    dist = assert_as_good_as_plain(model, X, y, X_new, y_new)
    assert dist.mass(0).mean() == pytest.approx(np.mean(y_new == 0), abs=0.03)
    assert np.mean(np.abs(dist.pit(y_new) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.025)
    assert covered(dist, y_new) > 0.88
    grid = np.repeat(X_new[:40], 50, axis=0)
    grid[:, 0] = np.tile(np.linspace(0, 1, 50), 40)
    assert np.diff(model.predict(grid).reshape(40, 50)).min() >= -1e-9


@every_target
def test_a_mean_that_knows_the_groups(backend, draw):
    rng = np.random.default_rng(0)
    effect, store = rng.uniform(10, 70, 40), rng.integers(40, size=8_000)
    X = np.c_[rng.random((8_000, 2)), store]
    y = draw(effect[store] + 10 * X[:, 0], rng)
    model = SNGBMRegressor(estimator(backend, **CONFIG))
    model.fit(X[:4_000], y[:4_000], groups=store[:4_000])
    dist = assert_as_good_as_plain(model, X[:4_000], y[:4_000], X[4_000:], y[4_000:])
    assert covered(dist, y[4_000:]) > 0.88


@every_target
def test_a_mean_that_follows_a_trend(backend, draw):
    rng, time = np.random.default_rng(0), np.linspace(0, 1.1, 4_400)
    X = np.c_[rng.random((4_400, 2)), time]
    y = draw(10 + 50 * time + 10 * X[:, 0], rng)
    model = SNGBMRegressor(estimator(backend, **CONFIG), cv=TimeSeriesSplit(5))
    model.fit(X[:4_000], y[:4_000])
    dist = assert_as_good_as_plain(model, X[:4_000], y[:4_000], X[4_000:], y[4_000:])
    # All later rows share the error of the trees' last leaves in time.
    assert covered(dist, y[4_000:]) > 0.8


@pytest.mark.parametrize("family", ["normal", "zero_inflated_lognormal"])
def test_monotone_limits_reach_the_lowest_value_that_many_rows_have(backend, family):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 3_000, 3))
    y, y_new = (np.maximum(rng.normal(10 + 60 * rows[:, 0], 15), 25) for rows in (X, X_new))
    model = SNGBMRegressor(
        estimator(backend, **CONFIG, monotone_constraints=(1, 0, 0)),
        booster_params={"psi": {"monotone_constraints": (-1, 0, 0)}},
        distribution=family,
    ).fit(X, y)
    dist = model.predict_dist(X_new)
    assert dist.ppf(0.001).min() == 25
    assert covered(dist, y_new) > 0.86
    np.testing.assert_allclose(dist.mass(25), dist.cdf(25), atol=1e-4)
    np.testing.assert_allclose(dist.pdf(25), dist.mass(25), atol=1e-6)
    assert np.isfinite(dist.logpdf(20)).all()


def test_clipping_a_monotone_mean_at_zero_does_not_raise_its_total(backend):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 4_000, 3))
    y = rng.gamma(1, 500, 4_000) * (rng.random(4_000) < 0.2 * X[:, 0])
    model = SNGBMRegressor(estimator(backend, **CONFIG, monotone_constraints=(1, 0, 0))).fit(X, y)
    assert model.predict(X_new).mean() == pytest.approx(y.mean(), rel=0.05)
