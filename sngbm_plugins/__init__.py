"""Predictive distributions from XGBoost and LightGBM configs."""

from importlib.metadata import version

from . import datasets, explain, families, metrics, selection
from .distribution_estimator import DistributionEstimator
from .model_file import ModelFileError
from .native import train
from .regressor import SNGBMRegressor, load_model

__version__ = version("sngbm-plugins")
__all__ = [
    "DistributionEstimator",
    "ModelFileError",
    "SNGBMRegressor",
    "datasets",
    "explain",
    "families",
    "load_model",
    "metrics",
    "selection",
    "train",
]
