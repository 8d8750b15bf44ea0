"""What the targets alone say: their bounds, and the values that many rows share."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array
from .._collective import Collective
from .._data.targets import Targets
from .unseen import CALIBRATION_ROWS

# A value is a point mass if this share of the rows have it, and at least this many.
MASS_SHARE, MASS_ROWS = 0.03, 8
# The smallest or largest value needs fewer, and is then a bound too. Rows that lie on a bound
# would otherwise fall outside every interval.
CAP_SHARE, CAP_ROWS = 0.005, 5
# Fewer rows than this can all have one sign by chance.
BOUND_ROWS = 30
# A target of 0 or more is a share, or a percentage, if its largest value lies in this range.
SHARES = {1.0: 0.75, 100.0: 90.0}


@dataclass(frozen=True)
class Support:
    low: float
    high: float
    # The user set the bounds, so they leave no sliver of probability beyond.
    is_given: bool
    masses: Array
    # For each mass, the range of outcomes that lie nearer to it than to any other seen.
    cells: Array


def check_bounds(bounds: Any) -> tuple[float, float] | None:
    """The pair that the user has set, if any, with infinities for open ends."""
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return None
    is_pair = isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2
    if is_pair and all(end is None or isinstance(end, numbers.Real) for end in bounds):
        low, high = bounds
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        if low < high:
            return low, high
    raise ValueError(
        f"bounds must be 'auto', None, or a rising pair such as (0, None): {bounds!r}."
    )


def learn_support(targets: Targets, bounds: Any, mode: str | None, workers: Collective) -> Support:
    counted, given = targets.weight > 0, check_bounds(bounds)
    if given and (
        outside := workers.count(counted & ((targets.y < given[0]) | (targets.y > given[1])))
    ):
        raise ValueError(f"y lies outside bounds={given} in {outside} row(s).")
    nothing = Support(*(given or (-np.inf, np.inf)), bool(given), np.empty(0), np.empty((0, 2)))
    # A censored target's limits and ties are those of the recording, not of the outcome.
    if mode != "auto" or (targets.censoring is not None and workers.count(targets.censoring != 0)):
        return nothing
    sample = workers.gather(targets.y[workers.sample(counted, CALIBRATION_ROWS)])
    values, counts = np.unique(sample, return_counts=True)
    if len(values) == 1:
        return nothing
    enough = np.full(len(values), max(MASS_SHARE * len(sample), MASS_ROWS))
    enough[[0, -1]] = max(CAP_SHARE * len(sample), CAP_ROWS)
    chosen = np.flatnonzero(counts >= enough)
    edges = np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf]
    low, high = nothing.low, nothing.high
    if not given and bounds is not None and len(sample) >= BOUND_ROWS:
        low, high = _learn_bounds(targets.y, counted, values[chosen], workers)
    return Support(low, high, bool(given), values[chosen], np.c_[edges[chosen], edges[chosen + 1]])


def _learn_bounds(
    y: Array, counted: Array, masses: Array, workers: Collective
) -> tuple[float, float]:
    own = [[y.min(initial=1e308, where=counted), y.max(initial=-1e308, where=counted)]]
    extremes = workers.gather(np.array(own))
    least, most = float(extremes[:, 0].min()), float(extremes[:, 1].max())
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    for whole, start in SHARES.items():
        high = whole if least >= 0 and start <= most <= whole else high
    return least if least in masses else low, most if most in masses else high
