"""The boosters of one parameter during training, with their running predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import Array, Rows, to_host
from .member import LikelihoodMember, Member


@dataclass(eq=False)
class Ensemble:
    """All folds' boosters for one parameter. They take the same steps, and the model is their mean.

    Values are in the user's units and include offsets. `slots`, on the fit's device, holds each
    tracked row's value from the booster that is blind to it, then the second opinions, then one
    spare slot for padding. Under cv="off" no row is unseen, and the values are the one booster's.
    """

    name: str
    members: list[Member]
    slots: Array
    rows: int
    evals: list[Array]
    intercept: float
    unit: float
    learning_rate: float
    # From 0 to 1: how much a row tells about the parameter. Little, for a rare event.
    information: float
    steps: list[float] = field(default_factory=list)

    @property
    def values(self) -> Array:
        return self.slots[: self.rows]

    def at(self, rows: Rows) -> Array:
        """`values` on some rows, on the host."""
        return to_host(self.values[rows])

    def second_opinion(self, rows: Array) -> Array | None:
        return to_host(self.slots[self.rows + rows]) if len(self.slots) > self.rows + 1 else None

    def direction(self, output: Array) -> Array:
        """A tree's output at learning rate 1, in the parameter's units, on the host."""
        return to_host(output).astype(float) * (self.unit / self.learning_rate)

    def proposal(self, rows: Array) -> Array:
        """The last trees' `direction` for `values` on these rows."""
        alone = self._alone
        if alone is not None and isinstance(alone.train, slice):
            return self.direction(alone.outputs[0][rows])
        change = np.zeros_like(self.slots, np.float32)
        if alone is not None:
            change[alone.train] = alone.outputs[0]
        for member in self.members:
            if member.slots is not None:
                change[member.slots] = member.outputs[1]
        return self.direction(change[rows])

    def advance(self, step: float) -> None:
        """Add `step` times the last trees, which already include the learning rate."""
        self.steps.append(step)
        if step == 0:
            return
        factor = step * self.unit
        for member in self.members:
            member.advance(step)
            if member.slots is not None:
                self.slots[member.slots] += member.outputs[1].astype(float) * factor
            first_eval = len(member.outputs) - len(self.evals)
            for values, output in zip(self.evals, member.outputs[first_eval:], strict=True):
                values += to_host(output).astype(float) * (factor * member.share)
        # On all rows, a lone booster's own prediction is a view of the values.
        if self._alone is not None and not isinstance(self._alone.train, slice):
            self.values[self._alone.train] = self._alone.own

    def shift(self, amount: float) -> None:
        self.intercept += amount
        for values in (self.slots, *self.evals):
            values += amount
        for member in self.members:
            assert isinstance(member, LikelihoodMember)
            member.own += amount

    def parts(self, grown: int) -> Sequence[tuple[Any, Array]]:
        """Each booster with its trees' factors in the model, for the first `grown` steps."""
        steps = np.zeros(len(self.steps))
        steps[:grown] = np.array(self.steps[:grown])
        return [(m.grower.booster, m.share * steps[m.grower.tree_rounds]) for m in self.members]

    @property
    def _alone(self) -> LikelihoodMember | None:
        """The one booster, under cv="off"."""
        first = self.members[0]
        return first if first.slots is None and isinstance(first, LikelihoodMember) else None


def values_at(ensembles: Sequence[Ensemble], rows: Rows) -> dict[str, Array]:
    return {ensemble.name: ensemble.at(rows) for ensemble in ensembles}
