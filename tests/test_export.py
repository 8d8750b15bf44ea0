"""Native boosters, importance and SHAP values."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shap
import xgboost as xgb
from support import TEST, TRAIN, estimator, native

from sngbm_plugins import SNGBMRegressor, explain

SERVE = """
import sys, numpy, pandas
backend, folder = sys.argv[1:]
library = __import__(backend)
X = pandas.read_pickle(f"{folder}/X.pkl")
rows = library.DMatrix(X, enable_categorical=True) if backend == "xgboost" else X
for case in range(3):
    for name in ("mu", "psi"):
        booster = library.Booster(model_file=f"{folder}/{name}{case}.json")
        numpy.save(f"{folder}/{name}{case}.npy", booster.predict(rows))
assert "sngbm_plugins" not in sys.modules
"""


def frame(rows):
    X = pd.DataFrame(rows.X.copy(), columns=["a", "b b", "c", "d", "e"])
    kinds = np.array(["z", "m", "b", "k", "y", "c"])[((rows.X[:, 1] + 1) * 3).astype(int)]
    X["b b"] = pd.Categorical(kinds, ["z", "never", "m", "y", "b", "k", "c"])
    X["c"] = pd.Categorical((rows.X[:, 2] * 4).astype(np.int32))
    X.loc[::17, ["a", "b b"]] = np.nan
    return X


def test_boosters_serve_alone(backend, tmp_path):
    X, X_new, expected = frame(TRAIN), frame(TEST), []
    X_new.loc[::5, "b b"] = "never"
    X_new.to_pickle(tmp_path / "X.pkl")
    targets = [TRAIN.y, TRAIN.y + 1e6, TRAIN.y * 1e-6]
    for case, y in enumerate(targets):
        model = SNGBMRegressor(estimator(backend, n_estimators=60)).fit(X, y)
        expected.append(model.predict_dist(X_new).params)
        for name in ("mu", "psi"):
            model.get_booster(name).save_model(tmp_path / f"{name}{case}.json")
    subprocess.run([sys.executable, "-c", SERVE, backend, tmp_path], check=True)
    for case, (y, params) in enumerate(zip(targets, expected, strict=True)):
        for name, tolerance in (("mu", 1e-4 * y.std()), ("psi", 1e-4)):
            served = np.load(tmp_path / f"{name}{case}.npy")
            np.testing.assert_allclose(served, params[name], atol=tolerance, rtol=2**-23)


@pytest.mark.skipif(xgb.__version__.startswith("3.0"), reason="XGBoost 3.0 cannot recode a frame")
def test_boosters_read_categories_in_any_order(backend):
    X = frame(TRAIN)
    model = SNGBMRegressor(estimator(backend), cv=2).fit(X, TRAIN.y)
    X["b b"] = X["b b"].cat.set_categories(list("bckmyz"))
    served = native(model.get_booster("mu"), X)
    np.testing.assert_allclose(served, model.predict(X), atol=1e-4)


def test_the_first_trees_are_the_model_after_as_many_rounds(backend):
    long, short = (
        SNGBMRegressor(estimator(backend, n_estimators=rounds), cv="off", calibration=None).fit(
            TRAIN.X, TRAIN.y + 100
        )
        for rounds in (20, 8)
    )
    booster, first = (
        long.get_booster("mu"),
        {"iteration_range": (0, 8)} if backend == "xgboost" else {"num_iteration": 8},
    )
    served = booster.predict(xgb.DMatrix(TEST.X) if backend == "xgboost" else TEST.X, **first)
    np.testing.assert_allclose(served, short.predict(TEST.X), atol=1e-3)


def test_a_boosters_codes_are_positions_in_categories(backend):
    X = frame(TRAIN)
    model, codes = SNGBMRegressor(estimator(backend)).fit(X, TRAIN.y), X.copy()
    for name, listed in model.categories_.items():
        codes[name] = X[name].cat.set_categories(listed).cat.codes.where(X[name].notna())
    booster = model.get_booster("mu")
    served = (
        booster.inplace_predict(codes.to_numpy(), validate_features=False)
        if backend == "xgboost"
        else booster.predict(codes.to_numpy())
    )
    np.testing.assert_allclose(served, model.predict_dist(X).params["mu"], atol=1e-4)


def test_an_offset_adds_to_the_booster():
    offset = 10 * TRAIN.X[:, 4]
    model = SNGBMRegressor(estimator("xgboost")).fit(
        TRAIN.X, TRAIN.y + 7 + offset, base_margin=offset
    )
    served = native(model.get_booster("mu"), TRAIN.X, base_margin=offset)
    np.testing.assert_allclose(served, model.predict(TRAIN.X, base_margin=offset), atol=1e-4)


def test_a_booster_with_no_splits_still_serves(backend):
    model = SNGBMRegressor(estimator(backend, n_estimators=1)).fit(TRAIN.X, TRAIN.y)
    served = native(model.get_booster("psi"), TEST.X)
    np.testing.assert_allclose(served, model.predict_dist(TEST.X).params["psi"], atol=1e-6)
    assert not model.feature_importance("psi", "weight").any()
    np.testing.assert_allclose(
        explain.contributions(model, TEST.X, "psi").sum(axis=1), served, atol=1e-6
    )


@pytest.mark.parametrize("name", ["mu", "psi"])
def test_importance_is_the_boosters_own(backend, fitted, name):
    booster = fitted.get_booster(name)
    if backend == "xgboost":
        weight, gain = (
            [booster.get_score(importance_type=kind).get(f"f{i}", 0) for i in range(5)]
            for kind in ("weight", "gain")
        )
    else:
        weight = booster.feature_importance("split")
        gain = booster.feature_importance("gain") / np.maximum(weight, 1)
    np.testing.assert_array_equal(fitted.feature_importance(name, "weight"), weight)
    np.testing.assert_allclose(fitted.feature_importance(name, "gain"), gain, rtol=1e-4)


@pytest.mark.parametrize("name", ["mu", "psi"])
def test_shap_values_add_up_and_agree_with_shap(fitted, name):
    X = TEST.X[:200]
    table = explain.contributions(fitted, X, name)
    assert table.columns[-1] == "bias"
    np.testing.assert_allclose(table.sum(axis=1), fitted.predict_dist(X).params[name], atol=1e-4)
    explainer = shap.TreeExplainer(fitted.get_booster(name))
    np.testing.assert_allclose(explainer.shap_values(X), table.iloc[:, :-1], atol=1e-4)


def test_shap_values_with_categories_and_offsets(backend):
    X, offset = frame(TRAIN), {"psi": TRAIN.X[:, 4] / 10}
    model = SNGBMRegressor(estimator(backend), cv=2).fit(X, TRAIN.y, base_margin=offset)
    table = explain.contributions(model, X, "psi", base_margin=offset)
    assert list(table.columns) == [*X.columns, "bias"]
    expected = model.predict_dist(X, base_margin=offset).params["psi"]
    np.testing.assert_allclose(table.sum(axis=1), expected, atol=1e-4)


def test_unknown_names_are_refused(fitted):
    with pytest.raises(ValueError, match="no parameter 'sigma'"):
        fitted.get_booster("sigma")
    with pytest.raises(ValueError, match="kind must be"):
        fitted.feature_importance("mu", "cover")
