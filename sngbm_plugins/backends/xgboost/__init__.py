"""The XGBoost backend."""

from .callbacks import XGBoostCallbacks as callbacks
from .config import (
    DEFAULT_METRIC,
    RULES,
    main_names,
    modest_trees,
    native_params,
    read_estimator,
    read_params,
)
from .forest import XGBoostForest
from .growing import bin_rows

NAME = "xgboost"
FOREST = XGBoostForest
WIDE_FLOATS = False
EVAL_PREFIX = "validation_"

__all__ = [
    "DEFAULT_METRIC",
    "RULES",
    "bin_rows",
    "callbacks",
    "main_names",
    "modest_trees",
    "native_params",
    "read_estimator",
    "read_params",
]
