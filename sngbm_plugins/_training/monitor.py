"""Run the rounds: score the eval sets, call the callbacks, and stop at the best round."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from tqdm.auto import tqdm

from .._backends import BACKENDS
from .._backends.config import Config, Stopping
from .._backends.scores import Forecast, MeanLoss, Score, nll
from .._data.targets import Targets
from .._losses import make_loss
from ..families import Normal
from .data import DataSet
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
        self._evals = {name: rows.targets for name, rows in evals.items()}
        self._held_out = [name for name in evals if not seen[name]]
        self._losses = [
            make_loss(loop.loss.family, t, loop.workers, False) for t in self._evals.values()
        ]
        self._backend = BACKENDS[config.backend]
        self._callbacks = self._backend.make_callbacks(config)
        self._bests: dict[Any, Best[State]] = {}
        self.history: dict[str, dict[str, list[float]]] = {}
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
                scores = self._record()
                stop = callbacks.after(round_, self.history, scores)
                if (best := self._out_of_patience(round_, scores)) or stop:
                    break
        callbacks.finish()
        best = best or next(iter(self._bests.values()), None)
        return (best.state, best.score) if best else (self._checkpoint(self._loop), None)

    def _record(self) -> dict[str, list[Score]]:
        scores = {name: self._score(i, t) for i, (name, t) in enumerate(self._evals.items())}
        for eval_name, listed in scores.items():
            for name, value, _ in listed:
                self.history.setdefault(eval_name, {}).setdefault(name, []).append(value)
        return scores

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

    def _score(self, position: int, targets: Targets) -> list[Score]:
        """The user's metrics, then whichever of the usual metric and the NLL they lack."""
        loop, (loss, encoded) = self._loop, self._losses[position]
        raw = {
            e.name: e.eval_sums[position] + e.intercept + targets.offsets.get(e.name, 0.0)
            for e in loop.ensembles
        }
        with np.errstate(over="ignore"):
            mean, row_nll = loss.family.distribution(raw).mean(), loss.value(raw, encoded.y)
        forecast = Forecast(targets.y, mean, targets.weight, row_nll, loop.workers, position)
        chosen = [score for metric in self._config.metrics for score in metric(forecast)]
        usual = self._backend.DEFAULT_METRIC(forecast)
        default = likelihood = nll(forecast)
        # With unseen rows psi guards itself, and only mu needs stopping. The NLL, before the shape
        # is calibrated, would stop it early on account of a few large errors.
        if loop.loss.least_squares and loss.least_squares and isinstance(loop, OutOfFoldLoop):
            weight = targets.weight * loss.informative("mu", encoded.y)
            of_logs = replace(forecast, y=encoded.y, mean=raw["mu"], weight=weight)
            mu_rmse = MeanLoss("mu_rmse", "squared", root=True)
            default = usual if isinstance(loss.family, Normal) else mu_rmse(of_logs)
        self._chosen_names = list(dict.fromkeys(score[0] for score in chosen or default))
        return list({score[0]: score for score in chosen + usual + default + likelihood}.values())

    def _watched(
        self, stopping: Stopping, scores: dict[str, list[Score]]
    ) -> Iterator[tuple[Any, float, bool]]:
        if self._config.stopping is None and isinstance(self._loop, OutOfFoldLoop):
            yield "unseen", self._loop.unseen_loss(), False
            return
        names = self._chosen_names
        if stopping.watch_all:
            eval_names, names = self._held_out, names[:1] if stopping.first_metric_only else names
        else:
            eval_names = [stopping.eval_name or list(self._evals)[-1]]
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
