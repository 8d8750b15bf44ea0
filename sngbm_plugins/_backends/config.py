"""A user's booster config, sorted by where each parameter goes."""

import copy
import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import joblib
import numpy as np

from .scores import Metric

# Above this many rows, bin edges come from a sample, with so many rows for each bin.
SAMPLED_EDGES_ROWS, ROWS_PER_BIN = 200_000, 200


class Scope(Enum):
    """Which boosters a parameter applies to."""

    TREES = 'the first booster, and all of them under cv="off"'
    FIRST = "the first booster only"
    ALL = "all boosters"
    BINS = "the bin edges, which all boosters share"
    LOOP = "read by the training loop"
    INERT = "no effect on a regression tree, as in the backend"


@dataclass(frozen=True)
class Refusal:
    reason: str
    harmless: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Rules:
    """Where each of a backend's parameters goes, by its main name."""

    backend: str
    scope: Mapping[str, Scope]
    refused: Mapping[str, Refusal]
    # Lockstep cannot follow these, except at the values listed, so the backend trains mu itself.
    by_backend: Mapping[str, tuple[Any, ...]]
    # Parameters in the target's units, with the power of that unit.
    unit_powers: Mapping[str, int]
    # Parameters that grow with the number of rows, with their defaults.
    per_row: Mapping[str, float]

    def check(self, params: Mapping[str, Any]) -> None:
        for name, value in params.items():
            if name in self.refused:
                if value not in self.refused[name].harmless:
                    reason = self.refused[name].reason
                    raise ValueError(f"{name}={value!r} is not supported: {reason}.")
            elif name not in self.scope and name not in self.by_backend:
                close = difflib.get_close_matches(name, [*self.scope, *self.refused], n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise ValueError(f"{name!r} is not a parameter of {self.backend}.{hint}")

    def needs_backend(self, params: Mapping[str, Any]) -> str | None:
        """The first setting that lockstep cannot follow, if there is one."""
        for name in sorted(params.keys() & self.by_backend.keys()):
            value = params[name].lower() if isinstance(params[name], str) else params[name]
            if value not in self.by_backend[name]:
                return f"{name}={params[name]!r}"
        return None

    def select(self, params: Mapping[str, Any], *scopes: Scope) -> dict[str, Any]:
        return {name: value for name, value in params.items() if self.scope.get(name) in scopes}

    def for_part(self, params: Mapping[str, Any], part: float) -> dict[str, Any]:
        """Restate the parameters for a booster that gets this share of the rows.

        Left as they are, they would make its trees coarser than the ones the config was tuned for.
        """
        scaled = dict(params)
        for name, default in self.per_row.items():
            value = float(params.get(name, default)) * part
            if value and part < 1:
                scaled[name] = max(round(value), 1) if isinstance(default, int) else value
        return scaled

    def in_units(self, params: Mapping[str, Any], unit: float) -> dict[str, Any]:
        """Restate the parameters for a booster whose gradients are divided by `unit`."""
        converted = dict(params)
        for name in params.keys() & self.unit_powers.keys():
            value = params[name].split(",") if isinstance(params[name], str) else params[name]
            scaled = np.asarray(value, dtype=float) / unit ** self.unit_powers[name]
            converted[name] = scaled.tolist()
        return converted


def by_scope(**names: str) -> dict[str, Scope]:
    """A table from space-separated names under each scope."""
    return {name: Scope[scope] for scope, listed in names.items() for name in listed.split()}


@dataclass(frozen=True)
class Stopping:
    """Stop when a watched score has not improved for `patience` rounds."""

    patience: int
    min_delta: float = 0.0
    # XGBoost watches the last metric on the last set, unless told which. LightGBM watches all.
    watch_all: bool = False
    metric: str | None = None
    eval_name: str | None = None
    maximize: bool | None = None
    first_metric_only: bool = False


@dataclass(frozen=True)
class Config:
    backend: str
    params: Mapping[str, Any]
    rounds: int
    learning_rate: float
    objective: str = "squared_error"
    threads: int | None = None
    seed: Any = None
    base_score: float | None = None
    # The start on mu's own scale, in place of the best constant.
    base_margin: float | None = None
    missing: float = np.nan
    # Numeric columns that hold category codes, by name or position.
    code_columns: tuple[str | int, ...] = ()
    # They are the only categorical features, and other categories count as numbers.
    only_code_columns: bool = False
    feature_weights: Any = None
    metrics: tuple[Metric, ...] = ()
    stopping: Stopping | None = None
    callbacks: tuple[Any, ...] = ()
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # No estimator was given: the trees suit the data's size, and unseen rows pick the rounds.
    automatic: bool = False
    # Why lockstep does not train mu, if it does not, and the fit arguments for the backend then.
    by_backend: str | None = None
    fit_arguments: Mapping[str, Any] = field(default_factory=dict)

    def constraints(self, name: str, first: str = "mu") -> Any:
        """One booster's monotone constraints, or None. The config's own are the `first` one's."""
        own = {**(self.params if name == first else {}), **self.overrides.get(name, {})}
        return own.get("monotone_constraints")


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | np.ndarray) else [value]


def parameters_of(estimator: Any) -> dict[str, Any]:
    """`get_params`, on a copy: XGBoost's draws from a `random_state` that is a generator."""
    copied = copy.copy(estimator)
    copied.random_state = copy.deepcopy(estimator.random_state)
    return dict(copied.get_params())


def plain_values(params: Mapping[str, Any]) -> dict[str, Any]:
    """Without the unset parameters, and with NumPy values, as searches produce, made plain."""
    return {
        name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        for name, value in params.items()
        if value is not None
    }


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` allows: all cores if unset, and -1, -2, ... as in joblib."""
    cores: int = joblib.cpu_count()
    if not n_jobs:
        return min(cores, int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or cores))
    return int(n_jobs) if int(n_jobs) > 0 else max(cores + 1 + int(n_jobs), 1)
