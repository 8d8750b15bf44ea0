"""What training and calibration minimise: a family's likelihood, made fit for real data.

A family stays a pure likelihood. A loss adds the target's units, guards against outliers,
censoring, and the form in which trees get the gradient.
"""

from dataclasses import replace

import numpy as np

from .._collective import Collective
from .._data.targets import Targets
from ..families import Family, Gamma, LogNormal, NegativeBinomial, Normal, Poisson
from ..families import ZeroInflatedLogNormal as ZeroInflated
from ..families._location_scale import LocationScale
from .base import LogMeanLoss, Loss
from .location_scale import CensoredLoss, LocationScaleLoss, NormalLoss, ZeroInflatedLoss
from .outliers import clip_outliers


def make_loss(
    family: Family, targets: Targets, workers: Collective, robust: bool
) -> tuple[Loss, Targets]:
    """The loss for these targets, and the targets as it reads them.

    Without `robust`, the loss is the family's NLL, and no target is clipped.
    """
    # A row of weight 0 may hold anything, and 0 * NaN would spoil every sum.
    counted = targets.weight > 0
    y = targets.y if counted.all() else np.where(counted, targets.y, 1.0)
    censored = targets.censoring is not None and workers.count(targets.censoring != 0) > 0
    if censored and type(family) not in (Normal, LogNormal):
        raise ValueError(f"censoring needs the normal or lognormal family, not {family.name}.")
    if not isinstance(family, LocationScale | LogNormal | ZeroInflated):
        # With an exposure, a far larger target may be just what is expected.
        if robust and family.parameters[0] not in targets.offsets:
            y = clip_outliers(y, targets.weight, workers)
        has_log_mean = isinstance(family, Gamma | Poisson | NegativeBinomial)
        return (LogMeanLoss if has_log_mean else Loss)(family), replace(targets, y=y)

    if not isinstance(family, LocationScale):
        with np.errstate(divide="ignore"):
            y = np.log(y)
    y, unit = _clipped_with_spread(replace(targets, y=y), workers, robust)
    loss: Loss
    if censored:
        upper = targets.upper
        if upper is not None and not isinstance(family, Normal):
            upper = np.log(np.where(counted, upper, np.inf))
        ends = replace(targets, y=y, upper=upper).label_bounds()
        loss, y = CensoredLoss(family, unit), np.c_[y, *ends]
    elif isinstance(family, ZeroInflated):
        loss = ZeroInflatedLoss(family, unit, robust)
    elif isinstance(family, Normal | LogNormal):
        loss = NormalLoss(family, unit, robust)
    else:
        loss = LocationScaleLoss(family, unit)
    return loss, replace(targets, y=y)


def _clipped_with_spread(
    targets: Targets, workers: Collective, robust: bool
) -> tuple[np.ndarray, float]:
    """The targets, and their mean absolute deviation beyond mu's offset. ln 0 is left out."""
    y, weight, offset = targets.y, targets.weight, targets.offsets.get("mu")
    free = y if offset is None else y - offset
    if not (finite := np.isfinite(y)).all():
        free, weight = np.where(finite, free, 0.0), weight * finite
    if robust and (clipped := clip_outliers(free, weight, workers)) is not free:
        y = np.where(finite & (clipped != free), clipped + (0 if offset is None else offset), y)
        free = clipped
    centre = workers.mean(free, weight)
    spread = workers.mean(np.abs(free - centre), weight)
    # A constant target has no spread but rounding, so its size stands in.
    constant = spread <= 1e-13 * abs(centre)
    return y, (1e-3 * abs(centre) or 1e-3) if constant else spread
