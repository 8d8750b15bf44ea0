"""Turn the user's features into the matrix that boosters read, the same way every time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from .._arrays import Array, to_host
from .categories import categorical_column, codes_of
from .schema import Column, Schema

NUMERIC_KINDS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
TEXT_KINDS = {"string", "mixed-integer", "categorical"}


@dataclass(frozen=True)
class _FrameColumn:
    name: str
    values: Any
    is_categorical: bool


def read_schema(X: Any, *, wide_floats: bool, missing: float = np.nan) -> Schema:
    """Learn the columns and their categories. `wide_floats` keeps float64, as LightGBM does."""
    frame = _as_frame(X)
    marker = None if np.isnan(missing) else float(missing)
    if frame is None:
        X = _check_matrix(X, "numeric")
        plain = tuple(Column(f"f{i}") for i in range(X.shape[1]))
        return Schema(plain, False, wide_floats, marker, was_float32=X.dtype == np.float32)
    if 0 in frame.shape:
        raise ValueError(f"X has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    columns = [
        categorical_column(column.name, column.values.dropna().unique(), column.values.dtype)
        if column.is_categorical
        else Column(column.name)
        for column in _columns(frame, frame.columns)
    ]
    kinds = [k for k, c in zip(frame.schema.dtypes(), columns, strict=True) if c.categories is None]
    was_float32 = all(kind == nw.Float32 for kind in kinds)
    return Schema(tuple(columns), True, wide_floats, marker, was_float32=was_float32)


def encode(X: Any, schema: Schema, owner: str = "the model") -> Any:
    """A float matrix, dense or CSR, in the schema's column order. A float32 array is not copied."""
    frame = _as_frame(X)
    if frame is None and schema.has_categories:
        if sparse.issparse(X):
            raise ValueError("The model has categorical columns, so X cannot be sparse.")
        frame, by_name = nw.from_native(pd.DataFrame(X), eager_only=True), False
    else:
        by_name = schema.named
    if frame is None:
        X = _check_matrix(X, [np.float64, np.float32] if schema.wide_floats else np.float32)
    width = (X if frame is None else frame).shape[1]
    if not (frame is not None and by_name) and width != len(schema.columns):
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {len(schema.columns)} features "
            "as input."
        )
    if frame is None:
        return _mark_missing(X, schema.missing)
    return _encode_frame(frame, _match(frame, schema.names) if by_name else frame.columns, schema)


def row_count(X: Any) -> int:
    shape = getattr(X, "shape", None) or np.asarray(X).shape
    if not shape or shape[0] == 0:
        raise ValueError(f"X must have at least one row, but has shape {shape}.")
    return int(shape[0])


def take_rows(X: Any, rows: Array) -> Any:
    """The rows at these positions, from any kind of X."""
    frame = _as_frame(X)
    if frame is not None:
        return frame[rows].to_native()
    return X.tocsr()[rows] if sparse.issparse(X) else np.asarray(X)[rows]


def as_numbers(X: Any) -> Any:
    """A matrix that tells rows apart, from any kind of X. What is no number becomes a hash."""
    if sparse.issparse(X):
        return sparse.csr_matrix(X)
    if (frame := _as_frame(X)) is None:
        columns = list(_check_matrix(np.asarray(X).reshape(row_count(X), -1), None).T)
    else:
        columns = [column.to_numpy() for column in frame.iter_columns()]

    def numbers(values: Array) -> Array:
        if values.ndim == 1 and values.dtype.kind in "biuf":
            return values
        text = np.array([str(value) for value in values], dtype=object)
        return pd.util.hash_array(text) >> np.uint64(40)

    return np.stack([numbers(column) for column in columns], axis=1, dtype=np.float32)


def to_dense(X: Any, absent: float) -> Array:
    """A sparse matrix, with this value for its absent entries."""
    cells, dense = X.tocoo(), np.full(X.shape, absent, X.dtype)
    dense[cells.row, cells.col] = cells.data
    return dense


def column_of(X: Any, name: str) -> Any:
    """A frame's column of this name."""
    if (frame := _as_frame(X)) is None or name not in frame.columns:
        raise ValueError(f"X must be a frame with the column {name!r}.")
    return frame[name].to_native()


def select_columns(X: Any, names: list[str]) -> Any:
    """A frame's columns of these names. Any other X stays as it is."""
    frame = _as_frame(X)
    return (
        X
        if frame is None
        else frame[:, [frame.columns.index(c) for c in _match(frame, names)]].to_native()
    )


def declared_columns(X: Any) -> list[bool]:
    """For each of a frame's columns, whether its type lists its categories."""
    frame: Any = _as_frame(X)
    return [isinstance(c.values.dtype, pd.CategoricalDtype) for c in _columns(frame, frame.columns)]


