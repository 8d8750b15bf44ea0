"""Make the predicted total of the unseen rows their actual one.

A likelihood gives the right mean only if its tails are right too.
"""

from dataclasses import replace

import numpy as np

from .._arrays import Affine, dot
from ..families._location_scale import LocationScale
from .calibration import Calibration, works_on_logs
from .corrections import beyond_chance
from .unseen import FITTED_ROWS, Unseen


def with_right_total(fitted: Calibration, unseen: Unseen) -> Calibration:
    """Shift h. Where there is no h, shift mu, if the gap is beyond chance."""
    unseen, model = unseen.thinned(FITTED_ROWS), fitted.transformation
    weight, offsets = unseen.targets.weight, unseen.targets.offsets
    dist = fitted.in_blocks(unseen.outputs, offsets)
    means = dist.mean()
    gaps = weight * ((np.exp(unseen.y) if works_on_logs(fitted.family) else unseen.y) - means)
    if model is not None:
        # How the total answers to a shift shows on a few rows, and is near enough a parabola.
        few, tried = unseen.thinned(FITTED_ROWS // 50, means), np.array([-0.2, 0, 0.2])
        moved = (replace(fitted, transformation=model.shifted(shift)) for shift in tried)
        answers = [m.distribution(few.outputs, few.targets.offsets).mean() for m in moved]
        parabola = np.polyfit(tried, (answers - answers[1]) @ few.targets.weight, 2)
        shifts = np.linspace(-0.5, 0.5, 101)
        shift = np.interp(gaps.sum(), np.maximum.accumulate(np.polyval(parabola, shifts)), shifts)
        return replace(fitted, transformation=model.shifted(shift))
    if not beyond_chance(gaps.sum(), unseen.standard_error(gaps)):
        return fitted
    error = unseen.standard_error(gaps, dot(weight, weight, dist.var()))
    gap = gaps.sum() * beyond_chance(gaps.sum(), error)
    if isinstance(fitted.family, LocationScale):
        return fitted.corrected("mu", Affine(gap / weight.sum()))
    return fitted.corrected("mu", Affine(np.log1p(gap / dot(weight, means))))
