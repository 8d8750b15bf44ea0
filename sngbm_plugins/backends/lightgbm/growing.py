"""Grow LightGBM trees on chosen rows, reading their output from the cached scores."""

from collections.abc import Sequence
from typing import Any

import lightgbm as lgb
import numpy as np

from ...arrays import Array, Rows, blocks
from ...collective import Collective
from ...schema import Schema
from ..config import Config, Reach, thread_count
from .network import Network
from .parameters import RULES

EDGE_SAMPLE_CELLS = 20_000_000


class LightGBMGrower:
    def __init__(
        self, params: dict[str, Any], datasets: list[lgb.Dataset], network: Network | None
    ) -> None:
        self._params, self._datasets, self._network = params, datasets, network
        self.booster: Any = None
        # With custom gradients, LightGBM fails a fatal check if no feature has two bins.
        features = range(datasets[0].num_feature())
        self._can_split = any(datasets[0].feature_num_bin(i) > 1 for i in features)
        self._rounds = 0
        self.tree_rounds: list[int] = []

    def _open(self) -> None:
        """Make the booster on the thread that will grow it: the log level is per thread."""
        if self._network is None:
            self.booster = lgb.Booster(self._params, self._datasets[0])
        else:
            self.booster = self._network.booster(self._params, self._datasets[0])
        for position, dataset in enumerate(self._datasets[1:]):
            self.booster.add_valid(dataset, str(position))
        self._totals = [scores.copy() for scores in self._scores()]

    def _scores(self) -> list[Array]:
        """The cached scores, which LightGBM shows only to an evaluation function."""
        scores = []

        def keep(values: Array, _: lgb.Dataset) -> list[Any]:
            scores.append(values)
            return []

        self.booster.eval_train(keep)
        self.booster.eval_valid(keep)
        return scores

    def grow(self, gradient: Array, hessian: Array) -> list[Array]:
        if self.booster is None:
            self._open()
        if self._can_split:
            self.booster.update(fobj=lambda scores, dataset: (gradient, hessian))
        # A round that finds no split adds no tree.
        self.tree_rounds += [self._rounds] * (self.booster.num_trees() - len(self.tree_rounds))
        self._rounds += 1
        outputs = []
        for scores, total in zip(self._scores(), self._totals, strict=True):
            outputs.append(np.empty(len(total), np.float32))
            for rows in blocks(len(total)):
                outputs[-1][rows] = scores[rows] - total[rows]
                total[rows] = scores[rows]
        return outputs


class Subsets:
    """Each booster gets a subset, since rows hidden by zero hessians would break leaf counts."""

    concurrent = True

    def __init__(
        self, whole: lgb.Dataset, evals: list[lgb.Dataset], network: Network | None = None
    ) -> None:
        self._whole, self._evals, self._network = whole, evals, network
        self._built: dict[int, tuple[Rows, lgb.Dataset]] = {}

    def _subset(self, rows: Rows) -> lgb.Dataset:
        if id(rows) not in self._built:
            params = {**(self._whole.params or {}), "feature_pre_filter": False}
            subset: Any = self._whole.subset([], params)
            # `subset` would sort them into a list that takes more memory than the rows do.
            subset.used_indices = np.arange(self._whole.num_data(), dtype=np.int32)[rows]
            subset.construct()
            self._built[id(rows)] = rows, subset
        return self._built[id(rows)][1]

    def grower(self, params: dict[str, Any], train: Rows, scored: Array | None) -> LightGBMGrower:
        own = [self._subset(rows) for rows in (train, scored) if rows is not None]
        return LightGBMGrower(params, own + self._evals, self._network)

    def close(self) -> None:
        self._built.clear()
        if self._network is not None:
            self._network.close()


def dataset_params(config: Config) -> dict[str, Any]:
    return {
        "verbosity": config.params.get("verbosity", -1),
        **RULES.select(config.params, Reach.BINS),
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
        size = min(
            int(params.get("bin_construct_sample_cnt", 200_000)), EDGE_SAMPLE_CELLS // X.shape[1]
        )
        edges = dataset(workers.gather(X[workers.sample(weight > 0, size)]), None)
        network = Network(config, workers)
    whole = dataset(X, edges)
    return Subsets(whole, [dataset(rows, whole) for rows in evals], network)
