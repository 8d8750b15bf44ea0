"""What a model knows of each column, and how to predict a row that lies outside that.

Trees send a blank that they never met down an arbitrary branch. So for the distribution it takes
its column's typical value, and the row widens by as much as that column can move it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._arrays import Array, Raw, blocks, by_column, entries, times
from .._calibration.widening import DOUBT
from .._collective import Collective
from .._data.frames import to_dense
from .._data.schema import Schema

# Blanks are ordinary in a column where training had this many, or this share of the rows.
ORDINARY_ROWS, ORDINARY_SHARE = 50, 0.01
# Trees cannot learn from fewer blanks than this where to send one.
LEAST_BLANKS = 5
# Ordinary new rows stray outside a column's range too, but seldom by this share of it.
MARGIN = 0.1
# If the folds' boosters met something new on this share of their test rows, as they meet a later
# date under forward splits, then the errors that calibration saw already include it.
TESTED_SHARE = 0.2
# Larger codes than this are taken for hashes, and not listed.
MOST_CODES = 1_000_000
# So many rows show how far each column moves a prediction.
SAMPLE_ROWS = 300
# A trend is taken to go on for so many ranges, or where mu is a log, up to a factor of e.
FURTHEST, FURTHEST_ON_LOGS = 3.0, 1.0


@dataclass(frozen=True)
class Familiar:
    """Each array has an entry for each column.

    The exports record `gaps`, `filled` and `doubts` as they run, so truth values are numbers there.
    """

    # The range of its numbers. It is infinite for categories, and where any is familiar.
    low: Array
    high: Array
    rare_blanks: Array
    # Whether the trees have learnt what to do with a blank. Otherwise it becomes `typical`.
    knows_blanks: Array
    typical: Array
    # For each column in which a new category is unfamiliar, its position and which codes it had.
    known_codes: list[tuple[int, Array]]
    # By booster: the deviation of its output that not knowing the column leaves, and last, that
    # of not knowing any.
    deviations: dict[str, Array]
    # What lying one range outside its range adds to mu's deviation, and the most that all may add.
    trends: Array
    furthest: float
    # In ranges: how far outside one a number is still ordinary, and how far a trend goes on.
    margin: float = MARGIN
    reach: float = FURTHEST

    def _limits(self) -> tuple[Array, Array]:
        margin = self.margin * (self.high - self.low)
        return self.low - margin, self.high + margin

    def cells(self, X: Array) -> Array:
        """Whether each cell is unfamiliar."""
        low, high = self._limits()
        cells = (low > X) | (high < X) | np.isnan(X) & self.rare_blanks
        for j, known in self.known_codes:
            cells[:, j] |= _is_new(X[:, j], known)
        return cells

    def gaps(self, X: Any) -> tuple[Any, Any]:
        """The blanks, and the new categories, which may have the code -1."""
        found = [np.isnan(X[:, 0]) * 0, *(_is_new(X[:, j], known) for j, known in self.known_codes)]
        source = np.zeros(len(self.low), int)
        source[[j for j, _ in self.known_codes]] = np.arange(1, len(found))
        return 1.0 * np.isnan(X), 1.0 * np.stack(found, axis=-1)[:, source]

    def filled(self, X: Any, is_blank: Any, is_new: Any) -> Any:
        return np.where(is_new + is_blank * ~self.knows_blanks, self.typical, X)

    def doubts(self, X: Any, is_blank: Any, is_new: Any) -> dict[str, Any]:
        """Each booster's further deviation.

        Columns may tell the same story, so their deviations add up, and not their variances.
        """
        unknown = is_blank * self.rare_blanks + is_new
        doubts = {
            name: np.minimum(times(unknown, values[:-1, None])[:, 0], values[-1])
            for name, values in self.deviations.items()
        }
        has_range = np.isfinite(self.low) & (self.high > self.low)
        low, span = np.where(has_range, self.low, 0), np.where(has_range, self.high - self.low, 1)
        place = (np.where(is_blank, low, X) - low) / span
        beyond = np.minimum(np.maximum(-place, place - 1), self.reach)
        slopes = self.trends * has_range
        trend = times(np.where(beyond > self.margin, beyond, 0.0), slopes[:, None])[:, 0]
        return doubts | {DOUBT: doubts[DOUBT] + np.minimum(trend, self.furthest)}

    def extended(self, X: Array) -> Self:
        """Once calibration has seen these rows, each range reaches as far as many of them do.

        That is for a column that grows, as a date does. One that leaps is more likely broken.
        """
        (low, high), span = self._limits(), self.high - self.low
        is_near = (self.low - span <= X) & (self.high + span >= X) & np.isfinite(X)
        X = np.where(is_near, X, self.typical)
        lower, higher = ((beyond.sum(axis=0) >= ORDINARY_ROWS) for beyond in (low > X, high < X))
        return replace(
            self,
            low=np.where(lower, X.min(axis=0), self.low),
            high=np.where(higher, X.max(axis=0), self.high),
        )

    def scaled(self, factor: float) -> Self:
        """Once calibration has multiplied mu by this factor."""
        deviations = self.deviations | {DOUBT: factor * self.deviations[DOUBT]}
        return replace(self, deviations=deviations, trends=factor * self.trends)

    def recoded(self, schema: Schema, served: dict[str, list[Any]]) -> Self:
        """For the codes that an export takes."""
        typical, known_codes = self.typical.copy(), dict(self.known_codes)
        for j, column in enumerate(schema.columns):
            if column.categories:
                code_of = {value: code for code, value in enumerate(served[column.name])}
                codes = np.array([code_of[value] for value in column.categories])
                typical[j] = codes[int(typical[j])]
                if j in known_codes:
                    seen = codes[np.flatnonzero(known_codes[j])]
                    known_codes[j] = np.isin(np.arange(len(code_of)), seen)
        return replace(self, typical=typical, known_codes=list(known_codes.items()))


def _is_new(code: Any, known: Array) -> Any:
    place = np.where(np.isnan(code), len(known) + 1, np.clip(code, -1, len(known))) + 1
    return entries(np.r_[True, np.logical_not(known), True, False], np.floor(place))


def with_new_codes(X: Any, schema: Schema, absent: float) -> Array:
    """Dense rows in which a new category has the code -1, in place of the -NaN of `codes_of`.

    `absent` is what the backend takes a sparse matrix's absent entries for.
    """
    X = to_dense(X, absent) if sparse.issparse(X) else X
    if not schema.has_categories:
        return X
    return np.where(np.isnan(X) & np.signbit(X) & schema.is_listed, -1, X)


def learn_familiar(
    X: Array,
    schema: Schema,
    folds: Sequence[tuple[Array, Array]],
    outputs: Callable[[Array], Raw],
    mu_is_log: bool,
    workers: Collective,
) -> Familiar:
    """`folds` has the masks that gave unseen errors, and `outputs` runs the boosters."""
    is_category = np.array([c.categories is not None or c.holds_codes for c in schema.columns])
    ends = by_column(np.fmin, X, initial=np.inf), by_column(np.fmax, X, initial=-np.inf)
    least, most = (workers.gather(end[None].astype(float)) for end in ends)
    blanks, rows = workers.sum(by_column(np.add, np.isnan(X))), workers.sum(len(X))
    was_tested = _tested_on_new_values(X, is_category, folds, workers)
    low, high = least.min(axis=0), most.max(axis=0)
    has_range = ~(is_category | was_tested) & np.isfinite(low) & np.isfinite(high)
    rare = blanks < min(ORDINARY_ROWS, ORDINARY_SHARE * rows)
    sample = workers.gather(X[workers.sample(np.ones(len(X), bool), SAMPLE_ROWS)]).astype(X.dtype)
    typical = np.array([_typical(*pair) for pair in zip(sample.T, is_category, strict=True)])
    deviations = _deviations(sample, typical, outputs)
    return Familiar(
        low=np.where(has_range, low, -np.inf),
        high=np.where(has_range, high, np.inf),
        rare_blanks=rare,
        knows_blanks=~rare | (blanks >= LEAST_BLANKS),
        typical=typical,
        known_codes=[
            (int(j), workers.sum(_code_counts(X[:, j], int(high[j]) + 1)) > 0)
            for j in np.flatnonzero(is_category & ~was_tested & (high >= 0) & (high < MOST_CODES))
        ],
        deviations=deviations,
        # A straight line spans the root of 12 times its deviation.
        trends=np.sqrt(12) * deviations[DOUBT][:-1],
        furthest=FURTHEST_ON_LOGS if mu_is_log else np.inf,
    )


def _code_counts(codes: Array, size: int) -> Array:
    return np.bincount(codes[codes >= 0].astype(int), minlength=size)


def _typical(values: Array, is_category: bool) -> float:
    """The most frequent category, or the median, as one of the values."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return 0.0
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()] if is_category else values[len(values) // 2])


def _deviations(sample: Array, typical: Array, outputs: Callable[[Array], Raw]) -> dict[str, Array]:
    """Those of Normals that reach as far as the moves do, when columns turn typical."""
    own, typical = outputs(sample), typical.astype(sample.dtype)
    changes = np.r_[np.eye(len(typical), dtype=bool), np.ones((1, len(typical)), bool)]
    move = np.zeros((len(own), len(changes), len(sample)))
    differs = sample != typical
    pairs = np.argwhere(np.r_[differs.T, differs.any(axis=1)[None]])
    for part in blocks(pairs, 10_000):
        change, row = pairs[part].T
        found = outputs(np.where(changes[change], typical, sample[row]))
        move[:, change, row] = [found[name] - own[name][row] for name in own]
    # The moves of a column with few values are far from Normal, and may all go one way.
    outer = np.quantile(np.abs(move), 0.9, axis=-1) / ndtri(0.9)
    return dict(zip(own, np.maximum(np.sqrt(np.mean(move**2, axis=-1)), outer), strict=True))


def _tested_on_new_values(
    X: Array, is_category: Array, folds: Sequence[tuple[Array, Array]], workers: Collective
) -> Array:
    new, tested = np.zeros(X.shape[1]), 0
    for train, test in folds:
        known, later = (
            workers.gather(X[workers.sample(m, n)]) for m, n in ((train, 20_000), (test, 1_000))
        )
        is_new = (later < np.fmin.reduce(known)) | (later > np.fmax.reduce(known))
        for j in np.flatnonzero(is_category):
            is_new[:, j] = ~np.isin(later[:, j], known[:, j]) & ~np.isnan(later[:, j])
        new, tested = new + is_new.sum(axis=0), tested + len(later)
    return new > TESTED_SHARE * tested
