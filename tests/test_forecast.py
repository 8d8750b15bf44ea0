"""PanelForecaster: right on known panels, blind to the future, and at home with the other tools."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from support import chance, covered, estimator

from sngbm_plugins import SNGBMRegressor, explain, load_model, metrics, portfolio
from sngbm_plugins.datasets import make_sme_revenue
from sngbm_plugins.forecast import PanelForecaster

PANEL = make_sme_revenue(150, 30, closure_rate=0.01)
DATES = np.unique(PANEL.date)


def quick(**arguments):
    model = SNGBMRegressor(estimator("lightgbm", n_estimators=15))
    return PanelForecaster(model, **{"horizon": 2, **arguments})


def seasonal(entities, periods, season, frequency="MS", seed=0):
    """A panel, and its true means by period and entity. Sizes span four powers of ten."""
    rng = np.random.default_rng(seed)
    waves = np.cos(2 * np.pi * (np.arange(periods)[:, None] / season + rng.random(entities) / 4))
    means = 10 ** rng.uniform(2, 6, entities) * (1 + 0.5 * waves)
    dates = pd.date_range("2020-01-05", periods=periods, freq=frequency, name="date")
    wide = pd.DataFrame(means * rng.gamma(100, 0.01, means.shape), dates)
    return wide.rename_axis(columns="entity").stack().rename("target").reset_index(), means


@pytest.fixture(scope="module")
def fitted():
    return PanelForecaster(horizon=3, features=["sector", "concentration"]).fit(PANEL)


@pytest.mark.parametrize(
    ("frequency", "season", "horizon"),
    [("MS", 12, 3), ("ME", 12, 14), ("4W", 13, 1), ("W", 52, 4), ("QS", 4, 6), ("D", 7, 2)],
)
def test_it_finds_the_season_and_each_size(frequency, season, horizon):
    periods = max(3 * season, 30) + horizon
    panel, means = seasonal(40, periods + horizon, season, frequency)
    past = panel[panel.date < np.unique(panel.date)[periods]]
    forecaster = quick(horizon=horizon).fit(past)
    ratios = forecaster.predict(past)["mean"] / means[periods:].sum(axis=0)
    # One period's noise is 10%, and a forecast without the season would be off by about 35%.
    assert forecaster.season_ == season and np.sqrt(np.mean((ratios - 1) ** 2)) < 0.1


TOO_WIDE = pytest.mark.xfail(reason="after three seasons, 90% intervals cover 96%", strict=False)


# Each third has 800 tested rows, and in the long panel 2,300 from which its errors were learnt.
@pytest.mark.parametrize(
    ("periods", "allowed"),
    [
        (84, chance(800, 2_300, share=0.05)),
        pytest.param(48, chance(800, share=0.05), marks=TOO_WIDE),
    ],
)
def test_intervals_and_the_total_hold_for_small_and_large_entities(periods, allowed):
    rows = PanelForecaster(horizon=1).backtest(seasonal(200, periods, 12)[0], refits=1)
    for _, part in rows.groupby(pd.qcut(rows["mean"], 3), observed=True):
        assert (part.y < part["q0.05"]).mean() == pytest.approx(0.05, abs=allowed)
        assert (part.y > part["q0.95"]).mean() == pytest.approx(0.05, abs=allowed)
        assert abs((part["mean"] - part.y).sum()) < 4 * np.sqrt(np.sum(part["std"] ** 2))


def test_later_rows_change_no_earlier_forecast():
    cut = DATES[-7]
    # An entity whose gap ends after the cut must look closed until then.
    panel = PANEL[~((PANEL.entity < 20) & PANEL.date.between(DATES[-10], cut))]
    changed = panel.assign(
        target=panel.target.where(panel.date <= cut, 7 * panel.target[::-1].values)
    )
    changed = changed[(changed.date <= cut) | (changed.entity >= 20)]
    one, other = (
        quick().backtest(p, origins=5, refits=1).query("origin == @cut", local_dict={"cut": cut})
        for p in (panel, changed)
    )
    columns, past = ["mean", "q0.05", "q0.5", "q0.95"], panel[panel.date <= cut]
    assert (one.y != other.y).any()
    np.testing.assert_array_equal(one[columns], other[columns])
    np.testing.assert_allclose(one[columns], quick().fit(past).predict(past)[columns], rtol=1e-6)


@pytest.mark.parametrize("refunds", [False, True])
def test_every_kind_of_active_entity_gets_a_forecast(refunds):
    months = pd.DatetimeIndex(DATES)
    odd = {
        "new": (months[-1:], 500.0),
        "unknown": (months[-1:], np.nan),
        "short": (months[-3:], 500.0),
        "gaps": (months[1::2], 500.0),
        "always zero": (months, 0.0),
        "idle": (months, np.r_[np.full(20, 500.0), np.zeros(10)]),
        "closed": (months[:-1], 500.0),
        "refunds": (months, np.resize([500.0, 400, 600, -2_000 if refunds else -50, 500], 30)),
    }
    parts = [pd.DataFrame({"entity": n, "date": d, "target": y}) for n, (d, y) in odd.items()]
    panel = pd.concat([PANEL.astype({"entity": str}), *parts])
    table = PanelForecaster(horizon=2).fit(panel).predict(panel)
    assert set(table.index) == set(panel.entity[panel.date == months[-1]])
    assert np.isfinite(table.to_numpy()).all() and (refunds or (table >= 0).all(axis=None))
    assert table.loc[["new", "short", "gaps"], "q0.5"].between(600, 1_500).all()


def test_closures_have_their_chance(fitted):
    last = PANEL.groupby("entity").date.max()
    rate = (last < DATES[-1]).sum() / (PANEL.date < DATES[-1]).sum()
    assert fitted.predict_dist(PANEL).mass(0).mean() == pytest.approx(rate, rel=0.5)


def test_less_than_a_season_of_history():
    panel = PANEL[PANEL.date <= DATES[4]]
    forecast = quick(horizon=1).fit(panel).predict(panel)["mean"]
    truth = PANEL[PANEL.date == DATES[5]].set_index("entity").mu.map(np.exp)
    assert (forecast / truth).median() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("growth", [0.02, -0.04])
def test_a_trend_is_not_taken_for_the_season(growth):
    # Weekly, with little more than one season to tell the two apart.
    rng, dates = np.random.default_rng(0), pd.date_range("2020-01-05", periods=66, freq="W")
    means = rng.lognormal(5, 1, 150) * np.exp(growth * np.arange(66))[:, None]
    wide = pd.DataFrame(means * rng.gamma(100, 0.01, means.shape), dates.rename("date"))
    past = wide[:60].rename_axis(columns="entity").stack().rename("target").reset_index()
    dist = PanelForecaster(horizon=6).fit(past).predict_dist(past)
    assert dist.mean().sum() == pytest.approx(means[60:].sum(), rel=0.05)
    assert covered(dist, wide[60:].sum().to_numpy()) > 0.9 - chance(150)


def test_a_feature_is_read_at_the_origin():
    panel = seasonal(100, 30, 12)[0].sort_values(["entity", "date"])
    panel["sale_next"] = np.random.default_rng(0).random(len(panel)) < 0.1
    panel["target"] *= 1 + panel.groupby("entity").sale_next.shift(fill_value=False)
    rows = quick(horizon=1, features=["sale_next"]).backtest(panel, refits=1)
    rows = rows.merge(panel, left_on=["entity", "origin"], right_on=["entity", "date"])
    assert (rows.y / rows["mean"])[rows.sale_next].median() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    "form",
    [
        lambda panel: panel.sample(frac=1, random_state=0),
        lambda panel: pl.from_pandas(panel).with_columns(pl.col("date").dt.date()),
        lambda panel: pl.from_pandas(panel).lazy(),
        lambda panel: panel.assign(date=panel.date.dt.strftime("%Y-%m-%d")),
        lambda panel: panel.assign(date=panel.date.dt.to_period("M")),
        lambda panel: panel.assign(date=panel.date.dt.tz_localize("Asia/Tokyo")),
    ],
)
def test_any_form_of_the_table_gives_the_same(fitted, form):
    pd.testing.assert_frame_equal(fitted.predict(form(PANEL)), fitted.predict(PANEL))


def test_the_units_and_names_are_the_users():
    names = {"entity": "shop", "date": "day", "target": "sales"}
    cents = PANEL.assign(target=128 * PANEL.target).rename(columns=names)
    table = quick(**names).fit(cents).predict(cents)
    assert table.index.name == "shop"
    np.testing.assert_allclose(table / 128, quick().fit(PANEL).predict(PANEL), rtol=0.05)


def test_a_saved_forecaster_opens_whole(fitted, tmp_path):
    for forecaster in fitted, quick().fit(PANEL):
        forecaster.save_model(tmp_path / "f.sngbm")
        opened = load_model(tmp_path / "f.sngbm")
        for twin in opened, clone(opened).fit(PANEL):
            pd.testing.assert_frame_equal(twin.predict(PANEL), forecaster.predict(PANEL))


def test_explanations_add_up_in_money(fitted):
    parts = explain.quantile_contributions(fitted, PANEL, 0.05).sum(axis=1)
    pd.testing.assert_series_equal(parts, fitted.predict(PANEL)["q0.05"], check_names=False)
    assert explain.contributions(fitted, PANEL, "psi").index.equals(parts.index)
    assert (
        "concentration"
        in explain.importance(fitted, "total_gain").nlargest(5, "variance_importance").index
    )


def test_a_back_test_needs_no_labels_for_totals(fitted):
    rows = quick().backtest(PANEL)
    by_hand = portfolio.fit_dependence(rows.pit, rows.origin, rows["mean"], overlap=2)
    np.testing.assert_array_equal(
        portfolio.fit_dependence(rows).period_shares, by_hand.period_shares
    )
    assert len(metrics.coverage_by(rows.y, rows, rows.origin)) == 12
    total = portfolio.total(fitted.predict_dist(PANEL), by_hand)
    assert total.mean()[0] == pytest.approx(fitted.predict(PANEL)["mean"].sum())


@pytest.mark.parametrize(
    ("arguments", "panel", "message"),
    [
        ({"target": "sales"}, PANEL, r"no column \['sales'\]"),
        ({"horizon": 0}, PANEL, "horizon must be"),
        ({"season": "year"}, PANEL, "season must be"),
        ({"horizon": 30}, PANEL, "nothing to learn from"),
        ({}, pd.concat([PANEL, PANEL[:3]]), "3 row.s. repeat"),
        ({}, PANEL.assign(date=PANEL.month), "holds numbers"),
    ],
)
def test_bad_input_is_named(arguments, panel, message):
    with pytest.raises((TypeError, ValueError), match=message):
        quick(**arguments).fit(panel)


def test_a_panel_of_another_step_is_refused(fitted):
    weekly = seasonal(5, 20, 52, "W")[0].assign(sector="retail", concentration=0.5)
    with pytest.raises(ValueError, match="periods of 1M, but these are of 7D"):
        fitted.predict(weekly)


@pytest.mark.parametrize("entities", [1, 3])
def test_very_few_entities(entities):
    panel, means = seasonal(entities, 62, 12)
    past = panel[panel.date < np.unique(panel.date)[60]]
    table = PanelForecaster(horizon=2).fit(past).predict(past)
    assert (table["q0.05"] < means[60:].sum(axis=0)).all()
    assert (means[60:].sum(axis=0) < table["q0.95"]).all()


def test_a_last_period_that_looks_incomplete_is_pointed_out(fitted):
    with pytest.warns(UserWarning, match="If that period is incomplete"):
        fitted.predict(PANEL[(PANEL.date < DATES[-1]) | (PANEL.entity < 10)])
