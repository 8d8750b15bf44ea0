"""Read a model that is trained already, and may not change."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._backends import BACKENDS, backend_of
from .._backends.config import Config
from .._backends.forecaster import Forecaster
from .._data.frames import declared_columns, read_schema, select_columns
from .._data.matching import match, plain
from .._data.schema import Column, Schema


def pipeline_parts(model: Any) -> tuple[Any, Any]:
    """One Pipeline of any steps before a model, however deeply they nest, and that model."""
    steps: list[Any] = []
    while isinstance(model, Pipeline):
        steps, model = steps + model.steps[:-1], model[-1]
    named = [(f"{i}_{name}".replace("__", "_"), step) for i, (name, step) in enumerate(steps)]
    return Pipeline(named) if steps else None, model


def frozen_parts(estimator: Any) -> tuple[Any, Any]:
    """The `pipeline_parts` of what a FrozenEstimator holds."""
    is_frozen = isinstance(estimator, FrozenEstimator)
    return pipeline_parts(estimator.estimator) if is_frozen else (None, None)


def through_steps(estimator: Any, X: Any) -> Any:
    """The features as a frozen Pipeline hands them to its model. Otherwise X as it is."""
    steps = frozen_parts(estimator)[0]
    return X if steps is None else steps.transform(X)


def refuse_steps(estimator: Any) -> None:
    if frozen_parts(estimator)[0] is not None:
        raise TypeError(
            "A frozen Pipeline's steps are Python objects, which no file of ours holds. Pickle the "
            "model, or freeze pipeline[-1] alone and give it pipeline[:-1].transform(X)."
        )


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
    if not schema.named:
        return schema if names is None else schema.renamed(names)
    known = model.categories(schema, declared_columns(X))
    columns = (_as_trained(column, known.get(i)) for i, column in enumerate(schema.columns))
    return replace(schema, columns=tuple(columns))


def _as_trained(column: Column, listed: list[Any] | None) -> Column:
    """`listed` has the model's categories, or is None where it reads numbers."""
    if listed is None:
        if any(isinstance(value, str) for value in column.categories or ()):
            raise TypeError(
                f"Column {column.name!r} holds text, but the frozen model was trained on numbers "
                "there. Encode it as for that model."
            )
        return Column(column.name)
    categories = tuple(map(plain, listed))
    if column.categories and max(match(column.name, column.categories, categories)) < 0:
        raise ValueError(
            f"No value of column {column.name!r} is among the frozen model's categories there, "
            f"such as {categories[:3]}. Give the columns the types that they had in its training."
        )
    return replace(column, categories=categories, declared=categories)
