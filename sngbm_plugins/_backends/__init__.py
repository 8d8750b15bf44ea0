"""XGBoost and LightGBM behind one protocol."""

from dataclasses import replace
from typing import Any

import lightgbm as lgb
import xgboost as xgb

from .._data.schema import Schema
from . import lightgbm, xgboost
from .config import Config
from .protocol import Backend

BACKENDS: dict[str, Backend] = {"xgboost": xgboost, "lightgbm": lightgbm}
ESTIMATORS: dict[str, Any] = {"xgboost": xgb.XGBRegressor, "lightgbm": lgb.LGBMRegressor}
BOOSTERS: dict[str, Any] = {"xgboost": xgb.Booster, "lightgbm": lgb.Booster}


def backend_of(estimator: Any, boosters: bool = False) -> Backend:
    for name, estimator_class in ESTIMATORS.items():
        if isinstance(estimator, estimator_class) or (
            boosters and isinstance(estimator, BOOSTERS[name])
        ):
            return BACKENDS[name]
    raise TypeError(
        f"estimator must be an XGBRegressor or an LGBMRegressor, not {type(estimator).__name__}. "
        "Wrap a trained model or booster in sklearn.frozen.FrozenEstimator. DistributionEstimator "
        "takes any other regressor."
    )


def fitted_schema(schema: Schema, config: Config) -> Schema:
    """With the columns that are categorical to this backend under this config."""
    if not BACKENDS[config.backend].READS_ORDER:
        schema = replace(
            schema, columns=tuple(replace(c, is_ordered=False) for c in schema.columns)
        )
    return schema.with_categoricals(config.code_columns, config.only_code_columns)
