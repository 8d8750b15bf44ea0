"""Make the mean right on unseen rows, as far as those rows speak for the served model."""

from dataclasses import replace

import numpy as np

from .._arrays import Affine, Array, dot
from .._losses import Loss
from .._losses.location_scale import NormalLoss
from ..families import Normal
from .calibration import Calibration
from .corrections import corrected, refit
from .unseen import Unseen

# A correction of this many standard errors is taken for chance. Least squares is unbiased unless
# something has changed, so it needs more evidence than the other losses do.
CHANCE, LEAST_SQUARES_CHANCE = 1.0, 2.5
LEAST_SLOPE_GAIN = 0.003
# With fewer groups, leaving one out biases the slope, and its standard error is unknown.
SLOPE_GROUPS = 20
# The served model knows the groups if that would remove this share of the squared error. A
# mean that is right without any correction loses little by going without, so less suffices there.
KNOWN_SHARE, PLAIN_KNOWN_SHARE = 0.25, 0.03
# A test part has drifted if its mean error is this many standard errors from 0.
DRIFT = 3.0


def beyond_chance(estimate: float, standard_error: float, chance: float) -> float:
    """0 within `chance` standard errors, and nearly the whole estimate from twice as many."""
    doubt = chance * standard_error
    return estimate * (1 - (doubt / estimate) ** 4) if abs(estimate) > doubt else 0.0


def fit_level(loss: Loss, unseen: Unseen) -> Calibration:
    """The first parameter's intercept and slope.

    A booster that overfits needs a slope under 1, and on a log scale it is biased on new rows.
    """
    first, y, weight = loss.parameters[0], unseen.targets.y, unseen.targets.weight
    plain, names, chance = Calibration(loss.family), loss.parameters, CHANCE
    if isinstance(loss, NormalLoss):
        # The robust loss would find the errors' mode, and this is to find their mean.
        loss, names, chance = replace(loss, robust=False), (first,), LEAST_SQUARES_CHANCE
    many = unseen.groups is None or len(np.unique(unseen.groups)) >= SLOPE_GROUPS
    best = refit(loss, unseen, plain, names, slopes=many)
    raw = best.params(unseen.outputs, unseen.targets.offsets)
    information = weight * loss.curvature(first, raw) * loss.informative(first, y)
    gradient, output = weight * loss.gradient(first, raw, y), unseen.outputs[first]
    if not information.sum() > 0:
        return plain
    centre = dot(information, output) / information.sum()
    spread, (intercept, slope) = output - centre, best.correction(first)
    if extra := slope - 1:
        error = unseen.standard_error(gradient * spread) / dot(information, spread, spread)
        extra = beyond_chance(extra, error, chance)
        # Its gain in NLL. A least-squares mean stays the plain estimator's unless that is worth it.
        gain = extra**2 * dot(information, spread, spread) / weight.sum() / 2
        extra *= not loss.least_squares or gain > LEAST_SLOPE_GAIN
    if extra != slope - 1:
        best = corrected(best, first, Affine(intercept + (slope - 1 - extra) * centre, 1 + extra))
        best = refit(loss, unseen, best, (first,), slopes=False)
    shift = best.correction(first).intercept + extra * centre
    shift = beyond_chance(shift, unseen.standard_error(gradient) / information.sum(), chance)
    correction = Affine(float(shift - extra * centre), float(1 + extra))
    if isinstance(loss.family, Normal) and loss.least_squares and _harms(unseen, correction):
        return plain
    return corrected(plain, first, correction)


def _harms(unseen: Unseen, correction: Affine) -> bool:
    """Precise rows weigh most in a correction. It must not cost the squared error or the total."""
    weight, output = unseen.targets.weight, unseen.outputs["mu"]
    free = unseen.targets.y - unseen.targets.offsets.get("mu", 0.0)
    before, after = free - output, free - correction(output)
    allowed = max(abs(dot(weight, before)), CHANCE * unseen.standard_error(weight * after))
    return dot(weight, after**2 - before**2) > 0 or abs(dot(weight, after)) > allowed


def served_shift(unseen: Unseen, name: str, slope: float) -> float:
    """What to add to a correction that was fitted to stand-ins, under a loss that biases boosters.

    The served model overfits less, so its outputs lie less far off on average, on new rows as on
    its own. They also vary less, which takes back about half of that.
    """
    if unseen.served_output is None or unseen.variance_removed:
        return 0.0
    gap = np.average(unseen.served_output - unseen.outputs[name], weights=unseen.targets.weight)
    return float(-slope * gap / 2)


def knows_groups(unseen: Unseen, name: str, error: Array, plain_mean: bool) -> bool:
    """Whether the served model tells the groups apart, which its stand-ins could not.

    Their errors then hold for new groups, but say nothing of how to correct its mean. Memorising
    rows moves it towards each row's error; knowing groups, further still towards each group's.
    """
    if unseen.groups is None or unseen.served_output is None or unseen.groups_are_known:
        return False
    weight, groups = unseen.targets.weight, unseen.groups
    shared = (
        np.bincount(groups, weight * error) / np.maximum(np.bincount(groups, weight), 1e-300)
    )[groups]
    move, own = unseen.served_output - unseen.outputs[name], error - shared
    if dot(weight, own, own) < 0.01 * dot(weight, error, error) and len(groups) < 20 * len(
        np.unique(groups)
    ):
        # Groups of one row, or of a few copies: knowing them is memorising rows.
        return False
    memorised = dot(weight, move, own) / (dot(weight, own, own) or 1)
    known = dot(weight, move, shared) - memorised * dot(weight, shared, shared)
    return known > (PLAIN_KNOWN_SHARE if plain_mean else KNOWN_SHARE) * dot(weight, error, error)


def drift(unseen: Unseen, error: Array) -> Array | None:
    """Each row's share in a drift between the user's test parts and their training rows, if any.

    A stand-in that learnt from earlier rows lags behind a trend by more than the served model
    does, and by how much is unknown. So its bias is to widen the intervals, not to move the
    mean: adding the result to mu reverses the bias on every other row.
    """
    if unseen.parts is None:
        return None
    weight, parts = unseen.targets.weight, unseen.parts
    totals = np.bincount(parts, weight * error)
    bias = (totals / np.maximum(np.bincount(parts, weight), 1e-300))[parts]
    terms = weight * (error - bias)
    errors = [unseen.standard_error(terms * (parts == k)) for k in range(len(totals))]
    if not np.any(np.abs(totals) > DRIFT * np.array(errors)):
        return None
    return 2 * bias * (np.random.default_rng(0).permutation(len(bias)) % 2)
