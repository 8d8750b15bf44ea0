"""What a model remembers of the columns that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Column:
    name: str
    # The categories seen in training, in the order of their codes. None for a number.
    categories: tuple[Any, ...] | None = None
    # The training frame's own list and integer type, which an exported XGBoost booster expects.
    declared: tuple[Any, ...] = ()
    declared_dtype: str | None = None
    # The user's numbers are category codes already, and pass through as they are.
    holds_codes: bool = False

    @property
    def is_categorical(self) -> bool:
        return self.categories is not None or self.holds_codes


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool
    wide_floats: bool = False
    # The number that stands for "missing", besides NaN.
    missing: float | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def has_categories(self) -> bool:
        return any(column.categories is not None for column in self.columns)

    def position(self, feature: str | int, argument: str) -> int:
        """The position of a feature that a config gives by name or by position."""
        if isinstance(feature, str) and feature in self.names:
            return self.names.index(feature)
        if not isinstance(feature, str) and 0 <= feature < len(self.columns):
            return int(feature)
        raise ValueError(f"{argument} names {feature!r}, which is not a column of X.")

    def with_codes(self, features: Sequence[str | int]) -> "Schema":
        """Mark numeric columns that the config declares to be categorical."""
        marked = {self.position(feature, "The list of categoricals") for feature in features}
        columns = [
            replace(column, holds_codes=True) if i in marked and not column.categories else column
            for i, column in enumerate(self.columns)
        ]
        return replace(self, columns=tuple(columns))

    def renamed(self, names: Sequence[str]) -> "Schema":
        if len(names) != len(self.columns):
            raise ValueError(f"{len(names)} feature names for {len(self.columns)} columns.")
        columns = [replace(c, name=str(name)) for c, name in zip(self.columns, names, strict=True)]
        return replace(self, columns=tuple(columns), named=True)
