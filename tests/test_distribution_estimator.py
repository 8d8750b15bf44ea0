import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from support import TEST, TRAIN, covered, sample

from sngbm_plugins import DistributionEstimator, metrics

BOOSTING = HistGradientBoostingRegressor(max_iter=40, max_depth=3, learning_rate=0.2)


def test_a_constant_sigma_is_the_error_on_unseen_rows():
    model = DistributionEstimator(DecisionTreeRegressor(random_state=0), calibration=None)
    mean, std = model.fit(TRAIN.X, TRAIN.y).predict(TEST.X, return_std=True)
    assert np.ptp(std) == 0
    assert std[0] == pytest.approx(np.std(TEST.y - mean), rel=0.06)


def test_an_error_model_follows_sigma():
    constant, learnt = (
        DistributionEstimator(BOOSTING, errors).fit(TRAIN.X, TRAIN.y).predict_dist(TEST.X)
        for errors in (None, BOOSTING)
    )
    assert np.corrcoef(learnt.std(), TEST.sigma)[0, 1] > 0.85
    assert metrics.nll(TEST.y, learnt) < metrics.nll(TEST.y, constant) - 0.1
    assert covered(learnt, TEST.y) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("calibration", ["shape", None])
@pytest.mark.parametrize(
    "errors",
    [LinearRegression(), *(DummyRegressor(strategy="constant", constant=c) for c in (0, -5))],
)
def test_an_error_model_that_predicts_zero_or_less(errors, calibration):
    model = DistributionEstimator(BOOSTING, errors, calibration=calibration).fit(TRAIN.X, TRAIN.y)
    assert model.error_estimator_.predict(TEST.X).min() <= 0
    assert np.diff(model.predict_interval(TEST.X)).min() > 0.1
    assert covered(model.predict_dist(TEST.X), TEST.y) == pytest.approx(0.9, abs=0.03)


def test_groups_lognormal_and_calibrate():
    firm, newer = np.repeat(np.arange(800), 3), sample(2_000, seed=2)
    model = DistributionEstimator(KNeighborsRegressor(3), distribution="lognormal")
    model.fit(TRAIN.X[firm], np.exp(TRAIN.y[firm]), groups=firm)
    assert covered(model.predict_dist(TEST.X), np.exp(TEST.y)) == pytest.approx(0.9, abs=0.035)
    model.calibrate(newer.X, np.exp(2 * newer.y))
    assert covered(model.predict_dist(TEST.X), np.exp(2 * TEST.y)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("arguments", [{"cv": "off"}, {"distribution": "poisson"}])
def test_refusals(arguments):
    with pytest.raises(ValueError, match=r"off|poisson"):
        DistributionEstimator(BOOSTING, **arguments).fit(TRAIN.X, TRAIN.y)
