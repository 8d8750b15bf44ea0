"""Read the `cv` argument, and the splits that a user supplies."""

import numbers
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ShuffleSplit, check_cv

from .._arrays import Array

ONLY_COPIES = "A split in cv trains only on copies of its test rows. Drop the copies."


@dataclass(frozen=True)
class Pairs:
    """The user's own splits, as train and test masks."""

    masks: list[tuple[Array, Array]]
    # Some of the user's groups lie on both sides, as known entities do in a split by time.
    parts_groups: bool = False

    def take(self, rows: Array) -> "Pairs":
        return Pairs([(train[rows], test[rows]) for train, test in self.masks], self.parts_groups)

    def has_only_copies(self, copies: Array) -> bool:
        """Whether some split trains on nothing but copies of its test rows."""
        return any(np.isin(copies[train], copies[test]).all() for train, test in self.masks)

    def without_copies(self, copies: Array) -> "Pairs":
        """No booster learns from a copy of one of its test rows."""
        if self.has_only_copies(copies):
            raise ValueError(ONLY_COPIES)
        masks = [(train & ~np.isin(copies, copies[test]), test) for train, test in self.masks]
        return Pairs(masks, self.parts_groups)

    def part_of_rows(self) -> Array:
        return np.argmax([test for _, test in self.masks], axis=0)


def is_off(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "off"


def is_simple(cv: Any) -> bool:
    """Whether `cv` is a word, a fold count or a share. Those are checked here too."""
    if isinstance(cv, str | bool) and cv not in ("auto", "off"):
        raise ValueError(f"cv must be 'auto', 'off', a number, a splitter or index pairs: {cv!r}.")
    if isinstance(cv, numbers.Integral) and int(cv) < 2:
        raise ValueError(f"cv={cv} folds are too few. Use 2 or more, or 'off'.")
    if isinstance(cv, float | np.floating) and not 0 < cv < 1:
        raise ValueError(f"cv={cv} is not a share to hold out: it must lie between 0 and 1.")
    return cv is None or isinstance(cv, str | numbers.Real)


def index_pairs(cv: Any, X: Any, y: Any, groups: Any) -> list[tuple[Array, Array]]:
    """The positions that a scikit-learn splitter, a fold count or a list of pairs gives."""
    with warnings.catch_warnings():
        # The groups are of use to us even where the splitter has none for them.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        pairs = [(np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(X, y, groups)]
    if not pairs:
        raise ValueError("cv holds no splits. A generator is used up by one fit; pass a list.")
    return pairs


def read_cv(cv: Any, X: Any, y: Array, groups: Array | None) -> Any:
    """A simple `cv` as it is, and any other as Pairs."""
    if is_simple(cv):
        return cv
    masks = []
    for train_rows, test_rows in index_pairs(cv, X, y, groups):
        train, test = np.zeros((2, len(y)), dtype=bool)
        train[train_rows], test[test_rows] = True, True
        if (train & test).any():
            raise ValueError(f"A split in cv has {(train & test).sum()} rows on both of its sides.")
        masks.append((train, test))
    if repeated := int((np.sum([test for _, test in masks], axis=0) > 1).sum()):
        raise ValueError(f"The test parts of cv must be disjoint, but share {repeated} rows.")
    parts_groups = groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in masks)
    # In forward splits, no two boosters learn from each other's test rows.
    learns = np.array([[(train & test).any() for _, test in masks] for train, _ in masks])
    if parts_groups and ((learns & learns.T).any() or isinstance(cv, ShuffleSplit)):
        raise ValueError(
            "cv puts rows of one group on both sides of a split. Use a number, a splitter for "
            "groups such as GroupKFold, or splits that run forward in time."
        )
    return Pairs(masks, parts_groups)
