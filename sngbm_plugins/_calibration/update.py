"""Update a calibration on newer rows, with the earlier fit as the prior."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from .._arrays import Affine, dot, one_blas_thread, random_stream, take, thin
from .._data.targets import Targets
from .._losses.base import LogMeanLoss
from .calibration import MU_FACTOR, Calibration, Location, has_error_shape, works_on_logs
from .corrections import CHANCE, beyond_chance, refit, warn_if_overdispersed
from .fit import Request, fit_calibration
from .knots import as_shape, of_shape
from .likelihood import CURVATURE_ROWS, Likelihood
from .one_shape import own_shape, with_shape
from .sample import Sample
from .total import with_right_total
from .unseen import FITTED_ROWS, Unseen

# The prior log-odds that nothing has changed. One row can take 1 off them at most, so that a few
# faulty records cannot pass for a drift.
DOUBT = 5.0
# If there is a change, its prior is this share as wide as that of a first fit.
CHANGE_SCALE = 0.3


class Step(NamedTuple):
    """For rows that share shocks, which are no part of what is to be learnt."""

    # How far to go, as a share of the way to what the rows show.
    length: float
    # The factor by which the errors of many periods spread more than these.
    widening: float


@one_blas_thread()
def update(
    earlier: Calibration, request: Request, rows: Unseen, step: Step | None = None
) -> Calibration:
    """The earlier calibration itself, if the rows show no change."""
    is_same = earlier.mode == request.mode and earlier.support.given == request.support.given
    if not earlier.can_be_updated:
        updated = update(restated := _restated(earlier, request, rows), request, rows, step)
        return earlier if is_same and updated is restated else updated
    (loss, unseen), now = rows.as_read_by(earlier.family), earlier
    has_shape = has_error_shape(earlier.family)
    by_shape = {"psi"} if unseen.is_censored else {"mu", "psi"}
    for name in loss.parameters:
        now = now if has_shape and name in by_shape else refit(loss, unseen, now, name, CHANCE)
    if isinstance(loss, LogMeanLoss) and now.correction("mu") != earlier.correction("mu"):
        now = with_right_total(now, unseen)
    warn_if_overdispersed(now, unseen)
    if not (has_shape and np.isfinite(unseen.y).any()):
        return _part_way(earlier, now, step) if step else now
    if "mu" in by_shape:
        now = _with_level(now, unseen, earlier.predicts_mu and not request.is_given)
    if not is_same:
        return _afresh(request, rows, now.correction("mu"))
    moved, change = _with_shapes(now, Sample.of(unseen, now), step.length if step else 1.0)
    if change < 0.1 and all(now.correction(n) == earlier.correction(n) for n in loss.parameters):
        return earlier
    if step:
        return _part_way(earlier, moved, step)
    # A change can be too large for the earlier knots, bounds or point masses.
    fresh = _afresh(request, rows, now.correction("mu"))
    return fresh if _is_far_better(fresh, moved, rows) else moved


def _part_way(start: Calibration, end: Calibration, step: Step) -> Calibration:
    """For the corrections and the location. A transformation has gone only that far already."""

    def between(first: Any, last: Any) -> Any:
        return np.average([first, last], 0, (1 - step.length, step.length))

    corrections = {n: Affine(*between(start.correction(n), c)) for n, c in end.corrections.items()}
    # A falling map would undo a monotone constraint.
    corrections = {n: c if c.slope > 0 else end.correction(n) for n, c in corrections.items()}
    found = replace(end, corrections=corrections, shape=start.shape)
    if start.location and end.location:
        table = between(start.location[1:], end.location[1:])
        found = replace(found, location=Location(end.location.booster, *table))
    return found.wider(step.widening**step.length)


def _afresh(request: Request, rows: Unseen, level: Affine) -> Calibration:
    """From these rows alone, once mu has been moved to this `level`."""
    outputs = {**rows.outputs, "mu": level(rows.outputs["mu"])}
    rank = outputs.pop("rank", None)
    grown = None if rank is None else lambda: rank
    fitted = fit_calibration(request, replace(rows, outputs=outputs), grown)
    corrections = {**fitted.corrections, "mu": fitted.correction("mu").after(level)}
    return replace(fitted, corrections=corrections)


def _restated(earlier: Calibration, request: Request, rows: Unseen) -> Calibration:
    """Today's model, fitted to outcomes that the earlier calibration draws for these rows."""
    rows = rows.take(np.resize(np.arange(len(rows.y)), FITTED_ROWS))
    offsets, rng = rows.targets.offsets, random_stream(0, "restated")
    y = earlier.in_blocks(rows.outputs, offsets).rvs(random_state=rng)
    request = request if request.support.given else replace(request, support=earlier.support)
    drawn = Unseen(Targets(y, np.ones(len(y)), offsets), rows.outputs)
    return _afresh(request, drawn, earlier.correction("mu"))


