"""Scores for a predictive distribution. Each takes the outcomes, then the distribution.

Lower is better for all but `coverage` and `accuracy`. The proper scores follow Gneiting and
Raftery (2007); `mape` and `accuracy` are those of the SN-GBM paper.
"""

from ._accuracy import accuracy, accuracy_by_uncertainty, mape, uncertainty_threshold
from ._scores import (
    coverage,
    crps,
    crps_scorer,
    interval_score,
    nll,
    nll_scorer,
    pinball,
    predict_dist,
)
from ._significance import compare, coverage_by

__all__ = [
    "accuracy",
    "accuracy_by_uncertainty",
    "compare",
    "coverage",
    "coverage_by",
    "crps",
    "crps_scorer",
    "interval_score",
    "mape",
    "nll",
    "nll_scorer",
    "pinball",
    "predict_dist",
    "uncertainty_threshold",
]
