"""Properties that hold for any target, checked on seeded random cases."""

import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, estimator, sample

from sngbm_plugins import SNGBMRegressor, load_model

LEVELS = np.array([1e-6, 0.01, 0.3, 0.5, 0.5001, 0.9, 1 - 1e-6])


@st.composite
def cases(draw):
    rows = sample(draw(st.integers(30, 400)), draw(st.integers(0, 999)))
    tail = draw(st.floats(1, 2.5))
    errors = (rows.y - rows.mu) * np.abs(rows.y - rows.mu) ** (tail - 1)
    distribution = draw(st.sampled_from(["normal", "lognormal"]))
    y = rows.mu + errors if distribution == "normal" else np.exp((rows.mu + errors) / 5)
    config = estimator(draw(st.sampled_from(["xgboost", "lightgbm"])), n_estimators=8, n_jobs=1)
    return SNGBMRegressor(config, distribution=distribution, cv=3), rows.X, y


@settings(max_examples=20)
@given(cases(), st.floats(-9, 9))
def test_rescaling_y_rescales_the_answer(case, exponent):
    model, X, y = case
    expected = model.fit(X, y).predict_quantiles(X, LEVELS[1:-1])
    scaled = model.fit(X, y * 10**exponent).predict_quantiles(X, LEVELS[1:-1])
    np.testing.assert_allclose(scaled / 10**exponent, expected, rtol=2e-3, atol=2e-3 * y.std())


@settings(max_examples=25)
@given(cases())
def test_quantiles_rise_and_cdf_inverts_them(case):
    model, X, y = case
    dist, quantiles = model.fit(X, y).predict_dist(X), model.predict_quantiles(X, LEVELS)
    assert np.all(np.diff(quantiles) > 0)
    np.testing.assert_allclose(dist.cdf(quantiles.T), np.tile(LEVELS, (len(X), 1)).T, rtol=1e-6)
    np.testing.assert_array_equal(model.predict_interval(X, 0.5).T, dist.ppf([[0.25], [0.75]]))


@settings(max_examples=15)
@given(case=cases())
def test_export_and_save_round_trip(case, tmp_path_factory):
    model, X, y = case
    path = tmp_path_factory.mktemp("models") / "model"
    model.fit(X, y).save_model(path)
    dist, loaded = model.predict_dist(X), load_model(path)
    assert_same(loaded.predict_dist(X), dist)
    for name, expected in dist.params.items():
        booster = loaded.get_booster(name)
        rows = xgb.DMatrix(X) if isinstance(booster, xgb.Booster) else X
        assert booster.predict(rows) == pytest.approx(expected, abs=1e-4 * max(y.std(), 1))
