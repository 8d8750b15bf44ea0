"""Inside skpro, sktime and mlforecast, and beside MLflow's autolog."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from skpro.metrics import CRPS
from skpro.utils import check_estimator
from sktime.forecasting.compose import make_reduction
from support import ROOT, TEST, TRAIN, chance, estimator, run_page

from sngbm_plugins import SNGBMRegressor, metrics
from sngbm_plugins.skpro import SkproRegressor


def test_skpros_own_checks():
    results = check_estimator(SkproRegressor, raise_exceptions=True, verbose=False)
    assert len(results) > 20


def test_skpro_gets_our_distribution():
    X, new = (
        pd.DataFrame(rows.X, np.arange(len(rows.X)) + 5).add_prefix("x") for rows in (TRAIN, TEST)
    )
    y, outcome = (
        pd.DataFrame({"y": np.maximum(r.y, 0)}, f.index) for r, f in ((TRAIN, X), (TEST, new))
    )
    model = SNGBMRegressor(estimator("lightgbm"))
    adapter, dist = SkproRegressor(model).fit(X, y), model.fit(X, y.y).predict_dist(new)
    theirs = adapter.predict_proba(new)
    assert np.array_equal(adapter.predict(new).y, model.predict(new))
    np.testing.assert_allclose(adapter.predict_interval(new, 0.8), model.predict_interval(new, 0.8))
    np.testing.assert_allclose(adapter.predict_var(new).y, dist.var())
    assert CRPS()(outcome, theirs) == pytest.approx(metrics.crps(outcome.y, dist))
    assert np.array_equal(theirs.cdf(outcome[::-7]).y, dist.cdf(outcome.y)[::-7])
    assert theirs.iat[3, 0].ppf(0.9) == dist.ppf(0.9)[3] and theirs.sample(2).shape == (10_000, 1)


def test_sktimes_reduction_gives_our_quantiles():
    rng, series = np.random.default_rng(0), np.zeros(2_000)
    for t in range(1, 2_000):
        series[t] = 0.8 * series[t - 1] + rng.normal()
    adapter = SkproRegressor(SNGBMRegressor(estimator("lightgbm")))
    forecaster = make_reduction(adapter, strategy="direct", window_length=2)
    series[-1] = 0
    quantiles = forecaster.fit(pd.Series(series), fh=[1, 8]).predict_quantiles(alpha=[0.05, 0.95])
    deviations = np.sqrt((1 - 0.64 ** np.array([1, 8])) / 0.36)
    np.testing.assert_allclose(np.diff(quantiles).ravel(), 3.29 * deviations, rtol=0.15)


def test_the_mlforecast_recipe():
    pytest.importorskip("mlforecast", reason="it needs pandas 2; `make test-mlforecast` runs this")
    names = run_page(ROOT / "docs" / "tools.md", "<!-- mlforecast -->")
    table = names["table"].merge(names["later"], on=["unique_id", "ds"])
    for _, rows in table.groupby("ds"):
        assert rows.y.between(rows.low, rows.high).mean() == pytest.approx(
            0.9, abs=chance(len(rows), 300)
        )


AUTOLOG = """
import lightgbm, mlflow, numpy, pandas, xgboost
from sngbm_plugins import SNGBMRegressor, train

mlflow.set_tracking_uri("sqlite:///runs.db")
for flavor in mlflow.xgboost, mlflow.lightgbm:
    flavor.autolog(log_models=False, log_datasets=False, silent=True)
X = pandas.DataFrame({"x": numpy.arange(300.0), "kind": ["a", "b"] * 150})
y = numpy.random.default_rng(0).gamma(2, size=300)
for config, own in (xgboost.XGBRegressor, "reg:gamma"), (lightgbm.LGBMRegressor, "gamma"):
    for params in {}, {"objective": own}:
        SNGBMRegressor(config(n_estimators=3, **params), cv=2).fit(X, y).get_booster("psi")
train({"objective": "gamma"}, lightgbm.Dataset(X[["x"]], y), 3, cv=2)
train({"objective": "reg:gamma"}, xgboost.DMatrix(X[["x"]], y), 3, cv=2)
assert len(mlflow.search_runs()) == 0
xgboost.train({}, xgboost.DMatrix(X[["x"]], y), 3)
assert len(mlflow.search_runs()) == 1
"""


def test_mlflows_autolog_records_the_users_fits_and_not_ours(tmp_path):
    subprocess.run([sys.executable, "-c", AUTOLOG], cwd=tmp_path, check=True)
