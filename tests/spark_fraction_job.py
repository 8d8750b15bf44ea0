"""Run by test_spark.py in a process of its own, as spark.task.cpus is fixed for a session."""

import os
import sys

from cluster_support import CONFIG, FEATURES, TEST, TRAIN, assert_as_good_as_one_machine
from pyspark.sql import SparkSession

from sngbm_plugins.spark import SparkSNGBMRegressor

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.task.cpus": "0.5"}
with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
    estimator = SparkSNGBMRegressor(features_col=FEATURES, num_workers=2, **CONFIG)
    model = estimator.fit(spark.createDataFrame(TRAIN))
    assert_as_good_as_one_machine(model.to_local(), "xgboost")
    assert len(model.transform(spark.createDataFrame(TEST)).collect()) == len(TEST)
