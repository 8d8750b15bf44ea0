"""Keep each row's mean at mu, whatever its bounds, shape and point masses would make it.

That is needed where mu is monotone, and where the served booster knows groups or periods that
its stand-ins did not. All values here are standardised: (y - mu) / sigma, with a row for each row.
"""

import numpy as np
from scipy.special import log_softmax

from .._arrays import Array
from .._distributions.warped_normal import WarpedNormal
from .limits import KNOTS

# The most that a row may be shrunk.
LEAST_FACTOR = 1e-3
# The knots at about one standard deviation on each side of the median.
SPREAD_KNOTS = len(KNOTS) // 2 + np.array([-3, 3])


def with_mean(shape: WarpedNormal, wanted: Array, low: Array, high: Array) -> WarpedNormal:
    """Scaled towards a bound, which keeps every quantile inside. With no bound, shifted."""
    mean, factor = shape.mean()[:, None], np.ones(1)
    if np.isfinite([low, high]).any():
        anchor = np.where(np.isfinite(low) & ((mean > wanted) | np.isinf(high)), low, high)
        factor = np.maximum((wanted - anchor) / (mean - anchor), LEAST_FACTOR)
    return WarpedNormal(KNOTS, wanted + factor * (shape.values - mean))


def body_mean(
    shape: WarpedNormal, masses: Array, chances: Array, wanted: Array, low: Array, high: Array
) -> Array:
    """The mean for the continuous part, which closes the gap by its share of the variance."""
    own, rest = shape.mean()[:, None], chances[:, -1:]
    outcomes = np.c_[masses, own]
    mean = (chances * outcomes).sum(axis=1, keepdims=True)
    within = (np.diff(shape.values[:, SPREAD_KNOTS]) / np.diff(KNOTS[SPREAD_KNOTS])) ** 2
    between = (chances * (outcomes - mean) ** 2).sum(axis=1, keepdims=True)
    moved = own + (wanted - mean) * within / (rest * within + between + 1e-12)
    # Beyond all the masses only this part can carry the mean. They keep half their chance.
    first, last, reach = masses[:, :1], masses[:, -1:], 2 / (1 + rest)
    moved = np.where(wanted > last, np.maximum(moved, last + reach * (wanted - last)), moved)
    moved = np.where(wanted < first, np.minimum(moved, first + reach * (wanted - first)), moved)
    return np.clip(moved, (np.minimum(own, wanted) + low) / 2, (np.maximum(own, wanted) + high) / 2)


def balanced(log_chances: Array, gaps: Array) -> Array:
    """Reweigh the outcomes on each side of the wanted mean, so that their `gaps` from it cancel."""
    pull = np.exp(log_chances) * gaps
    up, down = (np.maximum(side * pull, 0).sum(axis=1, keepdims=True) for side in (1, -1))
    return log_softmax(log_chances - np.log(np.where(gaps > 0, up, down) + 1e-300), axis=1)
