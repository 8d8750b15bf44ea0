"""The real data sets, read from the folder named by SNGBM_DATA (default: ../shared/data)."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from sngbm_plugins.datasets import make_forecast_task

FOLDER = Path(os.environ.get("SNGBM_DATA", Path(__file__).parents[2] / "shared" / "data"))
IMAGES = Path(__file__).parents[1] / "docs" / "images"
UCI = ("concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht")


def load(name):
    table = pd.read_parquet(FOLDER / f"{name}.parquet")
    if name == "bike_hourly":
        table["date"] = (table["date"] - table["date"].min()).dt.days
    y = table.pop("target").to_numpy()
    return table, np.log(y) if name in ("diamonds", "ames") else y


def splits(name, count=20):
    """(X_train, y_train, X_test, y_test) for the standard splits, or seeded 90/10 ones."""
    X, y = load(name)
    if name in UCI:
        listed = pd.read_parquet(FOLDER / "uci_splits.parquet").query("dataset == @name")
        tests = [rows["row"].to_numpy() for _, rows in listed.groupby("split")]
    else:
        rng = np.random.default_rng(0)
        tests = [rng.permutation(len(y))[: len(y) // 10] for _ in range(count)]
    for rows in tests[:count]:
        test = np.isin(np.arange(len(y)), rows)
        yield X[~test], y[~test], X[test], y[test]


def texas(keep_zeros=False):
    """The train and test parts of the six-month revenue task."""
    panel = pd.read_parquet(FOLDER / "texas_venues_monthly.parquet")
    return make_forecast_task(panel, keep_zeros=keep_zeros).split()
