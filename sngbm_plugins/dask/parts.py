"""Cut Dask collections into aligned partitions, and read those on the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client

from .._backends import BACKENDS, fitted_schema
from .._backends.config import Config
from .._cluster.worker import Job, Shard
from .._data import frames
from .._data.categories import categorical_column
from .._data.matching import category_key
from .._data.schema import Column, Schema
from .._data.targets import EXPOSURE, Targets, read_targets


@dataclass(frozen=True)
class Part:
    X: Any
    y: Any
    weight: Any
    base_margin: Any
    censoring: Any
    exposure: Any
    groups: Any = None


def blocks(collection: Any, count: int | None = None) -> list[Any]:
    """A collection's partitions, as delayed objects. `count` is how many X has."""
    if collection is None:
        return [None] * (count or 0)
    if isinstance(collection, Mapping):
        by_name = {name: blocks(values, count) for name, values in collection.items()}
        return [dict(zip(by_name, row, strict=True)) for row in zip(*by_name.values(), strict=True)]
    if not dask.is_dask_collection(collection):
        raise TypeError(f"Expected a Dask array, frame or series, not {type(collection).__name__}.")
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        delayed = list(whole_rows.to_delayed().ravel())
    else:
        delayed = collection.to_delayed()
    if count not in (None, len(delayed)):
        raise ValueError(f"X has {count} partitions, but another argument has {len(delayed)}.")
    return list(delayed)


def to_parts(X: Any, *per_row: Any) -> list[Any]:
    features = blocks(X)
    others = [blocks(collection, len(features)) for collection in per_row]
    return [dask.delayed(Part)(*row) for row in zip(features, *others, strict=True)]


def read_schema(client: Client, parts: Sequence[Any], config: Config) -> Schema:
    """One schema for all partitions, so that a category has the same code on every worker."""
    found = [s for s in client.gather(client.map(_part_schema, parts, config=config)) if s]
    if not found:
        raise ValueError("X has no rows.")
    columns = [_merge(same) for same in zip(*(schema.columns for schema in found), strict=True)]
    return fitted_schema(replace(found[0], columns=tuple(columns)), config)


def _part_schema(part: Part, config: Config) -> Schema | None:
    if len(part.X) == 0:
        return None
    wide_floats = BACKENDS[config.backend].WIDE_FLOATS
    return frames.read_schema(part.X, wide_floats=wide_floats, missing=config.missing)


def _merge(same: Sequence[Column]) -> Column:
    if all(column.categories is None for column in same):
        return same[0]
    observed = [value for column in same for value in column.categories or ()]
    merged = categorical_column(same[0].name, observed)
    if len({column.declared for column in same}) > 1:
        if any(column.is_ordered for column in same):
            raise ValueError(f"The partitions order the categories of {merged.name!r} differently.")
        return merged
    return replace(same[0], categories=merged.categories)


def to_shard(parts: Sequence[Part], job: Job, like: Part) -> Shard:
    """Join a worker's partitions. `like` says which optional values the data set has."""
    family, schema = job.settings.family, job.schema
    parts = [part for part in parts if len(part.X)]
    dtype = np.float64 if schema.wide_floats else np.float32
    matrices = [np.empty((0, len(schema.columns)), dtype)] + [
        frames.encode(p.X, schema) for p in parts
    ]
    read = [
        read_targets(p.y, family, len(p.X), p.weight, p.base_margin, p.censoring, p.exposure)
        for p in parts
    ]

    def join(arrays: Sequence[Any], dtype: Any = float) -> Any:
        return np.concatenate([np.empty(0, dtype), *arrays])

    given = like.base_margin if isinstance(like.base_margin, Mapping) else family.parameters[:1]
    names = [*(given if like.base_margin is not None else ()), *[EXPOSURE] * bool(like.exposure)]
    targets = Targets(
        join([t.y for t in read]),
        join([t.weight for t in read]),
        {n: join([t.offsets[n] for t in read]) for n in names},
        None if like.censoring is None else join([t.censoring for t in read]),
    )
    groups = None if like.groups is None else join([_hashes(p.groups) for p in parts], np.uint64)
    return Shard(np.concatenate(matrices), targets, groups)


def _hashes(groups: Any) -> Any:
    # By text, as one partition may hold 7 where another holds 7.0.
    codes, distinct = pd.factorize(np.asarray(groups).ravel(), use_na_sentinel=False)
    return pd.util.hash_array(np.array([category_key(v) for v in distinct], object))[codes]


def outline(part: Part) -> Part:
    """Which optional values a partition has, without its rows."""
    margin = dict.fromkeys(part.base_margin) if isinstance(part.base_margin, Mapping) else None
    if margin is None and part.base_margin is not None:
        margin = True  # type: ignore[assignment]
    present = [
        None if value is None else True for value in (part.censoring, part.exposure, part.groups)
    ]
    return Part(None, None, None, margin, *present)
