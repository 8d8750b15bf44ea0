"""The default round, in which unseen rows decide what the spread's booster may keep."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._data.targets import Targets
from .booster import LikelihoodBooster, ResidualBooster
from .ensemble import Ensemble
from .line_search import Term, line_search, loss_along
from .loop import LONGEST_STEP, SEARCH_ROWS, Lockstep, grow_trees

# psi's term sways the step least, so it gets fewer rows.
SPREAD_SEARCH_ROWS = 4_000
# Its intercept is solved, and its trees are tried, on this many unseen rows.
SPREAD_CHECK_ROWS = 25_000
# A step that is 1% off changes the loss by next to nothing.
TOLERANCE = 0.01
# A least-squares mean keeps the config's own step unless the best is this much shorter. That
# costs at most 6% of the round's gain, and mostly leaves its trees the plain estimator's.
SLACK = 0.2
# In the booster's own rounds.
LONGEST_PAUSE = 8
# psi waits while log sigma falls by more than this times the learning rate in a round. Until
# then it would learn a pattern of errors that mu is about to remove.
SETTLED_FALL = 0.1
# A tree is worth its time if it lowers a row's NLL by this much, times the learning rate.
WORTHWHILE_GAIN = 5e-4
# mu's trees only add noise once its out-of-fold error is this share over its least. Its stand-ins
# then grow up to this many times fewer, as long as a step stays within this learning rate.
OVERFIT, NOISE_STRIDE, NOISE_RATE = 0.005, 4, 0.6


@dataclass
class Backoff:
    """Pauses a booster whose tree was not worthwhile, twice as long each time in a row."""

    until: int = 0
    trees: int = 0
    _length: int = 0

    def record(self, round_: int, worthwhile: bool, pace: int = 1) -> None:
        self.trees += 1
        longer = min(2 * self._length + 1, 2 * LONGEST_PAUSE)
        self._length = self._length // 2 if worthwhile else longer
        self.until = round_ + 1 + (0 if worthwhile else pace * (self._length // 2))


@dataclass
class OutOfFoldLoop(Lockstep):
    """The first parameter grows in every round. The others keep only trees that help."""

    # Rows that are out of fold for every parameter.
    checked: Array
    rounds: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settled = not self.ensembles[0].boosters
        self._backoffs = {ensemble.name: Backoff() for ensemble in self.ensembles[1:]}
        self._least_error = np.inf
        self._samples: dict[str, tuple[Array, Array, Targets]] = {}
        self._checks: dict[str, tuple[Array, Targets]] = {}
        for name in self.loss.parameters:
            rows = self.checked[self.loss.informative(name, self.targets.y[self.checked])]
            if name == "psi":
                rows = rows[self.workers.sample(np.ones(len(rows), bool), SPREAD_CHECK_ROWS)]
            self._checks[name] = rows, self.targets.take(rows)
        for ensemble in self.ensembles[1:]:
            self._solve_intercept(ensemble)

    def step(self, rate_factor: float) -> None:
        first, *others = self.ensembles
        active = [ensemble for ensemble in others if self._is_active(ensemble)]
        # Every ensemble grows in the first round, so that each has a model to merge.
        idle = [] if self.round else [ensemble for ensemble in others if ensemble not in active]
        grow_trees([first, *active, *idle], self.ensembles, self.loss, self.lanes)
        for ensemble in idle:
            ensemble.advance(0.0)
        # A longer step along a least-squares tree would only undo the config's regularisation.
        longest, slack = (1.0, SLACK) if self.loss.least_squares else (LONGEST_STEP, 0.0)
        moving = [ensemble for ensemble in (first, *active) if ensemble.boosters]
        terms = [self._term(ensemble, alone=not active) for ensemble in moving]
        step = rate_factor * line_search(terms, self.workers, longest, TOLERANCE, slack)
        first.advance(step)
        self.round += 1
        if self.loss.least_squares and not all(booster.share for booster in first.boosters):
            self._spare_the_stand_ins(first)
        for ensemble in others:
            # Only a least-squares mean can do without an intercept that is up to date.
            is_due = self.round % ensemble.pace == 0 or self.round == self.rounds
            if is_due or ensemble in active or not self.loss.least_squares:
                fall = -self._solve_intercept(ensemble) / (
                    ensemble.pace if self.loss.least_squares else 1
                )
                if ensemble.name == "psi":
                    self._settled |= fall < SETTLED_FALL * rate_factor * first.learning_rate
        for ensemble in active:
            self._advance_if_it_helps(ensemble, step)

    def unseen_loss(self) -> float:
        value = self.loss.value(self.params(self.checked), self.targets.y[self.checked])
        return self.workers.mean(value, self.targets.weight[self.checked])

    def _spare_the_stand_ins(self, mu: Ensemble) -> None:
        """They need only err as much as the served booster does, which fewer trees can do too."""
        if self.round % (mu.stride * mu.noise_stride) == 0:
            rows, check = self._checks["psi"]
            error = self.workers.mean(np.abs(mu.at(rows) - check.y), check.weight)
            self._least_error = min(self._least_error, error)
            most = np.clip((NOISE_RATE / (mu.learning_rate * mu.stride)) ** 2, 1, NOISE_STRIDE)
            mu.noise_stride = round(most) if error > (1 + OVERFIT) * self._least_error else 1

    def _is_active(self, ensemble: Ensemble) -> bool:
        longest_wait = min(self.rounds / 3, 10 / self.ensembles[0].learning_rate)
        if ensemble.name == "psi" and not self._settled and self.round < longest_wait:
            return False
        backoff = self._backoffs[ensemble.name]
        return self.round >= backoff.until and (backoff.trees + 1) * ensemble.pace <= self.round + 1

    def _term(self, ensemble: Ensemble, alone: bool) -> Term:
        """One parameter's loss on the rows that its lead booster learns from."""
        booster = ensemble.lead
        if isinstance(booster, ResidualBooster):
            (slope, curvature), rate = booster.parabola(), ensemble.learning_rate
            scale = 1.0 if alone else self._typical_precision(ensemble)
            return lambda step: scale * step / rate * (slope + step / rate * curvature / 2)
        assert isinstance(booster, LikelihoodBooster)
        if ensemble.name not in self._samples:
            self._samples[ensemble.name] = self._sample(ensemble, booster)
        sample, rows, targets = self._samples[ensemble.name]
        raw = {**self.params(rows), ensemble.name: booster.train_sum[sample] + ensemble.intercept}
        direction = {ensemble.name: ensemble.direction(booster.outputs[0][sample])}
        return loss_along(self.loss, raw, direction, targets.y, targets.weight)

    def _sample(
        self, ensemble: Ensemble, booster: LikelihoodBooster
    ) -> tuple[Array, Array, Targets]:
        """Some of its rows, their positions among all, and targets weighted to stand for all."""
        weight = np.ones(len(booster.y)) if booster.weight is None else booster.weight
        size = SPREAD_SEARCH_ROWS if ensemble.name == "psi" else SEARCH_ROWS
        sample, train = self.workers.sample(weight > 0, size), booster.rows.train
        scale = len(weight) / max(len(sample), 1)
        scale /= self._mean_weight if ensemble is self.ensembles[0] else 1
        targets = Targets(booster.y[sample], weight[sample].astype(float) * scale)
        return sample, sample if isinstance(train, slice) else train[sample], targets

    def _typical_precision(self, ensemble: Ensemble) -> float:
        """One for all rows, in the booster's units: precise rows must not stall the mean."""
        rows, check = self._checks[ensemble.name]
        few = slice(None, None, len(rows) // 1000 + 1)
        variance = 1 / self.loss.curvature(ensemble.name, self.params(rows[few]))
        typical = self.workers.mean(variance, check.weight[few]) or ensemble.unit**2
        return ensemble.unit**2 / typical / self._mean_weight

    def _solve_intercept(self, ensemble: Ensemble) -> float:
        """Solve the intercept again on unseen rows, as the errors shrink. Returns the change."""
        rows, check = self._checks[ensemble.name]
        raw, before = self.params(rows), ensemble.intercept
        for _ in range(10):
            shift = self.loss.intercept_step(ensemble.name, raw, check, self.workers)
            raw[ensemble.name][:] += shift
            ensemble.intercept += shift
            if abs(shift) < 0.02:
                break
        return ensemble.intercept - before

    def _advance_if_it_helps(self, ensemble: Ensemble, step: float) -> None:
        name, (rows, check) = ensemble.name, self._checks[ensemble.name]
        raw = self.params(rows)
        change = step * ensemble.learning_rate * ensemble.proposal(rows)
        # The intercept is solved already, so only the tree's pattern is on trial.
        level = self.workers.mean(change, check.weight * self.loss.curvature(name, raw))
        moved = {**raw, name: raw[name] + change - level}
        gains = self.loss.value(raw, check.y) - self.loss.value(moved, check.y)
        gain = self.workers.mean(gains, check.weight)
        least = WORTHWHILE_GAIN * ensemble.learning_rate * ensemble.information
        self._backoffs[name].record(self.round - 1, gain > least, ensemble.pace)
        helped = gain > 1e-12
        ensemble.advance(step if helped else 0.0)
        ensemble.intercept -= level if helped else 0.0
