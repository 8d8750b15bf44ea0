"""The one step length that all of a round's trees share."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from .._arrays import Array, Raw, dot
from .._collective import Collective
from .._losses import Loss

# This worker's part of the loss, as a function of the step.
Term = Callable[[float], float]


def line_search(
    terms: Sequence[Term],
    workers: Collective,
    longest: float,
    tolerance: float = 1e-4,
    slack: float = 0.0,
) -> float:
    """The step in [0, longest] with the least loss. One within `slack` of the longest is that."""

    def total(step: float) -> float:
        return float(workers.sum(sum(term(step) for term in terms)))

    at_longest, at_zero = total(longest), total(0.0)
    if at_longest < at_zero and at_longest <= total(longest - max(tolerance, 2 * slack)):
        return longest
    found = optimize.minimize_scalar(total, bounds=(0, longest), options={"xatol": tolerance})
    return float(found.x) if found.fun < at_zero else 0.0


def loss_along(loss: Loss, raw: Raw, directions: Raw, y: Array, weight: Array) -> Term:
    """The loss as some parameters move from `raw` in their directions."""

    def term(step: float) -> float:
        moved = {name: raw[name] + step * direction for name, direction in directions.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            value = dot(weight, loss.value({**raw, **moved}, y))
        # After an overflow, a huge loss that still rises leads the search back.
        return value if abs(value) < 1e200 else 1e200 * (1 + step)

    return term
