"""The one step length that all of a round's trees share."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from ..arrays import Array, Raw, dot
from ..collective import Collective
from ..families import Family

TOLERANCE = 1e-4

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


def line_search(terms: Sequence[Term], workers: Collective, longest: float) -> float:
    """The step in [0, longest] with the least loss over all workers."""

    def loss(step: float) -> float:
        return float(workers.sum(sum(term(step) for term in terms)))

    at_longest, at_zero = loss(longest), loss(0.0)
    if at_longest < at_zero and at_longest <= loss(longest - 10 * TOLERANCE):
        return longest
    found = optimize.minimize_scalar(loss, bounds=(0, longest), options={"xatol": TOLERANCE})
    return float(found.x) if found.fun < at_zero else 0.0
