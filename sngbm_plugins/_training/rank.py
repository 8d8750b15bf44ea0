"""A small booster on the rank of y, for calibration to use where the shape varies by row."""

import math

import numpy as np

from .._arrays import Array
from .._calibration.knots import normal_scores
from .ensemble import Ensemble
from .lanes import Lanes
from .loop import grow_trees
from .setup import SMALL_TREE_DEPTH, Setup

# The learning rate and the most rounds: with no estimator, and beside a config that sets the cost.
THOROUGH, QUICK = (0.2, 200), (0.25, 40)
# It stops once this many rounds have lowered its squared error by less than this share.
PATIENCE, LEAST_GAIN = 10, 6e-4


def grow_rank(
    setup: Setup, checked: Array, mu: Array, lanes: Lanes, has_masses: bool
) -> tuple[Ensemble, int, Array]:
    """The boosters, the number of rounds to keep, and their output on the checked rows.

    `mu` is its own output on those rows.
    """
    workers, targets = setup.workers, setup.targets
    informative = setup.loss.informative("psi", targets.y)
    # The transformation counts y from its offset, unless point masses tie it to y itself.
    offset = 0.0 if has_masses else targets.offsets.get("mu", 0.0)
    y = np.where(informative, targets.y - offset, 0.0)
    rows = checked[informative[checked]]
    weight = targets.weight[rows]
    all_y, all_mu, all_weights = map(workers.gather, (y[rows], mu[informative[checked]], weight))
    scores = _standard_scores(y, all_y, all_weights)
    places = _standard_scores(all_mu, all_mu, all_weights)
    explained = np.average(places * workers.gather(scores[rows]), weights=all_weights) ** 2
    rate, rounds = THOROUGH if setup.config.automatic else QUICK
    depth = _depth(len(all_y) * explained / max(1 - explained, 1e-12))
    ensemble = setup.rank_ensemble(scores, informative, rate, depth)
    least, kept, output = np.inf, 0, np.empty(0)
    while len(ensemble.steps) < min(rounds, kept + PATIENCE):
        grow_trees([ensemble], [ensemble], setup.loss, lanes)
        ensemble.advance(1.0)
        error = workers.mean((ensemble.output(rows) - scores[rows]) ** 2, weight)
        if error < least * (1 - LEAST_GAIN):
            least, kept, output = error, len(ensemble.steps), ensemble.output(checked)
    return ensemble, kept, output


def _standard_scores(values: Array, sample: Array, weight: Array) -> Array:
    """Normal scores of mean 0 and variance 1 in the sample, which ties would narrow."""
    own, scores = np.split(normal_scores(np.r_[sample, values], sample, weight), [len(sample)])
    mean = np.average(own, weights=weight)
    deviation = np.sqrt(np.average((own - mean) ** 2, weights=weight))
    return (scores - mean) / max(deviation, 1e-6)


def _depth(information: float) -> int:
    """That of trees with as many leaves as the rows, times their signal over noise, can fill.

    More would fit noise, and stop the booster before it has learnt a rare segment. As with a
    histogram's bins (Scott, 1979), their number grows as the cube root of the information.
    """
    return math.ceil(np.log2(np.clip(np.cbrt(information) / 4, 2, 2**SMALL_TREE_DEPTH)))
