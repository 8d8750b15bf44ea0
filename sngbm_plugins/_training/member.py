"""One booster in training, with what it must know of each row that it learns from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array, Raw, Rows, blocks, dot
from .._backends.protocol import Grower
from ..families import Family


@dataclass
class Member(ABC):
    """Its arrays lie on the fit's device. Those that go to the backend are float32."""

    grower: Grower
    # Where its output on the scored rows goes in `Ensemble.slots`.
    slots: Array | None
    # None where every weight is 1, which both backends and this class are quicker at.
    weight: Array | None
    # Its weight in the model's average.
    share: float
    # What the booster sees as 1.
    unit: float
    # The last tree's output on the training rows, the scored rows and each eval set.
    outputs: list[Array] = field(default_factory=list, init=False)

    @abstractmethod
    def grow(self, name: str, family: Family, others: Raw) -> None:
        """Grow one tree on the natural gradient. `others` are the other parameters' values."""

    @abstractmethod
    def advance(self, step: float) -> None:
        """Add `step` times the last tree."""


@dataclass
class LikelihoodMember(Member):
    """Asks the family for each round's gradient. `own` is its prediction on its training rows."""

    # Where those rows are in `Ensemble.slots`.
    train: Rows
    y: Array
    own: Array

    def grow(self, name: str, family: Family, others: Raw) -> None:
        # The last tree's output has served, and lends its memory.
        gradient = self.outputs[0] if self.outputs else np.empty_like(self.own, np.float32)
        hessian = self.weight
        for rows in blocks(self.own):
            tracked = rows if isinstance(self.train, slice) else self.train[rows]
            raw = {other: values[tracked] for other, values in others.items()}
            slope, curvature = family.tree_targets(name, raw | {name: self.own[rows]}, self.y[rows])
            gradient[rows] = slope * (1 / self.unit)
            if curvature is not None:
                if hessian is None or hessian is self.weight:
                    hessian = np.empty_like(gradient)
                hessian[rows] = curvature if self.weight is None else curvature * self.weight[rows]
            if self.weight is not None:
                gradient[rows] *= self.weight[rows]
        self.outputs = self.grower.grow(gradient, hessian)

    def advance(self, step: float) -> None:
        for rows in blocks(self.own):
            self.own[rows] += np.multiply(self.outputs[0][rows], step * self.unit, dtype=float)


@dataclass
class ResidualMember(Member):
    """Under least squares the gradient is the residual, so a step updates it and nothing else."""

    # In units of `unit`.
    residual: Array

    def grow(self, name: str, family: Family, others: Raw) -> None:
        self.outputs = []
        gradient = self.residual if self.weight is None else self.residual * self.weight
        self.outputs = self.grower.grow(gradient, self.weight)

    def advance(self, step: float) -> None:
        for rows in blocks(self.residual):
            self.residual[rows] += self.outputs[0][rows] * np.float32(step)

    def parabola(self) -> tuple[float, float]:
        """The slope and curvature of half the squared error, along the last tree."""
        slope = curvature = 0.0
        for rows in blocks(self.residual):
            output = self.outputs[0][rows]
            weighted = output if self.weight is None else output * self.weight[rows]
            slope += dot(weighted, self.residual[rows])
            curvature += dot(weighted, output)
        return slope, curvature
