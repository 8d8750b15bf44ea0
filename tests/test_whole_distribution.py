"""calibration="auto": the level, the tails, bounds, point masses and a shape that varies."""

from dataclasses import replace

import data
import everyday
import numpy as np
import pytest
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_pinball_loss
from support import TEST, TRAIN, assert_same, covered, default_config, estimator, native, rmse

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, load_model, metrics
from sngbm_plugins._calibration.support import learn_support
from sngbm_plugins._collective import ALONE
from sngbm_plugins._data.targets import Targets

X, X_NEW = np.random.default_rng(7).uniform(size=(2, 4_000, 4))


def spending(X, seed):
    """Zero more often as feature 1 falls, and otherwise exponential."""
    rng = np.random.default_rng(seed)
    return rng.gamma(1, 50 + 200 * X[:, 0]) * (rng.random(len(X)) < 0.2 + 0.7 * X[:, 1])


def hours(X, seed):
    """0, 40, the cap of 60, or in between."""
    rng = np.random.default_rng(seed)
    free = np.clip(rng.normal(5 + 52 * X[:, 0], 12), 0, 60)
    return np.where(rng.random(len(X)) < 0.5 * X[:, 1], 40, free)


def firms(rows, seed):
    """Three months and the next. A few firms nearly close for a month, and then reopen."""
    rng = np.random.default_rng(seed)
    months = rng.lognormal(10, 1.2, (rows, 1)) * rng.lognormal(0, 0.15, (rows, 4))
    partial = (rng.random((rows, 1)) < 0.03) & (rng.random((rows, 4)) < 0.5)
    months *= np.where(partial, 10 ** rng.uniform(-4, 0, (rows, 4)), 1)
    return months[:, :3], months[:, 3]


@pytest.mark.filterwarnings("ignore:.*negative_binomial")
@pytest.mark.parametrize(
    "family", ["poisson", "negative_binomial", "gamma", "student_t", "laplace"]
)
def test_the_total_is_right_though_the_config_overfits(backend, family):
    rng, mean = np.random.default_rng(0), 0.2 * np.exp(X[:, 0])
    y = (
        rng.poisson(mean)
        if family in ("poisson", "negative_binomial")
        else mean * rng.lognormal(0, 1.1, 4_000)
    )
    model = SNGBMRegressor(default_config(backend), distribution=family).fit(X, y)
    assert model.predict(X_NEW).mean() == pytest.approx(y.mean(), rel=0.06)
    served = native(model.get_booster("mu"), X_NEW)
    np.testing.assert_allclose(served, model.predict_dist(X_NEW).params["mu"], atol=1e-4)


@pytest.mark.parametrize("mode", ["auto", "shape", "scale"])
def test_the_median_is_right_when_most_rows_are_censored(backend, mode):
    rng = np.random.default_rng(0)
    y, limit = rng.lognormal(1 + X[:, 0]), rng.uniform(0, 5, 4_000)
    model = SNGBMRegressor(default_config(backend), distribution="lognormal", calibration=mode)
    dist = model.fit(X, np.minimum(y, limit), censoring=y > limit).predict_dist(X_NEW)
    assert np.mean(y > limit) > 0.65
    assert np.median(dist.median() / np.exp(1 + X_NEW[:, 0])) == pytest.approx(1, abs=0.15)


def test_few_and_mostly_censored_rows_give_a_mean_of_the_right_size(backend):
    rng = np.random.default_rng(0)
    y, limit = rng.lognormal(1 + X[:400, 0]), rng.uniform(0, 5, 400)
    model = SNGBMRegressor(default_config(backend), distribution="lognormal")
    model.fit(X[:400], np.minimum(y, limit), censoring=y > limit)
    assert 0.5 < model.predict(X_NEW).mean() / np.exp(1.5 + X_NEW[:, 0]).mean() < 2


def test_censored_rows_whose_logs_are_skewed_give_a_mean_of_the_right_size(backend):
    # The logs of a gamma of small shape have a long lower tail, which makes sigma large.
    rng, found, shape = np.random.default_rng(0), [], 1 / (0.5 + X[:800, 1]) ** 2
    for _ in range(4):
        y, limit = np.exp(X[:800, 0]) * rng.gamma(shape, 1 / shape), rng.uniform(1, 6, 800)
        model = SNGBMRegressor(default_config(backend), distribution="lognormal")
        model.fit(X[:800], np.minimum(y, limit), censoring=y > limit)
        found.append(model.predict(X_NEW).mean() / np.exp(X_NEW[:, 0]).mean())
    assert all(0.5 < ratio < 2 for ratio in found)


