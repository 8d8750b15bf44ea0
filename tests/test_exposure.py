"""An exposure scales the mean and may change the shape, through every interface."""

import runpy

import numpy as np
import onnxruntime
import pytest
from sklearn.linear_model import Ridge
from support import chance, covered_by_pit, estimator, onnx_dtype

from sngbm_plugins import (
    DistributionEstimator,
    SNGBMRegressor,
    explain,
    export,
    load_model,
    validation,
)


def policies(rows, seed=0):
    """Claims come at 0.1 + 0.4 x a year, and each costs 100 on average."""
    rng = np.random.default_rng(seed)
    X, years = rng.uniform(size=(rows, 3)), rng.uniform(0.02, 1, rows)
    count = rng.poisson(years * (0.1 + 0.4 * X[:, 0]))
    return (
        X,
        count * 100.0 * rng.gamma(2 * np.maximum(count, 1), 0.5 / np.maximum(count, 1)),
        count,
        years,
    )


X, AMOUNT, COUNT, YEARS = policies(12_000)
REVENUE = YEARS * np.exp(3 + X[:, 0]) * np.random.default_rng(1).gamma(10, 0.1, len(X))
KINDS = {
    "normal": (estimator("xgboost"), "normal", AMOUNT),
    "tweedie": (estimator("lightgbm", objective="tweedie"), "normal", AMOUNT),
    "zero-inflated": (estimator("lightgbm"), "zero_inflated_lognormal", AMOUNT),
    "poisson": (estimator("xgboost"), "poisson", COUNT),
    "negative binomial": (estimator("lightgbm"), "negative_binomial", COUNT),
    "gamma": (estimator("lightgbm"), "gamma", REVENUE),
    "lognormal": (estimator("xgboost"), "lognormal", REVENUE),
    "revenue": (estimator("lightgbm"), "normal", REVENUE),
}


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    config, family, y = KINDS[request.param]
    return SNGBMRegressor(config, distribution=family).fit(X, y, exposure=YEARS), y


def test_the_mean_is_proportional_and_right(case):
    model, y = case
    rate, rows = y.sum() / YEARS.sum(), X[:3_000]
    error = 4 * np.std(y - rate * YEARS) * np.sqrt(len(y)) / y.sum()
    for years in 0.05, 1, 3:
        for mean in (
            model.predict(rows, exposure=years),
            model.predict_dist(rows, exposure=years).mean(),
        ):
            assert mean.mean() == pytest.approx(years * rate, rel=max(error, 0.03))


def test_zeros_and_tails_in_each_fifth(case):
    model, y = case
    dist = model.predict_dist(X, exposure=YEARS)
    some, pit = dist.sf(0), dist.pit(y)
    for rows in np.array_split(np.argsort(YEARS), 5):
        if y is not REVENUE:
            truth = np.mean(1 - np.exp(-YEARS[rows] * (0.1 + 0.4 * X[rows, 0])))
            assert some[rows].mean() == pytest.approx(truth, abs=chance(len(rows), share=truth))
        assert np.mean(pit[rows] > 0.95) == pytest.approx(0.05, abs=chance(len(rows), share=0.05))


@pytest.mark.parametrize("kind", ["normal", "tweedie", "zero-inflated"])
def test_the_chance_of_a_claim_far_from_the_typical_exposure(kind):
    config, family, y = KINDS[kind]
    model = SNGBMRegressor(config, distribution=family).fit(X, y, exposure=YEARS)
    for years in 0.02, 0.05, 3, 10:
        truth = np.mean(1 - np.exp(-years * (0.1 + 0.4 * X[:2_000, 0])))
        some = model.predict_dist(X[:2_000], exposure=years).sf(0).mean()
        # Four standard errors of a share that rests on about 1,700 claims.
        assert some == pytest.approx(truth, rel=0.1)


def test_zeros_that_do_not_depend_on_it():
    y = REVENUE * (np.random.default_rng(2).random(len(X)) > 0.1)
    model = SNGBMRegressor(estimator("lightgbm")).fit(X, y, exposure=YEARS)
    for years in 0.02, 0.5, 3:
        closed = model.predict_dist(X[:2_000], exposure=years).mass(0).mean()
        assert closed == pytest.approx(0.1, abs=chance(len(X) / 5))


