"""Every public way in and out, in seconds, on a generated table and on one ten times as long.

The last column is the growth in time. Over 10, something does more work than it needs to.
"""

import argparse
import copy
import os
import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import lightgbm as lgb
import numpy as np
import onnxruntime
import pandas as pd
import xgboost as xgb
from pyspark.sql import SparkSession
from sklearn.frozen import FrozenEstimator
from speed import timed

from sngbm_plugins import (
    SNGBMRegressor,
    explain,
    export,
    load_model,
    metrics,
    portfolio,
    train,
    validation,
)
from sngbm_plugins.dask import DaskSNGBMRegressor
from sngbm_plugins.datasets import make_sme_revenue
from sngbm_plugins.forecast import PanelForecaster
from sngbm_plugins.spark import SparkSNGBMRegressor

FEATURES = ["employees", "concentration", "month", "last_revenue"]
PLAIN = {"xgboost": xgb.XGBRegressor(), "lightgbm": lgb.LGBMRegressor(verbose=-1)}
LEVELS = [0.05, 0.5, 0.95]


def table(rows, seed):
    """Skewed amounts with some zeros, so that each row gets a shape of its own."""
    panel = make_sme_revenue(rows // 20, 20, random_state=seed)
    panel["target"] *= np.random.default_rng(seed).random(len(panel)) > 0.1
    return panel[FEATURES].astype(float), panel["target"].to_numpy(), panel


def on_one_machine(backend, rows, folder):
    """Names and calls, in an order in which each can use what the earlier ones left."""
    (X, y, panel), (new, outcome, later), plain = table(rows, 0), table(rows, 1), PLAIN[backend]
    model = SNGBMRegressor(plain, verbose=False)
    yield "plain fit", partial(plain.fit, X, y)
    yield "plain predict", partial(plain.predict, new)
    yield "fit", partial(model.fit, X, y)
    matrix = (xgb.DMatrix if backend == "xgboost" else lgb.Dataset)(X, y)
    yield "train", partial(train, {}, matrix, 100, verbose=False)
    yield "frozen fit", partial(SNGBMRegressor(FrozenEstimator(plain)).fit, new, outcome)
    yield "calibrate", partial(copy.copy(model).calibrate, new, 0.9 * outcome)
    yield (
        "calibrate by period",
        partial(copy.copy(model).calibrate, new, 0.9 * outcome, period=later.date),
    )
    for name in ("predict", "predict_dist", "predict_interval", "unfamiliar"):
        yield name, partial(getattr(model, name), new)
    yield "predict_quantiles", partial(model.predict_quantiles, new, np.arange(1, 20) / 20)
    dist = model.predict_dist(new)
    for name in ("nll", "crps", "pinball", "coverage", "interval_score", "accuracy_by_uncertainty"):
        yield name, partial(getattr(metrics, name), outcome, dist)
    yield "coverage_by", partial(metrics.coverage_by, outcome, dist, later.date)
    yield "compare", partial(metrics.compare, outcome, dist, 1.1 * dist, later.date)
    cv = validation.PeriodSplit(panel.date, 2)
    yield "backtest", partial(validation.backtest, model, X, y, cv=cv, verbose=False)
    learn = partial(portfolio.fit_dependence, dist.pit(outcome), later.date, entity=later.entity)
    yield "fit_dependence", learn
    total = partial(portfolio.total, dist, learn(), period=later.date, entity=later.entity)
    yield "total", total
    yield "total by entity", partial(total, by=later.entity)
    yield "contributions", partial(explain.contributions, model, new[: rows // 10])
    yield (
        "quantile_contributions",
        partial(explain.quantile_contributions, model, new[: rows // 10], 0.05),
    )
    yield "forecaster fit", partial((forecaster := PanelForecaster(horizon=3)).fit, panel)
    yield "forecaster predict", partial(forecaster.predict, panel)
    yield "save_model", partial(model.save_model, folder / "model")
    yield "load_model", partial(load_model, folder / "model")
    yield "to_folder", partial(export.to_folder, model, folder, LEVELS)
    yield "the folder's predict", partial(runpy.run_path(folder / "predict.py")["predict"], new)
    yield "to_onnx", partial(export.to_onnx, model, folder / "onnx", LEVELS)
    session = onnxruntime.InferenceSession(folder / "onnx")
    # In batches, as the docs advise. One call would spend half of its time on getting memory.
    batches = np.array_split(
        new.to_numpy(np.float32 if backend == "xgboost" else float), rows // 2_000 + 1
    )
    yield "ONNX Runtime", lambda: [session.run(None, {"X": batch}) for batch in batches]


def on_clusters(backend, rows, _):
    """Predictions of three quantiles, with the cluster's own costs of starting a job."""
    X, y, _ = table(rows, 0)
    lazy = (
        DaskSNGBMRegressor(PLAIN[backend])
        .fit(X, y)
        .predict_quantiles(dd.from_pandas(X, npartitions=2), LEVELS)
    )
    yield "Dask predict_quantiles", lazy.compute
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    frame = spark.createDataFrame(X.assign(label=y)).repartition(2).cache()
    estimator = SparkSNGBMRegressor(
        features_col=FEATURES, backend=backend, quantiles=LEVELS, num_workers=2
    )
    written = estimator.fit(frame).transform(frame).write.format("noop").mode("overwrite")
    written.save()
    yield "Spark transform", written.save


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--backends", nargs="+", default=list(PLAIN))
    parser.add_argument("--no-clusters", action="store_true")
    arguments, seconds = parser.parse_args(), {}
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    onnxruntime.disable_telemetry_events()
    for ways in (on_one_machine, on_clusters)[: 2 - arguments.no_clusters]:
        for backend in arguments.backends:
            for rows in arguments.rows, 10 * arguments.rows:
                with tempfile.TemporaryDirectory() as folder:
                    for name, call in ways(backend, rows, Path(folder)):
                        seconds.setdefault((backend, rows), {})[name] = timed(call)[0]
    found = pd.DataFrame(seconds)
    growth = found.iloc[:, 1::2].sum(axis=1) / found.iloc[:, ::2].sum(axis=1)
    found["growth", ""] = growth
    print(found.round(3).to_string())


if __name__ == "__main__":
    main()
