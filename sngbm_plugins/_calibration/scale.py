"""Move the spread from the errors that were measured to those of the served model."""

import numpy as np
from scipy.special import ndtri, stdtrit

from .._arrays import Array, dot
from .unseen import Unseen

# If a share b of a booster's squared error is variance between boosters, that error falls as the
# rows to the power of this times b^2. The figure is a fit to nine generated and real data sets.
LEARNING_EXPONENT = 2.5


def new_row_factor(unseen: Unseen, error: Array, sigma: Array, slope: float) -> float:
    """The served model's errors on new rows, over these (NaN: unknown). mu has this `slope`."""
    margin = _small_sample_margin(unseen.independent_rows(np.abs(error) / sigma))
    return margin * _gain(unseen, error, sigma, slope)


def _gain(unseen: Unseen, error: Array, sigma: Array, slope: float) -> float:
    """The gap between two stand-ins on one row gives their variance, a part of the squared error.

    Absolute values keep that robust.
    """
    if unseen.second_output is None:
        return 1.0
    rows = np.isfinite(unseen.second_output) & np.isfinite(error)
    if rows.sum() < 10:
        return 1.0
    scaled = unseen.targets.weight[rows] / sigma[rows]
    gap = slope * (unseen.second_output[rows] - unseen.outputs["mu"][rows])
    own, other = dot(scaled, np.abs(error[rows])), dot(scaled, np.abs(error[rows] - gap))
    # A second stand-in that errs much less has seen related rows, and the gap is then no noise.
    if other <= 0.7 * own:
        return 1.0
    between = (dot(scaled, np.abs(gap)) / ((own + other) / 2)) ** 2 / 2
    between = min(between, 0.5)
    if unseen.variance_removed:
        return float(np.sqrt(1 - between * unseen.variance_removed))
    return float(unseen.row_ratio ** (-LEARNING_EXPONENT * between**2 / 2))


def _small_sample_margin(rows: float) -> float:
    """How much wider a 90% interval must be because its centre and scale rest on few rows."""
    rows = max(rows, 2)
    return float(stdtrit(rows - 1, 0.95) / ndtri(0.95) * np.sqrt((rows + 1) / (rows - 1)))
