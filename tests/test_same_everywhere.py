"""Random configs, types and containers give one number in the package, a file and both exports.

Set SNGBM_SEEDS to search further.
"""

import os
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.frozen import FrozenEstimator
from support import by_onnx, estimator

from sngbm_plugins import SNGBMRegressor, export, families, load_model

LEVELS, ROWS = [0.02, 0.5, 0.9], 900
NUMBERS = {
    "float32": lambda u: u.astype(np.float32),
    "cents": lambda u: np.exp(3 * u).round(2),
    "dates": lambda u: 20_240_100 + np.floor(30 * u).astype(int),
    "tiny": lambda u: (u - 0.5) * 1e-20,
    "huge": lambda u: (u * 2.0**55).astype(np.int64),
    "zeros": lambda u: np.maximum(np.floor(6 * u) - 2, 0),
    "nullable": lambda u: pd.array(np.floor(9 * u) - 1, "Int16"),
    "flag": lambda u: pd.array(u > 0.7, "boolean"),
}
CATEGORIES = {
    "text": ["b", "None", "007", "nan", "a b", "7.5"],
    "accents": ["Zürich", "Bern", "東京", "Genève"],
    "integers": [30, 0, -5, 10, 20],
    "many": [f"c{i}" for i in range(70)],
}
FAMILIES = "normal normal lognormal zero_inflated_lognormal gamma poisson negative_binomial laplace"
OPTIONS = {
    "xgboost": [
        *({"missing": 0}, {"missing": -1}, {"monotone_constraints": (1, 0, 0, 0)}),
        *({"max_cat_to_onehot": 9}, {"num_parallel_tree": 2, "subsample": 0.7}, {"gamma": 1}),
        *({"booster": "dart", "rate_drop": 0.3}, {"objective": "reg:absoluteerror"}),
        *({"grow_policy": "lossguide", "max_leaves": 7}, {"tree_method": "approx", "gamma": 2}),
    ],
    "lightgbm": [
        *({"use_missing": False}, {"monotone_constraints": [1, 0, 0, 0]}, {"max_bin": 1_000}),
        *({"max_cat_to_onehot": 9}, {"boosting_type": "dart"}, {"objective": "huber"}),
        *({"extra_trees": True}, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
    ],
}


def table(rng):
    """Its last third has blanks, infinities and categories that the rest lacks."""
    u, X = rng.uniform(size=(4, ROWS)), pd.DataFrame(index=range(ROWS))
    is_new = np.arange(ROWS) >= 2 * ROWS // 3
    for i in range(4):
        blank = rng.random(ROWS) < np.where(is_new, 0.1, rng.choice([0, 0.01, 0.2]))
        if i >= 2 and rng.random() < 0.7:
            listed = CATEGORIES[rng.choice(list(CATEGORIES))]
            codes = np.where(blank, -1, u[i] * (len(listed) - 1 + is_new)).astype(int)
            X[f"x {i}"] = pd.Categorical.from_codes(codes, listed, ordered=rng.random() < 0.2)
        else:
            values = pd.Series(NUMBERS[rng.choice(list(NUMBERS))](u[i] * (1 + is_new / 3)))
            X[f"x {i}"] = values.mask(blank) if values.dtype != np.int64 else values
            if values.dtype.kind == "f":
                X.loc[[ROWS - 1, ROWS - 2], f"x {i}"] = np.inf, -np.inf
    mu = 1 + u[0] + np.sin(9 * u[1]) / 2 + np.sin(20 * u[2]) / 2 + u[3] * u[0]
    return X, {"mu": mu, "psi": u[1] - 1.5, "zero": -3 * u[2]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(int(os.environ.get("SNGBM_SEEDS", 16))))
def test_every_way_to_serve_gives_the_same_numbers(backend, seed, tmp_path):
    rng = np.random.default_rng([seed, backend == "xgboost"])
    (X, raw), family = table(rng), rng.choice(FAMILIES.split())
    target = "zero_inflated_lognormal" if family == "normal" and rng.random() < 0.5 else family
    y, years = families.as_family(target).distribution(raw).rvs(random_state=rng), None
    config = estimator(backend, n_estimators=12, max_depth=4, **rng.choice(OPTIONS[backend]))
    old, new = slice(0, 2 * ROWS // 3), X[2 * ROWS // 3 :]
    if rng.random() < 0.3:
        config.set_params(**{"enable_categorical": True} if backend == "xgboost" else {})
        config, old = FrozenEstimator(config.fit(X[:300], y[:300])), slice(300, old.stop)
    elif rng.random() < 0.3:
        years = rng.uniform(0.2, 2, ROWS)
    model = SNGBMRegressor(config, distribution=family)
    model.fit(X[old], y[old], exposure=None if years is None else years[old])
    given = {} if years is None else {"exposure": years[-len(new) :]}
    expected = model.predict(new, **given), model.predict_quantiles(new, LEVELS, **given)
    assert np.isfinite(expected[1]).all()
    if isinstance(config, FrozenEstimator):
        np.testing.assert_array_equal(expected[0], config.predict(new))

    model.save_model(tmp_path / "model")
    export.to_folder(model, tmp_path / "folder", LEVELS)
    loaded, script = load_model(tmp_path / "model"), runpy.run_path(tmp_path / "folder/predict.py")
    arrow = pa.Table.from_pandas(new, preserve_index=False)
    plain = pa.table({name: pa.array(values) for name, values in arrow.to_pydict().items()})
    served = [by_onnx(loaded, new, tmp_path, LEVELS, **given)]
    for rows in new, new.iloc[:, ::-1], arrow, plain, pl.from_arrow(plain):
        np.testing.assert_array_equal(loaded.predict_quantiles(rows, LEVELS, **given), expected[1])
        served.append(script["predict"](rows, **given))
    served.append(script["predict"](arrow.to_pydict(), **given))
    for outputs in served:
        for found, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4 * y.std())
