"""Fit a calibration, step by step."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import optimize

from .._arrays import dot, take
from .._collective import ALONE
from .._distributions.warped_normal import WarpedNormal
from .._losses import Loss, make_loss
from .._losses.location_scale import CensoredLoss, LocationScaleLoss, NormalLoss
from .._losses.outliers import winsorise
from ..families import Family, Gamma, Normal, Poisson, StudentT
from .calibration import Calibration
from .corrections import fit_corrections
from .scale import for_new_rows
from .shape import fit_shape
from .unseen import Unseen

# Above 2, so that the standard deviation exists.
DF_RANGE = (2.05, 200.0)
# Past this ratio of variance to mean, a Poisson's 90% interval covers under 86%.
OVERDISPERSED = 1.25
# A tail with slope b adds about exp((sigma * b)^2 / 2) to a row's mean, so sigma * b is capped.
MAX_TAIL_SIGMA = 2.5


def calibrate(family: Family, unseen: Unseen, mode: str) -> Calibration:
    loss, targets = make_loss(family, unseen.targets, ALONE, robust=True)
    unseen = replace(unseen, targets=targets)
    if mode == "shape" and isinstance(family, StudentT):
        loss = _with_best_df(loss, unseen)
    calibration = fit_corrections(loss, unseen)
    raw, y = calibration.params(unseen.outputs, targets.offsets), targets.y
    if isinstance(family, Poisson):
        _warn_if_overdispersed(unseen, np.exp(raw["mu"]))
    elif isinstance(family, Gamma):
        calibration = for_new_rows(calibration, unseen, y * np.exp(-raw["mu"]) - 1)
    elif isinstance(loss, CensoredLoss):
        error = np.where(y[:, 1] == 0, y[:, 0] - raw["mu"], np.nan)
        calibration = for_new_rows(calibration, unseen, error)
    elif isinstance(loss, LocationScaleLoss):
        calibration = for_new_rows(calibration, unseen, y - raw["mu"])
    if not isinstance(loss, NormalLoss) or not (rows := loss.informative("psi", y)).any():
        return calibration
    independent = unseen.independent_rows(np.abs(y - raw["mu"]) * np.exp(-raw["psi"]))
    raw, weight = take(raw, rows), targets.weight[rows]
    z = winsorise(loss.error(raw, y[rows]) * np.exp(-raw["psi"]))
    scale, shape = np.sqrt(dot(weight, z * z) / weight.sum()), WarpedNormal()
    if mode == "shape":
        steepest = max(1.0, MAX_TAIL_SIGMA / np.quantile(scale * np.exp(raw["psi"]), 0.999))
        steepest = np.inf if isinstance(family, Normal) else steepest
        shape = fit_shape(z / scale, weight, independent, steepest)
    psi = calibration.correction("psi").shifted(np.log(scale * shape.std()))
    shape = WarpedNormal(shape.knots, shape.values / shape.std())
    return Calibration(family, {**calibration.corrections, "psi": psi}, shape)


def _with_best_df(loss: Loss, unseen: Unseen) -> Loss:
    def with_df(log_excess: float) -> Loss:
        return replace(loss, family=StudentT(2 + float(np.exp(log_excess))))

    def total(log_excess: float) -> float:
        tried, targets = with_df(log_excess), unseen.targets
        raw = fit_corrections(tried, unseen).params(unseen.outputs, targets.offsets)
        return dot(targets.weight, tried.value(raw, targets.y))

    bounds = np.log(np.array(DF_RANGE) - 2)
    return with_df(optimize.minimize_scalar(total, bounds=bounds, options={"xatol": 0.02}).x)


def _warn_if_overdispersed(unseen: Unseen, mean: np.ndarray) -> None:
    """A Poisson has no spread to adjust, so say when the one that its mean implies is too small."""
    squared, weight = (unseen.targets.y - mean) ** 2, unseen.targets.weight
    ratio = dot(weight, squared) / dot(weight, mean)
    if ratio > max(OVERDISPERSED, 1 + 3 * np.sqrt(2 / unseen.independent_rows(squared))):
        warnings.warn(
            f"On unseen rows the variance is {ratio:.1f} times what a Poisson allows, so its "
            'intervals are too narrow. Use distribution="negative_binomial".',
            stacklevel=2,
        )
