"""Grow LightGBM trees on chosen rows, reading their output from the cached scores."""

from functools import cached_property
from typing import Any

import lightgbm as lgb
import numpy as np

from ..._arrays import Array, Rows
from .internals import subset
from .network import Network

# LightGBM skips the hessians only under its own squared error, which saves a quarter of a tree's
# time. But its scores are then slow to read, so that pays only from about this many columns.
WIDE_COLUMNS = 80
# LightGBM fails when a bag comes out empty, as one that expects fewer rows than this may.
BAG_ROWS = 15
HISTOGRAM_LAYOUTS = {"force_row_wise", "force_col_wise"}


class LightGBMGrower:
    def __init__(
        self,
        params: dict[str, Any],
        datasets: list[lgb.Dataset],
        network: Network | None,
        owns_labels: bool,
    ) -> None:
        self._params, self._datasets, self._network = params, datasets, network
        self._through_labels = owns_labels
        self.booster: Any = None
        # With custom gradients, LightGBM fails a fatal check if no feature has two bins.
        features = range(datasets[0].num_feature())
        self._can_split = any(datasets[0].feature_num_bin(i) > 1 for i in features)
        self._totals = [np.zeros(dataset.num_data(), np.float32) for dataset in datasets]
        self._rounds = 0
        self.tree_rounds: list[int] = []

    def _open(self) -> None:
        """Make the booster on the thread that will grow it: the log level is per thread."""
        params = self._params
        if self._through_labels:
            params = params | {"objective": "regression", "boost_from_average": False}
        make = lgb.Booster if self._network is None else self._network.booster
        self.booster = make(params, self._datasets[0])
        for position, dataset in enumerate(self._datasets[1:]):
            self.booster.add_valid(dataset, str(position))
        # A caller's Dataset may bring start scores, which would round the outputs away.
        self._starts = [scores.copy() if scores.any() else None for scores in self._scores()]

    def _scores(self) -> list[Array]:
        """The cached scores, which LightGBM shows only to an evaluation function."""
        scores = []

        def keep(values: Array, _: lgb.Dataset) -> list[Any]:
            scores.append(values)
            return []

        self.booster.eval_train(keep)
        self.booster.eval_valid(keep)
        return scores

    def _outputs(self) -> list[Array]:
        """The change in the cached scores since the last call."""
        outputs = []
        for i, (scores, start) in enumerate(zip(self._scores(), self._starts, strict=True)):
            total = (scores if start is None else scores - start).astype(np.float32)
            outputs.append(np.subtract(total, self._totals[i], out=self._totals[i]))
            self._totals[i] = total
        return outputs

    @cached_property
    def _ones(self) -> Array:
        return np.ones_like(self._totals[0])

    def grow(self, gradient: Array, hessian: Array | None) -> list[Array]:
        if self.booster is None:
            self._through_labels &= hessian is None
            self._open()
        if self._can_split and self._through_labels:
            # These labels give the squared error our gradient.
            self._datasets[0].set_label(self._totals[0] - gradient)
            self.booster.update()
        elif self._can_split:
            pair = gradient, self._ones if hessian is None else hessian
            self.booster.update(fobj=lambda scores, dataset: pair)
        # A round that finds no split adds no tree.
        self.tree_rounds += [self._rounds] * (self.booster.num_trees() - len(self.tree_rounds))
        self._rounds += 1
        return self._outputs()


class Subsets:
    """Each booster gets a subset, since rows hidden by zero hessians would break leaf counts."""

    concurrent = True

    def __init__(
        self,
        whole: lgb.Dataset,
        evals: list[lgb.Dataset],
        network: Network | None = None,
        through_labels: bool = False,
    ) -> None:
        self._whole: Any = whole
        self._columns = whole.num_feature()
        self._evals, self._network, self._through_labels = evals, network, through_labels
        self._built: dict[int, tuple[Rows, lgb.Dataset]] = {}

    def _subset(self, rows: Rows) -> lgb.Dataset:
        if id(rows) not in self._built:
            params = {**(self._whole.params or {}), "feature_pre_filter": False}
            positions = np.arange(self._whole.num_data(), dtype=np.int32)[rows]
            self._built[id(rows)] = rows, subset(self._whole, positions, params)
        return self._built[id(rows)][1]

    def grower(self, params: dict[str, Any], train: Rows, scored: Rows | None) -> LightGBMGrower:
        # Of the boosters that share a subset, one may write its labels. Those on all rows grow the
        # largest trees, and each is worth a copy.
        if self._through_labels and isinstance(train, slice):
            self._built.pop(id(train), None)
        owns_labels = self._through_labels and id(train) not in self._built
        if self._columns < WIDE_COLUMNS and not params.keys() & HISTOGRAM_LAYOUTS:
            # With hessians to sum, this is the quicker layout, which LightGBM's trial often misses.
            params = params | {"force_row_wise": True}
        own = [self._subset(rows) for rows in (train, scored) if rows is not None]
        if (
            self._network is None
            and own[0].num_data() * params.get("bagging_fraction", 1) < BAG_ROWS
        ):
            params = params | {"bagging_freq": 0}
        return LightGBMGrower(params, own + self._evals, self._network, owns_labels)

    def release(self) -> None:
        self._whole = None

    def close(self) -> None:
        self.release()
        self._built.clear()
        if self._network is not None:
            self._network.close()
