"""The six-month revenue forecast, trained and scored on two Spark workers on this machine."""

import argparse
import os
import sys

from credit_limits import load_task
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from revenue_forecast import add_panel_arguments

from sngbm_plugins.spark import SparkSNGBMRegressor


def run(spark, task, distribution, backend):
    # A real job would build these rows in Spark. The task is small enough for pandas.
    train, test = (
        spark.createDataFrame(part.X.assign(revenue=part.y, entity=part.entity))
        for part in task.split()
    )
    estimator = SparkSNGBMRegressor(
        features_col=list(task.X.columns),
        label_col="revenue",
        group_col="entity",
        num_workers=2,
        backend=backend,
        distribution=distribution,
        quantiles=[0.05, 0.95],
        n_estimators=80,
        learning_rate=0.1,
        max_depth=5,
    )
    scored = estimator.fit(train).transform(test)
    scored.select("entity", "revenue", "prediction", "prediction_quantiles").show(5, False)
    low, high = (F.col("prediction_quantiles")[i] for i in (0, 1))
    covered = scored.select(F.avg(F.col("revenue").between(low, high).cast("int"))).first()[0]
    print(f"The 90% intervals cover {covered:.1%} of the test rows.")
    return covered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_panel_arguments(parser)
    parser.add_argument("--backend", choices=["xgboost", "lightgbm"], default="xgboost")
    arguments = parser.parse_args()
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1")
    with builder.config("spark.ui.enabled", "false").getOrCreate() as spark:
        run(spark, *load_task(arguments), arguments.backend)


if __name__ == "__main__":
    main()
