"""On large data mu goes without a held-out share, unless the fit shows that it missed them."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from .booster import ResidualBooster
from .calibration_rows import Checkpoint
from .data import TrainingData
from .ensemble import Ensemble
from .lanes import Lanes
from .loop import Lockstep, grow_trees
from .setup import HeadStart, Setup
from .splits import Layout, Split

# The share of its RMSE that mu may lose by going without the held-out rows.
HARMLESS_LOSS = 0.01


def share_does_harm(loop: Lockstep, layout: Layout) -> bool:
    """Whether mu fits its own rows so much better than others that more rows would help it.

    Half of the gap between the two losses is variance, which falls as one over the rows.
    """
    (split, *others), first, targets = layout.main, loop.ensembles[0], loop.targets
    if others or layout.in_sample or split.test is None:
        return False
    (booster,), workers = first.boosters, loop.workers
    if not isinstance(booster, ResidualBooster):
        return False
    test = np.flatnonzero(split.test & loop.loss.informative(first.name, targets.y))
    held_out = workers.mean(np.abs(first.at(test) - targets.y[test]), targets.weight[test])
    own = first.unit * workers.mean(np.abs(booster.residual), targets.weight[booster.rows.train])
    share = workers.count(split.test) / workers.count(split.train)
    return share * (1 - own / (held_out or 1)) / 2 > HARMLESS_LOSS


def regrown_on_all_rows(
    data: TrainingData, setup: Setup, loop: Lockstep, end: Checkpoint, start: HeadStart | None
) -> Ensemble:
    """The first parameter again, with the same steps."""
    first, layout = loop.ensembles[0], replace(setup.layout, main=[Split(setup.targets.weight > 0)])
    ensemble = replace(first, steps=[], eval_sums=[])
    with closing(data.bin(setup.config, setup.workers)) as binned:
        ensemble.boosters = replace(setup, binned=binned, layout=layout).boosters(ensemble, start)
        for step in first.steps[: end.rounds]:
            grow_trees([ensemble], [ensemble], setup.loss, Lanes(1))
            ensemble.advance(step)
    return ensemble
