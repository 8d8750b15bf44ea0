"""XGBoost and LightGBM behind one protocol."""

from typing import Any

from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from . import lightgbm, xgboost
from .protocol import Backend

BACKENDS: dict[str, Backend] = {"xgboost": xgboost, "lightgbm": lightgbm}
ESTIMATORS: dict[str, Any] = {"xgboost": XGBRegressor, "lightgbm": LGBMRegressor}


def backend_of(estimator: Any) -> Backend:
    for name, estimator_class in ESTIMATORS.items():
        if isinstance(estimator, estimator_class):
            return BACKENDS[name]
    raise TypeError(
        f"estimator must be an XGBRegressor or an LGBMRegressor, not {type(estimator).__name__}. "
        "DistributionEstimator wraps any other regressor."
    )
