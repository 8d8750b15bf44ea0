"""Bin the rows once, for all of a fit's LightGBM boosters."""

from collections.abc import Sequence
from typing import Any

import lightgbm as lgb
import numpy as np

from ..._arrays import Array
from ..._collective import Collective
from ..._data.schema import Schema
from ..config import ROWS_PER_BIN, SAMPLED_EDGES_ROWS, Config, Scope, thread_count
from .growing import WIDE_COLUMNS, Subsets
from .network import Network
from .parameters import RULES

DEFAULT_SAMPLE = 200_000
EDGE_SAMPLE_CELLS = 20_000_000
# A column that changes in fewer rows than this share is too rare to risk on a small sample.
COMMON_SHARE = 0.02


def dataset_params(config: Config) -> dict[str, Any]:
    return {
        "verbosity": config.params.get("verbosity", -1),
        **RULES.select(config.params, Scope.BINS),
        "num_threads": thread_count(config.threads),
        # Filtering depends on min_data_in_leaf, which differs between boosters.
        "feature_pre_filter": False,
    }


def bin_rows(
    X: Any,
    weight: Array,
    evals: Sequence[Any],
    schema: Schema,
    config: Config,
    workers: Collective,
) -> Subsets:
    params = dataset_params(config)
    categorical = [i for i, column in enumerate(schema.columns) if column.is_categorical]

    def dataset(rows: Any, reference: lgb.Dataset | None) -> lgb.Dataset:
        return lgb.Dataset(
            rows,
            np.zeros(rows.shape[0], np.float32),
            reference=reference,
            categorical_feature=categorical,
            params=params,
        ).construct()

    edges = network = None
    if workers.size > 1:
        # On its network, LightGBM takes each feature's bins from one worker's rows alone.
        params["pre_partition"] = True
        size = min(_sample_size(params), EDGE_SAMPLE_CELLS // X.shape[1])
        edges = dataset(workers.gather(X[workers.sample(weight > 0, size)]), None)
        network = Network(config, workers)
    elif _needs_no_large_sample(X, params) and not categorical:
        # Sorting the default sample can take a fifth of a fit.
        size = ROWS_PER_BIN * max(int(params.get("max_bin", 255)), 255)
        params["bin_construct_sample_cnt"] = min(size, DEFAULT_SAMPLE)
    whole = dataset(X, edges)
    wide = isinstance(X, np.ndarray) and X.shape[1] >= WIDE_COLUMNS
    through_labels = wide and network is None and params.get("device_type", "cpu") == "cpu"
    return Subsets(whole, [dataset(rows, whole) for rows in evals], network, through_labels)


def _sample_size(params: dict[str, Any]) -> int:
    return int(params.get("bin_construct_sample_cnt", DEFAULT_SAMPLE))


def _needs_no_large_sample(X: Any, params: dict[str, Any]) -> bool:
    """Whether the config leaves the sample to us, and no column is nearly constant or missing."""
    is_default = _sample_size(params) == DEFAULT_SAMPLE
    if not is_default or params.keys() & {"max_bin_by_feature", "min_data_in_bin"}:
        return False
    if not isinstance(X, np.ndarray) or len(X) <= SAMPLED_EDGES_ROWS:
        return False
    rows = X[:: len(X) // 5_000]
    changes = (rows[1:] > rows[:-1]) | (rows[1:] < rows[:-1])
    return bool(changes.mean(axis=0).min() >= COMMON_SHARE)