def test_an_overfitted_booster_does_not_push_censored_rows_ever_further():
    rng = np.random.default_rng(0)
    y, limit = rng.normal(X[:, 0]), rng.uniform(-2, 1, 4_000)
    config = default_config("xgboost")
    model = SNGBMRegressor(config, calibration=None)
    model.fit(X, np.minimum(y, limit), censoring=y > limit)
    # The bias stays under the noise of the plain estimator on the uncensored outcomes.
    noise = rmse(config.fit(X, y).predict(X_NEW), X_NEW[:, 0])
    assert abs(np.mean(model.predict(X_NEW) - X_NEW[:, 0])) < noise


def test_the_whole_model_keeps_the_tail_that_a_cap_hides():
    mu = 3 * X[:, 0] + np.sin(5 * X[:, 1])
    y = np.random.default_rng(1).normal(mu, 0.5)
    whole, shared = (
        SNGBMRegressor(calibration=mode, random_state=1).fit(X, np.minimum(y, 2), censoring=y > 2)
        for mode in ("auto", "shape")
    )
    assert whole.model_.calibration.transformation
    own, usual = (np.diff(m.predict_quantiles(X[mu > 3], [0.5, 0.98])) for m in (whole, shared))
    assert own.mean() == pytest.approx(usual.mean(), rel=0.2)


def test_closures_drive_no_mean_or_deviation_beyond_what_was_seen(backend):
    (X, y), (X_new, y_new) = firms(5_000, 0), firms(20_000, 1)
    model = SNGBMRegressor(default_config(backend), distribution="lognormal").fit(X, y)
    mean, std = model.predict(X_new, return_std=True)
    assert mean.sum() == pytest.approx(y_new.sum(), rel=0.05)
    assert std.max() < 3 * y.max()
    # The ceiling moves with an offset.
    np.testing.assert_allclose(
        model.predict(X_new, base_margin=np.log(1e3)).sum(), 1e3 * mean.sum(), rtol=0.05
    )


def test_a_model_that_extrapolates_is_not_held_under_the_largest_outcome():
    X, y = firms(3_000, 0)
    model = DistributionEstimator(LinearRegression(), distribution="lognormal")
    model.fit(np.log(X.max(axis=1, keepdims=True)), y)
    far = np.log([[100 * y.max()]])
    assert model.predict(far) == pytest.approx(np.exp(model.estimator_.predict(far)), rel=0.3)


@pytest.mark.xfail(reason="it reaches only 67% of that size")
def test_a_model_that_extrapolates_reaches_the_size_of_its_input():
    X, y = firms(3_000, 0)
    model = DistributionEstimator(LinearRegression(), distribution="lognormal")
    model.fit(np.log(X.max(axis=1, keepdims=True)), y)
    assert model.predict(np.log([[100 * y.max()]]))[0] == pytest.approx(100 * y.max(), rel=0.3)


@pytest.mark.parametrize(
    ("family", "factor"), [("lognormal", 0.85), ("lognormal", 30), ("gamma", 0.7), ("normal", 0.85)]
)
def test_calibrate_follows_the_level_inside_the_booster(backend, family, factor):
    rng = np.random.default_rng(0)
    y, y_new = (rng.lognormal(10 + 2 * rows[:, 0], 0.05 + 0.3 * rows[:, 1]) for rows in (X, X_NEW))
    model = SNGBMRegressor(estimator(backend), distribution=family).fit(X, y)
    before = native(model.get_booster("mu"), X_NEW)
    model.calibrate(X_NEW[:2_000], factor * y_new[:2_000], groups=np.arange(2_000) // 4)
    dist, later = model.predict_dist(X_NEW[2_000:]), factor * y_new[2_000:]
    assert dist.mean().sum() == pytest.approx(later.sum(), rel=0.03)
    assert covered(dist, later) == pytest.approx(0.9, abs=0.03)
    after = native(model.get_booster("mu"), X_NEW)
    moved = after.sum() / before.sum() if family == "normal" else np.exp(np.mean(after - before))
    assert moved == pytest.approx(factor, rel=0.04)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (TRAIN.y, (-np.inf, np.inf, [])),
        (np.exp(TRAIN.y), (0, np.inf, [])),
        (-np.exp(TRAIN.y), (-np.inf, 0, [])),
        (stats.norm.cdf(TRAIN.y / 2), (0, 1, [])),
        (100 * stats.norm.cdf(TRAIN.y / 2), (0, 100, [])),
        (np.minimum(TRAIN.y, 4), (-np.inf, 4, [4])),
        (hours(X, 0), (0, 60, [0, 40, 60])),
        (np.exp(TRAIN.y[:10]), (-np.inf, np.inf, [])),
    ],
)
def test_bounds_and_masses_follow_from_y(y, expected):
    support = learn_support(Targets(y, np.ones(len(y))), "auto", "auto", False, ALONE)
    assert (support.low, support.high, list(support.masses)) == expected


