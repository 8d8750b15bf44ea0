"""Refit the intercepts and slopes of a family's parameters, by the loss on unseen rows."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import optimize

from .._arrays import Affine, Array, dot
from .._losses import Loss
from ..families import Family, Poisson, StudentT
from .calibration import Calibration
from .unseen import Unseen

# A correction of this many standard errors is taken for chance: where none is expected, and where
# a booster is likely to be biased, as it is on a log scale or under any loss but least squares.
CHANCE, LIKELY_BIAS = 2.5, 1.0
# A limit on the turns that mu and psi take. The more rows are censored, the more they need.
MOST_SWEEPS = 50
# Past this ratio of variance to mean, a Poisson's 90% interval covers under 86%.
OVERDISPERSED = 1.25


def beyond_chance(score: float, standard_error: float, chance: float = CHANCE) -> float:
    """The share of a correction to keep: 0 within `chance` standard errors, 94% at twice that."""
    doubt = chance * standard_error
    return 1 - (doubt / score) ** 4 if abs(score) > doubt else 0.0


def refit(loss: Loss, unseen: Unseen, now: Calibration, name: str, chance: float) -> Calibration:
    """Refit an intercept and then its slope too, each as far as a score test bears it out.

    A booster that overfits needs a slope under 1, and on a log scale it is biased on new rows.
    A slope is never negative, so a monotone booster stays monotone.
    """
    y, weight = unseen.targets.y, unseen.targets.weight
    for count in (1, 2):
        raw, slope = now.params(unseen.outputs, unseen.targets.offsets), now.correction(name).slope
        information = weight * loss.curvature(name, raw) * loss.informative(name, y)
        centre = dot(information, unseen.outputs[name]) / (information.sum() or 1)
        terms = np.array([np.ones(len(y)), unseen.outputs[name] - centre])
        terms *= unseen.targets.offsets.get(f"{name}_factor", 1.0)
        scores = weight * loss.gradient(name, raw, y) * terms[count - 1]
        error = unseen.standard_error(scores, dot(weight * information, terms[count - 1] ** 2))
        # The optimiser works in steps that each cost about the same loss.
        sizes = np.sqrt(terms**2 @ information / weight.sum())
        sizes = np.maximum(sizes, 1e-6) if name == loss.parameters[0] and sizes[0] else np.ones(2)
        # A spread or log-odds may have no best value, and e^30 is as good as infinite.
        most = np.inf if name == loss.parameters[0] else 30.0
        limits = [(-most, most), (-slope * sizes[1], np.inf) if count == 2 else (0, 0)]
        share = beyond_chance(scores.sum(), error, chance)
        best = _best(loss, unseen, raw, name, terms / sizes[:, None], limits) if share else 0
        shift, extra = share * best / sizes
        kept = Affine(float(now.correction(name)[0] + shift - extra * centre), float(slope + extra))
        now = replace(now, corrections={**now.corrections, name: kept})
    return now


def _best(loss: Loss, unseen: Unseen, raw: dict, name: str, terms: Array, limits: list) -> Array:
    y, weight = unseen.targets.y, unseen.targets.weight / unseen.targets.weight.sum()
    # One row's worth of prior holds a slope that a few rows cannot settle, and the odds of an
    # event that none of them shows.
    before, prior = loss.value(raw, y), np.array([name == "zero", 1]) / len(y)

    def objective(theta: Array) -> tuple[float, Array]:
        moved = raw | {name: raw[name] + theta @ terms}
        with np.errstate(all="ignore"):
            value = dot(weight, loss.value(moved, y) - before) + prior @ theta**2 / 2
            gradient = terms @ (weight * loss.gradient(name, moved, y)) + prior * theta
        is_finite = np.isfinite(value + gradient.sum())
        return (value, gradient) if is_finite else (1e10 * (1 + theta @ theta), 2e10 * theta)

    return optimize.minimize(objective, np.zeros(2), jac=True, bounds=limits).x


def refit_jointly(loss: Loss, unseen: Unseen, now: Calibration) -> Calibration:
    """Censoring ties mu to psi, so refit each in turn until sigma has settled."""
    for _ in range(MOST_SWEEPS):
        before = now.correction("psi")(unseen.outputs["psi"])
        now = refit(loss, unseen, refit(loss, unseen, now, "mu", 0.0), "psi", 0.0)
        if np.abs(now.correction("psi")(unseen.outputs["psi"]) - before).mean() < 0.002:
            break
    return now


def fit_spread(loss: Loss, unseen: Unseen, level: Calibration, with_df: bool) -> Calibration:
    """Refit every parameter but the first, and if asked, Student's degrees of freedom."""

    def fitted(family: Family) -> tuple[float, Calibration]:
        own, now, targets = replace(loss, family=family), level, unseen.targets
        for name in loss.parameters[1:]:
            now = refit(own, unseen, now, name, 0.0)
        values = own.value(now.params(unseen.outputs, targets.offsets), targets.y)
        return dot(targets.weight, values), replace(now, family=family)

    if not (with_df and isinstance(loss.family, StudentT)):
        return fitted(loss.family)[1]
    # The tail's weight, 1 / df, from next to none up to where the deviation ends.
    best = optimize.minimize_scalar(
        lambda tail: fitted(StudentT(1 / tail))[0], bounds=(0.005, 0.49), options={"xatol": 0.002}
    )
    return fitted(StudentT(float(1 / best.x)))[1]


def warn_if_overdispersed(fitted: Calibration, unseen: Unseen) -> None:
    """A Poisson has no spread to adjust, so say when the one that its mean implies is too small."""
    if not isinstance(fitted.family, Poisson):
        return
    mean, weight = fitted.predict(unseen.outputs, unseen.targets.offsets), unseen.targets.weight
    ratio = dot(weight, squared := (unseen.y - mean) ** 2) / dot(weight, mean)
    if ratio > max(OVERDISPERSED, 1 + 3 * np.sqrt(2 / unseen.independent_rows(squared))):
        message = f"On unseen rows the variance is {ratio:.1f} times what a Poisson allows, so its "
        message += 'intervals are too narrow. Use distribution="negative_binomial".'
        warnings.warn(message, stacklevel=2)
