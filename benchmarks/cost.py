"""What the default costs on small and medium data, and gains, as ratios to the plain estimator."""

import argparse
import warnings

import data
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from speed import generate, timed
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, metrics

CONFIG = {"n_estimators": 300, "learning_rate": 0.05, "max_depth": 6}
PLAIN = {
    "xgboost": XGBRegressor(**CONFIG, enable_categorical=True),
    "lightgbm": LGBMRegressor(**CONFIG, verbose=-1),
}
# Generated sets by their rows, and real ones with the number of splits.
SETS = {"1000": 8, "3000": 8, "10000": 3, "50000": 3, "140000": 3}
SETS |= {"concrete": 10, "kin8nm": 3, "power": 3, "bike_hourly": 3, "protein": 3, "diamonds": 3}


def splits(name):
    if not name.isdecimal():
        return data.splits(name, SETS[name])
    return ((*generate(int(name), 20, s), *generate(20_000, 20, 1_000)) for s in range(SETS[name]))


def measure(plain, X, y, X_test, y_test):
    model = SNGBMRegressor(plain, verbose=False)
    fit = timed(model.fit, X, y)[0] / timed(plain.fit, X, y)[0]
    many = np.resize(np.arange(len(y_test)), 20_000)
    rows = X_test.iloc[many] if isinstance(X_test, pd.DataFrame) else X_test[many]
    ours, theirs = (
        min(timed(f, rows)[0] for _ in range(3)) for f in (model.predict_interval, plain.predict)
    )
    dist, booster = model.predict_dist(X_test), model.get_booster("mu")
    trees = booster.num_trees() if hasattr(booster, "num_trees") else booster.num_boosted_rounds()
    return {
        "fit": fit,
        "predict": ours / theirs,
        "trees": trees / CONFIG["n_estimators"],
        "rmse": np.sqrt(
            np.mean((model.predict(X_test) - y_test) ** 2)
            / np.mean((plain.predict(X_test) - y_test) ** 2)
        ),
        "crps": metrics.crps(y_test, dist),
        "coverage": metrics.coverage(y_test, dist),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().sets:
        for backend, plain in PLAIN.items():
            runs = pd.DataFrame(measure(plain, *split) for split in splits(name))
            row = runs.mean().to_dict() | runs[["fit", "predict"]].median().to_dict()
            print(f"{name:12}{backend:9}", *(f"{k} {v:<8.4g}" for k, v in row.items()), flush=True)


if __name__ == "__main__":
    main()