@pytest.fixture(scope="module")
def of_hours(backend):
    return SNGBMRegressor(estimator(backend)).fit(X, hours(X, 0))


def test_each_point_mass_has_the_right_chance_by_row(of_hours):
    dist, at_40 = of_hours.predict_dist(X_NEW), 0.5 * X_NEW[:, 1]
    free = stats.norm(5 + 52 * X_NEW[:, 0], 12)
    for value, truth in ((0, (1 - at_40) * free.cdf(0)), (60, (1 - at_40) * free.sf(60))):
        assert np.mean(np.abs(dist.mass(value) - truth)) < 0.02
    assert dist.mass(40).mean() == pytest.approx(0.25, abs=0.02)
    # Only psi sees the feature behind this mass, and only in part. It must beat one chance for all.
    assert rmse(dist.mass(40), at_40) < 0.9 * at_40.std()
    assert stats.kstest(dist.pit(hours(X_NEW, 1)), "uniform").pvalue > 0.001


def test_an_inner_point_mass_follows_its_feature(of_hours, request):
    if of_hours.model_.backend == "xgboost":
        reason = "over seeds and versions, the correlation lies between 0.57 and 0.62"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
    dist, at_40 = of_hours.predict_dist(X_NEW), 0.5 * X_NEW[:, 1]
    assert np.corrcoef(dist.mass(40), at_40)[0, 1] > 0.6


def test_no_row_rules_out_the_outcomes_past_an_inner_point_mass(of_hours):
    # In truth every row has over 0.001 there. A jump of twice the free size would leave 1e-44.
    assert of_hours.predict_dist(X_NEW).sf(40).min() > 1e-44


def test_a_learnt_bound_leaves_a_sliver(of_hours):
    dist = of_hours.predict_dist(X_NEW)
    low, high = dist.interval(0.999)
    assert low.min() >= 0 and high.max() <= 60
    for surprise in (-5, 100):
        assert -200 < dist.logpdf(surprise).min() < dist.logpdf(surprise).max() < -8


def test_the_few_rows_that_reach_a_cap_lie_within_their_intervals(backend):
    cap = np.quantile(TRAIN.y, 0.985)
    model = SNGBMRegressor(estimator(backend)).fit(TRAIN.X, np.minimum(TRAIN.y, cap))
    dist, y = model.predict_dist(TEST.X), np.minimum(TEST.y, cap)
    truth = stats.norm.sf(cap, TEST.mu, TEST.sigma)
    assert dist.mass(cap).mean() == pytest.approx(truth.mean(), abs=0.005)
    assert np.mean(dist.pit(y) > 0.99) < 0.015
    assert covered(dist[y == cap], cap) > 0.5


def test_one_surprise_does_not_decide_the_nll(fitted):
    dist = fitted.predict_dist(TEST.X[:100])
    for side in (-1, 1):
        assert -dist.logpdf(dist.mean() + side * 20 * dist.std()).min() < 35


@pytest.mark.parametrize("seed", range(2))
def test_a_heavy_tail_gets_the_right_total_and_a_uniform_pit_in_each_fifth(backend, seed):
    rng = np.random.default_rng(seed)
    X, X_new = rng.random((2, 12_000, 3))
    y, y_new = (rng.lognormal(3 * rows[:, 0], 0.5 + rows[:, 1]) for rows in (X, X_new))
    model = SNGBMRegressor(estimator(backend)).fit(X, y)
    dist = model.predict_dist(X_new)
    assert dist.mean().mean() == pytest.approx(y.mean(), rel=0.03)
    fifths = np.array_split(dist.pit(y_new)[np.argsort(dist.mean())], 5)
    # Two samples of 2,400 rows differ by this much once in 1,000 tries.
    allowed = stats.kstwobign.isf(0.001) * np.sqrt(2 / 2_400)
    assert max(stats.kstest(fifth, "uniform").statistic for fifth in fifths) < allowed


def test_threads_do_not_change_a_prediction(backend):
    rows, y = np.tile(X_NEW, (3, 1)), spending(X, 0)
    model = SNGBMRegressor(estimator(backend)).fit(X, y).model_
    one, two = (replace(model, threads=n).distribution(rows, {}) for n in (1, 2))
    np.testing.assert_allclose(one.ppf(0.8), two.ppf(0.8), rtol=1e-12)


