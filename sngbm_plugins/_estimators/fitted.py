"""The local estimator for a model that was trained or stored elsewhere."""

from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._model.model import Model
from .regressor import SNGBMRegressor


def as_local(model: Any) -> SNGBMRegressor:
    """A fitted SNGBMRegressor, from one or from its Spark or Dask twin."""
    if isinstance(model, Pipeline):
        raise TypeError(
            "A Pipeline's steps are Python objects. Pass pipeline[-1], which takes the features "
            "that pipeline[:-1].transform(X) gives."
        )
    local = model.to_local() if hasattr(model, "to_local") else model
    if not isinstance(local, SNGBMRegressor):
        raise TypeError(f"Expected a fitted SN-GBM model, not {type(model).__name__}.")
    check_is_fitted(local)
    return local


def from_model(model: Model, arguments: Mapping[str, Any]) -> SNGBMRegressor:
    """A fitted estimator around a model that was trained or stored elsewhere."""
    regressor = SNGBMRegressor(**arguments)
    regressor.model_ = model
    return regressor
