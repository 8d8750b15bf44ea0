"""The LightGBM backend: the names that `protocol.Backend` asks for."""

from typing import Any

import lightgbm as lgb

from ..protocol import Forest
from .binning import bin_rows
from .callbacks import LightGBMCallbacks
from .config import (
    DEFAULT_METRIC,
    main_names,
    make_estimator,
    native_params,
    read_estimator,
    read_params,
    small_trees,
)
from .forecaster import LightGBMForecaster
from .forest import LightGBMForest, served_categories
from .matrices import open_matrices
from .parameters import RULES
from .training import MatrixTrainer, estimator_trainer

NAME, VERSION = "lightgbm", lgb.__version__
FOREST: type[Forest] = LightGBMForest
FORECASTER: Any = LightGBMForecaster
READS_ORDER = True
WIDE_FLOATS = True
ABSENT = 0.0
EVAL_PREFIX = "valid_"
make_callbacks = LightGBMCallbacks
