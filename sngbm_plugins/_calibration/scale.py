"""Move the spread from the errors that were measured to those of the served model."""

from dataclasses import replace

import numpy as np
from scipy import stats

from .._arrays import Array, dot
from .calibration import Calibration
from .unseen import Unseen


def for_new_rows(calibration: Calibration, unseen: Unseen, error: Array) -> Calibration:
    sigma = np.exp(calibration.params(unseen.outputs, unseen.targets.offsets)["psi"])
    margin = _small_sample_margin(unseen.independent_rows(np.abs(error) / sigma))
    psi = calibration.correction("psi").shifted(np.log(_gain(unseen, error, sigma) * margin))
    return replace(calibration, corrections={**calibration.corrections, "psi": psi})


def _gain(unseen: Unseen, error: Array, sigma: Array) -> float:
    """The served model's error, as a share of the one that was measured.

    The gap between two models on the same row gives their variance, which is part of the squared
    error. Absolute values keep that robust.
    """
    if unseen.second_output is None:
        return 1.0
    rows = np.isfinite(unseen.second_output) & np.isfinite(error)
    if rows.sum() < 10:
        return 1.0
    scaled = unseen.targets.weight[rows] / sigma[rows]
    gap = unseen.second_output[rows] - unseen.outputs["mu"][rows]
    own, other = dot(scaled, np.abs(error[rows])), dot(scaled, np.abs(error[rows] - gap))
    # A second model that errs much less has seen related rows, and the gap is then no noise.
    if other <= 0.7 * own:
        return 1.0
    between = (dot(scaled, np.abs(gap)) / ((own + other) / 2)) ** 2 / 2
    return float(np.sqrt(1 - min(between, 0.5) * unseen.averaged_out))


def _small_sample_margin(rows: float) -> float:
    """How much wider a 90% interval must be because its centre and scale rest on few rows."""
    rows = max(rows, 2)
    widening = stats.t.ppf(0.95, rows - 1) / stats.norm.ppf(0.95)
    return float(widening * np.sqrt((rows + 1) / (rows - 1)))
