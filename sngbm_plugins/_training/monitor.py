"""Run the rounds: call the callbacks, and stop at the best round."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from tqdm.auto import tqdm

from .._backends import BACKENDS
from .._backends.config import Config, Stopping
from .._backends.scores import Score
from .data import DataSet
from .eval_scores import EvalScores
from .loop import Lockstep
from .out_of_fold_loop import OutOfFoldLoop
from .settings import AUTOMATIC_STOPPING

State = TypeVar("State")


@dataclass
class Best(Generic[State]):
    loss: float
    score: float
    round: int
    state: State


class Monitor(Generic[State]):
    def __init__(
        self,
        loop: Lockstep,
        config: Config,
        evals: Mapping[str, DataSet],
        seen: Mapping[str, int],
        checkpoint: Callable[[Lockstep], State],
    ) -> None:
        if config.stopping is not None and not evals:
            raise ValueError("Early stopping needs an eval_set. Pass one, or unset early stopping.")
        self._loop, self._config, self._checkpoint = loop, config, checkpoint
        self._scores = EvalScores(loop, config, evals)
        self._held_out = [n for n in evals if not seen[n]]
        self._callbacks = BACKENDS[config.backend].make_callbacks(config)
        self._bests: dict[Any, Best[State]] = {}
        self.history = self._scores.history
        self._stopping = config.stopping
        if self._stopping is None and config.automatic and isinstance(loop, OutOfFoldLoop):
            # Where most rows are zeros, say, every gain is as much smaller.
            informative = loop.loss.informative(loop.loss.parameters[0], loop.targets.y)
            share = loop.workers.mean(informative * 1.0, loop.targets.weight)
            least = AUTOMATIC_STOPPING.min_delta * share
            self._stopping = replace(AUTOMATIC_STOPPING, min_delta=least)

    def run(self, verbose: Any) -> tuple[State, float | None]:
        """The checkpoint of the round to keep, and its score if the fit may stop early."""
        config, callbacks, automatic, best = self._config, self._callbacks, verbose == "auto", None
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
                if callbacks.before(round_, self.history) and round_ > 0:
                    break
                self._loop.step(callbacks.learning_rate / config.learning_rate)
                progress.update()
                scores = self._scores.record()
                stop = callbacks.after(round_, self.history, scores)
                if (best := self._out_of_patience(round_, scores)) or stop:
                    break
        callbacks.finish()
        best = best or next(iter(self._bests.values()), None)
        return (best.state, best.score) if best else (self._checkpoint(self._loop), None)

    def _out_of_patience(self, round_: int, scores: dict[str, list[Score]]) -> Best[State] | None:
        if (stopping := self._stopping) is None:
            return None
        for key, score, maximize in self._watched(stopping, scores):
            loss, best = -score if maximize else score, self._bests.get(key)
            if best is None or loss < best.loss - stopping.min_delta or np.isnan(best.loss):
                self._bests[key] = Best(loss, score, round_, self._checkpoint(self._loop))
            elif round_ - best.round >= stopping.patience:
                return best
        return None

    def _watched(
        self, stopping: Stopping, scores: dict[str, list[Score]]
    ) -> Iterator[tuple[Any, float, bool]]:
        if self._config.stopping is None and isinstance(self._loop, OutOfFoldLoop):
            yield "unseen", self._loop.unseen_loss(), False
            return
        names = self._scores.watched
        if stopping.watch_all:
            eval_names, names = self._held_out, names[:1] if stopping.first_metric_only else names
        else:
            eval_names = [stopping.eval_name or list(scores)[-1]]
            names = [stopping.metric or names[-1]]
        for eval_name in eval_names:
            by_name = {score[0]: score for score in scores.get(eval_name, [])}
            for name in names:
                if name not in by_name:
                    raise ValueError(
                        f"Early stopping watches {name} on {eval_name}: no such score."
                    )
                _, value, maximize = by_name[name]
                yield (eval_name, name), value, maximize or bool(stopping.maximize)
