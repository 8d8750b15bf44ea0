"""Back-tests, tail means and the reasons for a limit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TEST, TRAIN, chance, default_config, estimator, rmse

from sngbm_plugins import SNGBMRegressor, explain, families, metrics, plot, portfolio, validation
from sngbm_plugins.validation import PeriodSplit, backtest


def test_period_split_keeps_periods_whole_and_leaves_the_gap():
    period = pd.Series(
        np.random.default_rng(0).permutation(np.repeat(pd.date_range("2020", periods=9), 3))
    )
    days = [
        [sorted(set(period[rows].dt.day)) for rows in pair]
        for pair in PeriodSplit(period, 2, gap=1).split()
    ]
    assert days == [[[1, 2], [4, 5, 6]], [[1, 2, 3, 4, 5], [7, 8, 9]]]
    for splitter, message in (
        (PeriodSplit(period, 9), "9 distinct period"),
        (PeriodSplit(period[:5]), "for 27 rows"),
        (PeriodSplit(period.where(period.index > 0)), "missing in 1 row"),
        (PeriodSplit(period.dt.strftime("%d/%m/%Y")), "does not sort by time"),
    ):
        with pytest.raises(ValueError, match=message):
            list(splitter.split(np.zeros((27, 1))))


def test_a_backtest_is_the_refits_that_it_stands_for(backend):
    period, groups, weight, offset = (
        np.arange(2_500) % 10,
        np.arange(2_500) // 10,
        TRAIN.sigma,
        TRAIN.X[:, 4],
    )
    model = SNGBMRegressor(estimator(backend), cv=PeriodSplit(period, 2))
    per_row = {"groups": groups, "sample_weight": weight, "base_margin": offset}
    X = pd.DataFrame(TRAIN.X, np.arange(2_500)[::-1])
    rows = backtest(
        model, X, TRAIN.y, cv=PeriodSplit(period, 2, test_size=1), quantiles=[0.1], **per_row
    )
    assert list(rows.index) == list(np.flatnonzero(period >= 8))
    train, test = period < 9, period == 9
    model.set_params(cv=PeriodSplit(period[train], 2))
    model.fit(X[train], TRAIN.y[train], **{name: values[train] for name, values in per_row.items()})
    dist, y = model.predict_dist(X[test], base_margin=offset[test]), TRAIN.y[test]
    expected = [
        y,
        dist.mean(),
        dist.ppf(0.1),
        dist.cdf(y),
        -dist.logpdf(y),
        dist.crps(y),
        weight[test],
    ]
    columns = ["y", "mean", "q0.1", "pit", "nll", "crps", "weight"]
    np.testing.assert_allclose(rows[rows.split == 1][columns].T, expected)


def test_folds_flag_anomalies_among_the_training_rows():
    y, planted = TRAIN.y.copy(), np.arange(0, 2_400, 40)
    y[planted] = TRAIN.mu[planted] + 8 * TRAIN.sigma[planted]
    pipeline = make_pipeline(StandardScaler(), SNGBMRegressor(default_config("lightgbm")))
    flagged = backtest(pipeline, TRAIN.X, y, cv=3, sample_weight=np.ones(2_500)).pit > 0.95
    assert flagged[planted].mean() > 0.9 and flagged.drop(planted).mean() < 0.04


@pytest.fixture(scope="module")
def backtests():
    X = pd.DataFrame(TRAIN.X).assign(month=np.arange(2_500) % 10)
    models = (SNGBMRegressor(estimator("lightgbm", n_estimators=n)) for n in (30, 2))
    return [backtest(m, X, np.maximum(TRAIN.y, 0), cv=PeriodSplit("month", 3)) for m in models]


def test_every_score_plot_and_total_takes_a_backtest(backtests):
    rows = backtests[0].sort_values("y").iloc[::2].reset_index(drop=True)
    y, dist = rows.y, validation.distributions(rows)
    np.testing.assert_allclose(
        [dist.mean(), dist.ppf(0.05), dist.crps(y)], rows[["mean", "q0.05", "crps"]].T
    )
    scores = "nll crps pinball coverage interval_score mape accuracy accuracy_by_uncertainty"
    for name in [*scores.split(), "uncertainty_threshold"]:
        assert np.array_equal(*(getattr(metrics, name)(y, d) for d in (rows, dist)), equal_nan=True)
    for name in (
        "calibration_curve",
        "accuracy_by_uncertainty",
        "pinball_by_quantile",
        "breach_rates",
    ):
        one, other = (getattr(plot, name)(y, d).lines[-1].get_ydata() for d in (rows, dist))
        assert np.array_equal(one, other, equal_nan=True)
    assert plot.pit_histogram(y, rows).patches and plot.interval_band(rows, y=y).collections
    plot.plt.close("all")
    total = portfolio.total(rows, portfolio.fit_dependence(rows, rows.split), by=rows.split)
    np.testing.assert_allclose(total.mean(), rows.groupby("split")["mean"].sum())


def test_a_backtest_is_still_a_plain_table(backtests, tmp_path):
    rows = backtests[0]
    rows.to_parquet(tmp_path / "rows")
    read = pd.read_parquet(tmp_path / "rows")
    assert read.equals(rows) and len(metrics.coverage_by(read.y, read, read.split)) == 3
    assert metrics.crps(rows.y, pickle.loads(pickle.dumps(rows))) == pytest.approx(rows.crps.mean())
    for lost in read, pd.concat(backtests):
        with pytest.raises(ValueError, match="keeps no distributions"):
            metrics.crps(lost.y, lost)


@pytest.mark.parametrize(
    "cv", [3, PeriodSplit(np.arange(2_500) % 20, 2, gap=1)], ids=["folds", "time"]
)
def test_a_backtest_stops_early_by_its_own_training_rows(backend, cv):
    model = SNGBMRegressor(estimator(backend, n_estimators=10_000, early_stopping_rounds=3))
    model = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), model), transformer=StandardScaler()
    )
    rows = backtest(model, 50 + TRAIN.X, 100 * TRAIN.y, cv=cv, sample_weight=np.ones(2_500))
    assert metrics.coverage(rows.y, rows) == pytest.approx(0.9, abs=chance(len(rows), 600))
    assert rmse(rows["mean"], 100 * TRAIN.mu[rows.index]) < 35


def test_period_split_by_name_works_inside_a_search():
    X = pd.DataFrame(TRAIN.X).add_prefix("x").assign(month=np.arange(2_500) % 12)
    cv = PeriodSplit("month", 2)
    model, grid = SNGBMRegressor(estimator("lightgbm"), cv=cv), {"estimator__n_estimators": [2, 30]}
    search = GridSearchCV(model, grid, scoring=metrics.crps_scorer, cv=cv, error_score="raise")
    assert search.fit(X, TRAIN.y).best_index_ == 1
    for frame in X, pl.from_pandas(X):
        assert np.array_equal(next(cv.split(frame))[1], next(PeriodSplit(X.month, 2).split())[1])
    with pytest.raises(ValueError, match="column 'month'"):
        next(cv.split(TRAIN.X))


def test_compare_is_a_paired_t_test(backtests):
    good, bad = backtests
    found, expected = metrics.compare(good.y, good, bad), stats.ttest_rel(good.crps, bad.crps)
    np.testing.assert_allclose(found[["low", "high"]], expected.confidence_interval())
    assert found.p_value == pytest.approx(expected.pvalue) and found.high < 0
    by_month = [rows.crps.groupby(good.index % 10).mean() for rows in backtests]
    found = metrics.compare(good.y, good, bad, groups=good.index % 10)
    np.testing.assert_allclose(
        found[["low", "high"]], stats.ttest_rel(*by_month).confidence_interval()
    )
    with pytest.raises(ValueError, match="outcomes differ"):
        metrics.compare(good.y, good, bad[::-1])


def test_compare_finds_equal_models_different_one_time_in_twenty():
    rng, found = np.random.default_rng(0), []
    entity, period = labels = np.mgrid[:20, :15].reshape(2, -1)
    for _ in range(400):
        errors = rng.normal(size=(2, 20))[:, entity] + rng.normal(size=(2, 15))[:, period]
        dists = [families.Normal().distribution({"mu": mu, "psi": 0 * mu}) for mu in errors]
        y = rng.normal(size=300)
        found.append([metrics.compare(y, *dists, g, score=0.1).p_value for g in (labels.T, None)])
    allowing, ignoring = np.mean(np.less(found, 0.05), axis=0)
    assert allowing == pytest.approx(0.05, abs=chance(400, share=0.05)) and ignoring > 0.3


def test_breach_rates_reach_one_in_a_thousand():
    dist = families.Normal().distribution({"mu": TEST.mu, "psi": np.log(0.7 * TEST.sigma)})
    levels, rates = plot.breach_rates(TEST.y, dist).lines[-1].get_data()
    plot.plt.close("all")
    assert (levels[0], levels[-1]) == (0.001, 0.999)
    np.testing.assert_allclose(rates, (dist.ppf(levels[:, None]) > TEST.y).mean(axis=1))


def row_shaped(family):
    y = np.round(np.exp(TRAIN.y / 2), 1) * (TRAIN.X[:, 3] + TRAIN.X[:, 4] < 0.7)
    return (
        SNGBMRegressor(estimator("lightgbm"), distribution=family)
        .fit(TRAIN.X, y)
        .predict_dist(TEST.X[:1])
    )


@pytest.mark.parametrize(
    "name",
    [
        *(
            "normal",
            "lognormal",
            "zero_inflated_lognormal",
            "student_t",
            "laplace",
            "gamma",
            "poisson",
        ),
        *("negative_binomial", "by row: normal", "by row: zero_inflated_lognormal"),
    ],
)
def test_tail_means_match_integration_of_the_tail_probability(name):
    raw = {"mu": np.array([1.5]), "psi": np.array([-0.4]), "zero": np.array([-1.0])}
    dist = (
        row_shaped(name[8:])
        if name.startswith("by row")
        else families.as_family(name).distribution(raw)
    )
    is_count = hasattr(dist, "pmf")

    def beyond(edge, side):
        """The area under sf above the edge, or under cdf below it."""
        steps = np.arange(2_000) + 0.5 if is_count else np.geomspace(1e-14, 1e6, 100_000)
        height = (dist.sf if side > 0 else dist.cdf)(edge + side * steps[:, None])[:, 0]
        return height.sum() if is_count else integrate.trapezoid(height, steps)

    for share in (0.6, 0.05, 1e-7):
        low, high = dist.ppf(share)[0], dist.ppf(1 - share)[0]
        assert dist.expected_excess(high)[0] == pytest.approx(beyond(high, 1), rel=1e-3)
        assert dist.tail_mean(share, "upper")[0] == pytest.approx(
            high + beyond(high, 1) / share, rel=1e-3
        )
        assert dist.tail_mean(share)[0] == pytest.approx(
            low - beyond(low, -1) / share, rel=1e-3, abs=1e-4
        )
    assert dist.tail_mean(1)[0] == pytest.approx(dist.mean()[0], rel=1e-6)
    assert dist.expected_excess(-1e3)[0] == pytest.approx(dist.mean()[0] + 1e3)


@pytest.mark.parametrize("family", ["normal", "lognormal", "zero_inflated_lognormal", "given"])
def test_a_quantiles_contributions_add_up_and_have_the_right_sign(backend, family):
    y = (
        TRAIN.y
        if family in ("normal", "given")
        else np.exp(TRAIN.y / 3) * ((TRAIN.X[:, 3] < 0.98) | (family == "lognormal"))
    )
    config = estimator(
        backend,
        **{"objective": "reg:absoluteerror" if backend == "xgboost" else "l1"}
        if family == "given"
        else {},
    )
    model = SNGBMRegressor(config, distribution=family.replace("given", "normal")).fit(TRAIN.X, y)
    X = TEST.X[TEST.X[:, 2] > 0.5][:200]
    for level, sign in ((0.05, -1), (0.95, 1)):
        table = explain.quantile_contributions(model, X, level)
        np.testing.assert_allclose(
            table.sum(axis=1), model.predict_quantiles(X, [level])[:, 0], atol=1e-9
        )
        assert table.columns[-1] == "baseline" and table.baseline.std() < 1e-3
        # Feature 2 raises sigma alone, and feature 0 the mean.
        assert np.mean(sign * table.f2 > 0) > 0.95 and np.corrcoef(table.f0, X[:, 0])[0, 1] > 0.8
