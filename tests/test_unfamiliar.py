"""Rows that training did not prepare the model for."""

import copy

import data
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from support import (
    FIXTURES,
    FORMAT_1_ROWS,
    TEST,
    TRAIN,
    covered_by_pit,
    default_config,
    estimator,
)

from sngbm_plugins import SNGBMRegressor, explain, families, load_model
from sngbm_plugins.validation import PeriodSplit


def breaches(dist, y):
    pit = dist.pit(y)
    return max(np.mean(pit < 0.05), np.mean(pit > 0.95))


def drawn(family, rows):
    raw = {"mu": 2 + rows.mu / 2, "psi": np.log(rows.sigma / 3), "zero": -1 - 2 * rows.X[:, 0]}
    return families.as_family(family).distribution(raw).rvs(random_state=1)


ZEROS = "zero_inflated_lognormal"


@pytest.mark.parametrize(
    ("family", "target"),
    [
        (f, f)
        for f in (
            "normal",
            "student_t",
            "lognormal",
            ZEROS,
            "gamma",
            "poisson",
            "negative_binomial",
        )
    ]
    + [("normal", ZEROS)],
)
def test_limits_hold_whichever_columns_turn_blank(backend, family, target):
    model = SNGBMRegressor(estimator(backend), distribution=family).fit(
        TRAIN.X, drawn(target, TRAIN)
    )
    y, plain = drawn(target, TEST), model.predict_dist(TEST.X)
    for columns in [0], [1], [2], [0, 1, 2, 3, 4]:
        X = np.where(np.isin(np.arange(5), columns), np.nan, TEST.X)
        assert breaches(model.predict_dist(X), y) < 0.12, columns
    # A column that the model hardly uses costs nothing.
    widths = [
        np.diff(d.interval(0.9), axis=0).mean()
        for d in (model.predict_dist(TEST.X * [1, 1, 1, 1, np.nan]), plain)
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


def losses(rate, amounts, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(4, 1, len(rate)) if amounts else 1
    return sizes * (rng.random(len(rate)) < rate)


@pytest.mark.parametrize("amounts", [False, True])
def test_a_blank_leaves_a_rare_loss_rare(backend, amounts):
    rate, chances = 0.05 + 0.04 * TRAIN.X[:, 0], []
    # All blanks take one typical value, near which a single sample has only a few losses.
    for seed in range(3):
        model = SNGBMRegressor(default_config(backend)).fit(TRAIN.X, losses(rate, amounts, seed))
        dists = [model.predict_dist(np.where(np.arange(5) == j, np.nan, TEST.X)) for j in (0, 4)]
        chances.append([dist.sf(0).mean() for dist in dists])
        assert amounts or (dists[0].mass(0) + dists[0].mass(1)).min() > 0.999
    np.testing.assert_allclose(np.mean(chances, axis=0), 0.05, atol=0.02)


def test_a_column_that_only_an_overfitted_mu_uses_costs_nothing(backend):
    y = np.exp(TRAIN.mu / 4 + np.random.default_rng(0).normal(size=2_500))
    model = SNGBMRegressor(default_config(backend), distribution="lognormal").fit(TRAIN.X, y)
    far = model.predict(TEST.X * [1, 1, 1, 1, 0] + [0, 0, 0, 0, 3])
    near = model.predict(TEST.X * [1, 1, 1, 1, 0] + [0, 0, 0, 0, 1])
    assert far.sum() == pytest.approx(near.sum(), rel=0.05)


@pytest.mark.parametrize("amounts", [False, True])
@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_blank_in_the_column_that_decides_a_zero_leaves_both_outcomes(backend, amounts, share):
    y, new = (losses(rows.X[:, 0] < 2 * share - 1, amounts, 0) for rows in (TRAIN, TEST))
    model = SNGBMRegressor(default_config(backend)).fit(TRAIN.X, y)
    low, high = model.predict_interval(TEST.X * [np.nan, 1, 1, 1, 1]).T
    assert max(np.mean(new < low), np.mean(new > high)) < 0.12


@pytest.mark.parametrize("how", ["exposure", "base_margin"])
def test_a_blank_widens_in_step_with_the_exposure(backend, how):
    def given(years):
        return {how: years if how == "exposure" else np.log(years)}

    years = np.random.default_rng(0).uniform(0.2, 2, 2_500)
    config = estimator(backend, objective="reg:tweedie" if backend == "xgboost" else "tweedie")
    model = SNGBMRegressor(config).fit(TRAIN.X, 100 * years * drawn("gamma", TRAIN), **given(years))
    for year in 0.3, 1.8:
        dist = model.predict_dist(TEST.X * [np.nan, 1, 1, 1, 1], **given(year))
        y = 100 * year * drawn("gamma", TEST)
        assert breaches(dist, y) < 0.12 and dist.std().mean() < 2 * y.std()


def test_ordinary_rows_and_the_point_forecast_do_not_change(fitted):
    X = TEST.X.copy()
    X[::3, 0], X[1, 1], X[2, 3] = np.nan, 9, -np.inf
    cells = fitted.unfamiliar(X).to_numpy()
    assert np.array_equal(cells, ~np.isfinite(X) | (X == 9))
    dist, ordinary = fitted.predict_dist(X), ~cells.any(axis=1)
    assert np.array_equal(dist.ppf(0.05)[ordinary], fitted.predict_dist(TEST.X).ppf(0.05)[ordinary])
    assert (dist.std()[::3] > fitted.predict_dist(TEST.X).std()[::3]).mean() > 0.99
    np.testing.assert_allclose(
        fitted.predict(X), explain.contributions(fitted, X).sum(axis=1), atol=1e-4
    )
    table = explain.quantile_contributions(fitted, X[:50], 0.05)
    np.testing.assert_allclose(table.sum(axis=1), dist.ppf(0.05)[:50], atol=1e-9)


def test_a_blank_that_training_often_had_is_familiar_and_a_rare_one_keeps_its_meaning(backend):
    for blanks, is_unfamiliar in (300, False), (24, True):
        X, y = TRAIN.X.copy(), TRAIN.y.copy()
        X[:blanks, 3], y[:blanks] = np.nan, y[:blanks] + 30
        model = SNGBMRegressor(estimator(backend)).fit(X, y)
        new = TEST.X * [1, 1, 1, np.nan, 1]
        assert model.unfamiliar(new).f3.all() == is_unfamiliar
        assert np.mean(model.predict_dist(new).median() - TEST.mu) > 20


def test_the_further_beyond_the_range_the_wider(fitted):
    X = TEST.X * [0, 1, 1, 1, 1]
    dists = [fitted.predict_dist(X + np.eye(5)[0] * x) for x in (1, 1.5, 2.5)]
    assert dists[0].std().mean() < 0.6 * dists[1].std().mean() < 0.6**2 * dists[2].std().mean()
    assert breaches(dists[2], TEST.y + 3 * (2.5 - TEST.X[:, 0])) < 0.12


@pytest.mark.parametrize("calibration", ["auto", "shape"])
def test_a_blank_does_not_explode_a_heavy_tailed_total(calibration):
    y = np.exp(TRAIN.mu / 2 + 0.2 * np.random.default_rng(0).standard_t(3, 2_500).clip(-9, 9))
    model = SNGBMRegressor(estimator("lightgbm"), distribution="lognormal", calibration=calibration)
    assert (
        0.8 < model.fit(TRAIN.X, y).predict(TEST.X * [np.nan, 1, 1, 1, 1]).mean() / y.mean() < 1.5
    )


def test_a_huge_firm_does_not_explode_a_total(backend):
    size = np.exp(TRAIN.mu[:, None])
    model = SNGBMRegressor(estimator(backend), distribution="lognormal").fit(size, np.exp(TRAIN.y))
    largest, beyond = model.predict(size.max() * np.array([[1], [100]]))
    assert largest < beyond < 3 * largest


@pytest.mark.parametrize("kind", ["text", "declared", "frozen"])
def test_new_categories_are_covered_even_where_blanks_are_ordinary(backend, kind):
    rng = np.random.default_rng(0)
    shop, effect = (
        np.r_[rng.integers(40, size=4_000), rng.integers(40, 400, size=2_000)],
        rng.normal(0, 3, 400),
    )
    X = pd.DataFrame(
        {"shop": shop.astype(str), "x": rng.normal(size=6_000)}, index=np.arange(6_000) + 7
    )
    X.loc[:4_000:10, "shop"] = None
    X, y = X.astype({"shop": "category"}) if kind != "text" else X, rng.normal(effect[shop])
    config = default_config(backend)
    config = FrozenEstimator(config.fit(X[:2_000], y[:2_000])) if kind == "frozen" else config
    model = SNGBMRegressor(config).fit(X[2_000:4_000], y[2_000:4_000])
    found = model.unfamiliar(X)
    assert found.index.equals(X.index) and np.array_equal(found.shop, shop >= 40)
    assert covered_by_pit(model.predict_dist(X[4_000:]), y[4_000:]) > 0.8


def test_what_the_folds_already_met_does_not_widen_twice(backend):
    month, firm = np.arange(2_500) // 250, np.arange(2_500) % 250
    X = pd.DataFrame(TRAIN.X).assign(month=month, firm=firm.astype(str))
    later = X.assign(month=14, firm="new")
    for cv, groups, expected in (
        ("auto", None, [1, 1]),
        (PeriodSplit("month", 3), None, [0, 1]),
        ("auto", firm, [1, 0]),
    ):
        model = SNGBMRegressor(estimator(backend), cv=cv).fit(X, TRAIN.y + month / 5, groups=groups)
        assert model.unfamiliar(later)[["month", "firm"]].mean().tolist() == expected


def test_calibrate_makes_a_wider_range_familiar():
    model, later = (
        SNGBMRegressor(estimator("lightgbm")).fit(TRAIN.X, TRAIN.y),
        TEST.X + 1.9 * np.eye(5)[4],
    )
    assert model.unfamiliar(later).f4.mean() > 0.8
    assert not model.calibrate(later, TEST.y).unfamiliar(later).any(axis=None)


@pytest.mark.parametrize("factor", [0.01, 2, 100])
def test_widening_follows_a_change_of_scale_that_calibrate_finds(fitted, factor):
    model = copy.copy(fitted).calibrate(TEST.X[:2_000], factor * TEST.y[:2_000])
    for X in TEST.X[2_000:] * [np.nan, 1, 1, 1, 1], TEST.X[2_000:] + 4 * np.eye(5)[0]:
        before, after = (np.diff(m.predict_interval(X)).mean() for m in (fitted, model))
        assert after == pytest.approx(factor * before, rel=0.1)


def test_a_broken_feed_does_not_spoil_calibrate(fitted):
    before, X = fitted.predict_interval(TEST.X), TEST.X.copy()
    X[::2, 0] = np.nan
    broken, whole = (copy.copy(fitted).calibrate(X[r], TEST.y[r]) for r in (np.s_[:], np.s_[1::2]))
    assert np.array_equal(broken.predict_interval(TEST.X), whole.predict_interval(TEST.X))
    for factor in np.nan, 1e9:
        with pytest.warns(UserWarning, match="every row is unfamiliar"):
            model = copy.copy(fitted).calibrate(TEST.X * [factor, 1, 1, 1, 1], TEST.y)
        assert np.array_equal(model.predict_interval(TEST.X), before)


@pytest.mark.parametrize(("family", "calibration"), [("normal", "monotone"), ("lognormal", "auto")])
def test_what_is_monotone_stays_so_beyond_the_range(backend, family, calibration):
    config = estimator(backend, monotone_constraints=(1, 0, 0, 0, 0))
    flat = {"psi": {"monotone_constraints": (1, 0, 0, 0, 0)}} if family == "lognormal" else None
    model = SNGBMRegressor(
        config, distribution=family, calibration=calibration, booster_params=flat
    )
    X = np.c_[np.linspace(-5, 5, 101), np.zeros((101, 4))]
    model.fit(TRAIN.X, np.exp(TRAIN.y / 3))
    values = model.predict(X) if family == "lognormal" else model.predict_interval(X)
    assert (np.diff(values, axis=0) >= 0).all() and model.unfamiliar(X).f0.iloc[0]


def test_a_saved_model_and_sparse_rows_widen_alike(backend, fitted, tmp_path):
    fitted.save_model(tmp_path / "model")
    X = TEST.X[:100] * [0, 3, 1, 1, 1]
    same = np.where(X == 0, np.nan, X) if backend == "xgboost" else X
    found = load_model(tmp_path / "model").predict_interval(sparse.csr_matrix(X))
    assert np.array_equal(found, fitted.predict_interval(same))
    with pytest.raises(ValueError, match="no record of its columns"):
        load_model(FIXTURES / "format1" / "lognormal.sngbm").unfamiliar(FORMAT_1_ROWS)


@pytest.mark.parametrize("name", ["house_price", "hours_worked", "delivery_time"])
def test_real_tables_with_one_column_blanked(name):
    X, y, new, outcome = data.everyday(name)
    model = SNGBMRegressor(default_config("lightgbm")).fit(X, y)
    assert model.unfamiliar(new).any(axis=1).mean() < 0.02
    for column in X.columns[X.notna().all()]:
        blanked = new.assign(**{column: new[column].where(np.zeros(len(new), bool))})
        assert breaches(model.predict_dist(blanked), outcome) < 0.12, column
