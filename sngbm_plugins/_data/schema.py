"""What a model remembers of the columns that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Column:
    name: str
    # The categories, in the order of their codes. None for a number.
    categories: tuple[Any, ...] | None = None
    # The training frame's own list and integer type, which an exported booster may expect.
    declared: tuple[Any, ...] = ()
    declared_dtype: str | None = None
    # The user's numbers are category codes already, and pass through as they are.
    holds_codes: bool = False
    # A native matrix has not kept the categories, so a category dtype gives its own codes.
    reads_codes: bool = False
    # Trees split the codes as numbers, as LightGBM does for an ordered category.
    is_ordered: bool = False
    # The categories are the text of values that JSON cannot hold, such as intervals or dates.
    is_spelt_out: bool = False

    @property
    def is_categorical(self) -> bool:
        return (self.categories is not None and not self.is_ordered) or self.holds_codes


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool
    wide_floats: bool = False
    # The number that stands for "missing", besides NaN.
    missing: float | None = None
    # Other names for the boosters' features than the frame's, which still finds the columns.
    aliases: tuple[str, ...] | None = None
    # Every column of numbers came as float32.
    was_float32: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def feature_names(self) -> list[str]:
        return list(self.aliases or self.names)

    @property
    def has_categories(self) -> bool:
        return any(column.categories is not None for column in self.columns)

    @property
    def is_listed(self) -> list[bool]:
        """Whether each column has a list of categories."""
        return [column.categories is not None for column in self.columns]

    def position(self, feature: str | int, argument: str) -> int:
        """The position of a feature that a config gives by name or by position."""
        if isinstance(feature, str) and feature in self.feature_names:
            return self.feature_names.index(feature)
        if not isinstance(feature, str) and 0 <= feature < len(self.columns):
            return int(feature)
        raise ValueError(f"{argument} names {feature!r}, which is not a column of X.")

    def with_categoricals(self, features: Sequence[str | int], only: bool) -> "Schema":
        """Follow the config's list of categorical features, which may be the `only` ones."""
        marked = {self.position(feature, "The list of categoricals") for feature in features}
        columns = list(self.columns)
        for i, column in enumerate(columns):
            if column.categories is None:
                columns[i] = replace(column, holds_codes=column.holds_codes or i in marked)
            elif i in marked:
                columns[i] = replace(column, is_ordered=False)
            elif only or column.is_ordered:
                columns[i] = replace(column, categories=column.declared, is_ordered=True)
        return replace(self, columns=tuple(columns))

    def in_declared_order(self) -> "Schema":
        """With the codes that the plain estimator would give the training frame."""
        columns = [
            c if c.categories is None else replace(c, categories=c.declared) for c in self.columns
        ]
        return replace(self, columns=tuple(columns))

    def renamed(self, names: Sequence[str]) -> "Schema":
        if len(names) != len(self.columns):
            raise ValueError(f"{len(names)} feature names for {len(self.columns)} columns.")
        if self.named:
            return replace(self, aliases=tuple(map(str, names)))
        columns = [replace(c, name=str(name)) for c, name in zip(self.columns, names, strict=True)]
        return replace(self, columns=tuple(columns), named=True)
