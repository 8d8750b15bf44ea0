"""Decide which rows each booster learns from, and which stay unseen."""

import numbers
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._arrays import Array, mix_bits
from .._collective import Collective

FIVE_FOLDS_ROWS = 2_000
THREE_FOLDS_ROWS = 20_000
HOLD_OUT_ROWS = 150_000
# Of a large held-out part, this share is kept from psi too, for resting and calibration.
CHECK_SHARE = 1 / 3
# This share of each fold is left out by a second fold too, to measure what averaging gains.
TWICE_OUT_SHARE = 0.1
TWICE_OUT_ROWS = 3_000
# Beside the folds, one booster learns from all rows. This is its share of their average.
WHOLE_SHARE = 0.6


@dataclass(frozen=True)
class Split:
    """Row masks for one booster. `twice_out` rows are another booster's test rows."""

    train: Array
    test: Array | None = None
    twice_out: Array | None = None
    # Its weight in the model's average, relative to the other boosters'.
    vote: float = 1.0


@dataclass(frozen=True)
class Layout:
    main: list[Split]
    # For psi, which learns only from rows that the first parameter has not seen.
    spread: list[Split]
    # cv="off": the test rows are the training rows.
    in_sample: bool = False

    def splits_of(self, name: str) -> list[Split]:
        return self.spread if name == "psi" else self.main

    @property
    def checked(self) -> Array:
        """The rows on which every parameter has a booster that is blind to them."""
        return _union_of_tests(self.spread)


@dataclass(frozen=True)
class Pairs:
    """The user's own splits, as train and test masks."""

    masks: list[tuple[Array, Array]]


def is_off(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "off"


def shares(splits: list[Split]) -> list[float]:
    return [split.vote / sum(other.vote for other in splits) for split in splits]


def is_simple(cv: Any) -> bool:
    """Whether `cv` is a word, a fold count or a share. Those are checked here too."""
    if isinstance(cv, str | bool) and cv not in ("auto", "off"):
        raise ValueError(f"cv must be 'auto', 'off', a number, a splitter or index pairs: {cv!r}.")
    if isinstance(cv, numbers.Integral) and int(cv) < 2:
        raise ValueError(f"cv={cv} folds are too few. Use 2 or more, or 'off'.")
    if isinstance(cv, float | np.floating) and not 0 < cv < 1:
        raise ValueError(f"cv={cv} is not a share to hold out: it must lie between 0 and 1.")
    return cv is None or isinstance(cv, str | numbers.Real)


def read_pairs(cv: Any, X: Any, y: Array, groups: Array | None) -> Pairs:
    """Masks from a scikit-learn splitter or a list of index pairs."""
    masks = []
    for train_rows, test_rows in check_cv(cv).split(X, y, groups):
        train, test = np.zeros((2, len(y)), dtype=bool)
        train[np.asarray(train_rows)], test[np.asarray(test_rows)] = True, True
        if (train & test).any():
            raise ValueError(f"A split in cv has {(train & test).sum()} rows on both of its sides.")
        masks.append((train, test))
    if not masks:
        raise ValueError("cv holds no splits. A generator is used up by one fit; pass a list.")
    if repeated := int((np.sum([test for _, test in masks], axis=0) > 1).sum()):
        raise ValueError(f"The test parts of cv must be disjoint, but share {repeated} rows.")
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in masks):
        problem = "cv puts rows of one group on both sides of a split"
        if len(masks) > 1 or hasattr(cv, "split"):
            raise ValueError(
                f"{problem}. Use a splitter for groups, such as GroupKFold, or a number."
            )
        warnings.warn(f"{problem}, so intervals hold for known groups only.", stacklevel=2)
    return Pairs(masks)


def place_rows(rows: int, groups: Array | None, seed: int, workers: Collective) -> Array:
    """A random place in [0, 1) for each row, which decides its fold. A group shares one."""
    rng = np.random.default_rng(seed + workers.rank)
    if groups is None:
        return (rng.permutation(rows) + 0.5) / rows
    if workers.size > 1:
        # A group's rows may lie on many workers, so its place comes from its hash alone.
        return (mix_bits(groups.astype(np.uint64) ^ np.uint64(seed)) >> np.uint64(11)) / 2.0**53
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    return ((rng.permutation(len(distinct)) + 0.5) / len(distinct))[group_of_row]


