"""Make the predicted total of the unseen rows their actual one.

A likelihood gives the right mean only if its tails are right too.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from .._arrays import Affine, Array, dot
from ..families._location_scale import LocationScale
from .calibration import MU_FACTOR, Calibration, works_on_logs
from .corrections import LIKELY_BIAS, beyond_chance
from .unseen import FITTED_ROWS, Unseen

# One shape is kept only if its total misses that of the unseen rows by less than this share.
TOTAL_TOLERANCE = 0.05


def _outcomes(fitted: Calibration, unseen: Unseen) -> Array:
    return np.exp(unseen.y) if works_on_logs(fitted.family) else unseen.y


def has_right_total(fitted: Calibration, unseen: Unseen) -> bool:
    """This is no test of significance, as too heavy a tail would be its own excuse."""
    targets = (unseen := unseen.thinned(FITTED_ROWS)).targets
    total = dot(targets.weight, fitted.predict(unseen.outputs, targets.offsets))
    return abs(total / dot(targets.weight, _outcomes(fitted, unseen)) - 1) < TOTAL_TOLERANCE


def with_likeliest_spread(fitted: Calibration, unseen: Unseen) -> Calibration:
    """For one shape on logs: the slope of psi that is likeliest, once mu makes the total right.

    The widest rows decide that total. Moving mu alone for their sake would bias all the others.
    """
    unseen = unseen.thinned(FITTED_ROWS)
    outputs, offsets, weight = unseen.outputs, unseen.targets.offsets, unseen.targets.weight
    y, middle = _outcomes(fitted, unseen), np.median(fitted.correction("psi")(outputs["psi"]))

    def sloped(slope: float) -> Calibration:
        return fitted.corrected("psi", Affine(middle * (1 - slope), slope))

    def nll(slope: float) -> float:
        factor = dot(weight, y) / dot(weight, sloped(slope).predict(outputs, offsets))
        moved = sloped(slope).corrected("mu", Affine(np.log(factor)))
        return -dot(weight, moved.in_blocks(outputs, offsets).logpdf(y).clip(-1e6))

    return sloped(optimize.minimize_scalar(nll, bounds=(0, 1), options={"xatol": 0.02}).x)


def with_right_total(fitted: Calibration, unseen: Unseen) -> Calibration:
    """Shift h. Where there is no h, shift mu, if the gap is beyond chance."""
    unseen, model = unseen.thinned(FITTED_ROWS), fitted.transformation
    weight, offsets = unseen.targets.weight, unseen.targets.offsets
    dist = fitted.in_blocks(unseen.outputs, offsets)
    means = dist.mean()
    gaps = weight * (_outcomes(fitted, unseen) - means)
    if model is not None and fitted.support.is_zero_or_more:
        # The chance of 0 is known far better than the sizes' tail, so the sizes take the gap.
        stretch = model.stretch * (1 + gaps.sum() / dot(weight, means))
        return replace(fitted, transformation=replace(model, stretch=stretch))
    if model is not None:
        # A few rows show how the total answers to a shift.
        few = unseen.thinned(FITTED_ROWS // 40, means)

        def total(shift: float) -> float:
            moved = replace(fitted, transformation=model.shifted(np.clip(shift, -2, 2)))
            return dot(
                few.targets.weight, moved.distribution(few.outputs, few.targets.offsets).mean()
            )

        wanted = total(0.0) + gaps.sum()
        found = optimize.root_scalar(lambda s: total(s) - wanted, x0=0.0, x1=0.02, xtol=0.01)
        fitted = replace(fitted, transformation=model.shifted(shift := np.clip(found.root, -2, 2)))
        # The few rows misjudge a long shift. One that does not converge has gone as far as it may.
        is_done = abs(shift) < 0.1 or not found.converged
        return fitted if is_done else with_right_total(fitted, unseen)
    # A log-normal's own variance would excuse any total that its tail has made too high.
    expected = 0.0 if works_on_logs(fitted.family) else dot(weight, weight, dist.var())
    error = unseen.standard_error(gaps, expected)
    if isinstance(fitted.family, LocationScale):
        gap = gaps.sum() * beyond_chance(gaps.sum(), error)
        return fitted.corrected("mu", Affine(gap / np.sum(weight * offsets.get(MU_FACTOR, 1.0))))
    gap = gaps.sum() * beyond_chance(gaps.sum(), error, LIKELY_BIAS)
    return fitted.corrected("mu", Affine(np.log1p(gap / dot(weight, means))))
