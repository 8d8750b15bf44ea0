"""An overfitted mu must not spoil the tails, the segments or the total of the distribution."""

import numpy as np
import pandas as pd
import pytest
from known_targets import features
from support import by_onnx, chance, default_config

from sngbm_plugins import SNGBMRegressor, load_model


def gross_errors(rows, rng):
    """2% of the rows have 60 times the spread."""
    X = rng.random((rows, 4))
    noise = rng.standard_normal(rows) * np.where(rng.random(rows) < 0.02, 60, 1)
    return X, 5 * X[:, 0] + 2 * np.sin(4 * X[:, 2]) + (0.5 + X[:, 1]) * noise


def skewed(rows, rng):
    X = features(rows, rng)
    return X, np.exp(3 + 3 * X[:, 0] + X[:, 1]) * rng.lognormal(-0.5, 1, rows)


def test_rare_gross_errors_get_far_tails_as_good_as_one_shapes(backend):
    # One shape is the true model here, so the whole model's terms can only do harm.
    rng, levels, losses = np.random.default_rng(0), np.array([0.001, 0.999]), []
    for _ in range(4):
        (X, y), (X_new, y_new) = gross_errors(5_000, rng), gross_errors(10_000, rng)
        for mode in ("auto", "shape"):
            model = SNGBMRegressor(default_config(backend), calibration=mode).fit(X, y)
            errors = y_new[:, None] - model.predict_quantiles(X_new, levels)
            losses.append(np.maximum(levels * errors, (levels - 1) * errors).mean())
    whole, one_shape = np.reshape(losses, (-1, 2)).mean(axis=0)
    assert whole < 1.15 * one_shape


def test_monotone_quantiles_hold_for_small_and_large_rows(backend):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = skewed(4_000, rng), skewed(10_000, rng)
    config = default_config(backend).set_params(monotone_constraints=(1, 0, 0, 0))
    model = SNGBMRegressor(config, calibration="monotone").fit(X, y)
    pit = model.predict_dist(X_new).pit(y_new)
    for rows in np.array_split(np.argsort(model.predict(X_new)), 5):
        for beyond in (pit[rows] < 0.05, pit[rows] > 0.95):
            assert beyond.mean() == pytest.approx(0.05, abs=chance(800, 2_000, share=0.05))
    growing = np.repeat(X_new[:1], 200, axis=0)
    growing[:, 0] = np.linspace(0, 1, 200)
    quantiles = model.predict_quantiles(growing, [0.01, 0.5, 0.99])
    assert np.diff(quantiles, axis=0).min() > -1e-9


@pytest.mark.parametrize("mode", ["shape", "scale"])
@pytest.mark.parametrize("most_sigma", [None, 1.7])
def test_one_shape_on_logs_has_the_right_total_and_tails(backend, mode, most_sigma):
    rng, totals, beyond = np.random.default_rng(0), [], []

    def draw(rows):
        X = rng.random((rows, 5))
        sigma = 1.5 if most_sigma is None else 0.3 + (most_sigma - 0.3) * X[:, 1]
        return X, np.exp(3 + 2 * X[:, 0]) * rng.lognormal(-(sigma**2) / 2, sigma, rows)

    for _ in range(4):
        (X, y), (X_new, y_new) = draw(600), draw(3_000)
        model = SNGBMRegressor(default_config(backend), distribution="lognormal", calibration=mode)
        totals.append(model.fit(X, y).predict(X_new).mean() / y.mean())
        beyond.append(np.mean(model.predict_dist(X_new).pit(y_new) > 0.95))
    # Against the training rows' total, whose chance the model shares.
    assert np.mean(totals) == pytest.approx(1, abs=0.15)
    assert np.mean(beyond) == pytest.approx(0.05, abs=chance(2_400, 12_000, share=0.05))


@pytest.mark.parametrize(("draw", "mode"), [(gross_errors, "auto"), (skewed, "monotone")])
def test_a_location_follows_a_drift_and_is_saved_and_exported(backend, draw, mode, tmp_path):
    rng = np.random.default_rng(0)
    (X, y), (X_later, y_later), (X_new, y_new) = (draw(3_000, rng) for _ in range(3))
    model = SNGBMRegressor(default_config(backend), calibration=mode).fit(X, y)
    shift = np.median(np.abs(y))
    model.calibrate(X_later, y_later + shift)
    assert model.model_.calibration.location is not None
    expected = model.predict_quantiles(X_new, [0.05, 0.5])
    assert np.mean(y_new + shift < expected[:, 1]) == pytest.approx(
        0.5, abs=chance(3_000, 3_000, share=0.5)
    )

    model.save_model(tmp_path / "model")
    loaded = load_model(tmp_path / "model").predict_quantiles(X_new, [0.05, 0.5])
    np.testing.assert_array_equal(loaded, expected)
    served = by_onnx(model, pd.DataFrame(X_new), tmp_path, [0.05, 0.5])[1]
    np.testing.assert_allclose(served, expected, atol=1e-4 * y.std())
