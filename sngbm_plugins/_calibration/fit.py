"""Fit a calibration: the family's parameters, one shape, and the whole model if it is needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from .._arrays import Affine, Array, one_blas_thread
from .._losses.base import LogMeanLoss, Loss
from .._losses.location_scale import CensoredLoss, NormalLoss
from ..families import Family, Gamma, Normal
from .calibration import Calibration, has_error_shape, works_on_logs
from .corrections import (
    CHANCE,
    LIKELY_BIAS,
    fit_spread,
    refit,
    refit_jointly,
    warn_if_overdispersed,
)
from .knots import both_curves, with_rising_shift, with_terms
from .likelihood import Likelihood
from .location import with_location
from .one_shape import fit_one_shape, suffices
from .sample import Sample
from .support import Support
from .total import has_right_total, with_likeliest_spread, with_right_total
from .unseen import Unseen

# If this share of the rows lie on one point mass, psi mostly learns where the boosters for mu have
# memorised the rare others. That betrays those rows' own outcomes, so one sigma replaces it.
DOMINANT_SHARE = 0.85


@dataclass(frozen=True)
class Request:
    family: Family
    # "auto", "monotone", "shape" or "scale".
    mode: str
    support: Support
    # The parameters whose boosters have monotone constraints.
    monotone: frozenset[str] = frozenset()
    # mu comes from a model of the user's, which need not forecast the mean.
    is_given: bool = False


@one_blas_thread()
def fit_calibration(
    request: Request, rows: Unseen, grow_rank: Callable[[], Array] | None = None
) -> Calibration:
    """`grow_rank` gives a booster's output for the normal score of y, on the same unseen rows."""
    (loss, unseen), family = rows.as_read_by(request.family), request.family
    first = loss.parameters[0]
    fitted = Calibration(family, support=request.support, mode=request.mode)
    fitted = _with_corrections(request, fitted, loss, unseen)
    if has_shapes := has_error_shape(family) and np.isfinite(unseen.y).any():
        fitted, unseen = _with_shapes(request, fitted, loss, unseen, grow_rank)
    if has_error_shape(family) or isinstance(family, Gamma):
        fitted = _for_new_rows(fitted, unseen)

    if unseen.on_known_groups is not None:
        # Known groups get a new group's spread, which must not raise their mean.
        unseen = unseen.with_output(first, unseen.on_known_groups)
    is_mu = isinstance(family, Normal) and not (request.is_given or fitted.transformation)
    if (has_shapes or isinstance(loss, LogMeanLoss)) and not (is_mu or unseen.is_censored):
        fitted = with_right_total(fitted, unseen)
    warn_if_overdispersed(fitted, unseen)
    return fitted.corrected(first, Affine(-unseen.served_shift * fitted.correction(first).slope))


def _with_corrections(
    request: Request, fitted: Calibration, loss: Loss, unseen: Unseen
) -> Calibration:
    """Refit each parameter in turn."""
    first, with_df = loss.parameters[0], request.mode != "scale"
    # Least squares is unbiased. On logs its noise multiplies the mean, which one shape cannot undo.
    needs_slope = works_on_logs(request.family) and request.mode in ("shape", "scale")
    if unseen.knows_more or (loss.least_squares and not (request.is_given or needs_slope)):
        return fit_spread(loss, unseen, fitted, with_df)
    if isinstance(loss, CensoredLoss):
        return refit_jointly(loss, unseen, fitted)
    # The robust loss would find the errors' mode, and this is to find their mean.
    plain = replace(loss, robust=False) if isinstance(loss, NormalLoss) else loss
    fitted = refit(plain, unseen, fitted, first, CHANCE if loss.least_squares else LIKELY_BIAS)
    return fit_spread(loss, unseen, fitted, with_df)


def _with_shapes(
    request: Request,
    fitted: Calibration,
    loss: Loss,
    unseen: Unseen,
    grow_rank: Callable[[], Array] | None,
) -> tuple[Calibration, Unseen]:
    """With the fewest terms that the rows allow. The rows may get the rank booster's output."""
    support, mode, moves = request.support, request.mode, not unseen.knows_more
    # Terms could undo a constraint, but not on the normal family's point prediction, which is mu.
    constrained = request.monotone - ({"mu"} if isinstance(request.family, Normal) else set())
    has_terms = mode == "auto" and not constrained
    grow_rank = grow_rank if has_terms and moves and not unseen.is_censored else None
    # From as many rows as mu had, the rank booster may know what mu does not. The test must see it.
    # Under a constraint it does not, as the gap between two monotone boosters is not monotone.
    if grow_rank and not (unseen.is_small_share or request.monotone):
        unseen, grow_rank = unseen.with_output("rank", grow_rank()), None
    may_share = not support.masses and mode != "monotone"
    if may_share and (shared := _with_one_shape(fitted, unseen)):
        return shared, unseen

    unseen = unseen.with_output("rank", grow_rank()) if grow_rank else unseen
    if "rank" in unseen.outputs or (moves and not (has_terms or unseen.is_censored)):
        fitted = with_location(fitted, loss, unseen)
    sample = Sample.of(unseen, fitted)
    on_one = max(
        (np.average(sample.y == m, weights=sample.weight) for m in support.masses), default=0
    )
    # With one sigma for all rows, every quantile rises with mu.
    one_sigma = mode == "monotone" or (
        on_one > DOMINANT_SHARE and "psi" not in unseen.targets.offsets
    )
    start = both_curves(sample, support, works_on_logs(request.family), one_sigma)
    if has_terms:
        start = with_terms(start, sample, moves)
    elif moves:
        start = with_rising_shift(start, sample)
    likelihood = Likelihood(start, sample, support)
    return replace(fitted, transformation=likelihood.transformation(likelihood.maximum())), unseen


def _with_one_shape(fitted: Calibration, unseen: Unseen) -> Calibration | None:
    """None if the mode allows more terms, and one shape will not do."""
    logs, is_optional = works_on_logs(fitted.family), fitted.mode == "auto"
    # On logs, a misfit that costs the likelihood little still multiplies the mean. Only the total
    # shows that, and censoring hides it.
    if is_optional and logs and unseen.is_censored:
        return None
    shared = fit_one_shape(fitted, Sample.of(unseen, fitted))
    if is_optional and not suffices(shared, Sample.of(unseen, shared), not unseen.knows_more):
        return None
    if not logs or unseen.is_censored or has_right_total(_for_new_rows(shared, unseen), unseen):
        return shared
    return None if is_optional else with_likeliest_spread(shared, unseen)


def _for_new_rows(fitted: Calibration, unseen: Unseen) -> Calibration:
    """From the errors that were measured to those of the served model."""
    params = fitted.params(unseen.outputs, unseen.targets.offsets)
    y = np.log(unseen.y) if isinstance(fitted.family, Gamma) else unseen.y
    rows = max(unseen.independent_rows(np.abs(y - params["mu"]) * np.exp(-params["psi"])), 2)
    # A 90% interval must be this much wider because its centre and scale rest on few rows.
    margin = stdtrit(rows - 1, 0.95) / ndtri(0.95) * np.sqrt((rows + 1) / (rows - 1))
    # Where b and the rank booster share the work, only a part of the error is mu's.
    return fitted.wider(margin * unseen.error_ratio ** (0.5 if fitted.transformation else 1))
