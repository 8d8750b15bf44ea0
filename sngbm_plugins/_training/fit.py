"""One fit from end to end, the same on one machine and on every worker of a cluster."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._arrays import Array
from .._backends import BACKENDS
from .._backends.config import Config, thread_count
from .._backends.protocol import Binned
from .._collective import ALONE, Collective
from .._data.schema import Schema
from .._data.targets import Targets, check_targets, with_censoring
from .._model.model import SHARED, Model, Parameter
from ..families import Family, Line
from .assembly import Assembly
from .calibration import CALIBRATION_ROWS, Calibrator, Snapshot
from .device import array_device
from .lanes import Lanes
from .loop import Lockstep
from .monitor import EvalSet, Monitor
from .resume import Earlier
from .settings import Settings, sized_config
from .splits import Layout, is_off, plan

# With fewer cells than this for each core, more threads do not speed up one booster.
LANE_CELLS = 100_000


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    targets: Targets
    # Each row's place in [0, 1), which decides its fold. Made on demand, as it is soon done with.
    place: Callable[[], Array]
    evals: Sequence[EvalSet]
    bin: Callable[[Config], Binned]
    earlier: Earlier | None = None


def fit_model(
    data: TrainingData, settings: Settings, workers: Collective = ALONE
) -> tuple[Model, Layout]:
    _check(data, settings.family, workers)
    given = [data.targets, *(eval_set.targets for eval_set in data.evals)]
    family, (targets, *held) = with_censoring(settings.family, given, workers)
    evals = [replace(eval_set, targets=t) for eval_set, t in zip(data.evals, held, strict=True)]
    robust = not is_off(settings.cv)
    scoring_family = targets.prepared(family, workers, robust=False)[0] if evals else family
    training_family, targets = targets.prepared(family, workers, robust)
    rows = workers.count((targets.weight > 0) & family.informative(family.parameters[0], targets.y))
    if rows == 0:
        raise ValueError(f"No row says anything about {family.parameters[0]}: all targets are 0.")
    layout, checked, groups = _plan(data, settings, rows, workers)
    config = sized_config(settings.config, rows, layout.has_unseen, bool(data.evals))
    head_starts = {} if data.earlier is None else data.earlier.head_starts(family, layout)
    with closing(data.bin(config)) as binned, array_device(config, family) as put:
        cells = rows * len(data.schema.columns)
        lane_count = _lane_count(binned, config, layout, cells, len(family.parameters), workers)
        assembly = Assembly(
            binned=binned,
            config=config,
            schema=data.schema,
            family=training_family,
            layout=layout,
            targets=targets,
            evals=held,
            workers=workers,
            seed=settings.seed,
            threads=thread_count(config.threads) // lane_count,
            put=put,
        )
        ensembles = assembly.ensembles(head_starts)
        targets = targets.take(assembly.tracked)
        unseen = assembly.find(checked) if layout.has_unseen else None
        del assembly
        binned.release()
        with closing(Lanes(lane_count)) as lanes:
            loop = Lockstep(
                training_family, ensembles, targets, unseen, config.rounds, lanes, workers
            )
            calibrator = Calibrator(loop, evals, family, settings.calibration)
            monitor = Monitor(config, scoring_family, evals, calibrator.snapshot)
            _run(loop, monitor, config, settings.verbose)
        best = monitor.best
        state = calibrator.snapshot() if best is None else best.state
        parameters = _merge(loop, state, config, data.earlier)
    model = Model(
        backend=config.backend,
        family=settings.family,
        schema=data.schema,
        parameters=parameters,
        offset_names=tuple(targets.offsets),
        rounds=state.rounds + (0 if data.earlier is None else data.earlier.model.rounds),
        threads=config.threads,
        history=monitor.history,
        best_score=None if best is None else best.score,
    )
    return calibrator.apply(model, state, groups), layout


def _check(data: TrainingData, family: Family, workers: Collective) -> None:
    check_targets(data.targets, family, workers)
    for rows in data.evals:
        try:
            check_targets(rows.targets, family, workers)
            if set(rows.targets.offsets) != set(data.targets.offsets):
                raise ValueError("It needs the same offsets as the training rows.")
        except ValueError as error:
            raise ValueError(f"In the eval set {rows.name!r}: {error}") from None


def _plan(
    data: TrainingData, settings: Settings, rows: int, workers: Collective
) -> tuple[Layout, Array, Array]:
    """The layout, and the unseen rows that check and calibrate, with a label for their groups."""
    used = data.targets.weight > 0
    place = np.empty(0) if is_off(settings.cv) else data.place()
    layout = plan(settings.cv, place, used, rows, workers, thrifty=settings.config.automatic)
    checked = workers.sample(layout.checked if layout.has_unseen else used[:0], CALIBRATION_ROWS)
    return layout, checked, place[checked]


def _lane_count(
    binned: Binned, config: Config, layout: Layout, cells: int, parameters: int, workers: Collective
) -> int:
    on_cpu = config.params.get("device", config.params.get("device_type", "cpu")) == "cpu"
    # A cluster's collective calls must come from one thread, in one order.
    if workers.size > 1 or not (binned.concurrent and on_cpu):
        return 1
    threads = thread_count(config.threads)
    boosters = len(layout.main) if layout.has_unseen else parameters
    # On more data, a lane count that leaves a thread or a lane idle costs more than it gains.
    return min(threads, boosters) if cells < LANE_CELLS * threads else math.gcd(threads, boosters)


def _run(loop: Lockstep, monitor: Monitor[Snapshot], config: Config, verbose: Any) -> None:
    automatic = verbose == "auto"
    with tqdm(
        total=None if config.automatic else config.rounds,
        desc="SN-GBM",
        unit="round",
        # None hides the bar where there is no terminal or notebook.
        disable=None if automatic else not verbose,
        delay=2 * automatic,
        leave=not automatic,
    ) as progress:
        for round_ in range(config.rounds):
            if monitor.callbacks.before(round_, monitor.history) and round_ > 0:
                break
            loop.step(monitor.callbacks.learning_rate / config.learning_rate)
            progress.update()
            if monitor.should_stop(loop):
                break
    monitor.callbacks.finish()


def _merge(
    loop: Lockstep, state: Snapshot, config: Config, earlier: Earlier | None
) -> dict[str, Parameter]:
    parameters = {}
    for ensemble in loop.ensembles:
        parts = list(ensemble.parts(state.grown[ensemble.name]))
        owners = [k for k, (_, factors) in enumerate(parts) for _ in np.flatnonzero(factors)]
        if earlier is not None:
            part, earlier_owners = earlier.part(ensemble.name, ensemble.unit)
            parts, owners = [part, *parts], earlier_owners + owners
        forest = BACKENDS[config.backend].FOREST.merge(parts)
        forest.use_threads(thread_count(config.threads))
        line = Line(state.intercepts[ensemble.name], ensemble.unit)
        parameters[ensemble.name] = Parameter(forest, line, tuple(owners or [SHARED]))
    return parameters
