"""SNGBMRegressor() against its peers on real data: NLL, CRPS, RMSE, coverage and fit time.

The first split of each set is fitted alone and timed. The others share the cores.
"""

import argparse
import contextlib
import io
import shutil
import time
import warnings
from pathlib import Path

import data
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed

from sngbm_plugins import SNGBMRegressor, metrics

RESULTS = Path(__file__).parent / "results" / "accuracy"
OURS = "SN-GBM"
PEERS = [
    *("ngboost", "ngboost_lightning", "catboost"),
    *("xgboost_distribution", "hessboost", "constant_sigma"),
]
# Data sets without standard splits, and how many to draw. The Texas task is split by date.
OTHER_SETS = {"ames": 5, "bike_hourly": 3, "diamonds": 3, "flights": 1, "texas": 1}


def splits(name):
    if name != "texas":
        return list(data.splits(name, OTHER_SETS.get(name, 20)))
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
    """The first `count` splits. Those on file already are not fitted again."""
    path = RESULTS / f"{name}.{method}.csv"
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    listed = splits(name)[:count]
    rows = rows or [run(method, *listed[0])]
    rows += Parallel(-1)(delayed(run)(method, *split) for split in listed[len(rows) :])
    table = pd.DataFrame(rows).assign(seconds=rows[0]["seconds"])
    table.to_csv(path, index=False)
    return table.assign(set=name, method=method).rename_axis("split").reset_index()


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
    parser.add_argument("--splits", type=int, default=20, help="at most, for each peer")
    parser.add_argument("--peers", nargs="*", default=PEERS)
    parser.add_argument("--resume", action="store_true", help="keep the last run's fits")
    arguments = parser.parse_args()
    if not arguments.resume and RESULTS.exists():
        shutil.rmtree(RESULTS)
    RESULTS.mkdir(parents=True, exist_ok=True)
    results = []
    for name in arguments.sets:
        results.append(measure(name, OURS, 20))
        results += [measure(name, peer, arguments.splits) for peer in arguments.peers]
        table = summary(pd.concat(results, ignore_index=True))
        print(table.loc[[name]].to_string(float_format="{:.4g}".format), flush=True)
    chart(table, data.IMAGES / "time_against_nll.png")


if __name__ == "__main__":
    main()
