"""Run by test_spark.py in a process of its own, as a process holds one kind of session."""

import os
import sys

import numpy as np
from cluster_support import CONFIG, FEATURES, TEST, TRAIN, assert_as_good_as_one_machine
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sngbm_plugins.spark import SparkSNGBMRegressor, SparkSNGBMRegressorModel

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.ui.enabled": "false",
}
with SparkSession.builder.remote("local[2]").config(map=settings).getOrCreate() as spark:
    assert "connect" in type(spark).__module__
    for backend in ("xgboost", "lightgbm"):
        # On these rows, the folds decide whether "auto" gives each row its own shape.
        estimator = SparkSNGBMRegressor(
            features_col=FEATURES, num_workers=2, backend=backend, calibration="shape", **CONFIG
        )
        estimator.fit(spark.createDataFrame(TRAIN)).write().overwrite().save(sys.argv[1] + "/model")
        model = SparkSNGBMRegressorModel.load(sys.argv[1] + "/model")
        assert_as_good_as_one_machine(model.to_local(), backend)
        rows = model.transform(spark.createDataFrame(TEST)).toPandas()
        np.testing.assert_array_equal(rows.prediction, model.to_local().predict(rows))
    arrays = spark.createDataFrame(TRAIN).withColumn("features", F.array("a", "b"))
    assert SparkSNGBMRegressor(n_estimators=2).fit(arrays).to_local().n_features_in_ == 2
