"""The promises on real data. benchmarks/ has the full runs."""

import data
import drop_in
import likelihoods
import numpy as np
import pytest
import revenue_forecast
import totals
import xgboost
from support import default_config, estimator, needs_data

from sngbm_plugins import SNGBMRegressor

pytestmark = needs_data


@pytest.mark.parametrize(
    ("name", "splits", "slack"), [("concrete", 6, 0.02), ("concrete", 20, 0.02), ("power", 2, 0)]
)
def test_the_papers_config_is_a_drop_in(backend, name, splits, slack, request):
    if (backend, splits) == ("xgboost", 6) and xgboost.__version__.startswith("3.5"):
        request.applymarker(pytest.mark.xfail(reason="50% intervals cover 57.4%", strict=False))
    result = drop_in.measure(name, backend, splits)
    assert result["90% covers"] == pytest.approx(0.9, abs=0.03 + slack)
    assert result["50% covers"] == pytest.approx(0.5, abs=0.05 + slack)
    assert result["RMSE / plain"] <= 1.02


def test_the_texas_task(capsys):
    revenue_forecast.main([str(data.FOLDER / "texas_venues_monthly.parquet"), "--paper"])
    printed = capsys.readouterr().out

    def score(name):
        return float(printed.split(name)[1].split()[0])

    assert "60,685 rows" in printed and score("NLL of ln y") <= -0.345
    assert score("50% interval covers") == pytest.approx(0.5, abs=0.03)
    assert score("90% interval covers") == pytest.approx(0.9, abs=0.03)
    assert 0.005 <= score("below the 1% quantile") <= 0.015
    assert score("predicted / actual revenue") == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("family", ["lognormal", "zero_inflated_lognormal"])
def test_next_months_texas_total(backend, family):
    X, y, X_test, y_test = data.texas_lags(8_000, keep_zeros=family != "lognormal")
    model = SNGBMRegressor(default_config(backend), distribution=family).fit(X, y)
    assert model.predict(X_test).sum() == pytest.approx(y_test.sum(), rel=0.05)


def test_the_chance_of_no_claim():
    X, y, X_test, y_test = next(data.splits("fremtpl2", 1))
    chance, _ = likelihoods.our_zeros(X, y, X_test, y_test)
    for table in likelihoods.zero_tables(chance, X_test, y_test):
        assert np.abs(table.z).max() < 3


def test_the_negative_binomial_beats_the_poisson_on_bikes():
    with pytest.warns(UserWarning, match="negative_binomial"):
        nll = dict(likelihoods.our_counts(*next(data.splits("bike_hourly", 1))))
    assert nll["negative_binomial"] < nll["poisson"] - 0.5


@pytest.mark.filterwarnings("ignore:.*were clipped")
@pytest.mark.parametrize("family", ["normal", "zero_inflated_lognormal"])
def test_claims_in_each_fifth_by_exposure(family):
    table = totals.by_exposure(estimator("lightgbm"), family, rows=140_000)
    assert table[["chance z", "mean z"]].abs().max(axis=None) < 3.3
