"""The LightGBM backend."""

from ..protocol import Forest
from .binning import bin_rows
from .callbacks import make_callbacks
from .config import (
    DEFAULT_METRIC,
    main_names,
    make_estimator,
    modest_trees,
    native_params,
    read_estimator,
    read_params,
)
from .forest import LightGBMForest
from .matrices import open_matrices
from .parameters import RULES

NAME = "lightgbm"
FOREST: type[Forest] = LightGBMForest
WIDE_FLOATS = True
EVAL_PREFIX = "valid_"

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
