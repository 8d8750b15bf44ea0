"""One native booster in training, with what it must know of the rows that it learns from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array, Raw, Rows, blocks, dot
from .._backends.protocol import Grower
from .._losses import Loss


@dataclass(frozen=True)
class BoosterRows:
    """The rows that a booster learns from, and those that it predicts without having seen them."""

    train: Rows
    # Over all workers.
    train_count: int
    scored: Rows | None
    # Which scored rows are its own test rows. The rest are another booster's, and left out twice.
    is_test: Rows


@dataclass(eq=False)
class Booster(ABC):
    grower: Grower
    rows: BoosterRows
    # Float32, or None where every weight is 1, which both backends are quicker at.
    weight: Array | None
    # Its weight in the model's average.
    share: float
    # What the native booster sees as 1.
    unit: float
    # The sum of its trees so far on the scored rows.
    scored_sum: Array
    # The last tree's output on the training rows, any scored rows and each eval set.
    outputs: list[Array] = field(default_factory=list, init=False)

    @abstractmethod
    def grow(self, name: str, loss: Loss, params_at: Callable[["Booster"], Raw]) -> None:
        """Grow one tree on the natural gradient."""

    @abstractmethod
    def fitted(self, y: Array, intercept: float) -> Array:
        """Its parameter on its training rows, whose targets are y."""

    def advance(self, step: float) -> None:
        """Add `step` times the last tree."""
        if self.rows.scored is not None:
            self.scored_sum += np.multiply(self.outputs[1], step * self.unit, dtype=float)


@dataclass(eq=False)
class LikelihoodBooster(Booster):
    """Asks the loss for each round's gradient."""

    y: Array
    # On its training rows: the offset plus the sum of its trees so far.
    train_sum: Array

    def grow(self, name: str, loss: Loss, params_at: Callable[[Booster], Raw]) -> None:
        slope, curvature = loss.tree_targets(name, params_at(self), self.y)
        gradient, hessian = (slope * (1 / self.unit)).astype(np.float32), self.weight
        if self.weight is not None:
            gradient *= self.weight
        if curvature is not None:
            hessian = (curvature if hessian is None else curvature * hessian).astype(np.float32)
        self.outputs = self.grower.grow(gradient, hessian)

    def fitted(self, y: Array, intercept: float) -> Array:
        return self.train_sum + intercept

    def advance(self, step: float) -> None:
        super().advance(step)
        self.train_sum += np.multiply(self.outputs[0], step * self.unit, dtype=float)


@dataclass(eq=False)
class ResidualBooster(Booster):
    """Under least squares the gradient is the residual, so a step updates it and nothing else."""

    # Float32, in units of `unit`.
    residual: Array

    def grow(self, name: str, loss: Loss, params_at: Callable[[Booster], Raw]) -> None:
        # Frees the last tree's output before the next is made.
        self.outputs = []
        gradient = self.residual if self.weight is None else self.residual * self.weight
        self.outputs = self.grower.grow(gradient, self.weight)

    def fitted(self, y: Array, intercept: float) -> Array:
        return y + self.unit * self.residual.astype(float)

    def advance(self, step: float) -> None:
        super().advance(step)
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
