"""Enough about the training rows to recognise them later, without storing any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats

from .._arrays import Array, mix_bits
from .._collective import ALONE, Collective
from .repeats import dense_rows, fullest_columns

# The rows that estimate how often cells coincide, those whose keys are kept, and those tested.
SAMPLE_ROWS, KEPT_KEYS, TESTED_ROWS = 30_000, 10_000, 200_000
# The grid has about this many cells for each training row. More would suffer from rounding.
CELLS_PER_ROW = 200
# A column is cut at least this finely, through a line that joins this many of its quantiles.
LEAST_BINS, QUANTILES = 8, 17
# The target is cut more finely, to tell an entity's next outcome from its last one.
LEAST_TARGET_BINS = 256
# A share of seen rows this small cannot narrow the intervals much.
HARMLESS_SHARE = 0.02
# The chance of taking new rows for seen ones, even if they coincide twice as often as expected.
FALSE_ALARM = 1e-6


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of the cells, in a coarse grid, that hold exactly one of the training rows.

    The grid is coarse so that a row mostly stays in its cell when it is rounded. Cells that
    several rows share prove nothing, so new rows of discrete data are not taken for old ones.
    """

    rows: int
    # Positions in X, with -1 for y, and each one's quantiles.
    columns: Array
    quantiles: Array
    bins: int
    keys: Array
    # The chance that a training row has one of the keys, and that a new row has.
    recall: float
    chance: float
    target_bins: int = LEAST_TARGET_BINS

    @classmethod
    def of(
        cls, X: Any, y: Array, counted: Array, copies: Array | None, workers: Collective
    ) -> Self:
        """X is None for a native matrix. `copies` is what `copy_keys` gave."""
        total, rows = workers.count(counted), workers.sample(counted, SAMPLE_ROWS)
        few = workers.sample(counted, 1_000)
        values = y[few, None] if X is None else np.c_[dense_rows(X, few), y[few]]
        positions = fullest_columns(X) if sparse.issparse(X) else np.arange(values.shape[1] - 1)
        columns, quantiles, bins = _grid(workers.gather(_as_float32(values)), total * CELLS_PER_ROW)
        grid = cls(total, np.r_[positions, -1][columns], quantiles, bins, np.empty(0), 0.0, 0.0)
        keys = workers.gather(grid._keys(X, y, rows))
        sampled = len(keys) / total
        if copies is not None and X is not None:
            keys = keys[
                np.unique(workers.gather(copies[rows] >> np.uint64(11)), return_index=True)[1]
            ]
        distinct, counts = np.unique(keys, return_counts=True)
        single = distinct[counts == 1]
        kept = min(len(single), KEPT_KEYS) / len(keys)
        # Good and Turing: new rows find cells of one as often as known rows are in cells of two.
        pairs = (2 * np.count_nonzero(counts == 2) + 2) / max(len(single), 1)
        keys = single[:KEPT_KEYS].astype(np.int64)
        return cls(total, grid.columns, quantiles, bins, keys, kept * sampled, kept * pairs)

    def _keys(self, X: Any, y: Array, rows: Array, step: int = 0) -> Array:
        """`step` moves each row's target up or down by a cell."""
        keys = np.zeros(len(rows), np.uint64)
        for column, quantiles in zip(self.columns, self.quantiles, strict=True):
            bins = max(self.bins, self.target_bins) if column < 0 else self.bins
            levels = np.linspace(0, bins, QUANTILES) + step * (column < 0)
            values: Any = y[rows] if column < 0 else X[:, column][rows]
            values = _as_float32(values.toarray().ravel() if sparse.issparse(values) else values)
            # A value that many rows share lies at a quantile. The shift keeps it off an edge.
            cell = np.nan_to_num(np.interp(values, quantiles, levels) + 1.37, nan=0.0)
            keys = mix_bits(keys + cell.astype(np.uint64) + np.uint64(1))
        return keys >> np.uint64(28)

    def seen(self, X: Any, y: Array, counted: Array, workers: Collective = ALONE) -> int:
        """About how many of these rows are training rows. 0 if too few to tell, or to matter."""
        rows = workers.sample(counted, TESTED_ROWS)
        # A new row that is there many times is one coincidence.
        found = [
            len(np.intersect1d(self._keys(X, y, rows, step).astype(np.int64), self.keys))
            for step in (0, -1, 1)
        ]
        hits, below, above, tested = workers.sum([*found, len(rows)])
        share = (hits / tested - self.chance) / (self.recall or 1)
        if (
            share <= HARMLESS_SHARE
            # Known features with new outcomes land beside their old cells as often as in them.
            or hits <= below + above
            or stats.poisson.sf(hits - 1, 2 * self.chance * tested) > FALSE_ALARM
        ):
            return 0
        return round(min(share, 1) * workers.count(counted))


def refuse_seen(fingerprints: Sequence[Any], X: Any, y: Array, counted: Array) -> None:
    if seen := max((fingerprint.seen(X, y, counted) for fingerprint in fingerprints), default=0):
        raise ValueError(
            f"The model was trained on about {seen} of these {counted.sum()} rows. Its errors on "
            "them are too small, and the intervals would be too. Pass only rows that it has not "
            "seen."
        )


def _as_float32(values: Array) -> Array:
    """Rounded as a cast to float32 would round them. Infinities count as missing."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32).astype(float)
    return np.where(np.isfinite(rounded), rounded, np.nan)


def _grid(sample: Array, cells: int) -> tuple[Array, Array, int]:
    """The target and the most varied features, until the sample's rows have cells of their own."""
    variety = np.array([len(np.unique(column)) for column in sample.T])
    order = np.r_[len(variety) - 1, np.argsort(-variety[:-1], kind="stable")]
    rich = max(int(np.count_nonzero(variety > 100)), 1)
    bins = int(max(LEAST_BINS, np.ceil(cells ** (1 / rich))))
    # Twice the information that independent columns would need, since real ones are alike.
    enough = np.cumsum(np.log(np.minimum(variety[order], bins))) >= 2 * np.log(cells)
    columns = order[: int(enough.argmax()) + 1] if enough.any() else order
    filled = np.where(np.isnan(sample[:, columns]).all(axis=0), 0.0, sample[:, columns])
    return columns, np.nanquantile(filled, np.linspace(0, 1, QUANTILES), axis=0).T, bins


@dataclass(frozen=True)
class Format1Fingerprint:
    """What a file of format 1 knows: exact hashes of up to 200 training rows."""

    rows: int
    hashes: Array

    def seen(self, X: Any, y: Array, counted: Array, workers: Collective = ALONE) -> int:
        features = X[:, :20][counted]
        features = features.toarray() if sparse.issparse(features) else features
        table = pd.DataFrame(np.c_[features.astype(np.float32), y[counted]])
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy().view(np.int64)
        seen = min(self.rows * np.isin(self.hashes, hashes).mean(), len(hashes))
        return round(seen) if seen > HARMLESS_SHARE * len(hashes) else 0
