"""The distribution around a mean that is monotone, knows the groups, or follows a trend."""

import copy

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit
from support import chance, covered, covered_by_pit, default_config, estimator, rmse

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
    assert rmse(model.predict(X_new), y_new) < 1.02 * rmse(plain, y_new)
    assert model.predict(X_new).mean() == pytest.approx(plain.mean(), abs=0.02 * y.std())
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
    # Intervals are those of a new store, and so no wider than y's own.
    assert covered(dist, y[4_000:]) > 0.88
    assert np.diff(dist.interval(0.9), axis=0).mean() < 1.2 * np.ptp(np.quantile(y, [0.05, 0.95]))
    assert dist.mean().mean() == pytest.approx(y[4_000:].mean(), abs=3.3 * y.std() / np.sqrt(2_000))


@every_target
def test_a_mean_that_follows_a_trend(backend, draw):
    time, shares = np.linspace(0, 1.1, 4_400), []
    # All later rows share the error of the trees' last leaves in time, so one fit is one draw.
    for rng in map(np.random.default_rng, range(3)):
        X = np.c_[rng.random((4_400, 2)), time]
        y = draw(10 + 50 * time + 10 * X[:, 0], rng)
        model = SNGBMRegressor(estimator(backend, **CONFIG), cv=TimeSeriesSplit(5))
        model.fit(X[:4_000], y[:4_000])
        dist = assert_as_good_as_plain(model, X[:4_000], y[:4_000], X[4_000:], y[4_000:])
        shares.append((covered(dist, y[4_000:]), covered_by_pit(dist, y[4_000:])))
    assert np.mean(shares, axis=0)[0] > 0.85 and np.mean(shares, axis=0)[1] < 0.98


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
    assert covered_by_pit(dist, y_new) == pytest.approx(0.9, abs=chance(3_000, 3_000))
    # The difference is the 0.016% that a learnt bound leaves beyond it.
    np.testing.assert_allclose(dist.mass(25), dist.cdf(25) - dist.mass(0), atol=1.6e-4)
    np.testing.assert_allclose(dist.pdf(25), dist.mass(25), atol=1e-6)
    assert np.isfinite(dist.logpdf(20)).all()


def test_a_monotone_mean_with_many_zeros_is_the_plain_one(backend):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 4_000, 3))
    y = rng.gamma(1, 500, 4_000) * (rng.random(4_000) < 0.2 * X[:, 0])
    config = estimator(backend, **CONFIG, monotone_constraints=(1, 0, 0))
    model, plain = SNGBMRegressor(config).fit(X, y), config.fit(X, y).predict(X_new)
    assert rmse(model.predict(X_new), plain) < 0.02 * plain.std()
    assert model.predict_dist(X_new).mean().mean() == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("family", ["normal", "zero_inflated_lognormal"])
def test_a_monotone_chance_of_a_rare_event_follows_mu(backend, family):
    rng = np.random.default_rng(0)
    X = rng.random((8_000, 3))
    happens = rng.random(8_000) < 0.01 * 20 ** X[:, 0]
    y = happens * (1 if family == "normal" else rng.gamma(2, 50, 8_000))
    config = estimator(backend, n_estimators=30, max_depth=2, monotone_constraints=(1, 0, 0))
    model = SNGBMRegressor(config, distribution=family, calibration="monotone").fit(X, y)
    found = model.predict_dist(X).sf(0)
    for rows in X[:, 0] < 0.3, X[:, 0] > 0.7:
        events = happens[rows].sum()
        assert found[rows].sum() == pytest.approx(events, abs=3.3 * np.sqrt(events))
    grid = np.c_[np.linspace(0, 1, 200), np.full((200, 2), 0.5)]
    for fitted in model, copy.copy(model).calibrate(rng.random((8_000, 3)), y):
        assert np.diff(fitted.predict_dist(grid).sf(0)).min() >= -1e-9


@pytest.mark.parametrize("family", ["normal", "lognormal", "zero_inflated_lognormal"])
def test_every_quantile_can_be_monotone(backend, family):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 3_000, 3))

    def draw(X):
        closed = ("zero" in family) & (rng.random(3_000) < 0.1 * (1 + np.sin(9 * X[:, 0])))
        return rng.lognormal(X[:, 0] + X[:, 1], 0.5 + 0.2 * np.sin(12 * X[:, 0])) * ~closed

    config = estimator(backend, **CONFIG, monotone_constraints=(1, 0, 0))
    model = SNGBMRegressor(config, distribution=family, calibration="monotone").fit(X, draw(X))
    pit = model.predict_dist(X_new).pit(draw(X_new))
    for beyond in (pit < 0.05, pit > 0.95):
        assert beyond.mean() == pytest.approx(0.05, abs=chance(3_000, 3_000, share=0.05))
    grid = np.repeat(X_new[:40], 50, axis=0)
    grid[:, 0] = np.tile(np.linspace(0, 1, 50), 40)
    for fitted in (model, copy.copy(model).calibrate(X_new, 0.7 * draw(X_new))):
        quantiles = fitted.predict_quantiles(grid, [0.01, 0.15, 0.5, 0.9, 0.999])
        assert np.diff(quantiles.reshape(40, 50, -1), axis=1).min() >= -1e-9


@pytest.mark.parametrize("family", ["lognormal", "gamma", "negative_binomial"])
def test_memorised_rows_do_not_lower_the_total_of_known_firms(backend, family):
    firm, ratios = np.tile(np.arange(250), 15), []
    for rng in map(np.random.default_rng, range(2)):
        facts, size = rng.normal(size=(250, 3)), rng.lognormal(1, 0.8, 250)
        X, later = (np.c_[facts[firm], rng.random((len(firm), 3))] for _ in range(2))
        y = size[firm] * rng.lognormal(0, 0.7, len(firm))
        y = rng.poisson(y) if family == "negative_binomial" else y
        model = SNGBMRegressor(default_config(backend), distribution=family).fit(X, y, groups=firm)
        ratios.append(model.predict(later).sum() / y.sum())
    # Memorised rows took a tenth or more. Their estimate overshoots for counts, by 5% on average.
    assert 0.95 < np.mean(ratios) < (1.1 if family == "negative_binomial" else 1.05)


def test_known_firms_on_logs_keep_their_own_means(backend):
    rng = np.random.default_rng(0)
    facts, size = rng.normal(size=(150, 3)), rng.lognormal(5, 1, 150)
    firm = np.tile(np.arange(150), 15)
    model = SNGBMRegressor(default_config(backend), distribution="lognormal")
    model.fit(facts[firm], size[firm] * rng.lognormal(-0.02, 0.2, len(firm)), groups=firm)
    assert model.predict(facts).sum() == pytest.approx(size.sum(), rel=0.05)
    assert np.corrcoef(model.predict(facts), size)[0, 1] > 0.95
