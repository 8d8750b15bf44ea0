"""Weigh a sample of the rows so that its mean outcome is that of all rows.

With a long tail, one huge outcome inside or outside a sample can move its total by a half.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from .._arrays import Array, dot
from .._collective import Collective
from .._losses.outliers import without_outliers
from .targets import Targets

# No row's weight changes by more than e to this power.
STRONGEST_TILT = 5.0


def raked(targets: Targets, sample: Array, drawn_from: Array, workers: Collective) -> Targets:
    """The rows of a random `sample` from the mask `drawn_from`, with tilted weights.

    This is raking (Deville and Särndal, 1992): each weight gets a factor of exp(tilt * y).
    """
    own = targets.take(sample)
    if workers.sum(len(sample)) == workers.count(drawn_from):
        return own
    weight = targets.weight * drawn_from
    y = without_outliers(np.where(drawn_from, targets.y, 0.0), weight, workers)[0]
    gaps = y[sample] - workers.mean(y, weight)
    all_gaps, all_weights = workers.gather(gaps), workers.gather(own.weight)
    if not all_gaps.min() < 0 < all_gaps.max():
        return own
    reach = np.abs(all_gaps).max()
    # Where this convex function is least, the weighted gaps add up to 0.
    tilt = optimize.minimize_scalar(
        lambda tilt: dot(all_weights, np.exp(tilt / reach * all_gaps)),
        bounds=(-STRONGEST_TILT, STRONGEST_TILT),
    ).x
    return replace(own, weight=own.weight * np.exp(tilt / reach * gaps))
