"""What the training loop and the fitted model need from a boosting library."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

from .._arrays import Array, Rows
from .._collective import Collective
from .._data.schema import Schema
from .config import Config, Rules
from .scores import MeanLoss, Score

# Where an XGBoost booster is to keep its start value. "usual" is base_score, if precision allows.
Start = Literal["usual", "base_score", "first tree"]


class CategorySplit(NamedTuple):
    """A split on categories: whether these codes go right, and whether a missing value does."""

    column: int
    codes: tuple[int, ...]
    go_right: bool
    missing_right: bool


class Tree(NamedTuple):
    """Each array has an entry for each node, and the root is first."""

    column: Array
    # A leaf's value, or the greatest number that goes left.
    value: Array
    # The children, which are -1 for a leaf.
    left: Array
    right: Array
    missing_left: Array
    # The nodes that split categories instead.
    categories: dict[int, CategorySplit]


class Forest(ABC):
    """Finished trees, with no intercept."""

    file_suffix: ClassVar[str]

    @classmethod
    @abstractmethod
    def from_bytes(cls, data: bytes) -> Self: ...

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[tuple[Any, Array]]) -> Self:
        """Join native boosters, each tree times its factor. A factor of 0 drops the tree.

        If none is left, one empty tree stands in, since tools expect a booster to have one.
        """

    def __init__(self, booster: Any) -> None:
        self.booster = booster

    @property
    @abstractmethod
    def tree_count(self) -> int: ...

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def use_threads(self, threads: int) -> None: ...

    @abstractmethod
    def predict(self, X: Any) -> Array: ...

    @abstractmethod
    def contributions(self, X: Any) -> Array:
        """SHAP values, with the bias last."""

    @abstractmethod
    def splits_and_gains(self) -> tuple[Array, Array]:
        """For each feature, the number of splits and their total gain."""

    @abstractmethod
    def export(self, slope: float, intercept: float, schema: Schema, start: Start) -> Any:
        """A native booster for intercept + slope * trees, which reads the user's columns."""

    @abstractmethod
    def sum_of_trees(self, X: Any) -> Array:
        """`predict`, without any start value that the booster keeps apart from its trees."""

    @abstractmethod
    def trees(self) -> list[Tree]:
        """Those of `sum_of_trees`, for features in float64."""


class Grower(Protocol):
    """One native booster in training. Every call must come from the same thread."""

    booster: Any
    # The round in which each of the booster's trees was grown, counting calls to `grow`.
    tree_rounds: list[int]

    def grow(self, gradient: Array, hessian: Array | None) -> list[Array]:
        """Add a round. Returns its output on the training rows, scored rows and each eval set.

        `hessian` is None in every round or in none, and then stands for 1. The outputs are
        float32 arrays, and the caller's to keep or overwrite.
        """


class Binned(Protocol):
    """The training rows and eval sets, binned on one set of edges."""

    # Whether boosters may read these rows from several threads at once.
    concurrent: bool

    def grower(self, params: dict[str, Any], train: Rows, scored: Rows | None) -> Grower: ...

    def release(self) -> None:
        """Free what only a `grower` on other rows than the earlier ones would need."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Opened:
    """Native matrices ready for training, with each one's labels, weights and margins."""

    schema: Schema
    labels: list[tuple[Array, Array | None, Array | None]]
    binned: Binned
    # The matrices as a custom metric should get them.
    matrices: Sequence[Any]


class Callbacks(Protocol):
    """The user's native callbacks, run once a round for all boosters together."""

    learning_rate: float

    def before(self, round_: int, history: dict[str, Any]) -> bool:
        """Whether to stop."""

    def after(self, round_: int, history: dict[str, Any], scores: dict[str, list[Score]]) -> bool:
        """Whether to stop."""

    def finish(self) -> None: ...


class Backend(Protocol):
    """A package in `backends` that supplies these names."""

    NAME: str
    VERSION: str
    RULES: Rules
    FOREST: type[Forest]
    # A Forecaster class, whose `of` takes a fitted estimator or a booster.
    FORECASTER: Any
    # Whether it reads an ordered category as a number, and whether it keeps float64 features.
    READS_ORDER: bool
    WIDE_FLOATS: bool
    # What it takes a sparse matrix's absent entries for.
    ABSENT: float
    EVAL_PREFIX: str
    DEFAULT_METRIC: MeanLoss

    def read_estimator(self, estimator: Any, fit_args: dict[str, Any]) -> Config: ...

    def read_params(self, params: Mapping[str, Any], rounds: int = ...) -> Config: ...

    def make_estimator(self, config: Config) -> Any:
        """An unfitted scikit-learn estimator with this config."""

    def open_matrices(
        self, matrices: Sequence[Any], config: Config
    ) -> AbstractContextManager[Opened]:
        """Use the caller's native matrices, the training one first, and leave them as they were."""

    def main_names(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters with their aliases resolved."""

    def small_trees(
        self, depth: int, leaf_size: int, ridge: int, columns: float, gain: float
    ) -> dict[str, Any]: ...

    def native_params(
        self, params: Mapping[str, Any], schema: Schema, seed: int | None, threads: int
    ) -> dict[str, Any]:
        """With no `seed`, those in `params` stay as they are."""

    def bin_rows(
        self,
        X: Any,
        weight: Array,
        evals: Sequence[Any],
        schema: Schema,
        config: Config,
        workers: Collective,
    ) -> Binned: ...

    def estimator_trainer(
        self, estimator: Any, config: Config, schema: Schema, data_sets: Sequence[Any]
    ) -> Any:
        """A Trainer, for features and targets of the training rows and then each eval set."""

    def served_categories(self, schema: Schema) -> dict[str, list[Any]]:
        """By column, the categories in the order of an exported booster's codes."""

    def make_callbacks(self, config: Config) -> Callbacks: ...


class StandIn:
    """What a callback gets as its model. No single native booster is the model in training."""

    def __init__(self, learning_rate: float) -> None:
        self.learning_rate = learning_rate

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"A callback reached for the booster ({name}), but there is no single booster until "
            "training ends. Callbacks may read scores, stop training and set the learning rate."
        )

    def change(self, params: Mapping[str, Any]) -> None:
        if others := set(params) - {"learning_rate"}:
            raise ValueError(f"A callback may change the learning rate only, not {sorted(others)}.")
        self.learning_rate = float(params.get("learning_rate", self.learning_rate))
