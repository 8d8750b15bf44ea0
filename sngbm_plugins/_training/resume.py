"""Continue from an earlier model, without taking rows that it has seen for unseen ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array
from .._backends import BACKENDS
from .._backends.config import Config, Scope
from .._model.model import Model
from ..families import Family
from .data import TrainingData
from .setup import HeadStart
from .splits import Layout

# Rounding hides some seen rows, so as many rows with this share seen are the very same.
SAME_ROWS_SHARE = 0.5


@dataclass(frozen=True)
class Earlier:
    """An earlier model, and the config that it was fitted with."""

    model: Model
    config: Config

    def check(self, now: Config, family: Family) -> None:
        """Refuse a fit that cannot continue this model."""
        if self.model.given or now.by_backend:
            raise ValueError(
                "xgb_model and init_model need a mean that is trained in lockstep, both times."
            )
        was, wanted = (self.model.backend, self.model.family.name), (now.backend, family.name)
        if was != wanted:
            raise ValueError(f"A model of {was} cannot be continued as {wanted}.")

    def head_starts(
        self,
        data: TrainingData,
        layout: Layout,
        regrow: Callable[[Config], list[Array]],
        now: Config,
    ) -> dict[str, HeadStart]:
        """What each booster starts from. `regrow` fits a config, and gives each booster's sum."""
        names = self.model.family.parameters
        starts = {}
        for name in names:
            parameter, boosters = self.model.parameters[name], len(layout.splits_of(name, names[0]))
            own, *evals = (
                parameter.scaling.slope * parameter.trees(rows.X)
                for rows in (data.train, *data.evals.values())
            )
            starts[name] = HeadStart([own] * boosters, evals)
        if layout.in_sample or not self._has_seen_all(data):
            return starts
        # Its blind boosters are gone, so they are grown again. The other parameters start afresh.
        sums, start = regrow(self._config_to_regrow(now)), starts[names[0]]
        listed = zip(layout.main, start.by_booster, sums, strict=True)
        by_booster = [own if split.test is None else blind for split, own, blind in listed]
        return {names[0]: HeadStart(by_booster, start.evals)}

    def part(self, name: str, unit: float) -> tuple[Any, Array]:
        """The earlier trees, with their factor in the new model."""
        parameter = self.model.parameters[name]
        factors = np.full(parameter.forest.tree_count, parameter.scaling.slope / unit)
        return parameter.forest.booster, factors

    def _config_to_regrow(self, now: Config) -> Config:
        """Its own trees and rounds, on the bins of the new fit."""
        rules = BACKENDS[now.backend].RULES
        bins = rules.select(self.config.params, Scope.BINS).keys()
        params = {k: v for k, v in self.config.params.items() if k not in bins}
        params |= rules.select(now.params, Scope.BINS)
        return replace(self.config, params=params, rounds=self.model.rounds)

    def _has_seen_all(self, data: TrainingData) -> bool:
        """True for the rows of its last fit, and False for new rows. A mix is refused."""
        if not (fingerprints := self.model.fingerprints):
            raise ValueError(
                "This model has no record of its rows, so it cannot be continued: errors on rows "
                "that it has seen would make the intervals too narrow."
            )
        y, rows = data.train.targets.y, len(data.train.targets)
        counts = [f.seen(data.train.X, y, np.ones(rows, bool)) for f in fingerprints]
        if counts[-1] >= SAME_ROWS_SHARE * rows and fingerprints[-1].rows == rows:
            return True
        if seen := min(sum(counts), rows):
            raise ValueError(
                f"The earlier model has seen about {seen} of these {rows} rows, which would make "
                "the intervals too narrow. Continue on exactly its rows, or on new rows only; or "
                "fit afresh."
            )
        return False
