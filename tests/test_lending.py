"""Back-tests, totals, the monitor, tail means and the reasons for a limit."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TEST, TRAIN, default_config, estimator

from sngbm_plugins import SNGBMRegressor, explain, families, metrics, plot, portfolio
from sngbm_plugins.validation import PeriodSplit, backtest

ROWS = 300
RAW = {"mu": np.random.default_rng(0).normal(10, 0.8, ROWS), "psi": np.full(ROWS, np.log(0.3))}
BOOK = families.LogNormal().distribution(RAW)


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


def scores(rng, periods, share):
    shared = np.sqrt(share) * rng.standard_normal((periods, 1))
    return shared + np.sqrt(1 - share) * rng.standard_normal((periods, ROWS))


def learnt(z, **labels):
    period = np.repeat(np.arange(len(z)), ROWS)
    labels = {name: np.tile(values, len(z)) for name, values in labels.items()}
    return portfolio.fit_dependence(
        stats.norm.cdf(z).ravel(), period, np.tile(BOOK.mean(), len(z)), **labels
    )


@pytest.mark.parametrize("share", [0, 0.02, 0.3])
def test_a_total_has_its_true_distribution(share):
    rng = np.random.default_rng(1)
    truth = np.exp(RAW["mu"] + 0.3 * scores(rng, 20_000, share)).sum(axis=1)
    total = portfolio.total(BOOK, learnt(scores(rng, 200, share)))
    low, high = np.ravel(total.interval(0.9))
    assert 0.86 < np.mean((low <= truth) & (truth <= high)) < 0.95
    assert high - low < 1.3 * np.ptp(np.quantile(truth, [0.05, 0.95]))
    assert total.mean()[0] == pytest.approx(BOOK.mean().sum(), rel=1e-9)


@pytest.mark.parametrize("periods", [2, 6])
def test_few_periods_give_wide_totals_that_still_hold(periods):
    rng, held = np.random.default_rng(2), []
    for _ in range(100):
        low, high = portfolio.total(BOOK, learnt(scores(rng, periods, 0.05)), draws=500).interval(
            0.9
        )
        truth = np.exp(RAW["mu"] + 0.3 * scores(rng, 100, 0.05)).sum(axis=1)
        held.append(np.mean((low <= truth) & (truth <= high)))
    assert np.mean(held) == pytest.approx(0.9, abs=0.05)


def test_shocks_of_segments_and_entities_are_learnt_and_used():
    rng, segment, entity = np.random.default_rng(3), np.arange(ROWS) % 10, np.arange(ROWS)
    z = (
        np.sqrt(0.5) * scores(rng, 100, 0.2)
        + np.sqrt(0.2) * rng.standard_normal((100, 10))[:, segment]
    )
    dependence = learnt(
        z + np.sqrt(0.3) * rng.standard_normal(ROWS), segment=segment, entity=entity
    )
    assert (dependence.period, dependence.segment, dependence.entity) == pytest.approx(
        (0.1, 0.2, 0.3), abs=0.06
    )

    # Two entities of one segment, for three periods each.
    known = portfolio.Dependence(np.array([0.1]), 0.2, 0.3)
    standard = families.Normal().distribution({"mu": np.zeros(6), "psi": np.zeros(6)})
    labels = {"period": [1, 2, 3] * 2, "segment": ["a"] * 6, "entity": list("xxxyyy")}
    both, each = (
        portfolio.total(standard, known, by, amount=2, **labels) for by in (None, list("qqqppp"))
    )
    assert both.var()[0] == pytest.approx(4 * (6 + 12 * 0.3 + 6 * 0.3), rel=0.05)
    np.testing.assert_allclose(each.var(), 4 * (3 + 6 * 0.3), rtol=0.05)
    assert list(each.labels) == ["p", "q"]
    with pytest.raises(ValueError, match="Pass segment="):
        portfolio.total(standard, known)


def test_totals_that_span_blocks_of_rows_get_their_own_rows():
    by = np.random.default_rng(0).integers(7, size=len(TEST.y))
    dist = families.Normal().distribution({"mu": TEST.mu + by, "psi": np.log(TEST.sigma)})
    total, sums = (
        portfolio.total(dist, portfolio.Dependence(np.array([0.01])), by),
        np.bincount(by, TEST.sigma),
    )
    np.testing.assert_allclose(total.median(), np.bincount(by, TEST.mu + by), atol=5)
    np.testing.assert_allclose(
        total.var(), 0.01 * sums**2 + 0.99 * np.bincount(by, TEST.sigma**2), rtol=0.1
    )


def test_dependence_is_never_assumed_away():
    with pytest.raises(TypeError, match="fit_dependence"):
        portfolio.total(BOOK, None)
    with pytest.raises(ValueError, match="No two rows"):
        portfolio.fit_dependence([0.1, 0.5], [1, 2])
    with pytest.raises(ValueError, match="in 1 row"):
        portfolio.fit_dependence([0.1, 7], [1, 1])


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
