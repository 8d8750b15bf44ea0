"""A mean that the loop does not train: only the other boosters grow, on its unseen errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtr

from .._arrays import Array
from .._backends import BACKENDS
from .._backends.config import Config, Scope
from .._backends.forecaster import Forecaster, Trainer
from .._data.targets import EXPOSURE, Targets
from .._model.given_mean import ForecastScale
from .splits import Layout

# The other boosters' rounds and learning rate, since the config's belong to another loss.
ROUNDS, LEARNING_RATE = 150, 0.1
# Training rows are looked for in the leaves, of this many rows or more, of this many last rounds.
LEAF_ROWS, LAST_ROUNDS = 5, 20
# They are found if the leaves miss by under this share of what chance allows, this unlikely.
MISFIT, FALSE_ALARM = 0.7, 1e-4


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
        served = self.scale(
            self.trainer.forecast(None, np.ones(len(layout.checked), bool)) / self.exposure
        )
        own, second = served.copy(), np.full(len(served), np.nan)
        for split in layout.main:
            if split.test is not None:
                scored = split.test if split.twice_out is None else split.test | split.twice_out
                values = self.scale(
                    self.trainer.forecast(split.train, scored)
                    / np.broadcast_to(self.exposure, len(own))[scored]
                )
                own[split.test], second[scored & ~split.test] = (
                    values[split.test[scored]],
                    values[~split.test[scored]],
                )
        return own, second, served


def config_beside(config: Config) -> Config:
    """What the other boosters take from the mean's config: bins, threads and the like."""
    params = BACKENDS[config.backend].RULES.select(config.params, Scope.ALL, Scope.BINS)
    fresh = Config(config.backend, params, ROUNDS, LEARNING_RATE, threads=config.threads)
    return replace(fresh, overrides=config.overrides)


def frozen_forecast(forecaster: Forecaster, X: Any, targets: Targets) -> Array:
    """Its forecast, once it is clear that these rows are new to it."""
    forecast = forecaster.forecast(X, targets.offsets.get("mu"))
    if _fit_the_leaves(forecaster, X, targets):
        raise ValueError(
            f"The frozen model's leaves fit these {len(targets)} rows too exactly to be chance: it "
            "was trained on them, or on most of them. Pass rows that it has not seen."
        )
    return forecast


def _fit_the_leaves(forecaster: Forecaster, X: Any, targets: Targets) -> bool:
    """A leaf's value is a multiple of its training rows' mean residual before that round.

    On new rows that holds only to within their noise, and on its own rows nearly exactly.
    """
    y, weight, misfits = targets.y, targets.weight, []
    margin = forecaster.predict(X).astype(float) + targets.offsets.get("mu", 0.0)
    for round_ in range(forecaster.tree_count - 1, max(forecaster.tree_count - LAST_ROUNDS, 0), -1):
        output = forecaster.round_output(X, round_).astype(float)
        margin = margin - output
        before = forecaster.respond(margin)
        residual = y / before - 1 if forecaster.response == "exp" else y - before
        terms, root = np.c_[np.ones(len(y)), output], np.sqrt(weight)
        miss = weight * (
            residual - terms @ np.linalg.lstsq(terms * root[:, None], residual * root)[0]
        )
        leaf = np.unique(output, return_inverse=True)[1]
        totals, squares = np.bincount(leaf, miss), np.bincount(leaf, miss**2)
        full = (np.bincount(leaf, weight > 0) >= LEAF_ROWS) & (squares > 0)
        # Two numbers were fitted.
        if (free := full.sum() - 2) > 0:
            misfits.append(((totals[full] ** 2 / squares[full]).sum(), free))
    if not misfits:
        return False
    (total, free), most = np.sum(misfits, axis=0), np.max(misfits, axis=0)[1]
    # Neighbouring trees are much alike, so the others count for little beside the largest.
    independent = most + (free - most) / 10
    return bool(
        total / free < MISFIT and chdtr(independent, independent * total / free) < FALSE_ALARM
    )
