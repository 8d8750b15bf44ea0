"""Refit an intercept and a slope for a parameter, by the loss on unseen rows."""

import numpy as np
from scipy import optimize

from .._arrays import Affine, Array, Raw, dot, take
from .._losses import Loss
from .calibration import Calibration
from .unseen import Unseen

MAX_SLOPE = 4.0


def fit_corrections(loss: Loss, unseen: Unseen) -> Calibration:
    corrections: dict[str, Affine] = {}
    for name in loss.parameters[1:]:
        raw = Calibration(loss.family, corrections).params(unseen.outputs, unseen.targets.offsets)
        corrections[name] = _fit_one(loss, name, unseen, raw)
    return Calibration(loss.family, corrections)


def _fit_one(loss: Loss, name: str, unseen: Unseen, raw: Raw) -> Affine:
    rows = loss.informative(name, unseen.targets.y)
    if not rows.any():
        return Affine()
    raw, y, weight = take(raw, rows), unseen.targets.y[rows], unseen.targets.weight[rows]
    weight = weight / weight.sum()
    centre = dot(weight, unseen.outputs[name][rows])
    spread = unseen.outputs[name][rows] - centre
    before = loss.value(raw, y)

    def objective(change: Array) -> tuple[float, Array]:
        moved = {**raw, name: raw[name] + change[0] + change[1] * spread}
        gradient = weight * loss.gradient(name, moved, y)
        # A weak prior keeps the slope near 1 where a few rows cannot settle it.
        prior = change[1] / len(y)
        value = dot(weight, loss.value(moved, y) - before) + prior * change[1] / 2
        return value, np.array([gradient.sum(), dot(gradient, spread) + prior])

    bounds = [(-30.0, 30.0), (-1.0, MAX_SLOPE - 1)]
    shift, extra = optimize.minimize(objective, [0, 0], jac=True, bounds=bounds).x
    return Affine(float(shift - extra * centre), float(1 + extra))
