"""Two Spark workers against one machine for quality; Spark and Dask against XGBoost's for time."""

import os
import sys
import tracemalloc

import dask.array as da
import data
import numpy as np
from distributed import Client, LocalCluster, wait
from lightgbm import LGBMRegressor
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from speed import timed
from xgboost import XGBRegressor
from xgboost.dask import DaskXGBRegressor
from xgboost.spark import SparkXGBRegressor

from sngbm_plugins import SNGBMRegressor, metrics
from sngbm_plugins.dask import DaskSNGBMRegressor
from sngbm_plugins.spark import SparkSNGBMRegressor

CONFIG = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6}
PLAIN = {"xgboost": XGBRegressor, "lightgbm": LGBMRegressor}


def tasks():
    train, test = data.texas()
    yield "texas", train.X, train.y, test.X, test.y, train.entity, "lognormal"
    X, y, X_test, y_test = next(data.splits("flights", 1))
    yield "flights", X, y, X_test, y_test, np.arange(len(y)), "normal"


def quality(spark):
    for name, X, y, X_test, y_test, groups, family in tasks():
        text = dict.fromkeys(X.select_dtypes("category"), object)
        # Sorted by the target, the worst order for workers that each see a part.
        frame = spark.createDataFrame(
            X.astype(text).assign(label=y, group=groups).sort_values("label")
        )
        for backend, plain in PLAIN.items():
            options = {"features_col": list(X), "group_col": "group", "num_workers": 2, **CONFIG}
            spread = SparkSNGBMRegressor(backend=backend, distribution=family, **options).fit(frame)
            local = SNGBMRegressor(plain(**CONFIG), distribution=family).fit(X, y, groups=groups)
            for label, model in (("one machine", local), ("two workers", spread.to_local())):
                dist = model.predict_dist(X_test)
                nll, covered = metrics.nll(y_test, dist), metrics.coverage(y_test, dist)
                print(
                    f"{name}, {backend}, {label}: NLL {nll:.3f}, 90% covers {covered:.1%}",
                    flush=True,
                )


def cost(spark, rows, repeats):
    names = [f"x{i}" for i in range(20)]
    frame = spark.range(rows, numPartitions=4).select(
        *(F.randn(i * 10).alias(n) for i, n in enumerate(names))
    )
    label = F.col("x0") + F.sin(2 * F.col("x1")) + F.exp(0.5 * F.col("x2")) * F.randn(999)
    frame = frame.withColumn("label", label).cache()
    frame.count()
    options = {"features_col": names, "num_workers": 2, **CONFIG, "learning_rate": 0.3}
    ours, theirs = SparkSNGBMRegressor(**options), SparkXGBRegressor(**options)
    seconds = np.array([[timed(e.fit, frame)[0] for e in (theirs, ours)] for _ in range(repeats)])
    tracemalloc.start()
    ours.fit(frame)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    print(f"{rows:,} rows: the Python driver's peak is {peak:.1f} MiB", flush=True)
    if repeats:
        ratio = np.median(seconds[:, 1] / seconds[:, 0])
        print(
            f"  {ratio:.2f} times SparkXGBRegressor's {np.median(seconds[:, 0]):.1f} s", flush=True
        )
    frame.unpersist()


def dask_cost(rows=1_000_000, repeats=3):
    """One worker with two threads, in a process under a nanny."""
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        rng, chunk = da.random.default_rng(0), rows // 4
        X = rng.standard_normal((rows, 20), chunks=(chunk, 20)).astype(np.float32).persist()
        noise = da.exp(0.5 * X[:, 2]) * rng.standard_normal(rows, chunks=chunk)
        y = (X[:, 0] + da.sin(2 * X[:, 1]) + noise).persist()
        wait([X, y])
        config = CONFIG | {"learning_rate": 0.3}
        pair = DaskXGBRegressor(**config), DaskSNGBMRegressor(XGBRegressor(**config))
        seconds = np.array([[timed(e.fit, X, y)[0] for e in pair] for _ in range(repeats)])
    ratio, theirs = np.median(seconds[:, 1] / seconds[:, 0]), np.median(seconds[:, 0])
    print(f"Dask, {rows:,} rows: {ratio:.2f} times xgboost.dask's {theirs:.1f} s", flush=True)


if __name__ == "__main__":
    dask_cost()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": "local-cluster[2,1,3072]",
        "spark.executor.memory": "3g",
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        quality(session)
        cost(session, 250_000, repeats=0)
        cost(session, 1_000_000, repeats=3)
