"""A fitted model: what prediction, export and saving need, and nothing of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arrays import Array, Raw
from .._backends.protocol import Forest
from .._data.schema import Schema
from .._distributions.predictive import Predictive
from ..families import Family, Line

# The owner of a tree that every fold inherited from an earlier fit.
SHARED = -1


@dataclass(frozen=True)
class Parameter:
    """line.intercept + line.slope * forest. The line stays in float64, outside the trees."""

    forest: Forest
    line: Line
    # The fold that grew each tree, so that continued training can keep folds blind to their rows.
    owners: tuple[int, ...] = ()

    def trees(self, X: Any) -> Array:
        return self.forest.predict(X).astype(float)


@dataclass(frozen=True)
class Provenance:
    """Enough to tell whether later rows are the training rows, new rows or a mix."""

    digest: str
    # For each data set that the model has learnt from: its size, and hashes of some rows.
    samples: tuple[tuple[int, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Model:
    backend: str
    family: Family
    schema: Schema
    parameters: Mapping[str, Parameter]
    # The parameters that were fitted with an offset, and so need one to predict.
    offset_names: tuple[str, ...]
    rounds: int
    threads: int | None = None
    history: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    best_score: float | None = None
    provenance: Provenance | None = None

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise ValueError(f"The model has no parameter {name!r}, only {list(self.parameters)}.")
        return self.parameters[name]

    def check_offsets(self, offsets: Raw) -> None:
        if absent := set(self.offset_names) - set(offsets):
            raise ValueError(
                f"The model was fitted with a base_margin for {sorted(absent)}, so pass one here "
                "too. Zeros give the prediction without it."
            )

    def distribution(self, X: Any, offsets: Raw) -> Predictive:
        self.check_offsets(offsets)
        params = {}
        for name, parameter in self.parameters.items():
            raw = parameter.trees(X)
            raw *= parameter.line.slope
            raw += parameter.line.intercept + offsets.get(name, 0.0)
            params[name] = raw
        return self.family.distribution(params)

    def contributions(self, name: str, X: Any, offsets: Raw) -> Array:
        """SHAP values, with the intercept and any offset in the last column."""
        self.check_offsets(offsets)
        parameter = self.parameter(name)
        values = parameter.forest.contributions(X).astype(float) * parameter.line.slope
        values[:, -1] += parameter.line.intercept + offsets.get(name, 0.0)
        return values

    def export(self, name: str) -> Any:
        parameter = self.parameter(name)
        return parameter.forest.export(parameter.line.slope, parameter.line.intercept, self.schema)

    def importance(self, name: str, kind: str) -> Array:
        if kind not in ("gain", "weight", "total_gain"):
            raise ValueError(f"kind must be 'gain', 'weight' or 'total_gain', not {kind!r}.")
        parameter = self.parameter(name)
        splits, gains = parameter.forest.splits_and_gains()
        if kind == "weight":
            return splits * (parameter.line.slope != 0)
        total = gains * parameter.line.slope**2
        return total if kind == "total_gain" else total / np.maximum(splits, 1)

    def recalibrated(self, family: Family, lines: Mapping[str, Line]) -> "Model":
        parameters = {
            name: replace(parameter, line=lines.get(name, parameter.line))
            for name, parameter in self.parameters.items()
        }
        return replace(self, family=family, parameters=parameters)
