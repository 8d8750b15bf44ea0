"""One fit from end to end, the same on one machine and on every worker of a cluster."""

import warnings
from contextlib import closing
from dataclasses import dataclass

from .._arrays import Affine, Array, Raw
from .._backends import BACKENDS
from .._backends.config import Config, thread_count
from .._calibration.calibration import Calibration
from .._calibration.fit import calibrate
from .._calibration.unseen import CALIBRATION_ROWS, Unseen
from .._collective import ALONE, Collective
from .._data.targets import Targets
from .._losses import make_loss
from .._model.model import SHARED, Model, Parameter
from .data import TrainingData
from .ensemble import Ensemble
from .lanes import Lanes, lane_count
from .loop import Lockstep, PublishedLoop
from .monitor import Monitor
from .out_of_fold_loop import OutOfFoldLoop
from .resume import Earlier
from .settings import Settings, sized_config
from .setup import Setup
from .splits import Layout, is_off, place_rows, plan


@dataclass(frozen=True)
class Checkpoint:
    """What it takes to end the fit at some round."""

    rounds: int
    steps_taken: dict[str, int]
    intercepts: dict[str, float]
    # On the calibration rows.
    outputs: Raw
    second_output: Array | None


@dataclass(frozen=True)
class CalibrationRows:
    """A bounded sample of unseen rows: among the training rows, or in the eval set at `source`."""

    source: int | None
    rows: Array
    targets: Targets
    groups: Array | None = None

    def checkpoint(self, loop: Lockstep) -> Checkpoint:
        ensembles, rows, second = loop.ensembles, self.rows, None
        if self.source is not None:
            outputs = {e.name: e.eval_sums[self.source][rows] + e.intercept for e in ensembles}
        else:
            outputs = {e.name: e.output(rows) for e in ensembles}
            second = ensembles[0].second_output(rows)
        steps = {e.name: len(e.steps) for e in ensembles}
        return Checkpoint(
            loop.round, steps, {e.name: e.intercept for e in ensembles}, outputs, second
        )

    def gathered(self, end: Checkpoint, averaged_out: float, workers: Collective) -> Unseen:
        """Every worker gets all of the rows, and so fits the same calibration."""
        groups, second = (
            v if v is None else workers.gather(v) for v in (self.groups, end.second_output)
        )
        outputs = {name: workers.gather(values) for name, values in end.outputs.items()}
        return Unseen(self.targets.map(workers.gather), outputs, groups, second, averaged_out)


def fit_model(
    data: TrainingData, settings: Settings, workers: Collective = ALONE
) -> tuple[Model, Layout]:
    family = settings.family
    data.check(family, workers)
    loss, targets = make_loss(family, data.targets, workers, robust=not is_off(settings.cv))
    rows = workers.count((targets.weight > 0) & loss.informative(family.parameters[0], targets.y))
    if rows == 0:
        raise ValueError(f"No row says anything about {family.parameters[0]}: all targets are 0.")

    place = place_rows(len(targets), data.groups, settings.seed, workers)
    layout = plan(settings.cv, place, targets.weight > 0, rows, workers, settings.config.automatic)
    held_out = data.held_out(workers)
    unseen = _calibration_rows(data, layout, place, held_out, workers)
    del place

    config = sized_config(settings.config, rows, layout.in_sample, bool(data.evals))
    head_starts = {} if data.earlier is None else data.earlier.head_starts(family, layout)
    with closing(data.bin(config)) as binned:
        count = lane_count(
            binned, config, len(layout.main), rows * len(data.schema.columns), workers
        )
        sizes = [len(eval_set) for eval_set in data.evals.values()]
        threads = thread_count(config.threads) // count
        ensembles = Setup(
            binned,
            config,
            data.schema,
            loss,
            layout,
            targets,
            sizes,
            workers,
            settings.seed,
            threads,
        ).ensembles(head_starts)
        binned.release()
        with closing(Lanes(count)) as lanes:
            common = loss, ensembles, targets, lanes, workers
            loop = (
                PublishedLoop(*common)
                if layout.in_sample
                else OutOfFoldLoop(*common, unseen.rows, config.rounds)
            )
            monitor = Monitor(loop, config, data.evals, held_out, unseen.checkpoint)
            end, best_score = monitor.run(settings.verbose)
        parameters = {e.name: _merge(e, end, config, data.earlier) for e in ensembles}

    calibration = Calibration(family)
    if settings.calibration is not None and workers.sum(len(unseen.rows)):
        averaged_out = 1 - sum(booster.share**2 for booster in ensembles[0].boosters)
        gathered = unseen.gathered(end, averaged_out, workers)
        calibration = calibrate(family, gathered, settings.calibration)
    elif settings.calibration is not None:
        warnings.warn(
            'There is no calibration: under cv="off" it needs an eval_set of other rows. The '
            "intervals are likely to be too narrow. Pass calibration=None to accept that.",
            stacklevel=2,
        )
    model = Model(
        backend=config.backend,
        schema=data.schema,
        parameters=parameters,
        calibration=calibration,
        offset_names=tuple(targets.offsets),
        rounds=end.rounds + (0 if data.earlier is None else data.earlier.model.rounds),
        threads=config.threads,
        history=monitor.history,
        best_score=best_score,
    )
    return model, layout


def _calibration_rows(
    data: TrainingData, layout: Layout, place: Array, held_out: list[str], workers: Collective
) -> CalibrationRows:
    if not layout.in_sample:
        rows = workers.sample(layout.checked, CALIBRATION_ROWS)
        return CalibrationRows(None, rows, data.targets.take(rows), place[rows])
    if not held_out:
        return CalibrationRows(None, place[:0].astype(int), data.targets)
    targets = data.evals[held_out[-1]]
    rows = workers.sample(targets.weight > 0, CALIBRATION_ROWS)
    return CalibrationRows(list(data.evals).index(held_out[-1]), rows, targets.take(rows))


def _merge(
    ensemble: Ensemble, end: Checkpoint, config: Config, earlier: Earlier | None
) -> Parameter:
    parts = ensemble.parts(end.steps_taken[ensemble.name])
    owners = [k for k, (_, factors) in enumerate(parts) for factor in factors if factor]
    if earlier is not None:
        part, earlier_owners = earlier.part(ensemble.name, ensemble.unit)
        parts, owners = [part, *parts], earlier_owners + owners
    forest = BACKENDS[config.backend].FOREST.merge(parts)
    forest.use_threads(thread_count(config.threads))
    scaling = Affine(end.intercepts[ensemble.name], ensemble.unit)
    return Parameter(forest, scaling, tuple(owners or [SHARED]))
