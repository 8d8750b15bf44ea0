"""Fit time, prediction time and peak memory, as multiples of the plain estimator's."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import peers
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from sngbm_plugins import SNGBMRegressor, metrics

TEST_ROWS, TEST_SEED = 200_000, 1_000
VARIANTS = {"plain": None, "defaults": {}, "groups": {}, "off": {"cv": "off", "calibration": None}}


def generate(rows, columns, seed):
    """Float32 features, of which ten drive the mean and two the spread."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    mu = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.3 * np.abs(X[:, 4:10]).sum(axis=1)
    return X, mu + np.exp(0.4 * X[:, 0] + 0.4 * X[:, 10]) * rng.standard_normal(rows)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def scores(y, dist):
    rmse = np.sqrt(np.mean((dist.params["mu"] - y) ** 2))
    return {"rmse": rmse, "nll": metrics.nll(y, dist), "coverage": metrics.coverage(y, dist)}


def measure(backend, variant, rows, columns, rounds, seed):
    X, y = generate(rows, columns, seed)
    config = {"n_estimators": rounds, "learning_rate": 0.3, "max_depth": 6}
    model = XGBRegressor(**config) if backend == "xgboost" else LGBMRegressor(**config, verbose=-1)
    if variant == "ngboost":
        # A whole fit would take hours.
        seconds, _ = timed(lambda: peers.ngboost(X, y, **config | {"n_estimators": 1}))
        return {"fit_s": seconds * rounds}
    if variant not in VARIANTS:
        seconds, predict = timed(lambda: getattr(peers, variant)(X, y, **config))
        X, y = generate(TEST_ROWS, columns, TEST_SEED)
        return {"fit_s": seconds, **scores(y, peers.as_distribution(*predict(X)))}
    if variant != "plain":
        model = SNGBMRegressor(model, verbose=False, **VARIANTS[variant])
    # With groups, the mean must learn from the held-out rows too.
    arguments = {"groups": np.arange(rows) // 10} if variant == "groups" else {}
    result = {"fit_s": timed(lambda: model.fit(X, y, **arguments))[0]}
    # Linux reports this in KiB.
    result["peak_gib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    del X
    X, y = generate(TEST_ROWS, columns, TEST_SEED)
    predict = model.predict if variant == "plain" else model.predict_interval
    result["predict_s"] = np.median([timed(predict, X)[0] for _ in range(7)])
    result["one_row_ms"] = 1e3 * np.median([timed(predict, X[:1])[0] for _ in range(50)])
    if variant == "plain":
        return result | {"rmse": np.sqrt(np.mean((model.predict(X) - y) ** 2))}
    return result | scores(y, model.predict_dist(X))


def over_plain(run):
    costs = run[["fit_s", "peak_gib", "predict_s", "rmse"]]
    names = ["fit_x", "peak_x", "predict_x", "rmse_x"]
    return (costs / costs.loc["plain"]).set_axis(names, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["300000x215", "1000000x20"])
    parser.add_argument("--backends", nargs="+", default=["xgboost", "lightgbm"])
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), help="or peers' names")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    # A process for each fit, so that its peak memory is its own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    for size in arguments.sizes:
        for backend in arguments.backends:
            runs = []
            # New data for each repeat: which splits a fit happens on moves its RMSE by up to 3%.
            for seed in range(arguments.repeats):
                shape = *map(int, size.split("x")), arguments.rounds, seed
                run = pd.DataFrame(
                    {
                        v: pool.submit(measure, backend, v, *shape).result()
                        for v in arguments.variants
                    }
                ).T
                runs.append(run.join(over_plain(run)) if "plain" in run.index else run)
            medians = pd.concat(runs).groupby(level=0, sort=False).median()
            print(
                f"\n{size}, {backend}, {arguments.rounds} rounds\n{medians.round(3).to_string()}",
                flush=True,
            )


if __name__ == "__main__":
    main()
