"""Real tables in their own units: the pinball loss at 5%, 15%, ..., 95%, and the time to fit.

Each fit has one core, and its time is the processor's.
"""

import argparse
import contextlib
import io
import time
import warnings

import data
import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from scipy import stats
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor

LEVELS = np.arange(0.05, 1, 0.1)
OURS = {
    "no estimator": None,
    "XGBRegressor()": XGBRegressor(n_jobs=1),
    "LGBMRegressor()": LGBMRegressor(n_jobs=1, verbose=-1),
}
FOR_QUANTILES = ["quantile_forest", "lightgbm_quantiles", "xgboost_quantiles", "catboost_quantiles"]
FOR_A_NORMAL = ["catboost", "ngboost", "xgboostlss"]


def pinball(y, quantiles):
    error = y[:, None] - quantiles
    return np.maximum(LEVELS * error, (LEVELS - 1) * error).mean()


def pit_p_values(y, dist, trained):
    """Of Kolmogorov and Smirnov's test for a uniform PIT, in each fifth by predicted mean.

    The model rests on a sample too, of `trained` rows, so this is the test for two samples.
    """
    pit = dist.pit(y)
    fifths = np.array_split(np.argsort(dist.mean(), kind="stable"), 5)
    size = round(len(y) * trained / (len(y) + trained) / 5)
    return [stats.kstwo.sf(stats.kstest(pit[rows], "uniform").statistic, size) for rows in fifths]


def rival(method, X, y):
    """Returns X_new -> quantiles."""
    if method in FOR_QUANTILES:
        return getattr(peers, method)(X, y, LEVELS)
    predict = getattr(peers, method)(X, y)
    return lambda new: peers.as_distribution(*predict(new)).ppf(LEVELS[:, None]).T


def measure(name, split=0, method="no estimator"):
    is_everyday = name in data.EVERYDAY
    X, y, X_test, y_test = (
        data.everyday(name, split) if is_everyday else list(data.splits(name, split + 1))[split]
    )
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        if method not in OURS:
            predict = rival(method, X, y)
            seconds = time.process_time() - start
            return {"pinball": pinball(y_test, predict(X_test)), "seconds": seconds}
        model = SNGBMRegressor(OURS[method], verbose=False).fit(X, y)
        seconds, dist = time.process_time() - start, model.predict_dist(X_test)
    low, high = dist.interval(0.9)
    least, most = data.EVERYDAY[name][-1] if is_everyday else (-np.inf, np.inf)
    return {
        "pinball": pinball(y_test, dist.ppf(LEVELS[:, None]).T),
        "seconds": seconds,
        "outside": np.sum((low < least) | (high > most)),
        "least PIT p": min(pit_p_values(y_test, dist, len(y))),
        "total z": (dist.mean() - y_test).sum() / np.sqrt(np.sum((dist.mean() - y_test) ** 2)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(data.EVERYDAY))
    parser.add_argument("--rivals", nargs="*", default=FOR_QUANTILES + FOR_A_NORMAL)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    runs = pd.MultiIndex.from_product(
        [arguments.tables, range(arguments.splits), [*OURS, *arguments.rivals]],
        names=["table", "split", "method"],
    )
    found = pd.DataFrame(Parallel(-1)(delayed(measure)(*run) for run in runs), runs)
    ours = found.xs("no estimator", level="method")
    print(ours.groupby("table", sort=False).agg(["min", "max"]).to_string(float_format="%.4g"))
    for figure in ("pinball", "seconds"):
        logs = np.log(found[figure].unstack(sort=False).div(ours[figure], axis=0))
        table = logs.groupby("table", sort=False).mean()
        table.loc["geometric mean"] = table.mean()
        print(f"\n{figure} over ours with no estimator\n{np.exp(table).round(3).to_string()}")


if __name__ == "__main__":
    main()
