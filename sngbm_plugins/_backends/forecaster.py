"""A finished native model that gives the mean: frozen, or trained under its own objective."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from scipy.special import expit

from .._arrays import Array
from .._data.schema import Schema
from .protocol import Forest

# From a model's sum of trees, which the backends call its margin or raw score, to its forecast.
RESPONSES: dict[str, Callable[[Array], Array]] = {
    "identity": lambda margin: margin,
    "exp": np.exp,
    "logistic": expit,
    "softplus": lambda margin: np.logaddexp(0, margin),
    "square": lambda margin: np.sign(margin) * margin**2,
}


class Forecaster(Forest):
    """Its booster is never edited. `predict` gives the margin, with the model's own start value."""

    # A key of RESPONSES, and the factor that the margin gets before it.
    response: str
    gain: float = 1.0
    # The factor that an offset gets.
    offset_gain: float = 1.0

    def respond(self, margin: Array) -> Array:
        return RESPONSES[self.response](self.gain * margin)

    @abstractmethod
    def forecast(self, X: Any, offset: Array | None) -> Array:
        """What the plain estimator predicts. An offset is on the margin's scale, as it is there."""

    @abstractmethod
    def round_output(self, X: Any, round_: int) -> Array:
        """One round's part of the margin."""

    @abstractmethod
    def columns(self) -> tuple[list[str] | None, int]:
        """Its features' names, if it has any, and their count."""

    @abstractmethod
    def categories(self, schema: Schema, declared: list[bool]) -> dict[int, list[Any]]:
        """By position, its categories in the order of their codes. It refuses to guess them.

        `schema` is that of a frame, and `declared` says which columns' types list their categories.
        """

    @abstractmethod
    def leaf_counts(self, X: Any, step: int) -> Iterator[tuple[Array, Array]]:
        """For the trees of every `step`-th round: each leaf's rows of X, and those of training."""


class Trainer(Protocol):
    """Has the backend train the mean by itself, exactly as the config says."""

    # From the model on all rows: each round's scores, and the best where it stopped early.
    history: dict[str, dict[str, list[float]]]
    best_score: float | None

    def served(self) -> Forecaster:
        """The model on all rows."""

    def forecast(self, train: Array | None, rows: Array) -> Array:
        """On `rows`, by a model with as many rounds on the `train` mask, or by the served one."""
