"""The boosting stage: bin the rows, run the loop, and hand over finished trees."""

from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Affine, Array
from .._backends import BACKENDS
from .._backends.config import Config, thread_count
from .._collective import Collective
from .._data.targets import Targets
from .._losses import Loss
from .._model.model import Parameter
from .calibration_rows import CalibrationRows
from .data import TrainingData
from .given import Given
from .lanes import Lanes, lane_count
from .loop import Lockstep, PublishedLoop
from .monitor import Monitor
from .out_of_fold_loop import OutOfFoldLoop
from .rank import grow_rank
from .resume import Earlier
from .setup import HeadStart, Setup
from .splits import Layout
from .whole import regrown_on_all_rows, share_does_harm


class Boosting:
    """Trees can grow until it is closed."""

    def __init__(
        self,
        data: TrainingData,
        config: Config,
        loss: Loss,
        targets: Targets,
        layout: Layout,
        unseen: CalibrationRows,
        seed: int,
        workers: Collective,
    ) -> None:
        self._data, self._unseen, self._open = data, unseen, ExitStack()
        self._first, self._threads = loss.parameters[0], thread_count(config.threads)
        binned = self._open.enter_context(closing(data.bin(config, workers)))
        count = lane_count(binned, config, len(layout.main), workers)
        self._lanes = self._open.enter_context(closing(Lanes(count)))
        sizes = [len(rows.targets) for rows in data.evals.values()]
        self._setup = Setup(
            binned,
            config,
            data.schema,
            loss,
            layout,
            targets,
            sizes,
            workers,
            seed,
            self._threads // count,
        )

    def close(self) -> None:
        self._open.close()

    def run(
        self, seen: dict[str, int], verbose: Any, earlier: Earlier | None, given: Given | None
    ) -> None:
        """`seen` counts the training rows in each eval set."""
        setup, self._earlier, self._given = self._setup, earlier, given
        self._head_starts: dict[str, HeadStart] = {}
        if earlier is not None:
            self._head_starts = earlier.head_starts(
                self._data, setup.layout, self._regrow, setup.config
            )
        outputs = None if given is None else given.outputs(setup.layout)
        self._loop = self._make_loop(setup, self._head_starts, outputs and outputs[0])
        setup.binned.release()
        monitor = Monitor(self._loop, setup.config, self._data.evals, seen, self._unseen.checkpoint)
        self.end, self.best_score = monitor.run(verbose)
        self.history = monitor.history
        self.rounds = self.end.rounds + (earlier.model.rounds if earlier else 0)
        self._ensembles = {e.name: e for e in self._loop.ensembles}
        self._steps = dict(self.end.steps_taken)
        if given is not None and outputs is not None:
            self.end = self._unseen.with_given(self.end, self._first, outputs)
            self.rounds = given.forecaster.tree_count
            if given.trainer is not None:
                self.history, self.best_score = given.trainer.history, given.trainer.best_score

    def _make_loop(
        self, setup: Setup, head_starts: dict[str, HeadStart], given: Any = None
    ) -> Lockstep:
        common = (
            setup.loss,
            setup.ensembles(head_starts, given),
            setup.targets,
            self._lanes,
            setup.workers,
        )
        if setup.layout.in_sample:
            return PublishedLoop(*common)
        return OutOfFoldLoop(*common, self._unseen.rows, setup.config.rounds)

    def _regrow(self, config: Config) -> list[Array]:
        loop = self._make_loop(replace(self._setup, config=config), {})
        for _ in range(config.rounds):
            loop.step(1.0)
        first = loop.ensembles[0]
        return [first.sum_of(booster, loop.targets.y) for booster in first.boosters]

    def grow_rank(self, has_masses: bool) -> Array:
        """The rank booster's output on all workers' calibration rows."""
        self._ensembles["rank"], self._steps["rank"], output = grow_rank(
            self._setup, self._unseen.rows, self.end.outputs[self._first], self._lanes, has_masses
        )
        return self._setup.workers.gather(output)

    def give_the_mean_all_rows_if_it_needs_them(self) -> None:
        if share_does_harm(self._loop, self._setup.layout):
            setup = replace(self._setup, threads=self._threads)
            start = self._head_starts.get(self._first)
            self._ensembles[self._first] = regrown_on_all_rows(
                self._data, setup, self._loop, self.end, start
            )

    def parameter(self, name: str, may_average: bool) -> Parameter:
        """Unless the mean `may_average` its folds, it is the booster on all rows alone."""
        if self._given is not None and name == self._first:
            return Parameter(self._given.forecaster, Affine())
        ensemble, shares = self._ensembles[name], None
        if name == self._first and not may_average:
            shares = np.arange(len(ensemble.boosters)) == len(ensemble.boosters) - 1
        parts = ensemble.parts(self._steps[name], shares)
        if self._earlier is not None and name in self._head_starts:
            parts.insert(0, self._earlier.part(name, ensemble.unit))
        forest = BACKENDS[self._setup.config.backend].FOREST.merge(parts)
        forest.use_threads(self._threads)
        return Parameter(forest, Affine(self.end.intercepts.get(name, 0.0), ensemble.unit))
