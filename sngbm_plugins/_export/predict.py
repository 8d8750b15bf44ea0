"""Serve the model in this folder. It needs NumPy, and XGBoost or LightGBM.

    from predict import predict
    mean, quantiles = predict(X)

This file is the same for every model. All that is particular to one lies in model.json.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .._data.matching import match

FOLDER = Path(__file__).parent
BLOCK_ROWS = 1_000
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide},
    **{"Max": np.maximum, "Min": np.minimum, "Where": np.where, "Sqrt": np.sqrt},
    **{"Exp": np.exp, "Log": np.log, "Floor": np.floor, "Sort": np.sort, "MatMul": np.matmul},
    "Less": lambda a, b: np.less(a, b).astype(float),
    "IsNaN": lambda x: np.isnan(x).astype(float),
    "Blank": lambda is_blank, x: np.where(is_blank, np.nan, x),
    "Sum": lambda x: x.sum(axis=-1),
    "CumSum": lambda x: x.cumsum(axis=-1),
    "Expand": lambda x: x[..., None],
    "Concat": lambda *parts: np.concatenate(parts, axis=-1),
    "Columns": lambda x, columns: x[..., columns.astype(int)],
    "Entries": lambda x, columns: np.take_along_axis(x, columns.astype(int), axis=-1),
    "Lookup": lambda table, index: table[index.astype(int)],
}


@cache
def _load() -> tuple[dict[str, Any], dict[str, Any]]:
    """The description, and the operations with one more for each booster."""
    model = json.loads((FOLDER / "model.json").read_text(encoding="utf-8"))
    model["constants"] = {name: np.array(values) for name, values in model["constants"].items()}
    boosters = {
        f"Trees {name}": _sum_of_trees(model["backend"], FOLDER / entry["file"])
        for name, entry in model["boosters"].items()
    }
    return model, OPERATIONS | boosters


def _sum_of_trees(backend: str, file: Path) -> Callable[[Any], Any]:
    library = __import__("xgboost" if backend == "xgboost" else "lightgbm")
    booster = library.Booster(model_file=file)
    if backend == "lightgbm":
        return lambda X: booster.predict(X, raw_score=True)

    def of_xgboost(X: Any) -> Any:
        # The start value is added in float64, by a later step. A DMatrix takes no infinity.
        most = np.finfo(np.float32).max
        rows = library.DMatrix(X.clip(-most, most), base_margin=np.zeros(len(X)))
        return booster.predict(rows, output_margin=True, validate_features=False).astype(float)

    return of_xgboost


def _codes(values: Any, column: dict[str, Any]) -> list[float]:
    """A missing value is NaN, and a category that the model does not know is -1."""
    values = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    distinct = [
        v for v in set(values) if isinstance(v, str) or str(v) not in ("None", "nan", "<NA>", "NaT")
    ]
    codes = dict(zip(distinct, match(column["name"], distinct, column["categories"]), strict=True))
    return [codes.get(value, np.nan) for value in values]


def _encode(X: Any, model: dict[str, Any]) -> Any:
    columns = model["columns"]
    if model["named"] and (isinstance(X, dict) or hasattr(X, "columns")):
        # A LightGBM model has replaced the spaces in its names.
        labels = list(X if isinstance(X, dict) else getattr(X, "column_names", X.columns))
        by_name = {str(n).replace(" ", "_"): n for n in labels} | {str(n): n for n in labels}
        if absent := [column["name"] for column in columns if column["name"] not in by_name]:
            raise ValueError(f"X lacks {len(absent)} column(s) seen in training: {absent}.")
        given = [X[by_name[column["name"]]] for column in columns]
    else:
        X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
        given = list(np.asarray(X, dtype=object if isinstance(X, list) else None).T)
    if len(given) != len(columns) or np.ndim(given[0]) != 1:
        raise ValueError(f"X must have dense rows of {len(columns)} features.")
    matrix = np.empty((len(given[0]), len(columns)), model["dtype"])
    for i, (values, column) in enumerate(zip(given, columns, strict=True)):
        if column["categories"] is not None:
            matrix[:, i] = _codes(values, column)
        else:
            matrix[:, i] = (
                values.astype(float) if hasattr(values, "astype") else np.asarray(values, float)
            )
    return matrix


def predict(X: Any, base_margin: Any = None, exposure: Any = None) -> tuple[Any, Any]:
    """The mean, of shape (n,), and the quantiles at the exported levels, of shape (n, levels).

    X is a frame, a dict of columns, or dense rows in the training order. Categories are given by
    value. `base_margin` is mu's offset, or a dict of offsets, if the model was fitted with any,
    and `exposure` is each row's, if it was fitted with one.
    """
    model, operations = _load()
    inputs = {"X": (matrix := _encode(X, model))}
    offsets = dict(base_margin) if isinstance(base_margin, dict) else {"mu": base_margin}
    offsets = {name: v for name, v in (offsets | {"exposure": exposure}).items() if v is not None}
    if set(offsets) != set(model["offsets"]):
        raise ValueError(
            f"The model takes a base_margin or exposure for exactly {model['offsets']}."
        )
    if exposure is not None and (bad := np.count_nonzero(~(np.asarray(exposure, float) > 0))):
        raise ValueError(f"exposure is zero, negative or missing in {bad} row(s).")
    for name, values in offsets.items():
        inputs[f"offset_{name}"] = np.broadcast_to(np.asarray(values, float), len(matrix))
    means, quantiles = [], []
    for start in range(0, len(matrix), BLOCK_ROWS):
        block = {n: v[start : start + BLOCK_ROWS].astype(float) for n, v in inputs.items()}
        block |= model["constants"]
        with np.errstate(all="ignore"):
            for operation, names, result in model["steps"]:
                block[result] = operations[operation](*(block[name] for name in names))
        means.append(block[model["outputs"]["mean"]])
        quantiles.append(block[model["outputs"]["quantiles"]])
    return np.concatenate(means), np.concatenate(quantiles)
