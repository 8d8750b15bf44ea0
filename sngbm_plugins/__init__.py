"""Predictive distributions from XGBoost and LightGBM configs."""

from importlib.metadata import version

from . import (
    datasets,
    explain,
    export,
    families,
    forecast,
    metrics,
    portfolio,
    selection,
    validation,
)
from ._estimators.distribution_estimator import DistributionEstimator
from ._estimators.loading import load_model
from ._estimators.native import train
from ._estimators.regressor import SNGBMRegressor
from ._model.description import ModelFileError

__version__ = version("sngbm-plugins")
__all__ = [
    "DistributionEstimator",
    "ModelFileError",
    "SNGBMRegressor",
    "datasets",
    "explain",
    "export",
    "families",
    "forecast",
    "load_model",
    "metrics",
    "portfolio",
    "selection",
    "train",
    "validation",
]