def test_all_methods_describe_one_distribution(of_hours):
    dist = of_hours.predict_dist(X_NEW[:5])
    levels = (np.arange(40_000)[:, None] + 0.5) / 40_000
    quantiles, y = dist.ppf(levels), np.array([0, 12.5, 40, 60, 70])
    assert np.all(np.diff(quantiles, axis=0) >= 0)
    np.testing.assert_allclose(dist.mean(), quantiles.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(dist.std(), quantiles.std(axis=0), rtol=1e-3)
    np.testing.assert_allclose(dist.cdf(y), (quantiles <= y).mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(dist.sf(y), 1 - dist.cdf(y), atol=1e-12)
    np.testing.assert_allclose(dist.mass(y), (quantiles == y).mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(
        dist.pdf(12.5), (dist.cdf(12.5001) - dist.cdf(12.4999)) / 2e-4, rtol=1e-4
    )
    pinball = (y - quantiles) * (levels - (y < quantiles))
    np.testing.assert_allclose(dist.crps(y), 2 * pinball.mean(axis=0), rtol=1e-3)
    np.testing.assert_allclose(dist[3].ppf(levels[::999]), quantiles[::999, [3]])


def test_such_a_model_saves_whole_and_holds_no_rows(of_hours, tmp_path):
    of_hours.save_model(tmp_path / "model")
    dist = of_hours.predict_dist(X_NEW)
    assert_same(load_model(tmp_path / "model").predict_dist(X_NEW), dist)
    for name, values in dist.params.items():
        np.testing.assert_allclose(native(of_hours.get_booster(name), X_NEW), values, atol=1e-3)
    assert of_hours.model_.calibration.transformation.b.log_slopes.size < 500
    with pytest.raises(AttributeError, match="to_onnx"):
        of_hours.error_shape_  # noqa: B018


def test_given_bounds_are_kept_exactly_and_none_are_learnt_without(backend):
    y = 10 + 5 * stats.norm.cdf(TRAIN.y)
    bounded, free = (
        SNGBMRegressor(estimator(backend), bounds=b).fit(TRAIN.X, y) for b in ((10, 15), None)
    )
    dist = bounded.predict_dist(TEST.X)
    assert (dist.ppf(0).min(), dist.ppf(1).max(), dist.pdf(15.1).max()) == (10, 15, 0)
    assert covered(dist, 10 + 5 * stats.norm.cdf(TEST.y)) == pytest.approx(0.9, abs=0.03)
    assert free.predict_quantiles(TEST.X, [0.9998]).max() > 15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": (1, 0)}, "rising pair"),
        ({"bounds": "none"}, "rising pair"),
        ({"bounds": (None, 1)}, r"outside bounds.* in \d+ row"),
        ({"bounds": (0, 1e9), "calibration": None}, "calibration=None"),
        ({"bounds": (0, 1e9), "distribution": "gamma"}, "its own range"),
        ({"average": "yes"}, "average must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        SNGBMRegressor(**arguments).fit(TRAIN.X, np.exp(TRAIN.y))


def test_a_shape_that_varies_beats_the_shared_one(backend):
    def skewed(X, seed):
        """Skewed to the right where the mean is low, and to the left where it is high."""
        return (
            9 * X[:, 0]
            + np.sign(0.5 - X[:, 0]) * (np.random.default_rng(seed).exponential(size=len(X)) - 1)
            - 4
        )

    y_new, losses, misfits = skewed(X_NEW, 1), {}, {}
    for mode in ("shape", "auto"):
        dist = (
            SNGBMRegressor(estimator(backend), calibration=mode)
            .fit(X, skewed(X, 0))
            .predict_dist(X_NEW)
        )
        losses[mode], pit = metrics.crps(y_new, dist), dist.pit(y_new)
        fifths = np.array_split(pit[np.argsort(dist.mean())], 5)
        misfits[mode] = np.mean([stats.kstest(fifth, "uniform").statistic for fifth in fifths])
    assert losses["auto"] < 0.97 * losses["shape"]
    assert misfits["auto"] < 0.5 * misfits["shape"]


def test_well_behaved_data_keeps_one_shape(backend, fitted):
    shared = SNGBMRegressor(estimator(backend), calibration="shape").fit(TRAIN.X, TRAIN.y)
    dist = fitted.predict_dist(TEST.X)
    assert_same(dist, shared.predict_dist(TEST.X))
    z = fitted.error_shape_.ppf(0.05)
    np.testing.assert_allclose(dist.ppf(0.05), dist.params["mu"] + np.exp(dist.params["psi"]) * z)


def test_an_overfitted_mean_gets_the_rank_booster_under_every_seed():
    # Its errors have one Normal shape, so only the rank booster can show what mu has lost.
    for seed in range(4):
        auto, shared = (
            SNGBMRegressor(default_config("xgboost"), calibration=mode, random_state=seed)
            .fit(TRAIN.X, TRAIN.y)
            .predict_dist(TEST.X)
            for mode in ("auto", "shape")
        )
        assert metrics.crps(TEST.y, auto) < 0.97 * metrics.crps(TEST.y, shared)


@pytest.mark.parametrize("with_", ["weights", "groups", "offsets", "another regressor"])
def test_spending_is_never_negative(backend, with_):
    y, y_new, model = spending(X, 0), spending(X_NEW, 1), SNGBMRegressor(estimator(backend))
    offsets = {"base_margin": 100 * X_NEW[:, 0]} if with_ == "offsets" else {}
    if with_ == "weights":
        junk = np.arange(4_000) % 3 == 0
        model.fit(X, np.where(junk, 300, y) + junk * X[:, 2], np.where(junk, 1e-3, 1))
    elif with_ == "offsets":
        model.fit(X, y, base_margin=100 * X[:, 0])
    else:
        boosting = HistGradientBoostingRegressor(max_iter=30, max_depth=3)
        model = model if with_ == "groups" else DistributionEstimator(boosting, boosting)
        model.fit(X, y, groups=np.arange(4_000) // 5)
    dist = model.predict_dist(X_NEW, **offsets)
    assert dist.ppf(0.001).min() >= 0
    assert dist.mass(0).mean() == pytest.approx(np.mean(y_new == 0), abs=0.03)
    assert dist.mean().mean() == pytest.approx(y_new.mean(), rel=0.08)
    assert np.mean(np.abs(dist.pit(y_new) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.025)


def test_few_groups_widen_a_distribution_estimators_intervals():
    group = np.arange(2_400) // 400
    y = TRAIN.X[:2_400, 0] + np.random.default_rng(0).normal(0, 1 + group)
    model = DistributionEstimator(LinearRegression(), calibration="scale", cv=2)
    apart, together = (
        np.ptp(model.fit(TRAIN.X[:2_400], y, groups=g).predict_interval(TEST.X[:1]))
        for g in (None, group)
    )
    assert together > 1.05 * apart


def test_an_eval_sets_censoring_does_not_change_the_model(backend):
    def fit(side):
        evals = {"eval_set": [(TEST.X, TEST.y)], "censoring_eval_set": [np.r_[side, [0] * 4_999]]}
        return SNGBMRegressor(estimator(backend)).fit(TRAIN.X, np.exp(TRAIN.y / 3), **evals)

    assert_same(fit(0).predict_dist(TEST.X), fit(1).predict_dist(TEST.X))


@pytest.mark.parametrize("family", ["normal", "zero_inflated_lognormal"])
def test_a_monotone_config_keeps_its_mean_and_its_limits_monotone(backend, family):
    rng = np.random.default_rng(0)
    closed = rng.random(4_000) < 0.04 * (1 + np.sin(12 * X[:, 0]))
    y = rng.lognormal(X[:, 0] + 0.3 * np.sin(12 * X[:, 0]), 0.3 + X[:, 1]) * ~closed
    model = SNGBMRegressor(
        estimator(backend, monotone_constraints=(1, 0, 0, 0)),
        booster_params={"psi": {"monotone_constraints": (-1, 0, 0, 0)}},
        distribution=family,
    ).fit(X, y)
    grid = np.repeat(X_NEW[:40], 50, axis=0)
    grid[:, 0] = np.tile(np.linspace(0, 1, 50), 40)
    limits = model.predict_quantiles(grid, [0.01, 0.05, 0.2]).reshape(40, 50, 3)
    assert limits.min() >= 0 and np.diff(limits, axis=1).min() >= -1e-6
    if family == "normal":
        assert np.diff(model.predict(grid).reshape(40, 50)).min() >= -1e-9


@pytest.mark.parametrize("name", ["hours_worked", "doctor_visits", "pass_rate"])
def test_everyday_tables_against_quantile_boosting(name):
    result, (X, y, X_test, y_test) = everyday.measure(name), data.everyday(name)
    rival = [
        mean_pinball_loss(
            y_test,
            LGBMRegressor(
                objective="quantile", alpha=q, num_leaves=15, learning_rate=0.05, verbose=-1
            )
            .fit(X, y)
            .predict(X_test),
            alpha=q,
        )
        for q in everyday.LEVELS
    ]
    assert result["pinball"] < np.mean(rival)
    assert result["outside"] == 0 and result["least PIT p"] > 0.001
