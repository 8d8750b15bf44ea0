"""The boosters of one parameter during training, with their running predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, Rows
from .booster import Booster


@dataclass(eq=False)
class Ensemble:
    """One parameter's boosters, one for each split. They all take the same steps.

    A parameter is intercept + offset + trees. A parameter that is given has no boosters, and its
    values are its offset.
    """

    name: str
    boosters: list[Booster]
    intercept: float
    offset: Array
    # The model's sum of trees on each eval set.
    eval_sums: list[Array]
    unit: float
    learning_rate: float
    # From 0 to 1: how much a row tells about the parameter. Little, for a rare event.
    information: float
    # It may grow a tree in one of this many rounds.
    pace: int = 1
    # A stand-in grows one tree, with a longer step, for every `stride` of the served booster's.
    stride: int = 1
    # For this many times as many, once its trees only add noise.
    noise_stride: int = 1
    steps: list[float] = field(default_factory=list)

    # Each booster's `scored_sum` on its test rows, or None once a step has changed that.
    _test_sums: Array | None = field(default=None, init=False)

    @property
    def due(self) -> list[Booster]:
        """The boosters that grow a tree for the next step."""
        turn, turns = len(self.steps), self.stride * self.noise_stride
        return [b for k, b in enumerate(self.boosters) if b.share or (turn - k) % turns == 0]

    @property
    def lead(self) -> Booster:
        """The booster on whose rows the step is searched for."""
        return next(booster for booster in self.boosters if booster.share)

    @cached_property
    def _slots(self) -> Array:
        """Each row's position in `_on_test_rows`, which is the last if no booster tests it."""
        rows, slots = np.arange(len(self.offset)), np.full(len(self.offset), -1, np.int32)
        tested = self._on_test_rows(lambda booster: rows[booster.rows.scored])[:-1]
        slots[tested] = np.arange(len(tested))
        return slots

    def is_tested(self, rows: Rows) -> Array:
        """Whether they have out-of-fold values."""
        return self._slots[rows] >= 0

    def output(self, rows: Rows) -> Array:
        """The intercept and trees, each row's from the booster that has it as a test row."""
        if self._test_sums is None:
            self._test_sums = self._on_test_rows(lambda booster: booster.scored_sum)
        return self._test_sums.take(self._slots[rows]) + self.intercept

    def at(self, rows: Rows) -> Array:
        """The parameter's out-of-fold values."""
        return self.output(rows) + self.offset[rows]

    def second_output(self, rows: Array) -> Array | None:
        """`output` from a second booster on the rows that are left out twice, and else NaN."""
        if all(isinstance(booster.rows.is_test, slice) for booster in self.boosters):
            return None
        values = np.full(len(self.offset), np.nan)
        for booster in self.boosters:
            scored, is_test = booster.rows.scored, booster.rows.is_test
            if isinstance(scored, np.ndarray) and isinstance(is_test, np.ndarray):
                values[scored[~is_test]] = booster.scored_sum[~is_test]
        return values[rows] + self.intercept

    def sum_of(self, booster: Booster, y: Array) -> Array:
        """One booster's sum of trees, on its training and scored rows among all."""
        values, (train, scored) = np.zeros(len(y)), (booster.rows.train, booster.rows.scored)
        values[train] = (
            booster.fitted(y[train], self.intercept) - self.offset[train] - self.intercept
        )
        if scored is not None:
            values[scored] = booster.scored_sum
        return values

    def whole_output(self, rows: Array, y: Array) -> Array | None:
        """`output` from the booster on all rows, if there is one."""
        if not self.boosters or self.boosters[-1].rows.scored is not None:
            return None
        return self.sum_of(self.boosters[-1], y)[rows] + self.intercept

    def direction(self, output: Array) -> Array:
        """A tree's output at learning rate 1, in the parameter's units."""
        return output.astype(float) * (self.unit / self.learning_rate)

    def proposal(self, rows: Array) -> Array:
        """The `direction` in which the last trees would move the out-of-fold values."""
        outputs = self._on_test_rows(lambda booster: booster.outputs[1])
        return self.direction(outputs.take(self._slots[rows]))

    def advance(self, step: float) -> None:
        """Add `step` times the last trees, which already include the learning rate."""
        grown = self.due
        self.steps.append(step)
        if step == 0:
            return
        self._test_sums = None
        for booster in grown:
            if not booster.share:
                # Noise adds up as a random walk does.
                booster.advance(step * self.stride * self.noise_stride**0.5)
                continue
            booster.advance(step)
            on_evals = booster.outputs[len(booster.outputs) - len(self.eval_sums) :]
            for total, output in zip(self.eval_sums, on_evals, strict=True):
                total += output.astype(float) * (step * self.unit * booster.share)

    def parts(self, grown: int, shares: Array | None = None) -> list[tuple[Any, Array]]:
        """Each served booster with its trees' factors in the model, after `grown` steps."""
        steps = np.r_[self.steps[:grown], np.zeros(len(self.steps) - grown)]
        listed = [booster.share for booster in self.boosters] if shares is None else shares
        pairs = [(b.grower, share) for b, share in zip(self.boosters, listed, strict=True) if share]
        return [(grower.booster, share * steps[grower.tree_rounds]) for grower, share in pairs]

    def _on_test_rows(self, scored_values: Callable[[Booster], Array]) -> Array:
        """The boosters' values on their own test rows, end to end, and then a 0."""
        testing = (booster for booster in self.boosters if booster.rows.scored is not None)
        return np.concatenate([*(scored_values(b)[b.rows.is_test] for b in testing), [0]])


def params_at(ensembles: Sequence[Ensemble], rows: Rows) -> dict[str, Array]:
    return {ensemble.name: ensemble.at(rows) for ensemble in ensembles}
