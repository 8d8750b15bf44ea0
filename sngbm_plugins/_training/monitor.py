"""Watch a fit: score the eval sets, run callbacks, and say when to stop and at which round."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from .._arrays import Raw
from .._backends import BACKENDS
from .._backends.config import Config, Stopping
from .._backends.scores import Forecast, MeanLoss, Score, nll
from .._data.targets import Targets
from ..families import Family, Normal
from .loop import Lockstep
from .settings import AUTOMATIC_STOPPING

State = TypeVar("State")


@dataclass(frozen=True)
class EvalSet:
    name: str
    targets: Targets
    # It repeats the training rows, so it can be watched but must decide nothing.
    is_training: bool = False


@dataclass
class Best(Generic[State]):
    loss: float
    score: float
    round: int
    state: State


class Monitor(Generic[State]):
    def __init__(
        self,
        config: Config,
        family: Family,
        evals: Sequence[EvalSet],
        snapshot: Callable[[], State],
    ) -> None:
        self._config, self._family, self._evals, self._snapshot = config, family, evals, snapshot
        self._encoded = [rows.targets.encoded(family).y for rows in evals]
        self._backend = BACKENDS[config.backend]
        self.callbacks = self._backend.make_callbacks(config)
        self.history: dict[str, dict[str, list[float]]] = {}
        self._bests: dict[Any, Best[State]] = {}
        self._stopped_at: Best[State] | None = None
        if config.stopping is not None and not evals:
            raise ValueError("Early stopping needs an eval_set. Pass one, or unset early stopping.")

    @property
    def best(self) -> Best[State] | None:
        """The round to keep, or None to keep them all."""
        return self._stopped_at or next(iter(self._bests.values()), None)

    def should_stop(self, loop: Lockstep) -> bool:
        round_ = loop.round - 1
        scores = {rows.name: self._score(loop, i) for i, rows in enumerate(self._evals)}
        for eval_name, listed in scores.items():
            for name, value, _ in listed:
                self.history.setdefault(eval_name, {}).setdefault(name, []).append(value)
        stop = self.callbacks.after(round_, self.history, scores)
        stopping = self._config.stopping
        if stopping is not None:
            watched = list(self._watched(stopping, scores))
        elif self._config.automatic and loop.checked is not None:
            # Where most rows are zeros, say, every gain is as much smaller.
            least = AUTOMATIC_STOPPING.min_delta * loop.informative_share
            stopping = replace(AUTOMATIC_STOPPING, min_delta=least)
            watched = [("unseen", loop.unseen_loss(), False)]
        else:
            return stop
        for key, score, maximize in watched:
            loss = -score if maximize else score
            best = self._bests.get(key)
            if best is None or loss < best.loss - stopping.min_delta or np.isnan(best.loss):
                self._bests[key] = Best(loss, score, round_, self._snapshot())
            elif round_ - best.round >= stopping.patience:
                self._stopped_at = best
                return True
        return stop

    def _score(self, loop: Lockstep, position: int) -> list[Score]:
        """The user's metrics, then whichever of the usual metric and the NLL they lack."""
        targets = self._evals[position].targets
        raw = {ensemble.name: ensemble.evals[position] for ensemble in loop.ensembles}
        with np.errstate(over="ignore"):
            mean = self._family.distribution(raw).mean()
            row_nll = self._family.nll(raw, self._encoded[position])
        forecast = Forecast(targets.y, mean, targets.weight, row_nll, loop.workers, position)
        chosen = [score for metric in self._config.metrics for score in metric(forecast)]
        usual = self._backend.DEFAULT_METRIC(forecast)
        own_loss = nll(forecast)
        # With unseen rows psi guards itself, and only mu needs stopping. The NLL, before the shape
        # is calibrated, would stop it early on account of a few large errors.
        if self._family.least_squares and loop.checked is not None:
            own_loss = usual if type(self._family) is Normal else self._mu_error(forecast, raw)
        self._chosen_names = list(dict.fromkeys(score[0] for score in chosen or own_loss))
        return list(
            {score[0]: score for score in chosen + usual + own_loss + nll(forecast)}.values()
        )

    def _mu_error(self, forecast: Forecast, raw: Raw) -> list[Score]:
        """The first parameter's error against the target that it fits, such as ln y."""
        first, y = self._family.parameters[0], self._encoded[forecast.position]
        weight = forecast.weight * self._family.informative(first, y)
        return MeanLoss("mu_rmse", "squared", root=True)(
            replace(forecast, y=y, mean=raw[first], weight=weight)
        )

    def _watched(
        self, stopping: Stopping, scores: dict[str, list[Score]]
    ) -> Iterator[tuple[Any, float, bool]]:
        names = self._chosen_names
        held_out = [rows.name for rows in self._evals if not rows.is_training]
        if stopping.watch_all:
            eval_names, names = held_out, names[:1] if stopping.first_metric_only else names
        else:
            eval_names = [stopping.eval_name or self._evals[-1].name]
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
