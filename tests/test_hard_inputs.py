"""Targets and weights on which other libraries fail their users."""

import numpy as np
import pytest
from support import TEST, TRAIN, assert_same, covered, estimator, rmse, sample

from sngbm_plugins import SNGBMRegressor

ROWS = len(TRAIN.y)


def fit(backend, y=TRAIN.y, X=TRAIN.X, weight=None, **arguments):
    return SNGBMRegressor(estimator(backend), **arguments).fit(X, y, weight)


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-6, 0), (1, 1e9)])
def test_new_units_give_the_same_model(backend, fitted, factor, shift):
    moved = fit(backend, TRAIN.y * factor + shift).predict_quantiles(TEST.X, [0.05, 0.5, 0.95])
    expected = fitted.predict_quantiles(TEST.X, [0.05, 0.5, 0.95])
    np.testing.assert_allclose((moved - shift) / factor, expected, atol=1e-3)


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_the_scale_of_weights_reaches_mu_but_not_coverage(backend, factor):
    weight = np.full(ROWS, factor)
    dist = fit(backend, weight=weight).predict_dist(TEST.X)
    plain = estimator(backend).fit(TRAIN.X, TRAIN.y, sample_weight=weight).predict(TEST.X)
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.025)
    mean = fit(backend, weight=weight, calibration=None).predict(TEST.X)
    assert rmse(mean, TEST.y) == pytest.approx(rmse(plain, TEST.y), rel=0.05)


def test_weights_decide_which_rows_count(backend):
    wild = np.arange(ROWS) % 2 == 0
    y = np.where(wild, TRAIN.mu + 2 + 4 * (TRAIN.y - TRAIN.mu), TRAIN.y)
    dist = fit(backend, y, weight=np.where(wild, 1e-3, 1)).predict_dist(TEST.X)
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=0.03)
    assert abs(np.mean(dist.mean() - TEST.mu)) < 0.1


def test_junk_rows_of_weight_zero_change_nothing(backend, fitted):
    X, y = np.r_[TRAIN.X, 50 * TEST.X[:500]], np.r_[TRAIN.y, np.full(499, 1e12), np.nan]
    model = fit(backend, y, X, np.arange(len(y)) < ROWS)
    assert_same(model.predict_dist(TEST.X), fitted.predict_dist(TEST.X))


def spoil(values, bad):
    return np.r_[bad, bad, bad, values[3:]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weight": np.zeros(ROWS)}, f"weights of all {ROWS} rows are zero"),
        ({"weight": spoil(np.ones(ROWS), -1)}, "negative in 3 rows"),
        ({"weight": spoil(np.ones(ROWS), np.nan)}, "NaN or infinite in 3 rows"),
        ({"weight": np.ones(7)}, f"7 values for {ROWS} rows"),
        ({"y": spoil(TRAIN.y, np.nan)}, "NaN or infinite in 3 rows"),
        ({"y": spoil(TRAIN.y, np.inf)}, "NaN or infinite in 3 rows"),
        ({"y": np.c_[TRAIN.y, TRAIN.y]}, "one column"),
        ({"y": spoil(np.exp(TRAIN.y), 0), "distribution": "lognormal"}, "3 rows.*zero_inflated"),
        ({"y": spoil(np.exp(TRAIN.y), -1), "distribution": "lognormal"}, '3 rows.*"normal"'),
        ({"distribution": "gaussian"}, "Unknown distribution"),
        ({"calibration": "isotonic"}, "calibration must be"),
    ],
)
def test_bad_values_are_named_and_counted(backend, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(backend, **arguments)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_a_constant_target(backend, value):
    mean, std = fit(backend, np.full(ROWS, value)).predict(TEST.X, return_std=True)
    np.testing.assert_allclose(mean, value, rtol=1e-12)
    assert np.all((std > 0) & (std < 1e-5 * max(value, 1)))


def test_a_subgroup_with_a_constant_target(backend):
    model = SNGBMRegressor(estimator(backend, n_estimators=100, max_depth=5, learning_rate=0.3))
    dist = model.fit(TRAIN.X, np.where(TRAIN.X[:, 3] > 0.4, 2.0, TRAIN.y)).predict_dist(TEST.X)
    constant, other = TEST.X[:, 3] > 0.42, TEST.X[:, 3] < 0.38
    assert 0 < np.median(dist.std()[constant]) < 0.35 * np.median(dist.std()[other])
    assert covered(dist[other], TEST.y[other]) == pytest.approx(0.9, abs=0.035)


@pytest.mark.filterwarnings("ignore:.*clipped")
@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
@pytest.mark.parametrize("factor", [30, 1e6])
def test_one_wild_target(backend, distribution, factor):
    clean, y_test = (
        np.exp(s.y / 3) if distribution == "lognormal" else s.y + 6 for s in (TRAIN, TEST)
    )
    wild = np.r_[clean[0] * factor, clean[1:]]
    usual, hit = (fit(backend, y, distribution=distribution) for y in (clean, wild))
    widths = [np.median(np.diff(m.predict_interval(TEST.X))) for m in (usual, hit)]
    assert widths[1] < 1.35 * widths[0]
    assert covered(hit.predict_dist(TEST.X), y_test) == pytest.approx(0.9, abs=0.03)


def test_clipping_is_announced_and_spares_a_heavy_tail(backend):
    with pytest.warns(UserWarning, match="1 target.*clipped"):
        fit(backend, np.r_[1e7, TRAIN.y[1:]])
    heavy = np.random.default_rng(0).lognormal(0, 2.5, ROWS)
    assert fit(backend, heavy).predict(TRAIN.X).mean() == pytest.approx(heavy.mean(), rel=0.15)


@pytest.mark.parametrize("rows", [10, 30])
def test_a_few_rows_give_wide_intervals(backend, rows):
    draws = [sample(rows, seed) for seed in range(2, 8)]
    shares = [covered(fit(backend, s.y, s.X).predict_dist(TEST.X), TEST.y) for s in draws]
    assert 0.85 < np.mean(shares) < 0.98


def test_one_row_is_refused(backend):
    with pytest.raises(ValueError, match="n_samples=1"):
        fit(backend, TRAIN.y[:1], TRAIN.X[:1])


def test_features_that_cannot_split(backend):
    model = fit(backend, X=np.ones((ROWS, 2)))
    mean, std = model.predict(np.ones((1, 2)), return_std=True)
    assert (mean[0], std[0]) == pytest.approx((TRAIN.y.mean(), TRAIN.y.std()), abs=0.05)
    assert not model.feature_importance("psi").any()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_positive_rows(backend, count):
    y = np.r_[np.random.default_rng(0).lognormal(5, 0.3, count), np.zeros(400 - count)]
    config = estimator(
        backend, subsample=0.5, **{"subsample_freq": 1} if backend == "lightgbm" else {}
    )
    model = SNGBMRegressor(config, distribution="zero_inflated_lognormal").fit(TRAIN.X[:400], y)
    assert 0.3 < model.predict(TEST.X).mean() / y.mean() < 3
