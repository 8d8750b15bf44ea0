"""The spread and the error shape that all rows share."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import optimize

from .._arrays import Array, dot, take
from .._distributions.warped_normal import WarpedNormal
from .._losses import Loss
from .._losses.location_scale import CensoredLoss, LocationScaleLoss, NormalLoss
from .._losses.outliers import winsorise
from ..families import Gamma, Poisson, StudentT
from .calibration import Calibration, works_on_logs
from .corrections import refit, shifted
from .scale import new_row_factor
from .shape import fit_shape
from .unseen import Unseen

# Above 2, so that the standard deviation exists.
DF_RANGE = (2.05, 200.0)
# Past this ratio of variance to mean, a Poisson's 90% interval covers under 86%.
OVERDISPERSED = 1.25
# A tail with slope b adds about exp((sigma * b)^2 / 2) to a row's mean, so sigma * b is capped.
MAX_TAIL_SIGMA = 2.5


def fit_shared(
    loss: Loss, unseen: Unseen, level: Calibration, with_shape: bool
) -> tuple[Calibration, float]:
    """The calibration, and the factor in it between the served model's errors and these."""
    if with_shape and isinstance(loss.family, StudentT):
        loss = _with_best_df(loss, unseen, level)
    fitted = refit(loss, unseen, replace(level, family=loss.family), loss.parameters[1:])
    raw, y = fitted.params(unseen.outputs, unseen.targets.offsets), unseen.targets.y
    if isinstance(loss.family, Gamma):
        error = y * np.exp(-raw["mu"]) - 1
    elif isinstance(loss, CensoredLoss):
        error = np.where(y[:, 1] == y[:, 2], y[:, 0] - raw["mu"], np.nan)
    elif isinstance(loss, LocationScaleLoss):
        error = y - raw["mu"]
    else:
        if isinstance(loss.family, Poisson):
            _warn_if_overdispersed(unseen, np.exp(raw["mu"]))
        return fitted, 1.0
    factor = new_row_factor(unseen, error, np.exp(raw["psi"]), fitted.correction("mu").slope)
    fitted = shifted(fitted, "psi", np.log(factor))
    if not isinstance(loss, NormalLoss) or not (rows := np.isfinite(y)).any():
        return fitted, factor
    # The robust loss has found the bulk of the errors. Sigma is to be their standard deviation.
    independent = unseen.independent_rows(np.abs(error) * np.exp(-raw["psi"]))
    raw, weight = take(raw, rows), unseen.targets.weight[rows]
    z = winsorise(loss.error(raw, y[rows]) * np.exp(-raw["psi"]))
    scale, shape = np.sqrt(dot(weight, z * z) / weight.sum()), WarpedNormal()
    if with_shape:
        steepest = max(1.0, MAX_TAIL_SIGMA / np.quantile(scale * np.exp(raw["psi"]), 0.999))
        steepest = steepest if works_on_logs(loss.family) else np.inf
        shape = fit_shape(z / scale, weight, independent, steepest)
    fitted = shifted(fitted, "psi", np.log(scale * shape.std()))
    return replace(fitted, shape=WarpedNormal(shape.knots, shape.values / shape.std())), factor


def _with_best_df(loss: Loss, unseen: Unseen, level: Calibration) -> Loss:
    def with_df(log_excess: float) -> Loss:
        return replace(loss, family=StudentT(2 + float(np.exp(log_excess))))

    def total(log_excess: float) -> float:
        tried, targets = with_df(log_excess), unseen.targets
        raw = refit(tried, unseen, level, ["psi"]).params(unseen.outputs, targets.offsets)
        return dot(targets.weight, tried.value(raw, targets.y))

    bounds = np.log(np.array(DF_RANGE) - 2)
    return with_df(optimize.minimize_scalar(total, bounds=bounds, options={"xatol": 0.02}).x)


def _warn_if_overdispersed(unseen: Unseen, mean: Array) -> None:
    """A Poisson has no spread to adjust, so say when the one that its mean implies is too small."""
    squared, weight = (unseen.targets.y - mean) ** 2, unseen.targets.weight
    ratio = dot(weight, squared) / dot(weight, mean)
    if ratio > max(OVERDISPERSED, 1 + 3 * np.sqrt(2 / unseen.independent_rows(squared))):
        warnings.warn(
            f"On unseen rows the variance is {ratio:.1f} times what a Poisson allows, so its "
            'intervals are too narrow. Use distribution="negative_binomial".',
            stacklevel=2,
        )