def _with_level(earlier: Calibration, unseen: Unseen, is_served: bool) -> Calibration:
    """Move mu as the outcomes have moved from the earlier distribution's mean.

    A mu that `is_served` goes only as far as its own total is off too. The distribution need not
    follow it in full, and the same gap would move it again at every update.
    """
    unseen = unseen.take(np.isfinite(unseen.y)).thinned(FITTED_ROWS)
    offsets, weight = unseen.targets.offsets, unseen.targets.weight
    with_knots = replace(earlier, shape=earlier.shape or own_shape(earlier.family))
    params = earlier.params(unseen.outputs, offsets)
    shapes = with_knots.shapes(params, offsets)
    offset, variance = offsets.get("mu", 0.0), shapes.var()
    factor, change = offsets.get(MU_FACTOR, 1.0), Affine()
    y, means, mu = ((v - offset) / factor for v in (unseen.y, shapes.mean(), params["mu"]))
    weight, variance = weight * factor, variance / factor**2
    if is_served:
        means = means + np.median([0, *np.average([y - means, mu - means], 1, weight)])
    # Amounts change by a factor, and anything else by a difference.
    is_amount = earlier.support.low >= 0 and not ("mu" in offsets or works_on_logs(earlier.family))
    centred = Affine(-np.average(means, weights=weight), 1.0)
    steps = [(Affine(1 - is_amount, is_amount), Affine(1, 0)), (centred, centred)]
    # A slope may change too, but not beside point masses, which it would have had to move.
    for step, test in steps[:1] if earlier.support.masses else steps:
        scores = weight * test(means) * (y - change(means))
        error = unseen.standard_error(scores, dot((weight * test(means)) ** 2, variance))
        if share := beyond_chance(scores.sum(), error):
            amount = share * scores.sum() / dot(weight, test(means), step(means))
            change = Affine(*(np.array(change) + amount * np.array(step)))
    # A falling map would undo a monotone constraint.
    if not change.slope > 0:
        return earlier
    location = earlier.location and earlier.location.moved(change)
    return replace(earlier.corrected("mu", change), location=location)


def _with_shapes(now: Calibration, sample: Sample, length: float) -> tuple[Calibration, float]:
    """The posterior mean under a spike-and-slab prior, and the chance that there was a change.

    A transformation goes only this `length` of the way.
    """
    start = now.transformation or of_shape(now.shape or own_shape(now.family))
    likelihood = Likelihood(start, sample, now.support, CHANGE_SCALE)
    theta, rng, total = likelihood.maximum(), random_stream(0, "redrawn"), sample.weight.sum()
    # Laplace's approximation of the Bayes factor. It takes its information from drawn outcomes,
    # since a few real ones may lack the rare events that carry it.
    rows = rng.choice(len(sample.y), CURVATURE_ROWS, p=sample.weight / total)
    params, offset = take(sample.params, rows), sample.offset[rows]
    shapes = start.shapes(params, offset, (now.support.low, now.support.high))
    y = now.support.confine(shapes, offset).rvs(len(rows), rng)
    drawn = Sample(params, offset, y, y, y, np.full(len(y), total / len(y)))
    whiten = Likelihood(start, drawn, now.support, CHANGE_SCALE).whitening(0 * theta)
    change = float(expit(likelihood.gain(theta, 1.0) + np.log(np.diag(whiten)).sum() - DOUBT))

    if now.transformation:
        moved = likelihood.transformation(length * change * theta)
        return replace(now, transformation=moved), change
    bent = with_shape(now, as_shape(likelihood.transformation(change * theta)), sample)
    keeps_shape = now.mode == "scale" or change < 0.5
    return replace(bent, shape=now.shape) if keeps_shape else bent, change


def _is_far_better(fresh: Calibration, updated: Calibration, rows: Unseen) -> bool:
    """By more than its own coefficients could gain by chance."""
    rows = rows.take(thin(np.arange(len(rows.y)), FITTED_ROWS))
    y, weight, censoring = rows.targets.y, rows.targets.weight, rows.targets.censoring
    dists = [fitted.in_blocks(rows.outputs, rows.targets.offsets) for fitted in (fresh, updated)]
    first, second = (np.maximum(dist.log_likelihood(y, censoring), -1e6) for dist in dists)
    # A probability and a density do not compare. A new point mass is worth a nat for each row.
    is_mass, was_mass = (dist.mass(y) > 0 for dist in dists)
    gains = np.where(is_mass == was_mass, (first - second).clip(-DOUBT, DOUBT), is_mass)
    return dot(weight, gains) / weight.mean() > 10 * DOUBT
