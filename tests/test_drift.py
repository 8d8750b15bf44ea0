"""The monitor, and recalibration that tells a lasting shift from an ordinary shock."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from support import chance, covered_by_pit, estimator
from test_totals import BOOK, ROWS, losses

from sngbm_plugins import (
    DistributionEstimator,
    SNGBMRegressor,
    families,
    load_model,
    metrics,
    plot,
    portfolio,
)
from sngbm_plugins.validation import PeriodSplit, backtest


@pytest.mark.parametrize("family", ["lognormal", "poisson"])
def test_the_monitor_flags_about_its_nominal_share_when_nothing_is_wrong(family):
    dist = families.as_family(family).distribution(
        {"mu": np.zeros(200_000), "psi": np.zeros(200_000)}
    )
    table = metrics.coverage_by(dist.rvs(random_state=1), dist, np.arange(200_000) % 1_000)
    assert 0.03 < table.flag.mean() < 0.07
    assert (table.rows == 200).all() and (table.below_low <= table.below).all()


def test_the_monitor_flags_a_fall_in_its_first_period():
    dist, period = BOOK[np.tile(np.arange(ROWS), 3)], np.repeat(["Jan", "Mar", "May"], ROWS)
    y = dist.rvs(random_state=0) * np.where(period == "May", 0.85, 1)
    table = metrics.coverage_by(y, dist, period)
    assert list(table.flag) == [False, False, True]
    assert table.below["May"] == np.mean(y[-ROWS:] < BOOK.ppf(0.05))
    assert table.predicted_over_actual["May"] == pytest.approx(BOOK.mean().sum() / y[-ROWS:].sum())
    ax = plot.coverage_by(y, dist, period)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["Jan", "Mar", "May"] and len(
        ax.patches
    ) == 1
    plot.plt.close("all")


def shocked(dist, periods, rng, shift=0.0):
    scores = 0.3 * rng.normal(size=(periods, 1)) + 0.91**0.5 * rng.normal(size=(periods, ROWS))
    y = dist.ppf(stats.norm.cdf(scores + np.reshape(shift, (-1, 1)))).ravel()
    dates = np.repeat(pd.date_range("2020", periods=periods), ROWS)
    return y, dist[np.tile(np.arange(ROWS), periods)], dates


@pytest.mark.parametrize("dist", [BOOK, losses(ROWS)], ids=["continuous", "losses"])
def test_the_monitor_allows_for_ordinary_shocks(dist):
    rng = np.random.default_rng(0)
    y, rows, dates = shocked(dist, 400, rng)
    dependence = portfolio.fit_dependence(rows.pit(y), dates)
    for by, given in (
        (dates, None),
        (dates.astype(str), None),
        (dates.dayofyear + 999 * dates.year, dependence),
    ):
        flagged = metrics.coverage_by(y, rows, by, dependence=given).flag.mean()
        assert 0.01 < flagged < 0.05 + chance(400, share=0.05)
    assert metrics.coverage_by(y, rows, np.arange(len(y)) // ROWS).flag.mean() > 0.3


@pytest.mark.parametrize("learnt", [False, True])
def test_a_lasting_bias_is_flagged_and_named(learnt):
    rng = np.random.default_rng(1)
    y, rows, dates = shocked(BOOK, 100, rng)
    dependence = portfolio.fit_dependence(rows.pit(y), dates) if learnt else None
    y, rows, dates = shocked(BOOK, 60, rng, -0.6 * (np.arange(60) >= 30))
    table = metrics.coverage_by(y, rows, dates, dependence=dependence)
    assert table.flag[:30].mean() < 0.2 and table.test[35:].str.contains("lasting").mean() > 0.7
    assert (table.flag == (table.test != "")).all()
    ax = plot.coverage_by(y, rows, dates, dependence=dependence)
    assert [text.get_text() for text in ax.texts] == table.test[table.flag].tolist()
    plot.plt.close("all")


def test_too_narrow_an_interval_is_flagged_though_the_level_is_right():
    y, rows, dates = shocked(BOOK, 30, np.random.default_rng(2))
    narrow = families.LogNormal().distribution(rows.params | {"psi": rows.params["psi"] - 0.9})
    dependence = portfolio.fit_dependence(rows.pit(y), dates)
    table = metrics.coverage_by(y, narrow, dates, dependence=dependence)
    assert table.test.str.contains("below|above").mean() > 0.9


class Shops:
    """Monthly sales with a shock of 4%, and a peak each December. The first 36 months are known."""

    def __init__(self, model, peak=0.0):
        self.rng, self.peak, self.is_count = (
            np.random.default_rng(3),
            peak,
            model.distribution == "poisson",
        )
        X, y, period = map(np.concatenate, zip(*map(self.month, range(36)), strict=True))
        rows = backtest(model, X, y, cv=PeriodSplit(period, 2), verbose=False)
        self.dependence = portfolio.fit_dependence(rows, period[rows.index])
        self.model = model.fit(X, y)

    def month(self, number, factor=1.0, spread=0.2, shock=0.04):
        X = self.rng.uniform(size=(500, 2))
        logs = 2 + X[:, 0] + shock * self.rng.normal() + self.peak * (number % 12 == 11)
        y = factor * self.rng.lognormal(logs, 0 if self.is_count else spread)
        return X, self.rng.poisson(y) if self.is_count else y, np.full(500, number)

    def follow(self, model, months, **change):
        for number in months:
            X, y, period = self.month(number, **change)
            model.calibrate(X, y, period=period, dependence=self.dependence)
        return model


MODELS = {
    **{
        f: SNGBMRegressor(estimator("lightgbm"), distribution=f)
        for f in ("normal", "lognormal", "poisson")
    },
    "any": DistributionEstimator(LinearRegression(), distribution="lognormal"),
}


@pytest.mark.parametrize("name", MODELS)
def test_calibrate_follows_a_lasting_fall_by_the_third_period(name):
    shops = Shops(MODELS[name])
    X = shops.month(0)[0]
    before = shops.model.predict_dist(X).mean().sum()
    model = shops.follow(shops.model, [36], factor=0.8, shock=0)
    assert model.predict_dist(X).mean().sum() == before
    shops.follow(model, [37], factor=0.8, shock=0)
    assert model.predict_dist(X).mean().sum() / before == pytest.approx(0.8, rel=0.05)
    shops.follow(model, range(38, 48))
    assert model.predict_dist(X).mean().sum() / before == pytest.approx(1, rel=0.05)


def test_calibrate_takes_a_holiday_peak_for_noise():
    shops, loss = Shops(MODELS["lognormal"], peak=0.5), []
    models = shops.model, copy.copy(shops.model), copy.copy(shops.model)
    for number in range(36, 60):
        X, y, period = shops.month(number)
        loss.append([metrics.pinball(y, model.predict_dist(X), 0.05) for model in models])
        models[1].calibrate(X, y, period=period, dependence=shops.dependence)
        models[2].calibrate(X, y)
    fixed, by_period, naive = np.sum(loss, axis=0)
    assert by_period < 1.02 * fixed and naive > 1.2 * fixed


def test_calibrate_follows_a_lasting_change_of_spread():
    shops = Shops(MODELS["lognormal"])
    model = shops.follow(shops.model, range(36, 42), spread=0.35)
    X, y, _ = map(
        np.concatenate, zip(*(shops.month(0, spread=0.35) for _ in range(10)), strict=True)
    )
    assert covered_by_pit(model.predict_dist(X), y) == pytest.approx(0.9, abs=0.03)


def test_a_saved_model_remembers_its_periods(tmp_path):
    shops = Shops(MODELS["lognormal"])
    shops.follow(shops.model, [36], factor=0.8).save_model(tmp_path / "model")
    X, y, period = shops.month(37, factor=0.8)
    arguments = {"period": period, "dependence": shops.dependence}
    before = shops.model.predict(X)
    kept, loaded = (
        m.calibrate(X, y, **arguments).predict(X)
        for m in (shops.model, load_model(tmp_path / "model"))
    )
    assert np.array_equal(kept, loaded) and kept.sum() < 0.9 * before.sum()
    with pytest.warns(UserWarning, match="already"):
        assert np.array_equal(shops.model.calibrate(X, y, **arguments).predict(X), kept)
    with pytest.raises(ValueError, match="Pass dependence="):
        shops.model.calibrate(X, y, period=period + 1)
    # Many periods show the ordinary shock themselves.
    X, y, period = map(np.concatenate, zip(*map(shops.month, range(38, 50)), strict=True))
    total = shops.model.calibrate(X, y, period=period).predict(X).sum()
    assert total == pytest.approx(y.sum(), rel=0.05)