def plan(
    cv: Any,
    place: Array,
    used: Array,
    informative: int,
    workers: Collective,
    own_config: bool = False,
) -> Layout:
    """The layout for `cv`, over the `used` rows, of which `informative` teach the first booster."""
    if is_off(cv):
        return Layout([whole := Split(used, used)], [whole], in_sample=True)
    automatic = cv is None or isinstance(cv, str)
    if automatic and informative >= HOLD_OUT_ROWS:
        # psi needs a smaller share as rows grow, and every row held out costs the mean.
        cv = max(0.16 * (informative / HOLD_OUT_ROWS) ** -0.3, 0.04)
    elif automatic:
        cv = 5 if informative < THREE_FOLDS_ROWS else 3
        # On little data, a fifth of the rows is too much for a tuned config to go without.
        cv = 9 if informative < FIVE_FOLDS_ROWS and not own_config else cv
    if isinstance(cv, Pairs):
        pairs = [(train & used, test & used) for train, test in cv.masks]
        # Implicit groups and dates lie next to each other, so leave out a run of rows.
        inner = _rank_within(pairs, place) if len(pairs) == 1 else _run_order(pairs, place)
    elif isinstance(cv, numbers.Integral):
        pairs, inner = _folds(int(cv), place, used)
    else:
        pairs, inner = [(used & (place >= cv), used & (place < cv))], place / cv
    filled = _filled(pairs, workers)
    if not filled or (len(filled) < len(pairs) and not automatic):
        raise ValueError(
            f"cv leaves a train or test part empty: n_samples={workers.count(used)} rows, or their "
            "groups, are too few for it."
        )
    if len(filled) == 1:
        return _hold_out(*filled[0], inner, workers)
    return _cross_fit(filled, inner, used, workers)


def _union_of_tests(splits: list[Split]) -> Array:
    return np.logical_or.reduce([split.test for split in splits if split.test is not None])


def _filled(pairs: list[tuple[Array, Array]], workers: Collective) -> list[tuple[Array, Array]]:
    return [pair for pair in pairs if min(workers.count(part) for part in pair) > 0]


def _folds(count: int, place: Array, used: Array) -> tuple[list[tuple[Array, Array]], Array]:
    """The folds, and each row's place within its fold."""
    inner, fold = np.modf(place * count)
    return [(used & (fold != k), used & (fold == k)) for k in range(count)], inner


def _rank_within(pairs: list[tuple[Array, Array]], order: Array) -> Array:
    inner = np.zeros(len(order))
    for _, test in pairs:
        distinct, rank = np.unique(order[test], return_inverse=True)
        inner[test] = (rank + 0.5) / max(len(distinct), 1)
    return inner


def _run_order(pairs: list[tuple[Array, Array]], place: Array) -> Array:
    _, first_row, group_of_row = np.unique(place, return_index=True, return_inverse=True)
    return _rank_within(pairs, first_row[group_of_row])


def _hold_out(train: Array, test: Array, inner: Array, workers: Collective) -> Layout:
    held = workers.count(test)
    if held >= THREE_FOLDS_ROWS:
        pairs = [(test & (inner >= CHECK_SHARE), test & (inner < CHECK_SHARE))]
    else:
        # Too few rows to give some up for calibration, so psi is cross-fitted on them.
        pairs, _ = _folds(3, inner, test)
    if not (pairs := _filled(pairs, workers)):
        raise ValueError(f"cv holds out {held} row(s) of one group at most: too few to calibrate.")
    return Layout([Split(train, test)], [Split(*pair) for pair in pairs])


def _cross_fit(
    pairs: list[tuple[Array, Array]], inner: Array, used: Array, workers: Collective
) -> Layout:
    main = [Split(*pair) for pair in pairs]
    unseen = _union_of_tests(main)
    rows = workers.count(used)
    if workers.count(unseen) < rows:
        return Layout(main, [Split(unseen & ~test, test) for _, test in pairs])
    chosen = inner < min(TWICE_OUT_SHARE, TWICE_OUT_ROWS / rows)
    blinded = []
    for k, (train, test) in enumerate(pairs):
        twice_out = pairs[k - 1][1] & chosen
        blinded.append(Split(train & ~twice_out, test, twice_out))
    if all(workers.count(split.train) for split in blinded):
        main = blinded
    # Folds err by what they have not seen, which can cost the mean more than averaging gains.
    whole = Split(used, vote=len(main) * WHOLE_SHARE / (1 - WHOLE_SHARE))
    return Layout([*main, whole], main)
