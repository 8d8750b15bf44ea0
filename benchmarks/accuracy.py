"""SNGBMRegressor() against its peers on real data: NLL, CRPS, RMSE, coverage and fit time.

The first split of each set is fitted alone and timed. The others share the cores.
"""

import argparse
import contextlib
import io
import time
import warnings

import data
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed

from sngbm_plugins import SNGBMRegressor, metrics

OURS = "SN-GBM"
PEERS = ["ngboost", "catboost", "xgboost_distribution", "hessboost", "constant_sigma"]
OTHER_SETS = ["ames", "bike_hourly", "diamonds", "flights", "texas"]


def splits(name, count):
    if name != "texas":
        return list(
            data.splits(name, count if name in data.UCI else min(count, 1 + 4 * (name == "ames")))
        )
    train, test = data.texas()
    return [(train.X, np.log(train.y), test.X, np.log(test.y), train.entity)]


def run(method, X, y, X_test, y_test, groups=None):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        if method == OURS:
            predict = SNGBMRegressor(verbose=False).fit(X, y, groups=groups).predict_dist
        else:
            predict = getattr(peers, method)(X, y)
    seconds = time.perf_counter() - start
    dist = predict(X_test) if method == OURS else peers.as_distribution(*predict(X_test))
    return {
        "nll": metrics.nll(y_test, dist),
        "crps": metrics.crps(y_test, dist),
        "rmse": np.sqrt(np.mean((dist.mean() - y_test) ** 2)),
        "coverage": metrics.coverage(y_test, dist),
        "seconds": seconds,
    }


def measure(name, method, count):
    first, *others = splits(name, count)
    timed = run(method, *first)
    rest = Parallel(-1)(delayed(run)(method, *split) for split in others)
    table = pd.DataFrame([timed, *rest]).assign(set=name, method=method, seconds=timed["seconds"])
    return table.rename_axis("split").reset_index()


def summary(results):
    """Means, with each peer's difference from SN-GBM on the splits that both ran."""
    ours = results[results.method == OURS].set_index(["set", "split"])
    paired = results.join(ours[["nll", "crps"]], on=["set", "split"], rsuffix="_ours")
    paired["nll_gap"] = paired.nll - paired.nll_ours
    grouped = paired.groupby(["set", "method"], sort=False)
    table = grouped[["nll", "crps", "rmse", "coverage", "seconds", "nll_gap"]].mean()
    crps_ratio = table.crps / grouped.crps_ours.mean()
    return table.assign(gap_se=grouped.nll_gap.sem(), crps_x=crps_ratio, splits=grouped.size())


def chart(table, path):
    _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for method, rows in table.groupby(level="method", sort=False):
        ax.scatter(rows.seconds, rows.nll_gap, label=method, s=45 if method == OURS else 20)
    ax.set(xscale="log", xlabel="fit time (s)", ylabel="test NLL above SN-GBM's (lower is better)")
    ax.set_title("One point for each data set and method")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    ax.figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=[*data.UCI, *OTHER_SETS])
    parser.add_argument("--peer-splits", type=int, default=20, help="on sets over 5,000 rows")
    parser.add_argument("--ngboost-rows", type=int, default=10**6, help="skip it on larger sets")
    arguments = parser.parse_args()
    results = []
    for name in arguments.sets:
        rows = len(splits(name, 1)[0][1])
        results.append(measure(name, OURS, 20))
        for method in PEERS[rows > arguments.ngboost_rows :]:
            results.append(measure(name, method, arguments.peer_splits if rows > 5_000 else 20))
        table = summary(pd.concat(results, ignore_index=True))
        print(table.loc[[name]].to_string(float_format="{:.4g}".format), flush=True)
    chart(table, data.IMAGES / "time_against_nll.png")


if __name__ == "__main__":
    main()
