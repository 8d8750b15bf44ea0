"""What the default costs on small, noisy tables, over the plain estimator with a default config."""

import argparse
import tracemalloc
import warnings

import data
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from speed import timed
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor

PLAIN = {"xgboost": XGBRegressor(enable_categorical=True), "lightgbm": LGBMRegressor(verbose=-1)}
TABLES = ["weekly_wage", "hours_worked", "loan_amount"]


def ratio(ours, theirs, *arguments, repeats=3):
    """The median of some pairs of runs."""
    times = [[timed(f, *arguments)[0] for f in (ours, theirs)] for _ in range(repeats)]
    return np.median(np.divide(*np.transpose(times)))


def measure(plain, X, y, new):
    model, many = SNGBMRegressor(plain, verbose=False), new.sample(200_000, replace=True)
    return model, {
        "fit": ratio(model.fit, plain.fit, X, y),
        "predict": ratio(model.predict, plain.predict, many),
        "interval": ratio(model.predict_interval, plain.predict, many),
        "one row": ratio(model.predict_interval, plain.predict, new[:1], repeats=30),
    }


def bytes_a_row(model, new):
    many = new.sample(1_000_000, replace=True)
    tracemalloc.start()
    model.predict_interval(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / len(many)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    warnings.simplefilter("ignore")
    found = {}
    for name in (tables := parser.parse_args().tables):
        X, y, new, _ = data.everyday(name)
        for rows in sorted({2_500, len(y)}):
            for backend, plain in PLAIN.items():
                model, found[backend, name, rows] = measure(plain, X[:rows], y[:rows], new)
        if name in tables[:2]:
            print(f"{name}: predict_interval peaks at {bytes_a_row(model, new):.0f} bytes a row")
    table = pd.DataFrame(found).T.sort_index()
    print(table.round(2).to_string())
    print(table.groupby(level=0).agg(["min", "median", "max"]).round(2).to_string())


if __name__ == "__main__":
    main()
