"""The unseen rows of a fit, and the boosters' outputs on them: what calibration is fed."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, Raw
from .._calibration.unseen import CALIBRATION_ROWS, Unseen
from .._collective import Collective
from .._data.raking import raked
from .._data.targets import Targets
from ..families import Family
from .data import TrainingData
from .loop import Lockstep
from .splits import Layout
from .stand_ins import StandIns
from .user_splits import Pairs


@dataclass(frozen=True)
class Checkpoint:
    """What it takes to end the fit at some round."""

    rounds: int
    steps_taken: dict[str, int]
    intercepts: dict[str, float]
    # On the calibration rows, as in StandIns.
    outputs: Raw
    second_output: Array | None
    served_output: Array | None


@dataclass(frozen=True)
class CalibrationRows:
    """A bounded sample of the training rows or, under cv="off", of the eval set at `source`."""

    rows: Array
    targets: Targets
    source: int | None = None
    labels: Array | None = None
    parts: Array | None = None
    # The user's groups are each on one side of every split.
    new_groups: bool = False

    def checkpoint(self, loop: Lockstep) -> Checkpoint:
        ensembles, rows, second, served = loop.ensembles, self.rows, None, None
        if self.source is not None:
            outputs = {e.name: e.eval_sums[self.source][rows] + e.intercept for e in ensembles}
        else:
            outputs = {e.name: e.output(rows) for e in ensembles}
            second = ensembles[0].second_output(rows)
            served = (
                ensembles[0].whole_output(rows, loop.targets.y)
                if self.new_groups or not loop.loss.least_squares
                else None
            )
        steps = {e.name: len(e.steps) for e in ensembles}
        intercepts = {e.name: e.intercept for e in ensembles}
        return Checkpoint(loop.round, steps, intercepts, outputs, second, served)

    def with_given(self, end: Checkpoint, name: str, outputs: tuple[Any, ...]) -> Checkpoint:
        """With what `Given.outputs` has for the first parameter."""
        second, served = (values if values is None else values[self.rows] for values in outputs[1:])
        return replace(
            end,
            outputs={**end.outputs, name: outputs[0][self.rows]},
            second_output=second,
            served_output=served,
        )

    def gathered(
        self, end: Checkpoint, layout: Layout, family: Family, workers: Collective
    ) -> Unseen:
        """Every worker gets all of the rows, and so fits the same calibration."""
        optional = self.labels, self.parts, end.second_output, end.served_output
        labels, parts, second, served = (v if v is None else workers.gather(v) for v in optional)
        groups = None if labels is None else np.unique(labels, return_inverse=True)[1]
        outputs = {name: workers.gather(values) for name, values in end.outputs.items()}
        removed = 1 - sum(split.share**2 for split in layout.main)
        stand_in, whole = (workers.count(layout.main[k].train) for k in (0, -1))
        targets = self.targets.map(workers.gather)
        unseen = Unseen(targets, outputs, groups, 2 * workers.count(layout.checked) < whole)
        stand_ins = StandIns(second, served, parts, removed, whole / stand_in, self.new_groups)
        loss, read = unseen.as_read_by(family)
        return stand_ins.annotate(unseen, loss, read.targets.y)


def out_of_fold_rows(
    data: TrainingData, cv: object, layout: Layout, workers: Collective
) -> CalibrationRows:
    rows = workers.sample(layout.checked, CALIBRATION_ROWS)
    assert layout.population is not None
    return CalibrationRows(
        rows,
        raked(data.train.targets, rows, layout.population, workers),
        labels=None if layout.labels is None else layout.labels[rows],
        parts=cv.part_of_rows()[rows] if isinstance(cv, Pairs) else None,
        new_groups=data.groups is not None and not (isinstance(cv, Pairs) and cv.parts_groups),
    )


def eval_rows(
    data: TrainingData, seen: dict[str, int], wanted: bool, workers: Collective
) -> CalibrationRows:
    """From the last eval set that holds no training rows. `seen` counts those in each."""
    if held_out := [name for name, count in seen.items() if not count]:
        targets = data.evals[held_out[-1]].targets
        rows = workers.sample(targets.weight > 0, CALIBRATION_ROWS)
        sample = raked(targets, rows, targets.weight > 0, workers)
        return CalibrationRows(rows, sample, list(seen).index(held_out[-1]))
    if wanted:
        found = "".join(f" {name!r} holds about {n} training rows." for name, n in seen.items())
        warnings.warn(
            f'There is no calibration: under cv="off" it needs an eval_set of other rows.{found} '
            "The intervals are likely to be too narrow. Pass calibration=None to accept that.",
            stacklevel=2,
        )
    return CalibrationRows(np.empty(0, int), data.train.targets.take(slice(0)))
