"""A mean that the loop does not train: only the other boosters grow, on its unseen errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array
from .._backends import BACKENDS
from .._backends.config import Config, Scope
from .._backends.forecaster import Forecaster, Trainer
from .._data.targets import EXPOSURE, Targets
from .._model.given_mean import ForecastScale
from .splits import Layout, out_of_fold

# The other boosters' rounds and learning rate, since the config's belong to another loss.
ROUNDS, LEARNING_RATE = 150, 0.1


@dataclass(frozen=True)
class Given:
    """Either a `trainer`, or a frozen model's `forecast` on the rows."""

    forecaster: Forecaster
    scale: ForecastScale
    trainer: Trainer | None = None
    forecast: Array | None = None
    # The forecasts are divided by this.
    exposure: Any = 1.0

    def has_log_offset(self, targets: Targets) -> bool:
        """Whether its offset is the log of an exposure, and there is no other."""
        is_log = self.forecaster.response == "exp" and self.forecaster.offset_gain == 1
        return is_log and "mu" in targets.offsets and EXPOSURE not in targets.offsets

    def per(self, logs: Array) -> "Given":
        return replace(self, exposure=np.exp(logs), scale=self.scale.per(float(np.exp(logs.max()))))

    def outputs(self, layout: Layout) -> tuple[Array, Array | None, Array | None]:
        """mu on each row, as in StandIns: out of fold, from a second fold, and as served."""
        if self.trainer is None:
            assert self.forecast is not None
            return self.scale(self.forecast / self.exposure), None, None
        trainer, exposure = self.trainer, np.broadcast_to(self.exposure, len(layout.checked))

        def predict(train: Array | None, rows: Array) -> Array:
            return self.scale(trainer.forecast(train, rows) / exposure[rows])

        served = predict(None, np.ones(len(exposure), bool))
        own, second = out_of_fold(layout.main, predict)
        return np.where(np.isnan(own), served, own), second, served


def config_beside(config: Config) -> Config:
    """What the other boosters take from the mean's config: bins, threads and the like."""
    params = BACKENDS[config.backend].RULES.select(config.params, Scope.ALL, Scope.BINS)
    fresh = Config(config.backend, params, ROUNDS, LEARNING_RATE, threads=config.threads)
    return replace(fresh, overrides=config.overrides)
