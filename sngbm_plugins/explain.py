"""What drives the mean, what drives the variance, and why a quantile is what it is."""

import itertools
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ._arrays import Array, take
from ._estimators.fitted import as_local
from ._estimators.frozen import frozen_parts, pipeline_parts
from ._estimators.regressor import SNGBMRegressor
from ._model.served import Served
from .forecast import PanelForecaster

__all__ = ["contributions", "importance", "quantile_contributions"]

_IMPORTANCE_COLUMNS = {"mu": "mean_importance", "psi": "variance_importance"}


def importance(model: Any, kind: str = "gain", normalize: bool = True) -> pd.DataFrame:
    """Tabulate each feature's importance for each of the family's parameters.

    Parameters
    ----------
    model : fitted SNGBMRegressor, its Spark or Dask twin, or a PanelForecaster
        The model, which may end a Pipeline. Its features are then those that the steps give it.
    kind : {"gain", "weight", "total_gain"}, default "gain"
        The average gain of a feature's splits, their number, or their total gain.
    normalize : bool, default True
        Make each column sum to 1. The gains of different boosters have different units.

    Returns
    -------
    pandas.DataFrame
        A row for each feature, the most important for the mean first. The columns are
        ``mean_importance``, ``variance_importance``, and one for any other parameter.

    Examples
    --------
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> importance(model, "total_gain").idxmax().to_dict()
    {'mean_importance': 'f0', 'variance_importance': 'f1'}
    """
    local, _, names = _opened(model.model_ if isinstance(model, PanelForecaster) else model, None)
    columns = {
        _IMPORTANCE_COLUMNS.get(name, f"{name}_importance"): local.feature_importance(name, kind)
        for name in local.family_.parameters
    }
    table = pd.DataFrame(columns, index=pd.Index(names, name="feature"))
    if normalize:
        table /= table.sum().replace(0, 1)
    return table.sort_values(table.columns[0], ascending=False, kind="stable")


def contributions(
    model: Any, X: Any, parameter: str = "mu", *, base_margin: Any = None, exposure: Any = None
) -> pd.DataFrame:
    """Compute one booster's SHAP values.

    Parameters
    ----------
    model : fitted SNGBMRegressor, its Spark or Dask twin, or a PanelForecaster
        The model, which may end a Pipeline. Its features are then those that the steps give it.
    X : array-like or frame of shape (n, p)
        The rows to explain. For a forecaster it is the panel, and the rows are its entities.
    parameter : str, default "mu"
        The booster. psi is log sigma, so a contribution of 0.1 widens an interval by about 10%.
    base_margin : array-like or dict, optional
        Offsets, as in `predict`. They count towards the bias.
    exposure : array-like of shape (n,), optional
        As in `predict`.

    Returns
    -------
    pandas.DataFrame of shape (n, p + 1)
        With ``bias`` last. Each row adds up to ``predict_dist(X).params[parameter]``.

    Examples
    --------
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> contributions(model, X[:5], "psi").columns.tolist()
    ['f0', 'f1', 'bias']
    """
    if isinstance(model, PanelForecaster):
        X, model = model.inputs(X)[0], model.model_
    local, rows, features = _opened(model, X)
    values = local.model_.contributions(parameter, *local._inputs(rows, base_margin, exposure))
    return _frame(values, X, [*features, "bias"])


def quantile_contributions(
    model: Any, X: Any, quantile: float, *, base_margin: Any = None, exposure: Any = None
) -> pd.DataFrame:
    """Split each row's quantile among the features, in the units of y.

    The baseline is the quantile of a row on which every booster gives its average. Shapley values
    share the way from there among the boosters, and each booster's part goes to the features in
    proportion to its SHAP values. What a row's unfamiliar columns change besides goes to them.

    Parameters
    ----------
    model : fitted SNGBMRegressor, its Spark or Dask twin, or a PanelForecaster
        The model, which may end a Pipeline. Its features are then those that the steps give it.
    X : array-like or frame of shape (n, p)
        The rows to explain. For a forecaster it is the panel, and the rows are its entities.
    quantile : float
        The level, such as 0.05 for a credit limit.
    base_margin : array-like or dict, optional
        Offsets, as in `predict`. They count towards the baseline.
    exposure : array-like of shape (n,), optional
        As in `predict`.

    Returns
    -------
    pandas.DataFrame of shape (n, p + 1)
        With ``baseline`` last. Each row adds up to its quantile.

    Examples
    --------
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> table = quantile_contributions(model, X[:5], 0.05)
    >>> np.allclose(table.sum(axis=1), model.predict_dist(X[:5]).ppf(0.05))
    True
    """
    if np.ndim(quantile) or not 0 < quantile < 1:
        raise ValueError(f"quantile must be one level between 0 and 1, not {quantile!r}.")
    if isinstance(model, PanelForecaster):
        X, baseline = model.inputs(X)
        return quantile_contributions(model.model_, X, quantile).mul(baseline, axis=0)
    local, passed_on, features = _opened(model, X)
    fitted, (matrix, given_offsets) = local.model_, local._inputs(passed_on, base_margin, exposure)
    outputs, offsets = fitted.outputs(matrix, given_offsets)
    calibration, names = fitted.calibration, list(outputs)
    ends, shap = calibration.params(outputs, {}), {}
    for name in names:
        shap[name] = fitted.contributions(name, matrix, given_offsets)[:, :-1]
        shap[name] *= calibration.correction(name).slope if fitted.given and name == "mu" else 1
    moves = {name: values.sum(axis=1) for name, values in shap.items()}

    def at(moved: tuple[str, ...]) -> Array:
        params = {n: ends[n] - (0 if n in moved else moves[n]) for n in names}
        return (
            Served(replace(calibration, corrections={}), fitted.exposure)
            .in_blocks(params, offsets)
            .ppf(quantile)
        )

    sizes = range(len(names) + 1)
    values = {frozenset(s): at(s) for size in sizes for s in itertools.combinations(names, size)}
    result = np.zeros_like(shap[names[0]])
    for name in names:
        share = sum(
            (values[others | {name}] - value) / len(names) / math.comb(len(names) - 1, len(others))
            for others, value in values.items()
            if name not in others
        )
        slope = np.divide(share, moves[name], out=np.zeros(len(result)), where=moves[name] != 0)
        result += slope[:, None] * shap[name]
    if len(rows := fitted.rows_in_doubt(matrix)):
        assert fitted.familiar is not None
        cells = fitted.familiar.cells(fitted.dense(matrix[rows]))
        served = fitted.distribution(matrix[rows], take(given_offsets, rows)).ppf(quantile)
        result[rows] += (
            cells * ((served - values[frozenset(names)][rows]) / cells.sum(axis=1))[:, None]
        )
    return _frame(np.c_[result, values[frozenset()]], X, [*features, "baseline"])


def _opened(model: Any, X: Any) -> tuple[SNGBMRegressor, Any, list[str]]:
    """The model at the end of any Pipeline, the features that it takes, and their names."""
    steps, model = pipeline_parts(model)
    X = X if X is None or steps is None else steps.transform(X)
    local = as_local(model)
    last, schema = frozen_parts(local.estimator)[0] or steps, local.model_.schema
    # Not every step can name what it gives.
    with suppress(AttributeError):
        if not schema.named:
            return local, X, list(last.get_feature_names_out())
    return local, X, schema.feature_names


def _frame(values: Array, X: Any, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(values, X.index if isinstance(X, pd.DataFrame) else None, columns)
