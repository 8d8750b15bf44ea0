"""Train on a caller's DMatrix, QuantileDMatrix or external-memory matrix."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import xgboost as xgb

from ..._arrays import Array, Rows
from ..._data.frames import native_rows, to_dense
from ..._data.schema import Column, Schema
from ..config import Config
from ..protocol import Binned, Opened
from .categories import is_ascii, stored_categories
from .growing import OwnEdges, WholeMatrix, needs_own_edges
from .internals import missing_marker

ROW_FIELDS = "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound"


@contextmanager
def open_matrices(matrices: Sequence[Any], config: Config) -> Iterator[Opened]:
    train = matrices[0]
    if config.feature_weights is not None:
        raise ValueError("With train, feature_weights belong in the DMatrix, not in params.")
    labels = [
        (_labels(matrix), _if_set(matrix.get_weight()), _if_set(matrix.get_base_margin()))
        for matrix in matrices
    ]
    with ExitStack() as restore:
        # A margin would enter the float32 prediction cache, and round the trees' outputs away.
        for matrix, (_, _, margin) in zip(matrices, labels, strict=True):
            if margin is not None:
                restore.callback(matrix.set_base_margin, margin)
                matrix.set_base_margin(np.empty(0, np.float32))
        binned: Binned
        if needs_own_edges(train.num_row(), config.params):
            binned = OwnEdges(cut := slicer(train), cut, list(matrices[1:]))
        else:
            binned = WholeMatrix(train, list(matrices[1:]))
        # Other matrices build their bins, or page them in, on use.
        binned.concurrent = all(type(matrix) is xgb.QuantileDMatrix for matrix in matrices)
        yield Opened(_schema(train), labels, binned, matrices)


def slicer(matrix: xgb.DMatrix) -> Callable[[Rows], xgb.DMatrix]:
    """Gives some rows as a matrix with no bins yet. It works on a copy, as few kinds can slice."""
    schema, rows = _schema(matrix), matrix.get_data()
    rows = native_rows(to_dense(rows, np.nan), schema, None) if schema.has_categories else rows
    copy = xgb.DMatrix(rows, enable_categorical=True)
    copy.feature_names, copy.feature_types = matrix.feature_names, matrix.feature_types
    for field in (*ROW_FIELDS, "feature_weights"):
        if len(values := matrix.get_float_info(field)):
            copy.set_float_info(field, values)
    return lambda chosen: copy.slice(np.arange(copy.num_row())[chosen])


def unpack(matrix: xgb.DMatrix, schema: Schema) -> tuple[Any, Array | None]:
    """A DMatrix's features and margin, for prediction."""
    if schema.has_categories:
        raise TypeError("The model has categorical columns. Pass the frame, not a DMatrix of it.")
    if schema.named and matrix.feature_names not in (None, schema.names):
        raise ValueError(f"The DMatrix has columns {matrix.feature_names}, not {schema.names}.")
    # LightGBM would read an absent entry as 0.
    rows = to_dense(matrix.get_data(), np.nan) if schema.wide_floats else matrix.get_data()
    return rows, _if_set(matrix.get_base_margin())


def _if_set(values: Array) -> Array | None:
    return values.copy() if len(values) else None


def label_bounds(matrix: xgb.DMatrix) -> tuple[Array, Array] | None:
    lower, upper = (matrix.get_float_info(f"label_{end}_bound") for end in ("lower", "upper"))
    if len(lower) != len(upper):
        raise ValueError("The matrix needs both label_lower_bound and label_upper_bound.")
    return (lower, upper) if len(lower) else None


def _labels(matrix: xgb.DMatrix) -> Array:
    if (bounds := label_bounds(matrix)) is not None:
        return bounds[0]
    if len(labels := matrix.get_label()) != matrix.num_row():
        raise ValueError(f"The matrix has {len(labels)} labels for {matrix.num_row()} rows.")
    return labels


def _schema(matrix: xgb.DMatrix) -> Schema:
    width = matrix.num_col()
    names = matrix.feature_names or [f"f{i}" for i in range(width)]
    kinds = matrix.feature_types or ["q"] * width
    columns, stored = [], stored_categories(matrix)
    for i, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        if kind == "c" and i in stored:
            categories = _categories(name, stored[i])
            integers = (
                str(stored[i].type) if categories and isinstance(categories[0], int) else None
            )
            columns.append(Column(name, categories, categories, integers))
        else:
            columns.append(Column(name, holds_codes=kind == "c", reads_codes=kind == "c"))
    missing = None if np.isnan(marker := missing_marker(matrix)) else marker
    return Schema(tuple(columns), matrix.feature_names is not None, False, missing)


def _categories(name: str, stored: Any) -> tuple[Any, ...]:
    if not is_ascii(stored):
        raise ValueError(
            f"Column {name!r} has categories outside ASCII, which a DMatrix does not keep intact. "
            "Pass the frame to SNGBMRegressor.fit."
        )
    return tuple(stored.to_pylist())
