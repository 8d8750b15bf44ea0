"""From a Spark frame's columns to the schema and arrays that the boosters read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as F

from .._arrays import Array
from .._backends import BACKENDS, fitted_schema
from .._backends.config import Config
from .._data.categories import categorical_column
from .._data.frames import encode
from .._data.schema import Column, Schema
from .._data.targets import EXPOSURE
from ..families import Family
from .params import SNGBMParams

VECTOR = "vector"
MAX_CATEGORIES = 1_000_000


def column(frame: DataFrame, name: str) -> Any:
    """The column of exactly this name, dots and all."""
    if name not in frame.columns:
        raise ValueError(f"The frame has no column {name!r}, only {frame.columns}.")
    return F.col("`" + name.replace("`", "``") + "`")


def number(frame: DataFrame, name: str, precision: str = "double") -> Any:
    selected, kind = column(frame, name), frame.schema[name].dataType
    if not isinstance(kind, types.NumericType | types.BooleanType | types.NullType):
        raise TypeError(f"Column {name!r} holds {kind.simpleString()} values, not numbers.")
    return selected.cast(precision)


def offset_columns(frame: DataFrame, params: SNGBMParams, family: Family) -> dict[str, Any]:
    """By name. The log of an exposure that is not positive is null, and refused as missing."""
    named = params.value("base_margin_col") or {}
    named = {family.parameters[0]: named} if isinstance(named, str) else named
    if unknown := set(named) - set(family.parameters):
        raise ValueError(f"base_margin_col names {sorted(unknown)}, not in {family.parameters}.")
    offsets = {parameter: number(frame, name) for parameter, name in named.items()}
    if name := params.value("exposure_col"):
        offsets[EXPOSURE] = F.log(number(frame, name))
    return offsets


def feature_columns(frame: DataFrame, params: SNGBMParams, wide_floats: bool) -> list[Any]:
    """The features as f0, f1, ..., or as one dense array."""
    precision = "double" if wide_floats else "float"
    if names := params.value("features_cols"):
        return [
            (_text(frame, name) if _is_text(frame, name) else number(frame, name, precision)).alias(
                f"f{i}"
            )
            for i, name in enumerate(names)
        ]
    name = params.getFeaturesCol()
    features, kind = column(frame, name), frame.schema[name].dataType
    if isinstance(kind, VectorUDT):
        # A VectorAssembler picks sparse or dense row by row, so a zero must never mean "missing".
        return [vector_to_array(features, "float64" if wide_floats else "float32").alias(VECTOR)]
    if not isinstance(kind, types.ArrayType):
        raise TypeError(f"features_col {name!r} is no vector or array. Pass a list of columns.")
    return [features.cast(f"array<{precision}>").alias(VECTOR)]


def _text(frame: DataFrame, name: str) -> Any:
    """Under a collation that ignores case, `distinct` would keep only one of "a" and "A"."""
    collation = getattr(frame.schema[name].dataType, "collation", "UTF8_BINARY")
    return (
        column(frame, name)
        if collation == "UTF8_BINARY"
        else F.collate(column(frame, name), "UTF8_BINARY")
    )


def _is_text(frame: DataFrame, name: str) -> bool:
    return name in frame.columns and isinstance(frame.schema[name].dataType, types.StringType)


def read_schema(frame: DataFrame, params: SNGBMParams, config: Config) -> Schema:
    wide_floats = BACKENDS[config.backend].WIDE_FLOATS
    features = frame.select(*feature_columns(frame, params, wide_floats))
    if names := params.value("features_cols"):
        categories = _categories(features, [i for i, n in enumerate(names) if _is_text(frame, n)])
        columns = [
            categorical_column(name, categories[i]) if i in categories else Column(name)
            for i, name in enumerate(names)
        ]
    elif (first := features.select(F.size(VECTOR)).first()) is None:
        raise ValueError("The frame has no rows to train on.")
    else:
        columns = [Column(f"f{i}") for i in range(first[0])]
    missing = None if np.isnan(config.missing) else config.missing
    schema = Schema(tuple(columns), bool(names), wide_floats, missing)
    if not names and params.value("feature_names"):
        schema = schema.renamed(params.value("feature_names"))
    return fitted_schema(schema, config)


def _categories(features: DataFrame, positions: Sequence[int]) -> dict[int, list[str]]:
    """Every text column's values, found once for all workers so that their codes agree."""
    found: dict[int, list[str]] = {position: [] for position in positions}
    if not positions:
        return found
    values = features.select(F.posexplode(F.array(*(f"f{i}" for i in positions))))
    rows = values.dropna().distinct().limit(MAX_CATEGORIES + 1).collect()
    if len(rows) > MAX_CATEGORIES:
        raise ValueError(f"The text columns hold over {MAX_CATEGORIES} categories. Is one an id?")
    for index, value in rows:
        found[positions[index]].append(value)
    return found


def to_matrix(batch: Any, schema: Schema) -> Array:
    """The features in an Arrow batch or a pandas frame of `feature_columns`."""
    width = len(schema.columns)
    dtype = np.float64 if schema.wide_floats else np.float32
    if len(batch) == 0:
        return np.empty((0, width), dtype)
    is_pandas = isinstance(batch, pd.DataFrame)
    if VECTOR not in (batch.columns if is_pandas else batch.schema.names):
        names = [f"f{i}" for i in range(width)]
        frame = batch[names] if is_pandas else batch.select(names).to_pandas()
        return np.asarray(encode(frame.set_axis(schema.names, axis=1), schema), dtype=dtype)
    vectors = pa.array(batch[VECTOR]) if is_pandas else batch[VECTOR]
    sizes = vectors.value_lengths().fill_null(0).to_numpy()
    if wrong := int((sizes != width).sum()):
        raise ValueError(f"{wrong} feature vector(s) are null or do not have {width} entries.")
    flat = vectors.flatten().to_numpy(zero_copy_only=False)
    return np.asarray(encode(flat.reshape(-1, width), schema), dtype=dtype)
