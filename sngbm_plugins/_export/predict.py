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

FOLDER = Path(__file__).parent
BLOCK_ROWS = 1_000
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide},
    **{"Max": np.maximum, "Min": np.minimum, "Where": np.where, "Sqrt": np.sqrt},
    **{"Exp": np.exp, "Log": np.log, "Floor": np.floor, "Sort": np.sort, "MatMul": np.matmul},
    "Less": lambda a, b: np.less(a, b).astype(float),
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
    model = json.loads((FOLDER / "model.json").read_text(encoding="utf-8"))
    model["constants"] = {name: np.array(values) for name, values in model["constants"].items()}
    library = __import__("xgboost" if model["backend"] == "xgboost" else "lightgbm")
    files = {name: FOLDER / entry["file"] for name, entry in model["boosters"].items()}
    return model, {name: library.Booster(model_file=path) for name, path in files.items()}


def _key(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(value: Any) -> float | None:
    """Readers turn "07000" into 7000, True into 1 and float64 into float32."""
    try:
        number = float({"true": 1, "false": 0}.get(str(value).lower(), value))
    except (TypeError, ValueError):
        return None
    return number if number.is_integer() else float(np.float32(number))


def _codes(values: Any, categories: list[Any]) -> list[float]:
    """A missing value, and a category that the model does not know, are NaN."""
    by_key, found = {_key(c): code for code, c in enumerate(categories)}, {}
    for value in set(values):
        same = [by_key[_key(value)]] if _key(value) in by_key and value is not None else []
        if not same and (number := _number(value)) is not None:
            others = [
                (i, c)
                for i, c in enumerate(categories)
                if not (isinstance(c, str) and isinstance(value, str))
            ]
            same = [code for code, category in others if _number(category) == number]
        if len(same) > 1:
            raise ValueError(f"{value!r} could be any of {len(same)} categories.")
        found[value] = same[0] if same else np.nan
    return [found.get(value, np.nan) for value in values]


def _encode(X: Any, model: dict[str, Any]) -> Any:
    columns = model["columns"]
    if model["named"] and (isinstance(X, dict) or hasattr(X, "columns")):
        given = [X[column["name"]] for column in columns]
    else:
        given = list(np.asarray(X, dtype=object if isinstance(X, list) else None).T)
    if len(given) != len(columns) or np.ndim(given[0]) != 1:
        raise ValueError(f"X must have rows of {len(columns)} features.")
    matrix = np.empty((len(given[0]), len(columns)))
    for i, (values, column) in enumerate(zip(given, columns, strict=True)):
        if column["categories"] is not None:
            matrix[:, i] = _codes(list(np.asarray(values, dtype=object)), column["categories"])
        else:
            numbers = np.asarray(
                values.astype(float) if hasattr(values, "astype") else values, float
            )
            matrix[:, i] = np.where(numbers == model["missing"], np.nan, numbers)
    return matrix


def predict(X: Any, base_margin: Any = None, exposure: Any = None) -> tuple[Any, Any]:
    """The mean, of shape (n,), and the quantiles at the exported levels, of shape (n, levels).

    X is a frame, a dict of columns, or dense rows in the training order. Categories are given by
    value. `base_margin` is mu's offset, or a dict of offsets, if the model was fitted with any,
    and `exposure` is each row's, if it was fitted with one.
    """
    model, boosters = _load()
    matrix, inputs = _encode(X, model), {}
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
    for name, booster in boosters.items():
        if model["backend"] == "xgboost":
            # The start value is added in float64, by the steps below.
            rows = __import__("xgboost").DMatrix(matrix, base_margin=np.zeros(len(matrix)))
            inputs[name] = booster.predict(rows, output_margin=True, validate_features=False)
        else:
            inputs[name] = booster.predict(matrix, raw_score=True)
    means, quantiles = [], []
    for start in range(0, len(matrix), BLOCK_ROWS):
        block = {n: v[start : start + BLOCK_ROWS].astype(float) for n, v in inputs.items()}
        block |= model["constants"]
        with np.errstate(all="ignore"):
            for operation, names, result in model["steps"]:
                block[result] = OPERATIONS[operation](*(block[name] for name in names))
        means.append(block[model["outputs"]["mean"]])
        quantiles.append(block[model["outputs"]["quantiles"]])
    return np.concatenate(means), np.concatenate(quantiles)
