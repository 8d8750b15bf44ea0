"""Make the predicted total of the unseen rows their actual one.

A likelihood or a table of quantiles gives the right mean only if its tails are right too.
"""

import numpy as np

from .._arrays import Array, dot, thin
from .._losses import Loss
from .._losses.base import LogMeanLoss
from .calibration import Calibration, has_error_shape, works_on_logs
from .corrections import shifted
from .level import LEAST_SQUARES_CHANCE, beyond_chance
from .unseen import Unseen

# A shared shape's total is checked on this many rows.
TOTAL_ROWS = 30_000
# A table's total is left if it is off by fewer standard errors than this.
NEGLIGIBLE = 0.25
# The skew whose effect is measured, and the most that is applied.
TRIAL_SKEW, MOST_SKEW = 0.02, 0.15


def shifted_to_total(fitted: Calibration, loss: Loss, unseen: Unseen) -> Calibration:
    """Where mu sets the mean, it moves, if the gap is beyond chance."""
    on_logs = works_on_logs(loss.family) or isinstance(loss, LogMeanLoss)
    if not (on_logs or has_error_shape(loss.family)):
        return fitted
    unseen = unseen.take(thin(np.arange(len(unseen.targets)), TOTAL_ROWS))
    weight, dist = (
        unseen.targets.weight,
        fitted.distribution(unseen.outputs, unseen.targets.offsets),
    )
    with np.errstate(over="ignore"):
        mean, variance = dist.mean(), dist.var()
    if fitted.limits is not None and fitted.limits.mean_range is not None and not on_logs:
        # Clipping the means to a range is a sure bias, which only the rows inside can take back.
        inside = np.isclose(mean, dist.params["mu"], rtol=0, atol=1e-6 * np.sqrt(variance))
        gap = dot(weight, unseen.targets.y - mean)
        return shifted(fitted, "mu", gap / max(weight[inside].sum(), weight.sum() / 2))
    if not (gap := _gap(unseen, _outcomes(fitted, unseen) - mean, variance)):
        return fitted
    shift = np.log1p(gap / dot(weight, mean)) if on_logs else gap / weight.sum()
    return shifted(fitted, "mu", shift)


def skewed_to_total(fitted: Calibration, unseen: Unseen) -> Calibration:
    """A table knows its medians well and its tails least, so the tails move."""
    if fitted.by_error is None:
        return fitted
    weight, offsets = unseen.targets.weight, unseen.targets.offsets
    mean = fitted.distribution(unseen.outputs, offsets).mean()
    gaps = weight * (_outcomes(fitted, unseen) - mean)
    if not abs(gaps.sum()) > NEGLIGIBLE * np.sqrt(dot(gaps, gaps)):
        return fitted
    tried = fitted.skewed(TRIAL_SKEW).distribution(unseen.outputs, offsets).mean()
    if not (gain := dot(weight, tried - mean)) > 0:
        return fitted
    return fitted.skewed(float(np.clip(TRIAL_SKEW * gaps.sum() / gain, -MOST_SKEW, MOST_SKEW)))


def _outcomes(fitted: Calibration, unseen: Unseen) -> Array:
    return np.exp(unseen.targets.y) if works_on_logs(fitted.family) else unseen.targets.y


def _gap(unseen: Unseen, errors: Array, variance: Array) -> float:
    """By how much the actual total exceeds the predicted one, beyond chance.

    The model's own variance counts too, since a sample of a heavy tail looks tamer than it is.
    """
    weight = unseen.targets.weight
    gaps = weight * errors
    error = unseen.standard_error(gaps - weight * gaps.sum() / weight.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        error = max(error, np.sqrt(dot(weight, weight, variance)))
    return beyond_chance(gaps.sum(), error, LEAST_SQUARES_CHANCE) if np.isfinite(error) else 0.0
