"""Read a model that is trained already, and may not change."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._backends import BACKENDS, backend_of
from .._backends.config import Config
from .._backends.forecaster import Forecaster
from .._data.frames import read_schema, select_columns
from .._data.matching import plain
from .._data.schema import Schema


def frozen_config(model: Any) -> Config:
    """Of the config, only what its `predict` goes by."""
    backend = backend_of(model, boosters=True)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    missing, threads = getattr(model, "missing", np.nan), getattr(model, "n_jobs", None)
    return Config(
        backend.NAME,
        {},
        1,
        1.0,
        missing=float(missing),
        threads=threads,
        by_backend="a frozen model",
    )


def frozen_schema(X: Any, model: Forecaster, config: Config) -> Schema:
    """The model's own columns, with its codes for their categories."""
    names, width = model.columns()
    X = X if names is None else select_columns(X, names)
    schema = read_schema(
        X, wide_floats=BACKENDS[config.backend].WIDE_FLOATS, missing=config.missing
    )
    if len(schema.columns) != width:
        raise ValueError(f"X has {len(schema.columns)} features, but the frozen model has {width}.")
    if names is not None and not schema.named:
        return schema.renamed(names)
    columns = list(schema.in_declared_order().columns)
    known = model.categories([i for i, c in enumerate(columns) if c.categories is not None])
    for i, listed in known.items():
        categories = tuple(map(plain, listed))
        columns[i] = replace(columns[i], categories=categories, declared=categories)
    return replace(schema, columns=tuple(columns))
