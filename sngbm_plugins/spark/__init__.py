"""SN-GBM as a `pyspark.ml` Estimator, Model and Evaluator."""

from .estimator import SparkSNGBMRegressor
from .evaluator import NLLEvaluator
from .model import SparkSNGBMRegressorModel

__all__ = ["NLLEvaluator", "SparkSNGBMRegressor", "SparkSNGBMRegressorModel"]
