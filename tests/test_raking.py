"""A sample of unseen rows stands for all rows, however long the tail."""

import numpy as np
import pytest
from known_targets import features
from sklearn.linear_model import LinearRegression
from support import estimator

from sngbm_plugins import DistributionEstimator, SNGBMRegressor
from sngbm_plugins._collective import ALONE
from sngbm_plugins._data.raking import raked
from sngbm_plugins._data.targets import Targets


def claims(rows, rng):
    """Mostly none, and else a fixed sum or an amount with a long tail."""
    X, size = features(rows, rng), np.where(rng.random(rows) < 0.2, 400, rng.lognormal(5, 2, rows))
    return X, (rng.random(rows) < 0.05 + 0.2 * X[:, 0]) * size


@pytest.mark.parametrize("seed", range(5))
def test_the_samples_weighted_mean_is_that_of_the_rows_it_was_drawn_from(seed):
    rng = np.random.default_rng(seed)
    y, weight = claims(20_000, rng)[1], rng.gamma(3, 1, 20_000)
    drawn_from = np.arange(len(y)) < 15_000
    sample = raked(Targets(y, weight), np.arange(0, 15_000, 10), drawn_from, ALONE)
    wanted = np.average(y, weights=weight * drawn_from)
    assert np.average(sample.y, weights=sample.weight) == pytest.approx(wanted, rel=1e-3)


def test_all_rows_keep_their_weights():
    y, weight = np.random.default_rng(0).gamma(1, 1, (2, 100))
    found = raked(Targets(y, weight), np.arange(100), weight > 0, ALONE)
    np.testing.assert_array_equal(found.weight, weight)


def test_a_faulty_record_outside_the_sample_tilts_nothing():
    y = np.random.default_rng(0).normal(size=5_000)
    y[-1] = 1e4
    sample = raked(Targets(y, np.ones(len(y))), np.arange(1_000), y < np.inf, ALONE)
    assert np.average(sample.y, weights=sample.weight) == pytest.approx(y[:-1].mean(), abs=0.002)


@pytest.mark.parametrize("way", ["normal", "zero_inflated_lognormal", "exposure", "linear"])
def test_a_held_out_share_does_not_decide_the_total(way):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, y = claims(30_000, rng)
        years = {"exposure": rng.uniform(0.5, 1, len(y))} if way == "exposure" else {}
        model = SNGBMRegressor(estimator("lightgbm"), cv=0.1)
        if way == "linear":
            model = DistributionEstimator(LinearRegression(), cv=0.1)
        elif way != "exposure":
            model.set_params(distribution=way)
        total = model.fit(X, y, **years).predict_dist(X, **years).mean().sum()
        # The held-out rows' own total has a standard error of about 35%.
        assert total == pytest.approx(y.sum(), rel=0.1)
