"""`write FOLDER` saves and exports models, and `read FOLDER` checks them under other versions."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb
from lightgbm import LGBMRegressor
from sklearn.frozen import FrozenEstimator

from sngbm_plugins import SNGBMRegressor, export, load_model

LEVELS = [0.05, 0.95]
rng = np.random.default_rng(0)
CODES = rng.integers(4, size=1_500)
X = pd.DataFrame({"x": np.where(rng.random(1_500) < 0.1, np.nan, rng.random(1_500))})
X["town"] = pd.Categorical.from_codes(CODES, ["Zürich", "Bern", "Genf", "Basel"])
y = 100 + 20 * CODES + 30 * X.x.fillna(2).to_numpy() + rng.random(1_500)


def configs():
    for name, params in {
        "plain": {},
        "monotone": {"monotone_constraints": (1, 0)},
        "tweedie": {"objective": "reg:tweedie"},
        "poisson": {"objective": "count:poisson"},
        "huber": {"objective": "reg:pseudohubererror", "huber_slope": 50},
        "median": {"objective": "reg:absoluteerror"},
        "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
        "dart": {"booster": "dart", "rate_drop": 0.3},
    }.items():
        yield f"xgboost {name}", xgb.XGBRegressor(n_estimators=10, **params)
    frozen = xgb.XGBRegressor(n_estimators=10, objective="reg:gamma", enable_categorical=True)
    yield "xgboost frozen", FrozenEstimator(frozen.fit(X[:500], y[:500]))
    for params in {}, {"objective": "tweedie"}, {"boosting_type": "dart"}:
        yield f"lightgbm {list(params)}", LGBMRegressor(n_estimators=10, verbose=-1, **params)


def write(folder):
    for name, config in configs():
        model = SNGBMRegressor(config).fit(X[500:], y[500:])
        export.to_folder(model, folder / name, LEVELS)
        model.save_model(folder / name / "model")
        np.save(
            folder / name / "expected", np.c_[model.predict(X), model.predict_quantiles(X, LEVELS)]
        )


def read(folder):
    for own in sorted(folder.iterdir()):
        model, expected = load_model(own / "model"), np.load(own / "expected.npy")
        script = runpy.run_path(own / "predict.py")["predict"]
        for found in (model.predict(X), model.predict_quantiles(X, LEVELS)), script(X):
            np.testing.assert_allclose(
                np.c_[found], expected, atol=1e-4 * y.std(), err_msg=own.name
            )
        print(f"{own.name}: the same under XGBoost {xgb.__version__}")


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
