"""The frame of a back-test, and the distributions that it keeps."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from .._arrays import Array
from .._distributions.joined import JoinedPredictive
from .._distributions.predictive import Predictive

# A row's distribution is found by these values, so the frame may be cut, sorted and reindexed.
KEY = ["split", "mean", "std", "pit"]


class Kept(str):
    """An entry of the frame's `attrs`. It is text, as pandas writes those to Parquet as JSON."""

    dist: Predictive
    rows: pd.DataFrame

    def __deepcopy__(self, memo: Any) -> Self:
        """pandas copies `attrs` in every operation."""
        return self

    def of(self, rows: pd.DataFrame) -> Predictive | None:
        """The distributions of the rows that have these values, if all of them are here."""
        own, wanted = (
            pd.Index(pd.util.hash_pandas_object(frame, index=False))
            for frame in (self.rows[rows.columns], rows)
        )
        first = np.flatnonzero(~own.duplicated())
        places = own[first].get_indexer(wanted)
        return None if (places < 0).any() else self.dist[first[places]]


def quantile_columns(dist: Predictive, levels: Array) -> dict[str, Array]:
    return {f"q{level:g}": q for level, q in zip(levels, dist.ppf(levels[:, None]), strict=True)}


def record(dist: Predictive, y: Array, levels: Array, split: int) -> dict[str, Any]:
    """The columns of a back-test."""
    columns = {"split": split, "y": y, "mean": dist.mean(), "std": dist.std()}
    scores = {"pit": dist.pit(y, split), "nll": -dist.logpdf(y), "crps": dist.crps(y)}
    return columns | quantile_columns(dist, levels) | scores


def backtest_frame(frames: Sequence[pd.DataFrame], dists: Sequence[Predictive]) -> pd.DataFrame:
    """The splits' frames as one, which keeps their distributions."""
    frame, kept = pd.concat(frames), Kept("kept in memory")
    places = np.split(np.arange(len(frame)), np.cumsum([len(dist) for dist in dists])[:-1])
    kept.dist, kept.rows = JoinedPredictive(dists, places), frame[KEY].copy()
    frame.attrs["distributions"] = kept
    return frame


def kept_by(rows: Any) -> Predictive | None:
    """The distributions behind a back-test's frame, or behind its column of PITs."""
    kept = getattr(rows, "attrs", {}).get("distributions")
    if not isinstance(kept, Kept):
        return None
    if isinstance(rows, pd.Series):
        return kept.of(rows.to_frame("pit"))
    return kept.of(rows[KEY]) if set(KEY) <= set(rows.columns) else None


def as_distribution(dist: Any) -> Predictive:
    """A distribution as it is, or those that a back-test keeps."""
    if isinstance(dist, Predictive):
        return dist
    if not isinstance(dist, pd.DataFrame):
        raise TypeError(f"Expected a distribution or a back-test, not {type(dist).__name__}.")
    if (kept := kept_by(dist)) is None:
        raise ValueError(
            "This frame keeps no distributions. A back-test loses them in a file, in a join with "
            f"another frame, and without its columns {KEY}."
        )
    return kept
