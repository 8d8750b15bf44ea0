"""Predictive distributions from XGBoost and LightGBM configs."""

from importlib.metadata import version

from .model_file import ModelFileError
from .regressor import SNGBMRegressor, load_model

__version__ = version("sngbm-plugins")
__all__ = ["ModelFileError", "SNGBMRegressor", "load_model"]
