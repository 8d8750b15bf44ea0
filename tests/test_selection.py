import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from support import TRAIN, estimator

from sngbm_plugins import SNGBMRegressor, explain
from sngbm_plugins.selection import UncertaintySelector

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(-1, 1, (5_000, 8)), columns=[*"abcd", "spread", *"xyz"])
MEAN, NOISE = 3 * X.a + 2 * X.b + X.c + 0.5 * X.d, rng.standard_normal(5_000)
Y = MEAN + 0.4 * np.exp(X.spread) * NOISE


def test_a_feature_that_drives_only_sigma(backend):
    model = SNGBMRegressor(estimator(backend))
    table = explain.importance(model.fit(X, Y))
    assert table.variance_importance.idxmax() == "spread"
    assert list(table.index[:4]) == list("abcd") and table.mean_importance["spread"] < 0.02
    assert "spread" in UncertaintySelector(model, n_features=4).fit(X, Y).get_feature_names_out()
    by_mean = SelectFromModel(model, max_features=4, threshold=-np.inf).fit(X, Y)
    assert list(by_mean.get_feature_names_out()) == list("abcd")


def test_a_constant_sigma_displaces_no_real_feature(backend):
    selector = UncertaintySelector(SNGBMRegressor(estimator(backend))).fit(X, MEAN + NOISE / 2)
    assert list(selector.get_feature_names_out()) == list("abcd")


def test_text_columns_pass_through_a_pipeline():
    frame = X.assign(a=np.where(X.a > 0, "high", "low"))
    model = SNGBMRegressor(estimator("xgboost"), cv=2)
    pipeline = make_pipeline(UncertaintySelector(model, 3), model).fit(frame, Y)
    assert pipeline[-1].categories_ == {"a": ["high", "low"]}
    assert pipeline.score(frame[frame.columns[::-1]], Y) > 0.6


@pytest.mark.parametrize("count", [0, 6, 1.5, "two"])
def test_a_bad_count(count):
    with pytest.raises(ValueError, match="n_features"):
        UncertaintySelector(SNGBMRegressor(estimator("xgboost")), count).fit(TRAIN.X, TRAIN.y)
