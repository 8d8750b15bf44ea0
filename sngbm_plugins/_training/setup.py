"""Set up a fit's ensembles: each booster's rows, parameters and start values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arrays import ALL_ROWS, Array, Rows
from .._backends import BACKENDS
from .._backends.config import Config, Scope, plain_values
from .._backends.protocol import Binned
from .._collective import Collective
from .._data.schema import Schema
from .._data.targets import Targets
from .._losses import Loss
from .booster import Booster, BoosterRows, LikelihoodBooster, ResidualBooster
from .ensemble import Ensemble
from .splits import Layout, Split

# The first booster sees the target's spread as this, as XGBoost makes no split that gains < 1e-6.
MAGNIFICATION = 1024
# A spread takes more rows to learn than a mean, so the other boosters grow small trees: of this
# depth, with this share of the columns at each split, and leaves of this many rows or more.
SMALL_TREE_DEPTH, SMALL_TREE_COLUMNS, LEAF_ROWS = 4, 0.7, 10
# psi's gradient has a variance of about 1/2, so by Akaike's criterion a split must gain this much.
# Splits on noise would get a tree dropped, and with it what it has found of a rare noisy segment.
SPREAD_SPLIT_GAIN = 1.0
# Beside a config with small steps, stand-ins grow less often and take longer steps, up to the first
# rate, and the other parameters' boosters up to the second. They keep this many rounds.
STAND_IN_RATE, SPREAD_RATE, LEAST_ROUNDS = 0.15, 0.3, 50


@dataclass(frozen=True)
class HeadStart:
    """What earlier trees add to one parameter: for each booster on all rows, and on the evals."""

    by_booster: Sequence[Array]
    evals: Sequence[Array]


@dataclass
class Setup:
    binned: Binned
    config: Config
    schema: Schema
    loss: Loss
    layout: Layout
    targets: Targets
    eval_sizes: Sequence[int]
    workers: Collective
    seed: int
    threads: int
    _rows_by_split: dict[tuple[int, bool], BoosterRows] = field(default_factory=dict)

    def ensembles(
        self, head_starts: Mapping[str, HeadStart], given: Array | None = None
    ) -> list[Ensemble]:
        """`given` is the first parameter's output on each row, if it is not to be trained."""
        loss, targets, first = self.loss, self.targets, self.loss.parameters[0]
        offsets = {n: np.broadcast_to(0.0, len(targets)) for n in loss.parameters}
        offsets |= targets.offsets
        if given is not None:
            offsets[first] = offsets[first] + given
        known = offsets | {n: offsets[n] + start.by_booster[-1] for n, start in head_starts.items()}
        start = loss.start(replace(targets, offsets=known), self.workers)
        if self.config.base_margin is not None and not head_starts:
            start[first] = self.config.base_margin
        elif self.config.base_score is not None and not head_starts:
            start[first] = loss.link(self.config.base_score)
        rows = self.workers.sample(targets.weight > 0, 10_000)
        raw = {name: start[name] + known[name][rows] for name in start}
        ensembles = []
        for name in loss.parameters:
            curvature = np.broadcast_to(loss.curvature(name, raw), len(rows))
            information = min(self.workers.mean(curvature, targets.weight[rows]), 1.0)
            head_start = head_starts.get(name)
            evals = head_start.evals if head_start else [np.zeros(n) for n in self.eval_sizes]
            unit = loss.unit_of(name) / (MAGNIFICATION if name == first else 1)
            rate, pace = self._rate_and_pace(name, given is not None)
            ensemble = Ensemble(
                name, [], start[name], offsets[name], list(evals), unit, rate, information, pace
            )
            ensemble.stride = self._pace(rate, STAND_IN_RATE)
            if given is None or name != first:
                ensemble.boosters = self.boosters(ensemble, head_start)
            ensembles.append(ensemble)
        return ensembles

    def _rate_and_pace(self, name: str, is_given: bool) -> tuple[float, int]:
        """The others' averages have no more trees than one booster for the mean."""
        rate, pace, first = self.config.learning_rate, 1, self.loss.parameters[0]
        if name != first and not (self.layout.in_sample or is_given):
            pace = max(len(self.layout.splits_of(name, first)), self._pace(rate, SPREAD_RATE))
            rate = max(rate, min(rate * pace, SPREAD_RATE))
        return float(self.config.overrides.get(name, {}).get("learning_rate", rate)), pace

    def _pace(self, rate: float, fastest: float) -> int:
        return max(min(int(fastest / rate + 1e-9), self.config.rounds // LEAST_ROUNDS), 1)

    def boosters(self, ensemble: Ensemble, head_start: HeadStart | None = None) -> list[Booster]:
        name, first, y = ensemble.name, self.loss.parameters[0], self.targets.y
        splits, informative = self.layout.splits_of(name, first), self.loss.informative(name, y)
        least_squares = name == first and self.loss.least_squares and not self.layout.in_sample
        return self._boosters(ensemble, splits, y, informative, least_squares, head_start)

    def rank_ensemble(self, scores: Array, informative: Array, rate: float, depth: int) -> Ensemble:
        """Least-squares boosters on psi's rows, whose matrices they share."""
        # It says where a row lies, as mu does, so it must not overrule mu's constraints.
        own = {"monotone_constraints": self.config.constraints("mu")}
        sizes = depth, LEAF_ROWS, LEAF_ROWS, SMALL_TREE_COLUMNS
        own |= BACKENDS[self.config.backend].small_trees(*sizes, 0.0)
        setup = replace(self, config=replace(self.config, overrides={"rank": plain_values(own)}))
        offset = np.broadcast_to(0.0, len(scores))
        ensemble = Ensemble("rank", [], 0.0, offset, [], 1.0, rate, 1.0)
        ensemble.boosters = setup._boosters(ensemble, self.layout.spread, scores, informative, True)
        return ensemble

    def _boosters(
        self,
        ensemble: Ensemble,
        splits: list[Split],
        y: Array,
        informative: Array,
        least_squares: bool,
        head_start: HeadStart | None = None,
    ) -> list[Booster]:
        all_rows = self.workers.count(informative & (self.targets.weight > 0))
        is_first = ensemble.name == self.loss.parameters[0]
        boosters: list[Booster] = []
        for k, split in enumerate(splits):
            rows = self._rows(split, informative, self._also_scored(ensemble.name, k))
            params = self._params(ensemble, rows.train_count, all_rows, k)
            grower = self.binned.grower(params, rows.train, rows.scored)
            earlier = head_start.by_booster[k] if head_start else np.broadcast_to(0.0, len(y))
            scored_sum = np.empty(0) if rows.scored is None else earlier[rows.scored].copy()
            weight = self._weight(is_first, rows)
            common = grower, rows, weight, split.share, ensemble.unit, scored_sum
            train_sum = ensemble.offset[rows.train] + earlier[rows.train]
            if least_squares:
                residual = (train_sum + ensemble.intercept - y[rows.train]) / ensemble.unit
                boosters.append(ResidualBooster(*common, residual.astype(np.float32)))
            else:
                boosters.append(LikelihoodBooster(*common, y[rows.train], train_sum))
        return boosters

    def _weight(self, is_first: bool, rows: BoosterRows) -> Array | None:
        weight = self.targets.weight
        if not self.workers.count(weight != 1):
            return None
        # The first booster takes the weights as the plain estimator would.
        mean = 1.0 if is_first else self.workers.mean(weight, weight > 0)
        return (weight[rows.train] / mean).astype(np.float32)

    def _also_scored(self, name: str, k: int) -> Array | None:
        """Rows outside all of psi's test parts, where the first booster's gradient needs psi."""
        if k > 0 or name != "psi" or self.loss.least_squares:
            return None
        outside = (self.targets.weight > 0) & ~self.layout.checked
        return outside if self.workers.count(outside) else None

    def _rows(self, split: Split, informative: Array, also_scored: Array | None) -> BoosterRows:
        """Boosters with the same split share these arrays, and so their matrices."""
        key = id(split.train), self.workers.count(~informative) > 0
        if key not in self._rows_by_split:
            mask = split.train & informative
            train, is_test = self._positions(mask), ALL_ROWS
            scored: Rows | None = None
            if split.test is not None:
                test = split.test if also_scored is None else split.test | also_scored
                scored = self._positions(
                    test if split.twice_out is None else test | split.twice_out
                )
                is_test = is_test if split.twice_out is None else test[scored]
            self._rows_by_split[key] = BoosterRows(train, self.workers.count(mask), scored, is_test)
        return self._rows_by_split[key]

    def _positions(self, mask: Array) -> Rows:
        return np.flatnonzero(mask).astype(np.int32) if self.workers.count(~mask) else ALL_ROWS

    def _params(self, ensemble: Ensemble, rows: int, all_rows: int, k: int) -> dict[str, Any]:
        backend, config, name = BACKENDS[self.config.backend], self.config, ensemble.name
        rules = backend.RULES
        params = rules.select(config.params, Scope.ALL, Scope.BINS)
        if name == self.loss.parameters[0]:
            params |= rules.select(config.params, Scope.TREES, Scope.FIRST)
            params = rules.for_part(params, rows / all_rows)
        elif self.layout.in_sample:
            params |= rules.select(config.params, Scope.TREES)
        else:
            # A leaf's size is its sum of hessians, which a rare event would take too long to fill.
            row = np.clip(4 * ensemble.information, 0.1, 1)
            # A ridge holds small leaves back. A large one, or a large least leaf, hides a segment.
            ridge = np.clip(np.sqrt(rows), LEAF_ROWS, 40)
            sizes = SMALL_TREE_DEPTH, int(LEAF_ROWS * row), int(ridge * row), SMALL_TREE_COLUMNS
            params |= backend.small_trees(*sizes, SPREAD_SPLIT_GAIN * (name == "psi"))
        params |= {**config.overrides.get(name, {}), "learning_rate": ensemble.learning_rate}
        params = rules.in_units(params, ensemble.unit)
        if name == self.loss.parameters[0] and rows == all_rows and self.seed == (config.seed or 0):
            # It is to be the plain estimator's booster, so it draws that one's samples.
            params |= {} if config.seed is None else {"seed": self.seed}
            return backend.native_params(params, self.schema, None, self.threads)
        # With one seed, boosters would all sample the same rows and columns.
        seeds = np.random.SeedSequence([self.seed, [*self.loss.parameters, "rank"].index(name), k])
        seed = int(seeds.generate_state(1)[0] >> 1)
        return backend.native_params(params, self.schema, seed, self.threads)
