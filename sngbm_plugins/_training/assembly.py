"""Set up the ensembles for a fit: each booster's rows, parameters and start values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Rows
from .._backends import BACKENDS
from .._backends.config import Config, Reach
from .._backends.protocol import Binned, Grower
from .._collective import Collective
from .._data.schema import Schema
from .._data.targets import Targets
from ..families import Family
from .device import Put
from .ensemble import Ensemble
from .member import LikelihoodMember, Member, ResidualMember
from .splits import Layout, Split

ALL_ROWS = slice(None)
MAGNIFICATION = 1024
# LightGBM fails on a worker whose sample of rows comes out empty.
MIN_WORKER_ROWS = 200
MODEST_DEPTH = 4
MODEST_SAMPLE = 0.7


@dataclass(frozen=True)
class HeadStart:
    """What earlier trees add to one parameter: for each fold on the training rows, and on evals."""

    by_member: Sequence[Array]
    evals: Sequence[Array]


@dataclass(frozen=True)
class _Chosen:
    """One booster's rows. The first `padding` training rows are there for the backend's sake."""

    train: Rows
    padding: int
    # Over all workers.
    count: int
    scored: Array | None
    slots: Array | None


@dataclass
class Assembly:
    binned: Binned
    config: Config
    schema: Schema
    family: Family
    layout: Layout
    targets: Targets
    evals: Sequence[Targets]
    workers: Collective
    seed: int
    threads: int
    put: Put

    def __post_init__(self) -> None:
        self._positions: dict[tuple[int, bool], _Chosen] = {}
        self._weighted = self.workers.count(self.targets.weight != 1) > 0
        # The rows on which the loop needs the parameters' values. A least-squares booster needs
        # none on its own rows, so on large data these are just the few that are held out.
        self.tracked: Rows = ALL_ROWS
        family = self.family
        all_unseen = set(family.parameters[1:]) <= set(family.from_unseen)
        if self.layout.has_unseen and family.least_squares and all_unseen:
            tracked = self.layout.unseen.copy()
            # Padding repeats the first row.
            tracked[:1] = True
            self.tracked = ALL_ROWS if tracked.all() else np.flatnonzero(tracked)

    def ensembles(self, head_starts: Mapping[str, HeadStart]) -> list[Ensemble]:
        family, targets = self.family, self.targets
        offsets = dict(targets.offsets)
        for name, head_start in head_starts.items():
            offsets[name] = offsets.get(name, 0.0) + np.mean(head_start.by_member, axis=0)
        start = family.start(targets.y, targets.weight, offsets, self.workers)
        if self.config.base_score is not None and not head_starts:
            start[family.parameters[0]] = family.link(self.config.base_score)
        rows = self.workers.sample(targets.weight > 0, 10_000)
        raw = {
            n: start[n] + (offsets[n][rows] if n in offsets else np.zeros(len(rows))) for n in start
        }
        ensembles = []
        for name in family.parameters:
            fisher = np.broadcast_to(family.fisher(name, raw), len(rows))
            information = min(self.workers.mean(fisher, targets.weight[rows]), 1.0)
            ensembles.append(self._ensemble(name, start[name], information, head_starts.get(name)))
        return ensembles

    def _ensemble(
        self, name: str, start: float, information: float, head_start: HeadStart | None
    ) -> Ensemble:
        family, targets = self.family, self.targets
        splits = splits_of(name, family, self.layout)
        informative = family.informative(name, targets.y)
        all_rows = self.workers.count(informative & (targets.weight > 0))
        base = np.broadcast_to(start + targets.offsets.get(name, 0.0), len(targets))
        tracked = base[self.tracked]
        rows = len(tracked)
        second_opinions = np.full(rows * (splits[0].twice_out is not None), np.nan)
        slots = self.put(np.r_[tracked, second_opinions, 0.0])
        members = []
        for k, (split, share) in enumerate(zip(splits, shares(splits), strict=True)):
            chosen = self._rows(split, informative, self._extra(name, k))
            params = self._params(name, chosen.count, chosen.count / all_rows, information)
            grower = self.binned.grower(self._native(params, name, k), chosen.train, chosen.scored)
            own = base if head_start is None else base + head_start.by_member[k]
            members.append(self._member(name, grower, chosen, share, own, slots))
        evals = [start + rows.offsets.get(name, np.zeros(len(rows))) for rows in self.evals]
        if head_start is not None:
            evals = [values + extra for values, extra in zip(evals, head_start.evals, strict=True)]
        rate = float(params["learning_rate"])
        return Ensemble(
            name, members, slots, rows, evals, start, self._unit(name), rate, information
        )

    def _member(
        self, name: str, grower: Grower, chosen: _Chosen, share: float, own: Array, slots: Array
    ) -> Member:
        """A booster that starts from `own`, which also goes into its part of `slots`."""
        family, put, unit = self.family, self.put, self._unit(name)
        own_slots = None if chosen.slots is None else put(chosen.slots)
        common = grower, own_slots, self._weight(name, chosen), share, unit
        y = self.targets.y[chosen.train]
        if own_slots is not None:
            slots[own_slots] = put(own[chosen.scored])
        if self.layout.has_unseen and family.least_squares and name == family.parameters[0]:
            residual = family.tree_targets(name, {name: own[chosen.train]}, y)[0] / unit
            return ResidualMember(*common, put(residual.astype(np.float32)))
        train = chosen.train if isinstance(chosen.train, slice) else put(self.find(chosen.train))
        if self.layout.has_unseen:
            return LikelihoodMember(*common, train, put(y), put(own[chosen.train].copy()))
        slots[: len(own)] = put(own)
        return LikelihoodMember(*common, train, put(y), slots[: len(own)][train])

    def _weight(self, name: str, chosen: _Chosen) -> Array | None:
        if not (self._weighted or self.workers.sum(chosen.padding)):
            return None
        weight = self.targets.weight
        # The first booster takes the weights as the plain estimator would.
        mean = 1.0 if name == self.family.parameters[0] else self.workers.mean(weight, weight > 0)
        own = (weight[chosen.train] / mean).astype(np.float32)
        own[: chosen.padding] = 0
        return self.put(own)

    def find(self, rows: Array) -> Array:
        """The positions of these rows among the tracked ones."""
        return rows if isinstance(self.tracked, slice) else np.searchsorted(self.tracked, rows)

    def _unit(self, name: str) -> float:
        """What the booster sees as 1. Small, as XGBoost makes no split that gains under 1e-6."""
        is_first = name == self.family.parameters[0]
        return self.family.unit_of(name) / (MAGNIFICATION if is_first else 1)

    def _native(self, params: dict[str, Any], name: str, k: int) -> dict[str, Any]:
        # With one seed, boosters would all sample the same rows and columns.
        seeds = np.random.SeedSequence([self.seed, self.family.parameters.index(name), k])
        seed = int(seeds.generate_state(1)[0] >> 1)
        return BACKENDS[self.config.backend].native_params(params, self.schema, seed, self.threads)

    def _extra(self, name: str, k: int) -> Array | None:
        """Rows outside all test parts where the first booster's gradient needs this parameter."""
        if k > 0 or name not in self.family.from_unseen or not self.layout.has_unseen:
            return None
        outside = (self.targets.weight > 0) & ~self.layout.checked
        return None if self.family.least_squares or not self.workers.count(outside) else outside

    def _rows(self, split: Split, informative: Array, extra: Array | None) -> _Chosen:
        """Boosters with the same split share these arrays, and so their matrices."""
        workers = self.workers
        key = id(split), workers.count(~informative) > 0
        if key not in self._positions:
            mask = split.train & informative
            train: Rows = ALL_ROWS
            padding = max((MIN_WORKER_ROWS if workers.size > 1 else 1) - int(mask.sum()), 0)
            if workers.count(~mask) or workers.sum(padding):
                train = np.r_[np.zeros(padding, dtype=int), np.flatnonzero(mask)].astype(np.int32)
            scored = self._scored(split, extra)
            self._positions[key] = _Chosen(train, padding, workers.count(mask), *scored)
        return self._positions[key]

    def _scored(self, split: Split, extra: Array | None) -> tuple[Array | None, Array | None]:
        if split.test is None:
            return None, None
        twice_out = np.zeros_like(split.test) if split.twice_out is None else split.twice_out
        scored = np.flatnonzero(split.test | twice_out | (False if extra is None else extra))
        tracked = len(twice_out) if isinstance(self.tracked, slice) else len(self.tracked)
        slots = self.find(scored) + tracked * twice_out[scored]
        # The backends need a row on every worker. Its output goes to the spare slot.
        return (scored, slots) if len(scored) else (np.array([0]), np.array([-1]))

    def _params(self, name: str, rows: int, part: float, information: float) -> dict[str, Any]:
        backend, config = BACKENDS[self.config.backend], self.config
        rules = backend.RULES
        params = rules.select(config.params, Reach.ALL, Reach.BINS)
        params["learning_rate"] = config.learning_rate
        if name == self.family.parameters[0]:
            params |= rules.select(config.params, Reach.TREES, Reach.FIRST)
            params = rules.for_part(params, part)
        elif not self.layout.has_unseen:
            params |= rules.select(config.params, Reach.TREES)
        else:
            # A leaf's size is its sum of hessians, which a rare event would take too long to fill.
            leaf_size = np.clip(np.sqrt(rows) / 2, 10, 100) * np.clip(4 * information, 0.1, 1)
            params |= backend.modest_trees(MODEST_DEPTH, int(leaf_size), MODEST_SAMPLE)
        overrides: Mapping[str, Any] = config.overrides.get(name, {})
        return rules.in_units(params | dict(overrides), self._unit(name))


def splits_of(name: str, family: Family, layout: Layout) -> list[Split]:
    return layout.from_unseen if name in family.from_unseen else layout.main


def shares(splits: list[Split]) -> list[float]:
    return [split.vote / sum(other.vote for other in splits) for split in splits]
