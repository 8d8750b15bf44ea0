"""What drives the mean, and what drives the variance."""

from typing import Any

import pandas as pd

from ._estimators.regressor import SNGBMRegressor

IMPORTANCE_COLUMNS = {"mu": "mean_importance", "psi": "variance_importance"}


def importance(model: Any, kind: str = "gain", normalize: bool = True) -> pd.DataFrame:
    """Each feature's importance for each parameter, the most important for the mean first.

    The columns are `mean_importance`, `variance_importance`, and one for any other parameter.
    Gains of different boosters have different units, so `normalize` makes each column sum to 1.
    """
    local = _local(model)
    columns = {
        IMPORTANCE_COLUMNS.get(name, f"{name}_importance"): local.feature_importance(name, kind)
        for name in local.family_.parameters
    }
    table = pd.DataFrame(columns, index=pd.Index(local.model_.schema.names, name="feature"))
    if normalize:
        table /= table.sum().replace(0, 1)
    return table.sort_values(table.columns[0], ascending=False, kind="stable")


def contributions(
    model: Any, X: Any, parameter: str = "mu", *, base_margin: Any = None
) -> pd.DataFrame:
    """The booster's SHAP values, with `bias` last. Each row adds up to `params[parameter]`.

    psi is log(sigma), so a contribution of 0.1 widens that row's interval by about 10%.
    """
    local = _local(model)
    matrix, offsets = local._inputs(X, base_margin)
    values = local.model_.contributions(parameter, matrix, offsets)
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(values, index=index, columns=[*local.model_.schema.names, "bias"])


def _local(model: Any) -> SNGBMRegressor:
    local = model.to_local() if hasattr(model, "to_local") else model
    if not isinstance(local, SNGBMRegressor):
        raise TypeError(f"Expected a fitted SN-GBM model, not {type(model).__name__}.")
    return local
