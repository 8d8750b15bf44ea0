"""The one step length that all of a round's trees share."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from ..arrays import Array, Raw, dot
from ..collective import Collective
from ..families import Family

MAX_STEP = 2.0

# This worker's part of the loss, as a function of the step.
Term = Callable[[float], float]


def likelihood_term(family: Family, raw: Raw, directions: Raw, y: Array, weight: Array) -> Term:
    def loss(step: float) -> float:
        moved = {name: raw[name] + step * direction for name, direction in directions.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            value = dot(weight, family.nll({**raw, **moved}, y))
        return value if abs(value) < 1e200 else 1e200 * (1 + step)

    return loss


def parabola_term(slope: float, curvature: float) -> Term:
    return lambda step: step * (slope + step * curvature / 2)


def line_search(terms: Sequence[Term], workers: Collective) -> float:
    """The step in [0, 2] with the least loss over all workers."""

    def loss(step: float) -> float:
        return float(workers.sum(sum(term(step) for term in terms)))

    found = optimize.minimize_scalar(
        loss, bounds=(0, MAX_STEP), method="bounded", options={"xatol": 1e-4}
    )
    return float(found.x) if found.fun < loss(0.0) else 0.0