def test_the_file_and_the_explanation_keep_it(case, tmp_path):
    model, given = case[0], {"exposure": YEARS[:50]}
    expected = model.predict_quantiles(X[:50], [0.97], **given)[:, 0]
    model.save_model(tmp_path / "m.sngbm")
    np.testing.assert_array_equal(
        load_model(tmp_path / "m.sngbm").predict_dist(X[:50], **given).ppf(0.97), expected
    )
    parts = explain.quantile_contributions(model, X[:50], 0.97, **given)
    np.testing.assert_allclose(parts.sum(axis=1), expected, atol=1e-3)


def test_the_exports_take_it(case, tmp_path):
    model, levels, years = case[0], [0.5, 0.97], YEARS[:200].astype(np.float32)
    expected = (
        model.predict(X[:200], exposure=years),
        model.predict_quantiles(X[:200], levels, exposure=years),
    )
    export.to_folder(model, tmp_path, levels)
    export.to_onnx(model, tmp_path / "model.onnx", levels)
    feed = {"X": X[:200].astype(onnx_dtype(model)), "exposure": years.astype(float)}
    for found in (
        runpy.run_path(tmp_path / "predict.py")["predict"](X[:200], exposure=years),
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed),
    ):
        for values, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(values, wanted, rtol=2e-3, atol=1e-2)


def test_calibrate_follows_a_new_rate():
    model = SNGBMRegressor(estimator("xgboost")).fit(X, REVENUE, exposure=YEARS)
    rows, years = policies(3_000, 1)[::3]
    y = 1.5 * years * np.exp(3 + rows[:, 0]) * np.random.default_rng(2).gamma(10, 0.1, 3_000)
    dist = model.calibrate(rows[:2_000], y[:2_000], exposure=years[:2_000]).predict_dist(
        rows[2_000:], exposure=years[2_000:]
    )
    assert dist.mean().sum() == pytest.approx(y[2_000:].sum(), rel=0.05)
    assert covered_by_pit(dist, y[2_000:]) == pytest.approx(0.9, abs=chance(1_000, 2_000))


@pytest.mark.parametrize(
    "model", [SNGBMRegressor(estimator("xgboost")), DistributionEstimator(Ridge(), Ridge())]
)
def test_a_back_test_takes_it(model):
    rows = validation.backtest(model, X[:4_000], REVENUE[:4_000], cv=2, exposure=YEARS[:4_000])
    for part in rows[YEARS[:4_000] < 0.2], rows[YEARS[:4_000] > 0.8]:
        assert part["mean"].sum() == pytest.approx(part.y.sum(), rel=0.06)
        assert part.pit.between(0.05, 0.95).mean() == pytest.approx(
            0.9, abs=chance(len(part), 2_000)
        )


def test_a_log_offset_on_a_log_link_behaves_alike():
    model = SNGBMRegressor(estimator("xgboost", objective="reg:tweedie"))
    by_offset = model.fit(X, AMOUNT, base_margin=np.log(YEARS)).predict_dist(
        X[:2_000], base_margin=np.log(0.1)
    )
    given = model.fit(X, AMOUNT, exposure=YEARS).predict_dist(X[:2_000], exposure=0.1)
    assert by_offset.mean().mean() == pytest.approx(given.mean().mean(), rel=0.1)
    assert by_offset.sf(0).mean() == pytest.approx(given.sf(0).mean(), rel=0.2)


def test_a_missing_or_impossible_exposure_is_refused():
    model = SNGBMRegressor(estimator("xgboost", n_estimators=3))
    with pytest.raises(ValueError, match="3 row"):
        model.fit(X[:500], REVENUE[:500], exposure=np.r_[0, -1, np.nan, YEARS[3:500]])
    with pytest.raises(ValueError, match="fitted with an exposure"):
        model.fit(X[:500], REVENUE[:500], exposure=YEARS[:500]).predict(X[:5])
    with pytest.raises(ValueError, match="fitted without an exposure"):
        model.fit(X[:500], REVENUE[:500]).predict(X[:5], exposure=1)
