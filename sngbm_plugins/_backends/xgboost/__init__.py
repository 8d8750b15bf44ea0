"""The XGBoost backend: the names that `protocol.Backend` asks for."""

from typing import Any

import xgboost as xgb

from ..protocol import Forest
from .callbacks import XGBoostCallbacks
from .config import (
    DEFAULT_METRIC,
    RULES,
    main_names,
    make_estimator,
    native_params,
    read_estimator,
    read_params,
    small_trees,
)
from .forecaster import XGBoostForecaster
from .forest import XGBoostForest, served_categories
from .growing import bin_rows
from .matrices import open_matrices
from .training import MatrixTrainer, estimator_trainer

NAME, VERSION = "xgboost", xgb.__version__
FOREST: type[Forest] = XGBoostForest
FORECASTER: Any = XGBoostForecaster
READS_ORDER = False
WIDE_FLOATS = False
ABSENT = float("nan")
EVAL_PREFIX = "validation_"
make_callbacks = XGBoostCallbacks
