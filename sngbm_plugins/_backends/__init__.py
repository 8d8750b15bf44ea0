"""XGBoost and LightGBM behind one protocol."""

from collections.abc import Sequence
from typing import Any

from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

from .._arrays import Array
from .._collective import Collective
from .._data.schema import Schema
from . import lightgbm, xgboost
from .config import Config
from .padding import Padded
from .protocol import Backend, Binned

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


def bin_rows(
    X: Any, weight: Array, evals: Sequence[Any], schema: Schema, workers: Collective, config: Config
) -> Binned:
    """Bin encoded features once, for all of a fit's boosters."""
    binned = BACKENDS[config.backend].bin_rows(X, weight, evals, schema, config, workers)
    return Padded(binned, X.shape[0], workers)
