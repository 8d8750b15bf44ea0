"""One fit from end to end, the same on one machine and on every worker of a cluster."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Affine, Array
from .._backends import BACKENDS
from .._backends.config import Config, thread_count
from .._calibration.calibration import Calibration
from .._calibration.fit import CalibrationFit, Request
from .._calibration.support import learn_support
from .._collective import ALONE, Collective
from .._data.fingerprint import Fingerprint
from .._data.repeats import copy_keys
from .._losses import make_loss
from .._model.model import Model, Parameter
from .calibration_rows import CalibrationRows, eval_rows, out_of_fold_rows
from .data import TrainingData
from .lanes import Lanes, lane_count
from .loop import Lockstep, PublishedLoop
from .monitor import Monitor
from .out_of_fold_loop import OutOfFoldLoop
from .rank import grow_rank
from .resume import Earlier
from .settings import Settings, sized_config
from .setup import HeadStart, Setup
from .splits import Layout, place_rows, plan
from .user_splits import Pairs, is_off
from .whole import regrown_on_all_rows, share_does_harm


def fit_model(
    data: TrainingData,
    settings: Settings,
    workers: Collective = ALONE,
    earlier: Earlier | None = None,
) -> Model:
    family, (X, given) = settings.family, (data.train.X, data.train.targets)
    data.check(family, workers)
    support = learn_support(given, settings.bounds, settings.calibration, workers)
    loss, targets = make_loss(family, given, workers, robust=not is_off(settings.cv))
    used = targets.weight > 0
    rows = workers.count(used & loss.informative(family.parameters[0], targets.y))
    if rows == 0:
        raise ValueError(f"No row says anything about {family.parameters[0]}: all targets are 0.")

    # Stage 1: the splits.
    copies = copy_keys(X, given.y, workers)
    fingerprint = Fingerprint.of(X, given.y, used, copies, workers)
    fingerprints = (*(earlier.model.fingerprints if earlier else ()), fingerprint)
    seen = {
        name: max(f.seen(e.X, e.targets.y, e.targets.weight > 0, workers) for f in fingerprints)
        or len(e.targets) * _same_targets(e.targets.y, given.y, workers)
        for name, e in data.evals.items()
    }
    layout, unseen = _split(data, settings, copies, rows, seen, workers)

    # Stage 2: boosting.
    config = sized_config(settings.config, rows, layout.in_sample, bool(data.evals))
    with closing(data.bin(config, workers)) as binned:
        count = lane_count(binned, config, len(layout.main), workers)
        sizes, threads = [len(e.targets) for e in data.evals.values()], thread_count(config.threads)
        setup = Setup(
            binned,
            config,
            data.schema,
            loss,
            layout,
            targets,
            sizes,
            workers,
            settings.seed,
            threads // count,
        )
        with closing(Lanes(count)) as lanes:
            boosting = _Boosting(setup, unseen, lanes)
            head_starts = {}
            if earlier is not None:
                old = replace(earlier, config=sized_config(earlier.config, rows, False, False))
                head_starts = old.head_starts(data, layout, boosting.regrow, config)
            loop = boosting.loop(setup, head_starts)
            binned.release()
            monitor = Monitor(loop, config, data.evals, seen, unseen.checkpoint)
            end, best_score = monitor.run(settings.verbose)
            ensembles, steps = {e.name: e for e in loop.ensembles}, dict(end.steps_taken)

            # Stage 3: calibration.
            calibration, shares = Calibration(family), None
            if settings.calibration is not None and workers.sum(len(unseen.rows)):
                request = Request(family, settings.calibration, support, settings.monotone)
                fit = CalibrationFit(request, unseen.gathered(end, layout, workers))
                rank = None
                if fit.wants_rank and not layout.in_sample:
                    ensembles["rank"], steps["rank"], output = grow_rank(setup, unseen.rows, lanes)
                    rank = workers.gather(output)
                calibration = fit.finish(rank)
                if fit.folds_differ and layout.is_averaged:
                    shares = np.arange(len(layout.main)) == len(layout.main) - 1

    first = family.parameters[0]
    if settings.cv_is_automatic and not head_starts and share_does_harm(loop, layout):
        ensembles[first] = regrown_on_all_rows(data, replace(setup, threads=threads), loop, end)

    # Stage 4: the model.
    parameters = {}
    for name in calibration.boosters:
        ensemble = ensembles[name]
        parts = ensemble.parts(steps[name], shares if name == first else None)
        if earlier is not None and name in head_starts:
            parts.insert(0, earlier.part(name, ensemble.unit))
        forest = BACKENDS[config.backend].FOREST.merge(parts)
        forest.use_threads(threads)
        parameters[name] = Parameter(forest, Affine(end.intercepts.get(name, 0.0), ensemble.unit))
    return Model(
        backend=config.backend,
        schema=data.schema,
        parameters=parameters,
        calibration=calibration,
        offset_names=tuple(targets.offsets),
        rounds=end.rounds + (earlier.model.rounds if earlier else 0),
        threads=config.threads,
        history=monitor.history,
        best_score=best_score,
        fingerprints=fingerprints,
    )


def _same_targets(one: Array, other: Array, workers: Collective) -> bool:
    """For rows too much alike to leave a fingerprint."""
    totals = workers.sum(
        [
            [len(y), float(np.nansum(y)), float(np.nansum(y * np.arange(len(y))))]
            for y in (one, other)
        ]
    )
    return bool(np.array_equal(*totals))


def _split(
    data: TrainingData,
    settings: Settings,
    copies: Array | None,
    rows: int,
    seen: dict[str, int],
    workers: Collective,
) -> tuple[Layout, CalibrationRows]:
    cv, groups, used = settings.cv, data.groups, data.train.targets.weight > 0
    if isinstance(cv, Pairs) and copies is not None:
        cv = cv.without_copies(copies)
    place = place_rows(len(used), groups, copies, settings.seed, workers)
    layout = plan(
        cv, place, used, rows, workers, average=settings.average, grouped=groups is not None
    )
    if layout.in_sample:
        return layout, eval_rows(data, seen, settings.calibration is not None, workers)
    labels = None if groups is None and copies is None else place
    return layout, out_of_fold_rows(data, cv, layout, labels, workers)


@dataclass
class _Boosting:
    setup: Setup
    unseen: CalibrationRows
    lanes: Lanes

    def loop(self, setup: Setup, head_starts: dict[str, HeadStart]) -> Lockstep:
        common = setup.loss, setup.ensembles(head_starts), setup.targets, self.lanes, setup.workers
        if setup.layout.in_sample:
            return PublishedLoop(*common)
        return OutOfFoldLoop(*common, self.unseen.rows, setup.config.rounds)

    def regrow(self, config: Config) -> list[Array]:
        loop = self.loop(replace(self.setup, config=config), {})
        for _ in range(config.rounds):
            loop.step(1.0)
        first = loop.ensembles[0]
        return [first.sum_of(booster, loop.targets.y) for booster in first.boosters]
