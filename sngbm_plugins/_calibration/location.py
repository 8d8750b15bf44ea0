"""Where the errors are counted from, if an overfitted mu will not do."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from .._arrays import Array, dot
from .._losses import Loss
from .calibration import MU_FACTOR, Calibration, Location
from .corrections import refit
from .knots import GRID, ranking
from .support import FEW_ROWS
from .transformation import LOCATION
from .unseen import FITTED_ROWS, Unseen


def with_location(fitted: Calibration, loss: Loss, unseen: Unseen) -> Calibration:
    """With a location if it errs less than mu, and psi refitted around it.

    That is the outcome at the predicted rank, which does not chase gross errors as least squares
    does. With no rank booster it is the median outcome at mu's value, which keeps mu's order.
    """
    rows = unseen.take(np.isfinite(unseen.y)).thinned(FITTED_ROWS)
    offsets, weight = rows.targets.offsets, rows.targets.weight
    weight = weight * weight.sum() / dot(weight, weight)
    y = (rows.y - offsets.get("mu", 0.0)) / offsets.get(MU_FACTOR, 1.0)
    if "rank" in rows.outputs:
        # It must beat mu at mu's own loss, or it would hide the large rows that only mu can see.
        location, power = Location("rank", *ranking(y, weight)[::-1]), 2
    else:
        location, power = _by_mu(fitted.correction("mu")(rows.outputs["mu"]), y, weight), 1
    moved = replace(fitted, location=location)
    params = moved.located(fitted.params(rows.outputs, offsets), offsets)
    gains = abs(rows.y - params["mu"]) ** power - abs(rows.y - params[LOCATION]) ** power
    # In the units of y the widest rows decide, and in units of sigma the most precise.
    if min(dot(weight, gains), dot(weight, gains, np.exp(-power * params["psi"]))) <= 0:
        return fitted
    around = replace(rows.targets, y=rows.y + params["mu"] - params[LOCATION])
    return refit(loss, replace(rows, targets=around), moved, "psi", 0.0)


def _by_mu(mu: Array, y: Array, weight: Array) -> Location:
    """Through the medians of some bins of mu, and on to its extremes no faster than mu goes."""
    edges = GRID[ndtr(-abs(GRID)) * weight.sum() >= FEW_ROWS]
    bins = np.searchsorted(np.interp(edges, *ranking(mu, weight)[::-1]), mu)
    masks = bins == np.unique(bins)[:, None]
    middles, errors = (np.array([_median(v[m], weight[m]) for m in masks]) for v in (mu, y - mu))
    values = isotonic_regression(middles + errors, weights=masks @ weight).x
    slopes = np.minimum(np.diff(values) / np.diff(middles), 1)[[0, -1]] if len(masks) > 1 else 0
    first, last = values[[0, -1]] + slopes * ([mu.min(), mu.max()] - middles[[0, -1]])
    return Location("mu", np.r_[mu.min(), middles, mu.max()], np.r_[first, values, last])


def _median(values: Array, weight: Array) -> float:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weight[order]), weight.sum() / 2)]]
