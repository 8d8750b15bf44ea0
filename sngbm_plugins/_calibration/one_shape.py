"""The transformation with the fewest terms: a alone, which gives all rows one shape of z."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from .._arrays import Affine, dot
from .._distributions.warped_normal import WarpedNormal
from .._losses.outliers import winsorise
from ..families import Family
from .calibration import Calibration, works_on_logs
from .knots import BEYOND, TAIL_ROWS, as_shape, error_shape, normal_scores, of_shape, with_terms
from .likelihood import Likelihood
from .sample import Sample
from .support import TAIL_SCORE, Support

# One shape is kept unless more terms promise this many nats a row, which is about half a percent of
# a quantile's loss. One shape is quicker to fit and to serve.
LEAST_GAIN = 0.01
# On logs, a tail of slope t adds about exp((sigma t)^2 / 2) to a row's mean. So past this normal
# score, the top 1%, sigma t is held to this.
LOG_TAIL = 2.4


def own_shape(family: Family) -> WarpedNormal:
    """The family's distribution of z, with tails that widen where no sample reaches."""
    own = getattr(family, "error_shape", WarpedNormal())
    scores = np.linspace(0, 4.8, 3 if isinstance(own, WarpedNormal) else 25)[1:]
    values = own.isf(ndtr(-scores))
    scores, values = np.r_[scores, scores[-1] + BEYOND[1]], np.r_[values, values[-1] + BEYOND[0]]
    upper = scores if works_on_logs(family) else values
    return WarpedNormal(np.r_[-scores[::-1], 0, scores], np.r_[-values[::-1], 0, upper])


def fit_one_shape(fitted: Calibration, sample: Sample) -> Calibration:
    """The family's own shape, or a fitted one if Akaike's criterion prefers that."""
    own, support, weight = own_shape(fitted.family), fitted.support, sample.weight
    shape = None
    if isinstance(getattr(fitted.family, "error_shape", own), WarpedNormal):
        # The robust loss has found the bulk of the errors. Sigma is to be their deviation.
        size = np.sqrt(dot(weight, winsorise(sample.z) ** 2) / weight.sum()) or 1.0
        shape = own = WarpedNormal(own.knots, size * own.values)
    if fitted.mode != "scale" and np.ptp(sample.z):
        plain, bent = (Likelihood(of_shape(s), sample, support) for s in (own, error_shape(sample)))
        theta, pieces = bent.maximum(), len(bent.start.a.knots) - 2 * BEYOND.shape[1]
        if bent(theta)[0] - plain(np.zeros(plain.size))[0] > pieces:
            shape = as_shape(bent.transformation(theta))
    fitted = fitted if shape is None else with_shape(fitted, shape, sample)
    # A learnt bound that no row comes near would only rule out `error_shape_`.
    reach = own.warp(np.c_[[-TAIL_SCORE, TAIL_SCORE]])
    ends = sample.params["mu"] + np.exp(sample.params["psi"]) * reach
    if support.given or ends.min() < support.low or ends.max() > support.high:
        return replace(fitted, shape=fitted.shape or own)
    return replace(fitted, support=Support())


def with_shape(fitted: Calibration, shape: WarpedNormal, sample: Sample) -> Calibration:
    """With this shape, at mean 0 and variance 1. mu stays, so a bias widens the distribution."""
    rises, widths = np.diff(shape.values), np.diff(shape.knots)
    if works_on_logs(fitted.family):
        steepest = max(shape.std(), LOG_TAIL / np.exp(np.quantile(sample.params["psi"], 0.999)))
        rises = np.where(shape.knots[1:] > LOG_TAIL, np.minimum(rises, steepest * widths), rises)
    shape = WarpedNormal.through(shape.knots, shape.values[0] + np.r_[0, np.cumsum(rises)])
    mean, std = shape.mean(), shape.std()
    standard = WarpedNormal.through(shape.knots, (shape.values - mean) / std)
    return replace(fitted.corrected("psi", Affine(np.log(np.hypot(mean, std)))), shape=standard)


def suffices(fitted: Calibration, sample: Sample, moves: bool) -> bool:
    """Whether its one shape keeps to the outcomes' range, and no term promises to improve on it."""
    shape, y = fitted.shape or own_shape(fitted.family), sample.y - sample.offset
    lowest, highest = (np.c_[[y.min(), y.max()]] - y) * np.exp(-sample.params["psi"]) + sample.z
    # One row is expected beyond each end.
    if dot(sample.weight, shape.cdf(lowest) + shape.sf(highest)) > 2 * TAIL_ROWS:
        return not np.ptp(y)
    # Wide rows count for more, as in a loss in the units of y, so that a rare noisy kind shows.
    width = np.exp(sample.params["psi"] - np.median(sample.params["psi"])).clip(0.1, 10)
    weight = sample.weight * width * dot(sample.weight, width) / dot(sample.weight, width, width)
    if "rank" in sample.params:
        # With no b to place mu among the outcomes, the rank is counted from mu's place here.
        place = normal_scores(sample.params["mu"] - sample.offset, y, sample.weight)
        sample = replace(sample, params={**sample.params, "rank": sample.params["rank"] - place})
    start = with_terms(of_shape(shape), sample, moves)
    promise = Likelihood(start, replace(sample, weight=weight), fitted.support).promise()
    return promise < LEAST_GAIN * weight.sum()
