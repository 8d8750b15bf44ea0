"""Totals of rows that share shocks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import TEST, TRAIN, covered_by_pit, estimator

from sngbm_plugins import SNGBMRegressor, families, portfolio
from sngbm_plugins.families import Normal
from sngbm_plugins.validation import PeriodSplit, backtest

ROWS = 300
RAW = {"mu": np.random.default_rng(0).normal(10, 0.8, ROWS), "psi": np.full(ROWS, np.log(0.3))}
BOOK = families.LogNormal().distribution(RAW)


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


def losses(rows, odds=3.2, psi=-0.5):
    raw = {"mu": RAW["mu"][:rows] - 2, "psi": np.full(rows, psi), "zero": np.full(rows, odds)}
    return families.ZeroInflatedLogNormal().distribution(raw)


@pytest.mark.parametrize("share", [0.03, 0.25])
@pytest.mark.parametrize("kind", ["losses", "counts"])
def test_point_masses_do_not_hide_a_shock(kind, share):
    rng, counts = np.random.default_rng(4), {"mu": RAW["mu"] - 11}
    dist = losses(ROWS) if kind == "losses" else families.Poisson().distribution(counts)
    past, truth = (dist.ppf(stats.norm.cdf(scores(rng, n, share))) for n in (400, 3_000))
    period, weight = np.repeat(np.arange(400), ROWS), np.tile(dist.mean(), 400)
    total = portfolio.total(dist, portfolio.fit_dependence(dist.pit(past).ravel(), period, weight))
    assert covered_by_pit(total, truth.sum(axis=1)[:, None]) == pytest.approx(0.9, abs=0.05)
    assert total.ppf(0.99)[0] == pytest.approx(np.quantile(truth.sum(axis=1), 0.99), rel=0.2)


def test_a_backtest_shows_the_latent_share_and_serves_other_rows():
    rng, X = np.random.default_rng(5), np.tile(TRAIN.X[:ROWS, :1], (200, 1))
    period = np.repeat(np.arange(200), ROWS)
    y = 1.0 * (scores(rng, 200, 0.1).ravel() > 1.8)
    model = SNGBMRegressor(estimator("lightgbm", n_estimators=3), distribution="poisson")
    rows = backtest(model, X, y, cv=PeriodSplit(period, 1, test_size=150), verbose=False)
    for pit in rows, rows.pit:
        # The share of 150 periods has a standard error of about a sixth of itself.
        found = portfolio.fit_dependence(pit, period[rows.index]).period
        assert found == pytest.approx(0.1, abs=0.05)


APART = portfolio.Dependence(np.array([0.0]))


def test_a_total_keeps_its_mass_at_zero_its_range_and_its_tail():
    dist = losses(5, psi=0.3)
    truth = np.sort(dist.sample(2_000_000, 0).sum(axis=1))
    totals = [portfolio.total(dist, APART, random_state=seed) for seed in range(5)]
    for total in totals:
        assert total.mass(0)[0] == pytest.approx(dist.mass(0).prod(), rel=0.005)
        assert total.ppf(0)[0] == 0 and total.mean()[0] == pytest.approx(dist.mean().sum())
        assert total.ppf(0.999)[0] == pytest.approx(truth[-2_000], rel=0.06)
        assert total.tail_mean(0.005, "upper")[0] == pytest.approx(truth[-10_000:].mean(), rel=0.06)
    assert portfolio.total(dist, APART, amount=-1).sf(0)[0] == 0


def test_far_quantiles_of_a_large_book_are_stable():
    dist = losses(ROWS, psi=0.3)[np.arange(6_000) % ROWS]
    totals = [portfolio.total(dist, APART, random_state=seed) for seed in range(6)]
    far = np.array([[t.ppf(0.999)[0], t.tail_mean(0.005, "upper")[0]] for t in totals])
    assert (far.std(axis=0) / far.mean(axis=0) < 0.05).all()


def test_a_total_of_counts_is_a_count():
    means = np.array([0.2, 0.5, 1.3])
    total = portfolio.total(families.Poisson().distribution({"mu": np.log(means)}), APART)
    counts = np.arange(8.0)[:, None]
    np.testing.assert_allclose(total.cdf(counts), stats.poisson.cdf(counts, 2), atol=0.004)
    assert total.ppf([[0.1], [0.5], [0.99]]).ravel().tolist() == [0, 2, 6]


def test_the_total_of_one_row_is_that_row():
    dist, levels = losses(4), np.array([[0.5], [0.97], [0.9999]])
    total = portfolio.total(dist, APART, by=["c", "a", "b", "b"], amount=[2, -3, 1, 1])
    assert np.array_equal(total.ppf(levels)[:, 2], 2 * dist.ppf(levels)[:, 0])
    assert total.tail_mean(0.01)[0] == pytest.approx(-3 * dist.tail_mean(0.01, "upper")[1])


def test_a_total_stays_within_learnt_bounds():
    y = np.clip(TRAIN.y / 4, 0, 1)
    dist = SNGBMRegressor(estimator("lightgbm")).fit(TRAIN.X, y).predict_dist(TEST.X[:40])
    total = portfolio.total(dist, APART, by=np.arange(40) // 2)
    assert (total.ppf(0) >= 0).all() and (total.ppf(1) <= 2).all()


@pytest.mark.parametrize(("entities", "common"), [(200, 0), (200, 0.5), (1, 0)])
def test_the_steps_from_one_origin_share_their_errors(entities, common):
    rng, origins = np.random.default_rng(6), 2_000 if entities == 1 else 150
    moves = rng.normal(size=(entities, origins + 4)) + common * rng.normal(size=origins + 4)
    walk = np.cumsum(moves, axis=1) / np.hypot(1, common)
    entity, origin, step = np.mgrid[:entities, :origins, 1:5].reshape(3, -1)
    y = walk[entity, origin + step] - walk[entity, origin]
    dist = families.Normal().distribution({"mu": 0 * y, "psi": np.log(step) / 2})
    labels = pd.DataFrame({"period": origin + step, "entity": entity, "origin": origin})
    dependence = portfolio.fit_dependence(dist.pit(y), sample_weight=dist.std(), **labels)
    # The sum of a random walk's four steps has the variance 30.
    first = origin == 0
    paths = portfolio.total(dist[first], dependence, entity[first], **labels[first])
    book = portfolio.total(dist[first], dependence, **labels[first])
    shared = common**2 / (1 + common**2)
    assert paths.std().mean() == pytest.approx(np.sqrt(30), rel=0.06)
    truth = np.sqrt(30 * entities * (1 + (entities - 1) * shared))
    assert book.std()[0] == pytest.approx(truth, rel=0.25)
    with pytest.raises(ValueError, match=r"period repeats in \d+ row.*origin="):
        portfolio.fit_dependence(dist.pit(y), labels.period, entity=entity)


def test_a_few_large_entities_do_not_set_the_share_of_all():
    rng = np.random.default_rng(0)
    entity, period = np.divmod(np.arange(12_000), 12)
    size = np.where(entity < 3, 1_000.0, 1.0)
    dist = Normal().distribution({"mu": 10 * size, "psi": np.log(size)})
    # Only the three large ones keep their errors from period to period.
    y = size * (10 + np.where(entity < 3, 0.9, rng.normal(size=len(size))))
    found = portfolio.fit_dependence(dist.pit(y), period, size, entity=entity)
    # The standard error of a correlation over 66,000 pairs is 0.004.
    assert found.entity < 0.02
