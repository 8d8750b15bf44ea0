"""Add an independent Normal error to mu, for rows with features that the model does not know."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._arrays import Array, Raw
from .._distributions.warped_normal import WarpedNormal
from ..families import Family, Gamma, NegativeBinomial, Poisson

# Among the outputs: the deviation of that error, and of one in the log-odds of zero.
DOUBT, ZERO_DOUBT = "doubt_mu", "doubt_zero"


def is_widened(params: Raw) -> bool:
    return DOUBT in params


def widened(params: Raw, family: Family, is_plain: bool) -> tuple[dict[str, Array], Family]:
    """psi takes the error if the family `is_plain`, with no fitted shape or bound."""
    params = dict(params)
    if ZERO_DOUBT in params:
        # MacKay's approximation to the mean of a logistic function.
        params["zero"] = params["zero"] / np.sqrt(
            1 + np.pi / 8 * params[ZERO_DOUBT] * params[ZERO_DOUBT]
        )
    if type(family) in (Poisson, NegativeBinomial, Gamma):
        # The mean gets a log-normal factor, and psi is the log of a coefficient of variation.
        factor = np.exp(params[DOUBT] * params[DOUBT])
        own = np.exp(2 * params["psi"]) if "psi" in params else 1e-10
        params |= {
            "mu": params["mu"] + np.log(factor) / 2,
            "psi": np.log(own * factor + (factor - 1)) / 2,
        }
        return params, NegativeBinomial() if type(family) is Poisson else family
    if is_plain and "psi" in params:
        # Under a heavy-tailed shape, the same deviation would give narrower limits.
        errors: Any = getattr(family, "error_shape", WarpedNormal())
        nearer = np.diff(errors.ppf(np.array([0.05, 0.5, 0.95]))).min()
        ratio = params[DOUBT] * np.exp(-params["psi"]) * (ndtri(0.95) / nearer)
        params["psi"] = params["psi"] + np.log1p(ratio * ratio) / 2
    return params, family


def widened_scores(latent: WarpedNormal, doubt: Array) -> Array:
    """The knots' scores under an error on their `latent` scale. Point masses then stay whole."""
    distance = np.maximum(abs(latent.values - latent.warp(0 * doubt)[:, None]), 1e-100)
    ratio = doubt[:, None] * latent.knots / distance
    return latent.knots / np.sqrt(1 + ratio * ratio)


def widened_shapes(shapes: WarpedNormal, params: Raw) -> WarpedNormal:
    """Each quantile's distance from the median adds to the error's in quadrature."""
    if not is_widened(params):
        return shapes
    distance = abs(shapes.values - shapes.warp(0 * params[DOUBT])[:, None])
    added = params[DOUBT][:, None] * shapes.knots
    further = np.sqrt(distance * distance + added * added) - distance
    return WarpedNormal.through(shapes.knots + 0 * added, shapes.values + np.sign(added) * further)
