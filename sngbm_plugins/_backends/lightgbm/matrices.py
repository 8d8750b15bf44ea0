"""Train on a caller's lightgbm.Dataset."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import lightgbm as lgb
import pandas as pd

from ..._data.schema import Column, Schema
from ..config import Config
from ..protocol import Opened
from . import internals
from .binning import dataset_params
from .config import main_names
from .growing import Subsets


@contextmanager
def open_matrices(matrices: Sequence[Any], config: Config) -> Iterator[Opened]:
    frame = matrices[0].data
    train = _constructed(matrices[0], config, None)
    evals = [train if d is matrices[0] else _constructed(d, config, train) for d in matrices[1:]]
    labels = [
        (d.get_field("label"), d.get_field("weight"), d.get_field("init_score"))
        for d in (train, *evals)
    ]
    yield Opened(_schema(train, frame), labels, Subsets(train, evals), [train, *evals])


def _constructed(dataset: Any, config: Config, reference: lgb.Dataset | None) -> Any:
    if internals.is_constructed(dataset):
        return dataset
    if dataset.label is None and not isinstance(dataset.data, str | PathLike | None):
        raise ValueError("The Dataset has no label.")
    params = {**main_names(dataset.params or {}), **dataset_params(config)}
    return internals.constructed_copy(dataset, params, list(config.code_columns), reference)


def _schema(dataset: Any, frame: Any) -> Schema:
    names = dataset.get_feature_name()
    named = names != [f"Column_{i}" for i in range(len(names))]
    coded, lists = internals.categories(dataset)
    positions = coded if lists else []
    if isinstance(frame, pd.DataFrame):
        positions = [i for i, kind in enumerate(frame.dtypes) if kind == "category"]
        if dataset.get_feature_name() == [str(name).replace(" ", "_") for name in frame.columns]:
            names = [str(name) for name in frame.columns]
    if len(positions) != len(lists):
        raise ValueError(
            "The Dataset no longer says which columns its categories belong to. Pass it before it "
            "is constructed, or build it with free_raw_data=False."
        )
    categories = dict(zip(positions, map(tuple, lists), strict=True))
    columns = [
        Column(name, categories[i], categories[i], is_ordered=i not in coded)
        if i in categories
        else Column(name, holds_codes=i in coded)
        for i, name in enumerate(names)
    ]
    return Schema(tuple(columns), named, wide_floats=True)
