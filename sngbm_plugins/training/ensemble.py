"""The boosters of one parameter during training, with their running predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array, Raw, Rows, blocks, take
from ..backends.protocol import Grower
from ..families import Family


@dataclass
class Member:
    """One booster. `own` is its prediction on its training rows."""

    grower: Grower
    train: Rows
    # Where its output on the scored rows goes in `Ensemble.slots`.
    slots: Array | None
    y: Array
    # Float32, as the backends take it.
    weight: Array
    own: Array
    # Its weight in the model's average.
    share: float
    # The last round's tree targets, and that tree's output on each set of rows.
    gradient: Array = field(init=False)
    hessian: Array = field(init=False)
    outputs: list[Array] = field(init=False)

    def __post_init__(self) -> None:
        self.gradient, self.hessian = np.empty_like(self.weight), self.weight


@dataclass(eq=False)
class Ensemble:
    """All folds' boosters for one parameter. They take the same steps, and the model is their mean.

    Values are in the user's units and include offsets. `slots` holds each row's value from the
    booster that is blind to it, then the second opinions, then one spare slot for padding.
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
    _change: Array | None = None

    @property
    def values(self) -> Array:
        return self.slots[: self.rows]

    @property
    def second_opinion(self) -> Array | None:
        return self.slots[self.rows : -1] if len(self.slots) > self.rows + 1 else None

    @property
    def is_alone(self) -> bool:
        """Under cv="off" no row is unseen, and `values` is the one booster's own prediction."""
        return self.members[0].slots is None

    def grow(self, member: Member, family: Family, others: Raw) -> None:
        """Grow one tree on the natural gradient. `others` is on the member's training rows."""
        raw = {**others, self.name: member.own}
        for rows in blocks(len(member.own)):
            gradient, hessian = family.tree_targets(self.name, take(raw, rows), member.y[rows])
            np.multiply(gradient, 1 / self.unit, out=member.gradient[rows], casting="same_kind")
            member.gradient[rows] *= member.weight[rows]
            if hessian is not None:
                if member.hessian is member.weight:
                    member.hessian = np.empty_like(member.weight)
                member.hessian[rows] = hessian * member.weight[rows]
        member.outputs = member.grower.grow(member.gradient, member.hessian)

    def direction(self, output: Array) -> Array:
        """A tree's output at learning rate 1, in the parameter's units."""
        return output.astype(float) * (self.unit / self.learning_rate)

    def proposal(self, rows: Array) -> Array:
        """What a step of 1 would add to `values` on these rows."""
        if self._change is None:
            self._change = np.zeros(len(self.slots), np.float32)
        for member in self.members:
            if self.is_alone:
                self._change[: self.rows][member.train] = member.outputs[0]
            elif member.slots is not None:
                self._change[member.slots] = member.outputs[1]
        return self._change[rows] * np.float64(self.unit)

    def advance(self, step: float) -> None:
        """Add `step` times the last trees, which already include the learning rate."""
        self.steps.append(step)
        if step == 0:
            return
        factor = np.float64(step * self.unit)
        for member in self.members:
            for rows in blocks(len(member.own)):
                member.own[rows] += member.outputs[0][rows] * factor
            if member.slots is not None:
                self.slots[member.slots] += member.outputs[1] * factor
            elif self.is_alone and not isinstance(member.train, slice):
                self.values[member.train] = member.own
            first_eval = len(member.outputs) - len(self.evals)
            for values, output in zip(self.evals, member.outputs[first_eval:], strict=True):
                values += output * (factor * member.share)

    def shift(self, amount: float) -> None:
        self.intercept += amount
        for values in (self.slots, *self.evals, *(member.own for member in self.members)):
            values += amount

    def parts(self, grown: int) -> Sequence[tuple[Any, Array]]:
        """Each booster with its trees' factors in the model, for the first `grown` steps."""
        steps = np.zeros(len(self.steps))
        steps[:grown] = np.array(self.steps[:grown])
        return [(m.grower.booster, m.share * steps[m.grower.tree_rounds]) for m in self.members]
