"""The promises on real data. benchmarks/ has the full runs."""

import data
import drop_in
import likelihoods
import numpy as np
import pytest
import revenue_forecast
from support import needs_data

from sngbm_plugins import SNGBMRegressor, metrics

pytestmark = needs_data


@pytest.mark.parametrize(("name", "splits", "slack"), [("concrete", 6, 0.02), ("power", 2, 0)])
def test_the_papers_config_is_a_drop_in(backend, name, splits, slack):
    result = drop_in.measure(name, backend, splits)
    assert result["90% covers"] == pytest.approx(0.9, abs=0.03 + slack)
    assert result["50% covers"] == pytest.approx(0.5, abs=0.05 + slack)
    assert result["RMSE / plain"] <= 1.02


def test_the_texas_task():
    train, test = data.texas()
    assert (len(train), len(test)) == (121_928, 60_685)
    model = SNGBMRegressor(distribution="lognormal").fit(train.X, train.y, groups=train.entity)
    dist = model.predict_dist(test.X)
    scores = revenue_forecast.scores(test.y, dist)
    assert scores["NLL of ln y"] <= -0.28
    assert scores["50% interval covers"] == pytest.approx(0.5, abs=0.03)
    assert scores["90% interval covers"] == pytest.approx(0.9, abs=0.03)
    assert 0.005 <= scores["below the 1% quantile"] <= 0.015
    assert scores["predicted / actual revenue"] == pytest.approx(1, abs=0.05)
    assert dist.rvs(50, random_state=0).mean() == pytest.approx(dist.mean().mean(), rel=0.01)
    assert metrics.accuracy_by_uncertainty(test.y, dist).accuracy.is_monotonic_decreasing


def test_the_chance_of_no_claim():
    X, y, X_test, y_test = next(data.splits("fremtpl2", 1))
    chance, _ = likelihoods.our_zeros(X, y, X_test, y_test)
    for table in likelihoods.zero_tables(chance, X_test, y_test):
        assert np.abs(table.z).max() < 3


def test_the_negative_binomial_beats_the_poisson_on_bikes():
    with pytest.warns(UserWarning, match="negative_binomial"):
        nll = dict(likelihoods.our_counts(*next(data.splits("bike_hourly", 1))))
    assert nll["negative_binomial"] < nll["poisson"] - 0.5
