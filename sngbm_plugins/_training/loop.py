"""The lockstep round: one tree for each parameter, one line search, one step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._arrays import Raw, Rows
from .._collective import Collective
from .._data.targets import Targets
from .._losses.base import OUT_OF_FOLD, Loss
from .booster import Booster, LikelihoodBooster
from .ensemble import Ensemble, params_at
from .lanes import Lanes
from .line_search import line_search, loss_along

LONGEST_STEP = 2.0
# The step is one number, so a sample of this many rows settles it.
SEARCH_ROWS = 25_000


def grow_trees(
    growing: Sequence[Ensemble], ensembles: Sequence[Ensemble], loss: Loss, lanes: Lanes
) -> None:
    """One tree for each booster of the `growing` ensembles."""

    def own_params(ensemble: Ensemble, booster: Booster) -> Raw:
        """On a booster's training rows: its own fit, and the other parameters out of fold."""
        assert isinstance(booster, LikelihoodBooster)
        rows, own = booster.rows.train, booster.train_sum + ensemble.intercept
        others = params_at([e for e in ensembles if e is not ensemble], rows)
        if loss.imputes and ensemble is ensembles[0]:
            others[OUT_OF_FOLD] = np.where(ensemble.is_tested(rows), ensemble.at(rows), own)
        return others | {ensemble.name: own}

    jobs = []
    for e in growing:
        costs = [b.rows.train_count / (1 if b.share else e.stride) for b in e.boosters]
        due = e.due
        for lane, booster in zip(lanes.assign(costs), e.boosters, strict=True):
            if booster in due:
                jobs.append((lane, partial(booster.grow, e.name, loss, partial(own_params, e))))
    lanes.run(jobs)


@dataclass
class Lockstep(ABC):
    loss: Loss
    ensembles: list[Ensemble]
    targets: Targets
    lanes: Lanes
    workers: Collective

    def __post_init__(self) -> None:
        self.round = 0
        self._mean_weight = self.workers.mean(self.targets.weight, self.targets.weight > 0)

    @abstractmethod
    def step(self, rate_factor: float) -> None:
        """Run one round, with the learning rate times `rate_factor`."""

    def params(self, rows: Rows) -> Raw:
        return params_at(self.ensembles, rows)


class PublishedLoop(Lockstep):
    """Algorithm 1 of the SN-GBM paper: every booster learns from all rows, in every round."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rows = self.workers.sample(self.targets.weight > 0, SEARCH_ROWS)

    def step(self, rate_factor: float) -> None:
        grow_trees(self.ensembles, self.ensembles, self.loss, self.lanes)
        rows = self._rows
        directions = {ensemble.name: ensemble.proposal(rows) for ensemble in self.ensembles}
        weight = self.targets.weight[rows] / self._mean_weight
        term = loss_along(self.loss, self.params(rows), directions, self.targets.y[rows], weight)
        step = rate_factor * line_search([term], self.workers, LONGEST_STEP)
        for ensemble in self.ensembles:
            ensemble.advance(step)
        self.round += 1
