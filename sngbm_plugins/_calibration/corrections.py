"""Refit the intercepts and slopes of some parameters, by the loss on unseen rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from .._arrays import Affine, Array, dot
from .._losses import Loss
from .calibration import Calibration
from .unseen import Unseen

# A spread's trees are small and shrunk, but a slope beyond this would only magnify their noise.
MAX_SPREAD_SLOPE = 4.0
# A spread or log-odds that has no best value goes no further than this in one fit.
MAX_SPREAD_SHIFT = 30.0


def refit(
    loss: Loss, unseen: Unseen, now: Calibration, names: Sequence[str], slopes: bool = True
) -> Calibration:
    """A slope is never negative, so a monotone booster stays monotone."""
    if not names:
        return now
    y, weight = unseen.targets.y, unseen.targets.weight / unseen.targets.weight.sum()
    raw = now.params(unseen.outputs, unseen.targets.offsets)
    before, centres, spreads, units, bounds, priors = loss.value(raw, y), [], [], [], [], []
    for name in names:
        information = weight * loss.curvature(name, raw) * loss.informative(name, y)
        total, slope = information.sum() or 1.0, now.correction(name).slope
        centres.append(dot(information, unseen.outputs[name]) / total)
        spreads.append(unseen.outputs[name] - centres[-1])
        is_first = name == loss.parameters[0]
        size = np.sqrt(dot(information, spreads[-1], spreads[-1]))
        varies = slopes and size > 1e-7 * np.sqrt(total) * loss.unit_of(name)
        # The optimiser works in steps that each cost about the same loss.
        unit = (1 / np.sqrt(total), 1 / (size if varies else 1)) if is_first else (1.0, 1.0)
        shift, most = (np.inf, np.inf) if is_first else (MAX_SPREAD_SHIFT, MAX_SPREAD_SLOPE)
        extra = (-slope / unit[1], (most - slope) / unit[1]) if varies else (0.0, 0.0)
        units.append(unit)
        bounds += [(-shift, shift), extra]
        # A weak prior keeps a spread's slope near 1 where a few rows cannot settle it.
        priors.append(0.0 if is_first else 1 / len(y))

    def objective(theta: Array) -> tuple[float, Array]:
        changes = theta.reshape(-1, 2) * units
        moved = raw | {
            n: raw[n] + a + b * s for n, (a, b), s in zip(names, changes, spreads, strict=True)
        }
        with np.errstate(all="ignore"):
            value = dot(weight, loss.value(moved, y) - before) + priors @ changes[:, 1] ** 2 / 2
            by_row = [weight * loss.gradient(name, moved, y) for name in names]
        gradient = np.array([[g.sum(), dot(g, s)] for g, s in zip(by_row, spreads, strict=True)])
        gradient[:, 1] += priors * changes[:, 1]
        if not np.isfinite(value + gradient.sum()):
            return 1e10 * (1 + theta @ theta), 2e10 * theta
        return value, (gradient * units).ravel()

    best = optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    corrections = dict(now.corrections)
    for name, (shift, extra), centre in zip(
        names, best.reshape(-1, 2) * units, centres, strict=True
    ):
        intercept, slope = now.correction(name)
        corrections[name] = Affine(
            float(intercept + shift - extra * centre), max(float(slope + extra), 0.0)
        )
    return replace(now, corrections=corrections)


def corrected(calibration: Calibration, name: str, correction: Affine) -> Calibration:
    return replace(calibration, corrections={**calibration.corrections, name: correction})


def shifted(calibration: Calibration, name: str, amount: float) -> Calibration:
    return corrected(calibration, name, calibration.correction(name).shifted(amount))
