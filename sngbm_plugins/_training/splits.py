"""Decide which rows each booster learns from, and which stay unseen."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, mix_bits, random_stream
from .._calibration.unseen import CALIBRATION_ROWS
from .._collective import Collective
from .._data.targets import Targets
from .user_splits import Pairs, is_off

# Folds would give more unseen rows than calibration reads, so from here a share is held out.
HOLD_OUT_ROWS = CALIBRATION_ROWS
# The number of folds, under each number of rows.
FOLDS = {1_000: 10, 2_000: 5, HOLD_OUT_ROWS: 3}
# Folds that are averaged must each be nearly as good as a booster on all rows.
AVERAGED_FOLDS = {10_000: 5, HOLD_OUT_ROWS: 3}
# Rows with neighbouring outcomes are dealt out in strata of this size. Much smaller ones would part
# near copies more often than chance does, and so hide more of the errors.
STRATUM_ROWS = 20
# This share of each fold is left out by a second fold too, to measure how much folds vary.
TWICE_OUT_SHARE, TWICE_OUT_ROWS = 0.1, 3_000
# In an average, the share of the booster on all rows. Folds alone lose where every row counts.
WHOLE_SHARE = 0.6


@dataclass(frozen=True)
class Split:
    """Row masks for one booster. `twice_out` rows are another booster's test rows."""

    train: Array
    test: Array | None = None
    twice_out: Array | None = None
    # Its weight in the served model. A booster with none only supplies errors.
    share: float = 1.0


@dataclass(frozen=True)
class Layout:
    # For the first parameter. If a booster learns from all rows, it is the last.
    main: list[Split]
    # For the others, whose boosters are averaged. psi's cover only rows that mu has not seen.
    spread: list[Split]
    others: list[Split]
    # cv="off": the test rows are the training rows.
    in_sample: bool = False
    # A number that rows share if they may share their errors, as a group's do. None if none do.
    labels: Array | None = None
    # The rows for which the checked ones stand.
    population: Array | None = None

    def splits_of(self, name: str, first: str) -> list[Split]:
        return self.main if name == first else self.spread if name == "psi" else self.others

    @property
    def checked(self) -> Array:
        """The rows on which every parameter has a booster that is blind to them."""
        return _union_of_tests(self.spread)


