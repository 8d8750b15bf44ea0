"""Score the eval sets after each round."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._backends import BACKENDS
from .._backends.config import Config
from .._backends.scores import Forecast, MeanLoss, Score, nll
from .._data.targets import Targets
from .._losses import make_loss
from ..families import Normal
from .data import DataSet
from .loop import Lockstep
from .out_of_fold_loop import OutOfFoldLoop


class EvalScores:
    def __init__(self, loop: Lockstep, config: Config, evals: Mapping[str, DataSet]) -> None:
        self._loop, self._config = loop, config
        self._evals = {name: rows.targets for name, rows in evals.items()}
        self._losses = [
            make_loss(loop.loss.family, t, loop.workers, False) for t in self._evals.values()
        ]
        self.history: dict[str, dict[str, list[float]]] = {}
        # The names of the metrics that early stopping may watch.
        self.watched: list[str] = []

    def record(self) -> dict[str, list[Score]]:
        scores = {name: self._score(i, t) for i, (name, t) in enumerate(self._evals.items())}
        for eval_name, listed in scores.items():
            for name, value, _ in listed:
                self.history.setdefault(eval_name, {}).setdefault(name, []).append(value)
        return scores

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
        usual = BACKENDS[self._config.backend].DEFAULT_METRIC(forecast)
        default = likelihood = nll(forecast)
        # With unseen rows psi guards itself, and only mu needs stopping. The NLL, before the shape
        # is calibrated, would stop it early on account of a few large errors.
        if loop.loss.least_squares and loss.least_squares and isinstance(loop, OutOfFoldLoop):
            weight = targets.weight * loss.informative("mu", encoded.y)
            of_logs = replace(forecast, y=encoded.y, mean=raw["mu"], weight=weight)
            mu_rmse = MeanLoss("mu_rmse", "squared", root=True)
            default = usual if isinstance(loss.family, Normal) else mu_rmse(of_logs)
        self.watched = list(dict.fromkeys(score[0] for score in chosen or default))
        return list({score[0]: score for score in chosen + usual + default + likelihood}.values())
