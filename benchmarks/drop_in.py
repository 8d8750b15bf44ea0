"""The paper's config on both backends: coverage, and RMSE against the plain estimator's."""

import data
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor

CONFIG = {"learning_rate": 0.3, "n_estimators": 300, "max_depth": 6, "n_jobs": 1}
SPLITS = {"concrete": 20, "energy": 20, "power": 4, "kin8nm": 4, "protein": 2, "diamonds": 2}


def one_split(backend, X, y, X_test, y_test):
    if backend == "xgboost":
        plain = XGBRegressor(**CONFIG, enable_categorical=True)
    else:
        plain = LGBMRegressor(**CONFIG, verbose=-1)
    model = SNGBMRegressor(plain).fit(X, y)
    pit, error = model.predict_dist(X_test).pit(y_test), model.predict(X_test) - y_test
    return pit, error, plain.fit(X, y).predict(X_test) - y_test


def measure(name, backend, splits):
    """Over the test rows of all the splits together."""
    results = Parallel(-1)(
        delayed(one_split)(backend, *split) for split in data.splits(name, splits)
    )
    pit, error, plain_error = np.concatenate(results, axis=1)
    return {
        "90% covers": np.mean(np.abs(pit - 0.5) <= 0.45),
        "50% covers": np.mean(np.abs(pit - 0.5) <= 0.25),
        "RMSE / plain": np.sqrt(np.mean(error**2) / np.mean(plain_error**2)),
    }


if __name__ == "__main__":
    rows = {(n, b): measure(n, b, k) for n, k in SPLITS.items() for b in ("xgboost", "lightgbm")}
    print(pd.DataFrame(rows).T.round(3).to_string())
