"""Set up the ensembles for a fit: each booster's rows, parameters and start values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Rows
from ..backends import BACKENDS
from ..backends.config import Config, Reach
from ..backends.protocol import Binned
from ..collective import Collective
from ..families import Family
from ..schema import Schema
from ..targets import Targets
from .ensemble import Ensemble, Member
from .splits import Layout, Split

ALL_ROWS = slice(None)
MAGNIFICATION = 1024
MODEST_DEPTH = 4
MODEST_SAMPLE = 0.7


@dataclass(frozen=True)
class HeadStart:
    """What earlier trees add to one parameter: for each fold on the training rows, and on evals."""

    by_member: Sequence[Array]
    evals: Sequence[Array]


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

    def __post_init__(self) -> None:
        self._positions: dict[tuple[int, bool], tuple[Rows, Array | None, Array | None]] = {}

    def ensembles(self, head_starts: Mapping[str, HeadStart]) -> list[Ensemble]:
        family, targets = self.family, self.targets
        offsets = dict(targets.offsets)
        for name, head_start in head_starts.items():
            offsets[name] = offsets.get(name, 0.0) + np.mean(head_start.by_member, axis=0)
        start = family.start(targets.y, targets.weight, offsets, self.workers)
        if self.config.base_score is not None and not head_starts:
            start[family.parameters[0]] = family.link(self.config.base_score)
        return [self._ensemble(n, start[n], head_starts.get(n)) for n in family.parameters]

    def _ensemble(self, name: str, start: float, head_start: HeadStart | None) -> Ensemble:
        family, targets, rows = self.family, self.targets, len(self.targets)
        is_first = name == family.parameters[0]
        splits = splits_of(name, family, self.layout)
        informative = family.informative(name, targets.y)
        weight = targets.weight
        if not is_first:
            weight = weight / self.workers.mean(weight, (weight > 0) * 1.0)
        base = start + targets.offsets.get(name, np.zeros(rows))
        second_opinions = np.full(rows * (splits[0].twice_out is not None), np.nan)
        slots = np.r_[base, second_opinions, 0.0]
        all_rows = informative & (targets.weight > 0)
        members = []
        for k, split in enumerate(splits):
            train, scored, slot_of_scored = self._rows(split, informative, self._extra(name, k))
            own = base if head_start is None else base + head_start.by_member[k]
            if not self.layout.has_unseen:
                slots[:rows] = own
                own = slots[:rows][train]
            else:
                if scored is not None:
                    slots[slot_of_scored] = own[scored]
                own = own[train].copy()
            own_rows = self.workers.count(split.train & informative)
            params = self._params(name, own_rows, own_rows / self.workers.count(all_rows))
            seeds = np.random.SeedSequence([self.seed, family.parameters.index(name), k])
            native = BACKENDS[self.config.backend].native_params(
                params, self.schema, int(seeds.generate_state(1)[0] >> 1), self.threads
            )
            grower = self.binned.grower(native, train, scored)
            # A padding row is outside the split, and so gets weight 0.
            own_weight = weight[train] * (split.train & informative)[train]
            members.append(
                Member(
                    grower,
                    train,
                    slot_of_scored,
                    targets.y[train],
                    own_weight,
                    own,
                    shares(splits)[k],
                )
            )
        evals = [start + rows.offsets.get(name, np.zeros(len(rows))) for rows in self.evals]
        if head_start is not None:
            evals = [values + extra for values, extra in zip(evals, head_start.evals, strict=True)]
        rate = float(params["learning_rate"])
        return Ensemble(name, members, slots, rows, evals, start, self._unit(name), rate)

    def _unit(self, name: str) -> float:
        """What the booster sees as 1. XGBoost makes no split that gains under 1e-6 of its square."""
        return self.family.unit_of(name) / (
            MAGNIFICATION if name == self.family.parameters[0] else 1
        )

    def _extra(self, name: str, k: int) -> Array | None:
        """Rows outside all test parts where the first booster's gradient needs this parameter."""
        if k > 0 or name not in self.family.from_unseen or not self.layout.has_unseen:
            return None
        outside = (self.targets.weight > 0) & ~self.layout.checked
        return None if self.family.least_squares or not self.workers.count(outside) else outside

    def _rows(
        self, split: Split, informative: Array, extra: Array | None
    ) -> tuple[Rows, Array | None, Array | None]:
        """Training rows, scored rows and their slots. Equal splits share them, and so matrices."""
        key = id(split), self.workers.count(~informative) > 0
        if key not in self._positions:
            mask = split.train & informative
            everything = self.workers.count(~mask) == 0
            train = ALL_ROWS if everything else _at_least_one(np.flatnonzero(mask))
            self._positions[key] = train, *self._scored(split, extra)
        return self._positions[key]

    def _scored(self, split: Split, extra: Array | None) -> tuple[Array | None, Array | None]:
        if split.test is None:
            return None, None
        twice_out = np.zeros_like(split.test) if split.twice_out is None else split.twice_out
        scored = np.flatnonzero(split.test | twice_out | (False if extra is None else extra))
        slots = scored + len(twice_out) * twice_out[scored]
        return _at_least_one(scored), slots if len(slots) else np.array([-1])

    def _params(self, name: str, rows: int, part: float) -> dict[str, Any]:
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
            leaf_rows = int(np.clip(np.sqrt(rows) / 2, 10, 100))
            params |= backend.modest_trees(MODEST_DEPTH, leaf_rows, MODEST_SAMPLE)
        overrides: Mapping[str, Any] = config.overrides.get(name, {})
        return rules.in_units(params | dict(overrides), self._unit(name))


def splits_of(name: str, family: Family, layout: Layout) -> list[Split]:
    return layout.from_unseen if name in family.from_unseen else layout.main


def shares(splits: list[Split]) -> list[float]:
    return [split.vote / sum(other.vote for other in splits) for split in splits]


def _at_least_one(rows: Array) -> Array:
    """The backends need a row on every worker, so an empty part is padded with the first."""
    return rows if len(rows) else np.zeros(1, dtype=int)