def native_rows(matrix: Any, schema: Schema, names: list[str] | None) -> Any:
    """Encoded features in the form from which the plain estimator keeps names and categories."""
    if sparse.issparse(matrix) or not (names or schema.has_categories):
        return matrix
    columns = {}
    for i, column in enumerate(schema.columns):
        values, name = matrix[:, i], names[i] if names else f"f{i}"
        if column.categories is not None:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            values = pd.Categorical.from_codes(
                codes, category_labels(column, schema.wide_floats), column.is_ordered
            )
        columns[name] = values
    return pd.DataFrame(columns)


def category_labels(column: Column, any_type: bool) -> pd.Index:
    """The declared categories. XGBoost, unlike LightGBM, takes only text and signed integers."""
    labels = pd.Index(column.declared or ("",))
    if labels.inferred_type == "integer":
        is_signed = (column.declared_dtype or "").startswith("int")
        return labels.astype(column.declared_dtype or "" if is_signed else "int64")
    return labels if any_type else pd.Index([str(label) for label in labels])


def _as_frame(X: Any) -> nw.DataFrame[Any] | None:
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _check_matrix(X: Any, dtype: Any) -> Any:
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    X = check_array(
        to_host(X), accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name="X"
    )
    # The backends do not all take SciPy's newer sparse arrays.
    return sparse.csr_matrix(X) if sparse.issparse(X) else X


def _mark_missing(X: Any, marker: float | None) -> Any:
    if marker is None:
        return X
    X = X.copy()
    values = X.data if sparse.issparse(X) else X
    values[values == marker] = np.nan
    return X


def _match(frame: nw.DataFrame[Any], names: list[str]) -> list[Any]:
    # A lightgbm.Dataset has replaced the spaces in its names.
    labels = {str(label).replace(" ", "_"): label for label in frame.columns}
    labels |= {str(label): label for label in frame.columns}
    if absent := [name for name in names if name not in labels]:
        raise ValueError(f"X lacks {len(absent)} column(s) seen in training: {absent}.")
    return [labels[name] for name in names]


def _columns(frame: nw.DataFrame[Any], labels: Sequence[Any]) -> Iterator[_FrameColumn]:
    for label in labels:
        series = frame.get_column(label)
        declared = series.dtype in (nw.Categorical, nw.Enum)
        if frame.implementation.is_pandas():
            values = series.to_native()
        elif declared and not (frame.implementation.is_polars() and series.dtype == nw.Categorical):
            # Not by way of NumPy, where Arrow turns a dictionary's nulls into its first value.
            values = series.to_native().to_pandas()
        else:
            # A Polars Categorical also lists the values of other columns.
            plain = (series.cast(nw.String) if declared else series).to_numpy()
            values = pd.Series(list(plain) if plain.ndim > 1 else plain)
        kind = "categorical" if declared else pd.api.types.infer_dtype(values)
        if kind == "mixed" and values.isna().all():
            kind = "empty"
        if series.dtype.is_numeric() or series.dtype == nw.Boolean:
            kind = "floating"
        if kind not in NUMERIC_KINDS | TEXT_KINDS:
            raise TypeError(
                f"Column {str(label)!r} holds {kind} values ({series.dtype}), which trees cannot "
                "split on. Drop it, or derive numbers from it, such as a date's month."
            )
        yield _FrameColumn(str(label), values, kind in TEXT_KINDS)


def _holds_numbers(values: Any) -> bool:
    return pd.api.types.infer_dtype(np.asarray(values.dropna().unique())) in NUMERIC_KINDS


def _encode_frame(frame: nw.DataFrame[Any], labels: list[Any], schema: Schema) -> Array:
    dtypes = frame.schema
    all_float32 = all(dtypes[label] == nw.Float32 for label in labels)
    if all_float32 and labels == frame.columns and not schema.has_categories:
        return _mark_missing(np.asarray(frame.to_numpy(), dtype=np.float32), schema.missing)
    dtype = np.float64 if schema.wide_floats and not all_float32 else np.float32
    matrix = np.empty((len(frame), len(labels)), dtype=dtype, order="F")
    for i, (given, column) in enumerate(zip(_columns(frame, labels), schema.columns, strict=True)):
        if column.categories is not None:
            matrix[:, i] = codes_of(
                given.name, given.values, given.is_categorical, column.categories
            )
        elif column.reads_codes and isinstance(given.values.dtype, pd.CategoricalDtype):
            matrix[:, i] = given.values.cat.codes.where(given.values.notna())
        elif given.is_categorical and not _holds_numbers(given.values):
            raise TypeError(f"Column {given.name!r} holds text, but held numbers in training.")
        else:
            numbers = given.values.to_numpy(dtype=dtype, na_value=np.nan)
            matrix[:, i] = _mark_missing(numbers, schema.missing)
    return matrix