def out_of_fold(
    splits: list[Split], predict: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Each row's prediction by its own fold, and by one that left it out twice. Elsewhere NaN.

    `predict` learns from its first mask's rows, and predicts those of its second.
    """
    own, second = np.full((2, len(splits[0].train)), np.nan)
    for split in splits:
        if split.test is not None:
            scored = split.test if split.twice_out is None else split.test | split.twice_out
            values, is_own = predict(split.train, scored), split.test[scored]
            own[split.test], second[scored & ~split.test] = values[is_own], values[~is_own]
    return own, second


def lay_out(
    cv: Any,
    targets: Targets,
    groups: Array | None,
    copies: Array | None,
    seed: int,
    informative: int,
    workers: Collective,
    **options: bool,
) -> Layout:
    """The `plan` in which the rows of a group, and the copies of a row, stay together."""
    if isinstance(cv, Pairs) and copies is not None:
        cv = cv.without_copies(copies)
    place, used = place_rows(targets, groups, copies, seed, workers), targets.weight > 0
    layout = plan(cv, place, used, informative, workers, **options)
    labels = None if groups is None and copies is None else place
    # The user's own test parts may differ from the other rows, as later months do.
    population = layout.checked if isinstance(cv, Pairs) else used
    return replace(layout, labels=labels, population=population)


def place_rows(
    targets: Targets, groups: Array | None, copies: Array | None, seed: int, workers: Collective
) -> Array:
    """A random place in [0, 1) for each row, which decides its fold.

    A group's rows share theirs, and so do the copies of a row.
    """
    rng = random_stream(seed, "folds", workers.rank)
    if workers.size > 1 and (keys := copies if groups is None else groups) is not None:
        # Such rows may lie on many workers, so their place comes from their key alone.
        salt = random_stream(seed, "folds").integers(2**63, dtype=np.uint64)
        return (mix_bits(keys.astype(np.uint64) ^ salt) >> np.uint64(11)) / 2.0**53
    y = targets.values - targets.offsets.get("mu", 0.0)
    if groups is None and copies is None:
        return _stratified(y, rng)
    labels: Any = groups
    if copies is not None:
        _, first, copy_of = np.unique(copies, return_index=True, return_inverse=True)
        labels = first[copy_of] if groups is None else groups[first[copy_of]]
    _, label_of_row, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return _stratified(np.bincount(label_of_row, y) / sizes, rng)[label_of_row]


def _stratified(y: Array, rng: np.random.Generator) -> Array:
    """Even places, in which every stretch has its share of the small and the large outcomes.

    A fold that took most of a rare kind of row would leave its booster far worse than the served.
    """
    if (rows := len(y)) >= HOLD_OUT_ROWS:
        return (rng.permutation(rows) + 0.5) / rows
    slots = rng.permuted(np.tile(np.arange(STRATUM_ROWS), (rows // STRATUM_ROWS + 1, 1)), axis=1)
    order = np.argsort(y, kind="stable")[np.argsort(slots.ravel()[:rows] + rng.random(rows))]
    return (np.argsort(order) + 0.5) / rows


def plan(
    cv: Any,
    place: Array,
    used: Array,
    informative: int,
    workers: Collective,
    *,
    average: bool = False,
    needs_all_rows: bool = False,
    grouped: bool = False,
) -> Layout:
    """The layout for `cv`, over the `used` rows, of which `informative` teach the first booster."""
    if is_off(cv):
        whole = [Split(used, used)]
        return Layout(whole, whole, whole, in_sample=True)
    automatic = cv is None or isinstance(cv, str)
    # A random share costs the mean a few rows. Whole groups or periods would cost it their kind.
    is_cheap = not (needs_all_rows or isinstance(cv, Pairs) or (automatic and grouped))
    if automatic and informative >= HOLD_OUT_ROWS:
        # psi needs a smaller share as rows grow, and every row held out costs the mean.
        cv = max(0.16 * (informative / HOLD_OUT_ROWS) ** -0.3, 0.04)
        if grouped and not _enough_groups(place, cv, used, workers):
            cv = 2
    elif automatic:
        cv = next(k for n, k in (AVERAGED_FOLDS if average else FOLDS).items() if informative < n)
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
    if len(filled) > 1:
        return _cross_fit(filled, inner, used, average, workers)
    layout = _hold_out(*filled[0], inner, workers)
    return layout if is_cheap else with_whole(layout, used)


def with_whole(layout: Layout, used: Array, share: float = 1.0) -> Layout:
    """Add a booster on all rows, with this share of the first parameter."""
    blind = [replace(split, share=(1 - share) / len(layout.main)) for split in layout.main]
    return replace(layout, main=[*blind, Split(used, share=share)])


def _enough_groups(place: Array, share: float, used: Array, workers: Collective) -> bool:
    """Whether a share would hold out enough groups to learn their errors from."""
    sample = workers.gather(place[workers.sample(used, 100_000)])
    return len(np.unique(sample[sample < share])) >= 100


def _union_of_tests(splits: list[Split]) -> Array:
    return np.logical_or.reduce([split.test for split in splits if split.test is not None])


def _filled(pairs: list[tuple[Array, Array]], workers: Collective) -> list[tuple[Array, Array]]:
    return [pair for pair in pairs if min(workers.count(part) for part in pair) > 0]


def _equal_shares(pairs: list[tuple[Array, Array]]) -> list[Split]:
    return [Split(train, test, share=1 / len(pairs)) for train, test in pairs]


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
    if not (pairs := _filled(_folds(2, inner, test)[0], workers)):
        held = workers.count(test)
        raise ValueError(f"cv holds out {held} row(s) of one group at most: too few to calibrate.")
    main = [Split(train, test)]
    return Layout(main, _equal_shares(pairs), main)


def _cross_fit(
    pairs: list[tuple[Array, Array]], inner: Array, used: Array, average: bool, workers: Collective
) -> Layout:
    main = _equal_shares(pairs)
    unseen, rows = _union_of_tests(main), workers.count(used)
    is_complete = workers.count(unseen) == rows
    if is_complete:
        chosen = inner < min(TWICE_OUT_SHARE, TWICE_OUT_ROWS / rows)
        twice_out = [pairs[k - 1][1] & chosen for k in range(len(pairs))]
        blinded = [
            replace(split, train=split.train & ~extra, twice_out=extra)
            for split, extra in zip(main, twice_out, strict=True)
        ]
        main = blinded if all(workers.count(split.train) for split in blinded) else main
    spread = main
    if not (is_complete and average):
        # Two boosters are enough for a spread. Each has a half of every test part.
        halves = _filled(_folds(2, inner, unseen)[0], workers)
        spread = _equal_shares(halves or [(unseen & ~test, test) for _, test in pairs])
    others = (
        spread if is_complete else [replace(s, train=used & ~_union_of_tests([s])) for s in spread]
    )
    # Where some rows are never tested the splits run forward in time, and their boosters are stale.
    return with_whole(
        Layout(main, spread, others), used, WHOLE_SHARE if average and is_complete else 1
    )
