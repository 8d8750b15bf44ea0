"""SN-GBM across the workers of a Dask cluster."""

from .estimator import DaskSNGBMRegressor

__all__ = ["DaskSNGBMRegressor"]
