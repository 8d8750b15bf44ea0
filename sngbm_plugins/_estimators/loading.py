"""Open a saved estimator or forecaster."""

import os
from typing import Any

from sklearn.base import clone

from .._model.file import read_model
from .._panel.features import Decomposition
from ..forecast import PanelForecaster
from .fitted import from_model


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

    Examples
    --------
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> model.save_model("model.sngbm")
    >>> np.array_equal(load_model("model.sngbm").predict(X), model.predict(X))
    True
    """
    model, arguments = read_model(path)
    if (saved := arguments.pop("forecaster", None)) is None:
        return from_model(model, arguments)
    forecaster = PanelForecaster(**saved["params"])
    forecaster.model_ = from_model(model, arguments)
    forecaster.estimator = clone(forecaster.model_) if saved["params"]["estimator"] else None
    forecaster.season_, forecaster.step_ = saved["season"], saved["step"]
    # The first files of format 3 do not state theirs.
    method = saved.get("decomposition", {"removes_growth": False, "passes": 2})
    forecaster._decomposition = Decomposition(**method)
    return forecaster
