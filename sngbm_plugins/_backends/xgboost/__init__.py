"""The XGBoost backend."""

from ..protocol import Forest
from .callbacks import make_callbacks
from .config import (
    DEFAULT_METRIC,
    RULES,
    main_names,
    make_estimator,
    modest_trees,
    native_params,
    read_estimator,
    read_params,
)
from .forest import XGBoostForest
from .growing import bin_rows
from .matrices import open_matrices

NAME = "xgboost"
FOREST: type[Forest] = XGBoostForest
WIDE_FLOATS = False
EVAL_PREFIX = "validation_"

__all__ = [
    "DEFAULT_METRIC",
    "EVAL_PREFIX",
    "FOREST",
    "NAME",
    "RULES",
    "WIDE_FLOATS",
    "bin_rows",
    "main_names",
    "make_callbacks",
    "make_estimator",
    "modest_trees",
    "native_params",
    "open_matrices",
    "read_estimator",
    "read_params",
]
