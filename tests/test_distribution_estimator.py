import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from support import TEST, TRAIN, chance, covered, sample

from sngbm_plugins import DistributionEstimator, SNGBMRegressor, metrics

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


def as_held(X, form):
    """The rows in some form, and a regressor for it that memorises them."""
    tree = DecisionTreeRegressor(random_state=0)
    if form in ("array", "sparse"):
        return sparse.csr_array(X) if form == "sparse" else X, tree
    frame = pd.DataFrame(X).add_prefix("x").assign(note=[f"row {x:.6f}" for x in X[:, 0]])
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), tags=[["a", "b"]] * len(X))
    numbers = FunctionTransformer(lambda rows: rows[list(frame)[: X.shape[1]]].to_numpy())
    return pl.from_pandas(frame) if form == "polars" else frame, make_pipeline(numbers, tree)


@pytest.mark.parametrize("cv", ["auto", KFold(5)])
@pytest.mark.parametrize("form", ["array", "sparse", "pandas", "polars"])
def test_copies_of_a_row_stay_on_one_side(form, cv):
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(1_500), 2))
    X, tree = as_held(TRAIN.X[rows], form)
    model = DistributionEstimator(tree, cv=cv).fit(X, TRAIN.y[rows])
    dist = model.predict_dist(as_held(TEST.X, form)[0])
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=chance(1_500, len(TEST.y)))


def test_splits_with_nothing_but_copies_to_train_on_are_named():
    X, y = np.tile(TRAIN.X, (2, 1)), np.tile(TRAIN.y, 2)
    with pytest.warns(UserWarning, match="only on copies"):
        DistributionEstimator(LinearRegression(), cv=KFold(2)).fit(X, y)
    with pytest.raises(ValueError, match="only on copies"):
        SNGBMRegressor(cv=KFold(2)).fit(X, y)


def test_the_features_may_be_texts():
    rng = np.random.default_rng(0)
    counts = rng.integers(5, size=4_000)
    texts, y = [f"order {i} " + "late " * n for i, n in enumerate(counts)], rng.normal(counts)
    words = make_pipeline(CountVectorizer(vocabulary=["late"]), LinearRegression())
    model = DistributionEstimator(words).fit(texts[:2_000], y[:2_000])
    dist = model.predict_dist(texts[2_000:])
    assert covered(dist, y[2_000:]) == pytest.approx(0.9, abs=chance(2_000, 2_000))


@pytest.mark.parametrize("form", ["array", "sparse", "pandas", "polars"])
def test_calibrate_refuses_the_training_rows_and_takes_new_ones(form):
    X, tree = as_held(TRAIN.X, form)
    model = DistributionEstimator(tree).fit(X, TRAIN.y)
    with pytest.raises(ValueError, match="was trained on about"):
        model.calibrate(as_held(TRAIN.X[:1_000], form)[0], TRAIN.y[:1_000])
    new = as_held(TEST.X, form)[0]
    dist = model.calibrate(new, TEST.y).predict_dist(new)
    assert covered(dist, TEST.y) == pytest.approx(0.9, abs=chance(len(TRAIN.y), len(TEST.y)))
