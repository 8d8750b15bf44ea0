"""The mean and both tails, by segment, on generated targets whose truth is known."""

import numpy as np
import pytest
import xgboost as xgb
from known_targets import TARGETS, features, two_modes
from scipy.special import expit
from support import chance, covered_by_pit, default_config, estimator, rmse

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, train

SETTINGS = ("plain", "weights", "offsets", "monotone", "groups")


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", TARGETS)
def test_the_mean_and_both_tails_in_each_segment(name, setting):
    seed = list(TARGETS).index(name) + SETTINGS.index(setting)
    rng, rows = np.random.default_rng(seed), 15_000 if "99.8" in name else 5_000
    X, X_new = features(rows, rng), features(10_000, rng)
    (y, truth), (y_new, new_truth) = TARGETS[name](X, rng), TARGETS[name](X_new, rng)
    config, arguments, offset = default_config(("xgboost", "lightgbm")[seed % 2]), {}, {}
    weight = rng.gamma(3, 1, rows) if setting == "weights" else np.ones(rows)
    if setting == "offsets":
        arguments, offset = {"base_margin": 0.8 * truth}, {"base_margin": 0.8 * new_truth}
    elif setting == "monotone":
        config.set_params(monotone_constraints=(1, 0, 0, 0))
    elif setting == "groups":
        arguments = {"groups": np.arange(rows) // 4}
    dist = SNGBMRegressor(config).fit(X, y, weight, **arguments).predict_dist(X_new, **offset)
    mean, pit = dist.mean(), dist.pit(y_new)
    assert y.min() < 0 or min(mean.min(), dist.ppf(0.001).min()) >= 0

    def segments(X):
        return {
            "all": X[:, 0] >= 0,
            "low": X[:, 0] < 0.3,
            "high": X[:, 0] > 0.7,
            "flag": X[:, 2] > 0,
        }

    for (segment, old), new in zip(segments(X).items(), segments(X_new).values(), strict=True):
        count = weight[old].sum() ** 2 / (weight[old] ** 2).sum()
        # Where a segment's own rows are noisy, it is rightly drawn towards all rows' mean.
        noise = max(rmse(y[old], truth[old]), rmse(y, truth))
        # Noisy boosters blur a segment's edges, which takes up to a fifth off its lead.
        allowed = 4 * noise / np.sqrt(count) + abs(new_truth[new].mean() - new_truth.mean()) / 5
        assert mean[new].mean() == pytest.approx(new_truth[new].mean(), abs=allowed), segment
        for beyond in (pit[new] < 0.05, pit[new] > 0.95):
            assert beyond.mean() == pytest.approx(0.05, abs=chance(count, new.sum(), share=0.05))


def test_a_small_segment_of_rare_losses_gets_its_own_mean(backend):
    rng, found = np.random.default_rng(0), []
    for _ in range(8):
        X, flagged = features(5_000, rng), features(1_000, rng, flagged=1)
        y = TARGETS["95% zeros"](X, rng)[0]
        dist = SNGBMRegressor(default_config(backend)).fit(X, y).predict_dist(flagged)
        found.append([dist.mean().mean(), y[X[:, 2] > 0].mean()])
    # Against the segment's own training rows, whose chance the model shares.
    predicted, seen = np.mean(found, axis=0)
    assert predicted == pytest.approx(seen, rel=0.2)


def test_very_rare_losses_fall_on_the_rows_at_risk(backend):
    rng, found = np.random.default_rng(0), []
    for _ in range(4):
        X, X_new = rng.normal(size=(2, 20_000, 3))
        risk, new_risk = (expit(2 * rows[:, 0] - 8) for rows in (X, X_new))
        y = (rng.random(len(X)) < risk) * rng.lognormal(7, 0.5, len(X))
        mean = SNGBMRegressor(default_config(backend)).fit(X, y).predict_dist(X_new).mean()
        # About 50 losses, so a fit on one half of the rows can differ from the other's by a fifth.
        assert mean.mean() == pytest.approx(y.mean(), rel=0.4)
        found.append([v[X_new[:, 0] > 2].sum() / v.sum() for v in (mean, new_risk)])
    # These 2.3% of the rows have nearly half of the losses.
    share, true_share = np.mean(found, axis=0)
    assert share == pytest.approx(true_share, abs=chance(200, share=true_share))


@pytest.mark.parametrize("rows", [300, 1_000])
def test_noise_on_the_log_scale_does_not_raise_the_total(rows):
    # An overfitted mu spreads the logs too far, and widens sigma too. Both multiply the mean.
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        X, X_new = rng.normal(size=(rows, 4)), rng.normal(size=(4_000, 4))
        y = (rng.random(rows) < 0.05) * rng.lognormal(5 + 0.5 * X[:, 0].clip(-2, 2), 0.8)
        model = SNGBMRegressor(default_config("xgboost"), distribution="zero_inflated_lognormal")
        found.append(model.fit(X, y).predict(X_new).mean() / y.mean())
    # Against the training rows' total, whose chance the model shares.
    assert np.mean(found) == pytest.approx(1, abs=0.15)


def test_a_total_that_is_too_far_off_to_be_matched_is_still_moved():
    rng, found = np.random.default_rng(0), []
    for _ in range(4):
        X, X_new = rng.normal(size=(2, 1_000, 4))
        y = (rng.random(len(X)) < 0.04) * rng.lognormal(5, 0.6, len(X))
        # An offset that has nothing to do with y. The boosters take it at its word.
        offset = np.where(rng.random(len(X)) < 0.25, -5, rng.normal(2, 1, len(X)))
        model = SNGBMRegressor(default_config("xgboost"), distribution="zero_inflated_lognormal")
        model.fit(X, y, base_margin=offset)
        found.append(model.predict(X_new, base_margin=offset).mean() / y.mean())
    assert max(found) < 3


def test_the_share_of_rare_events_with_a_long_tail():
    rng = np.random.default_rng(0)
    X = features(100_000, rng)
    y = (rng.random(len(X)) < 0.06 * X[:, 0]) * rng.lognormal(5 + X[:, 1], 2)
    model = SNGBMRegressor(estimator("lightgbm", objective="tweedie")).fit(X, y)
    some = model.predict_dist(features(10_000, rng)).sf(0).mean()
    assert some == pytest.approx(0.03, abs=chance(len(y), share=0.03))


@pytest.mark.parametrize("with_", ["xgboost", "lightgbm", "another regressor"])
def test_two_modes_get_two(with_):
    rng = np.random.default_rng(0)
    X = features(4_000, rng)
    model = SNGBMRegressor(estimator(with_))
    model = DistributionEstimator(model.estimator) if with_ == "another regressor" else model
    dist = model.fit(X, two_modes(X, rng)[0]).predict_dist(X)
    # In truth 0.1% lies there.
    assert np.mean(dist.cdf(2) - dist.cdf(-2)) < 0.02
    assert np.mean(dist.cdf(-4) - dist.cdf(-6)) == pytest.approx(0.68 / 2, abs=0.04)


def test_predict_is_the_plain_estimators_and_only_given_bounds_clip_it(backend):
    rng = np.random.default_rng(0)
    X = features(4_000, rng)
    y, config = TARGETS["95% zeros"](X, rng)[0], default_config(backend)
    plain, X_new = config.fit(X, y).predict(X_new := features(2_000, rng)), X_new
    assert plain.min() < 0
    free, bounded = (SNGBMRegressor(config, bounds=b).fit(X, y) for b in ("auto", (0, None)))
    assert rmse(free.predict(X_new), plain) < 0.01 * plain.std()
    np.testing.assert_array_equal(bounded.predict(X_new), free.predict(X_new).clip(0))
    np.testing.assert_array_equal(free.predict(X_new, return_std=True)[0], free.predict(X_new))


def test_a_rare_noisy_segment_is_covered(backend):
    rng = np.random.default_rng(0)
    X, X_new = features(20_000, rng, flagged=0.005), features(2_000, rng, flagged=1)
    y, y_new = (rng.normal(3 * rows[:, 0], 1 + 9 * rows[:, 2]) for rows in (X, X_new))
    dist = SNGBMRegressor(estimator(backend, n_estimators=60)).fit(X, y).predict_dist(X_new)
    assert covered_by_pit(dist, y_new) == pytest.approx(0.9, abs=chance(100, 2_000))


@pytest.mark.parametrize(
    ("seen", "later", "draw"),
    [((60, 96), 110, "normal"), ((3, 25), -8, "normal"), ((1, 4), 12, "poisson")],
)
def test_nothing_learnt_about_y_overrides_an_offset(backend, seen, later, draw):
    rng = np.random.default_rng(1)
    X, offset = features(3_000, rng), rng.uniform(*seen, 3_000)
    y = getattr(rng, draw)(offset + X[:, 0])
    model = SNGBMRegressor(estimator(backend)).fit(X, y, base_margin=offset)
    dist = model.predict_dist(X, base_margin=later)
    assert dist.mean().mean() == pytest.approx(later + 0.5, abs=0.5)


def test_a_censored_target_gets_its_skew_and_its_bound(backend):
    rng = np.random.default_rng(0)
    X, X_new = features(5_000, rng), features(5_000, rng)
    y, y_new = (rng.gamma(2, 1 + 2 * rows[:, 0]) for rows in (X, X_new))
    limit = rng.uniform(2, 25, 5_000)
    model = SNGBMRegressor(estimator(backend)).fit(X, np.minimum(y, limit), censoring=y > limit)
    dist = model.predict_dist(X_new)
    assert dist.ppf(0.001).min() >= 0
    for level in (0.05, 0.5, 0.95):
        below = np.mean(y_new < dist.ppf(level))
        assert below == pytest.approx(level, abs=chance(4_000, 5_000, share=level))


@pytest.mark.parametrize("rows", [60, 200])
@pytest.mark.parametrize("way", ["fit", "DMatrix", "QuantileDMatrix", "another objective"])
def test_both_tails_of_a_precise_target_on_few_rows(rows, way):
    # XGBoost's steps lag behind such a line, and its folds must lag in the same direction.
    rng, beyond = np.random.default_rng(0), []
    for _ in range(5):
        X, X_new = rng.random((rows, 2)), rng.random((2_000, 2))
        y, y_new = (rng.normal(4 * own[:, 0], 0.01) for own in (X, X_new))
        if way == "fit":
            model = SNGBMRegressor(default_config("xgboost")).fit(X, y)
        elif way == "another objective":
            model = train({"objective": "reg:pseudohubererror"}, xgb.DMatrix(X, y), 100)
        else:
            model = train({}, getattr(xgb, way)(X, y), 100)
        pit = model.predict_dist(X_new).pit(y_new)
        beyond.append([np.mean(pit < 0.05), np.mean(pit > 0.95)])
    assert np.mean(beyond, axis=0) == pytest.approx(0.05, abs=chance(5 * rows, share=0.05))
