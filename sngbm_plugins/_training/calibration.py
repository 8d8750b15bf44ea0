"""Calibrate on a bounded sample of unseen rows, which every worker gets whole."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Array, Raw
from .._collective import ALONE, Collective
from .._data.targets import Targets, with_censoring
from .._model.model import Model
from ..families import Family, Line, Unseen
from .loop import Lockstep
from .monitor import EvalSet

CALIBRATION_ROWS = 100_000


@dataclass(frozen=True)
class Snapshot:
    """What it takes to end a fit at some round."""

    rounds: int
    grown: dict[str, int]
    intercepts: dict[str, float]
    # Raw predictions on the calibration rows.
    values: Raw
    second_opinion: Array | None


class Calibrator:
    """Calibrates a fit on unseen training rows or, under cv="off", on an eval set."""

    def __init__(
        self, loop: Lockstep, evals: Sequence[EvalSet], family: Family, mode: str | None
    ) -> None:
        self._loop, self._mode = loop, mode
        self._eval: int | None = None
        self._rows = loop.checked
        self._family, self._targets = loop.family, loop.targets
        if loop.checked is not None or mode is None:
            return
        if not (held_out := [i for i, rows in enumerate(evals) if not rows.is_training]):
            warnings.warn(
                'There is no calibration: under cv="off" it needs an eval_set of other rows. The '
                "intervals are likely to be too narrow. Pass calibration=None to accept that.",
                stacklevel=2,
            )
            return
        self._eval = held_out[-1]
        self._family, self._targets = evals[self._eval].targets.prepared(family, loop.workers)
        self._rows = loop.workers.sample(self._targets.weight > 0, CALIBRATION_ROWS)

    def snapshot(self) -> Snapshot:
        ensembles, rows = self._loop.ensembles, self._rows
        values, second_opinion = {}, None
        if rows is not None and self._eval is not None:
            values = {e.name: e.evals[self._eval][rows] for e in ensembles}
        elif rows is not None:
            values, second_opinion = self._loop.values(rows), ensembles[0].second_opinion(rows)
        return Snapshot(
            self._loop.round,
            {e.name: len(e.steps) for e in ensembles},
            {e.name: e.intercept for e in ensembles},
            values,
            second_opinion,
        )

    def apply(self, model: Model, state: Snapshot, groups: Array) -> Model:
        """`groups` has a label for each of the loop's checked rows."""
        if self._mode is None or self._rows is None:
            return model
        workers = self._loop.workers
        unseen = _gather(model, self._targets.take(self._rows), state.values, workers)
        if self._eval is None:
            unseen = replace(unseen, groups=workers.gather(groups))
        if state.second_opinion is not None:
            unseen = replace(
                unseen,
                second_opinion=workers.gather(state.second_opinion),
                averaged_out=1 - sum(m.share**2 for m in self._loop.ensembles[0].members),
            )
        return _calibrated(model, self._family, unseen, self._mode)


def recalibrate(model: Model, X: Array, targets: Targets, mode: str) -> Model:
    """Calibrate a finished model afresh on other rows."""
    model.check_offsets(targets.offsets)
    rows = ALONE.sample(targets.weight > 0, CALIBRATION_ROWS)
    family, (targets,) = with_censoring(model.family, [targets.take(rows)], ALONE)
    family, targets = targets.prepared(family, ALONE)
    # An earlier slope may have been 0, so start again from the trees as they were grown.
    as_grown = {n: Line(model.parameters[n].line.intercept) for n in family.parameters[1:]}
    model = model.recalibrated(model.family, as_grown)
    values = model.distribution(X[rows], targets.offsets).params
    return _calibrated(model, family, _gather(model, targets, values, ALONE), mode)


def _gather(model: Model, targets: Targets, values: Raw, workers: Collective) -> Unseen:
    trees, offsets = {}, {}
    for name, raw in values.items():
        fixed = model.parameters[name].line.intercept + targets.offsets.get(
            name, np.zeros(len(raw))
        )
        trees[name], offsets[name] = workers.gather(raw - fixed), workers.gather(fixed)
    return Unseen(workers.gather(targets.y), workers.gather(targets.weight), trees, offsets)


def _calibrated(model: Model, family: Family, unseen: Unseen, mode: str) -> Model:
    fitted, changes = family.calibrate(unseen, shape=mode == "shape")
    lines = {}
    for name, change in changes.items():
        line = model.parameters[name].line
        lines[name] = Line(line.intercept + change.intercept, line.slope * change.slope)
    return model.recalibrated(fitted.predicting(), lines)
