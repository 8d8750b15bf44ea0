"""A small booster on the rank of y, for calibration to use where the shape varies by row."""

import numpy as np

from .._arrays import Array
from .._calibration.knots import normal_scores
from .ensemble import Ensemble
from .lanes import Lanes
from .loop import grow_trees
from .setup import Setup

# The learning rate and the most rounds: with no estimator, and beside a config that sets the cost.
THOROUGH, QUICK = (0.2, 200), (0.25, 40)
# It stops once this many rounds have lowered its squared error by less than this share.
PATIENCE, LEAST_GAIN = 10, 6e-4


def grow_rank(
    setup: Setup, checked: Array, lanes: Lanes, has_masses: bool
) -> tuple[Ensemble, int, Array]:
    """The boosters, the number of rounds to keep, and their output on the checked rows."""
    workers, targets = setup.workers, setup.targets
    informative = setup.loss.informative("psi", targets.y)
    # The transformation counts y from its offset, unless point masses tie it to y itself.
    offset = 0.0 if has_masses else targets.offsets.get("mu", 0.0)
    y = np.where(informative, targets.y - offset, 0.0)
    rows = checked[informative[checked]]
    weight = targets.weight[rows]
    scores = normal_scores(y, workers.gather(y[rows]), workers.gather(weight))
    rate, rounds = THOROUGH if setup.config.automatic else QUICK
    ensemble = setup.rank_ensemble(scores, informative, rate)
    least, kept, output = np.inf, 0, np.empty(0)
    while len(ensemble.steps) < min(rounds, kept + PATIENCE):
        grow_trees([ensemble], [ensemble], setup.loss, lanes)
        ensemble.advance(1.0)
        error = workers.mean((ensemble.output(rows) - scores[rows]) ** 2, weight)
        if error < least * (1 - LEAST_GAIN):
            least, kept, output = error, len(ensemble.steps), ensemble.output(checked)
    return ensemble, kept, output
