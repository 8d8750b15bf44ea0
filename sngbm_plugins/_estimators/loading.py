"""Open a saved estimator or forecaster."""

import os
from typing import Any

from sklearn.base import clone

from .._model.file import read_model
from ..forecast import PanelForecaster
from .regressor import from_model


def load_model(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save_model` wrote. It holds no pickle, and nothing in it is run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    SNGBMRegressor or PanelForecaster
        The fitted model.

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign, or from a newer release.
    """
    model, arguments = read_model(path)
    if (saved := arguments.pop("forecaster", None)) is None:
        return from_model(model, arguments)
    forecaster = PanelForecaster(**saved["params"])
    forecaster.model_ = from_model(model, arguments)
    forecaster.estimator = clone(forecaster.model_) if saved["params"]["estimator"] else None
    forecaster.season_, forecaster.step_ = saved["season"], saved["step"]
    return forecaster
