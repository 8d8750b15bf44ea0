"""Choose an error shape for standardised errors on unseen rows."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize
from scipy.special import ndtri

from .._arrays import Array, dot, thin
from .._distributions.warped_normal import WarpedNormal
from .limits import FAR_WIDTH, KNOTS

MIN_TAIL_ROWS = 10
KNOT_SPACINGS = (1.3, 0.65, 0.325)
# Relative to the errors' size. Tied errors would otherwise earn an infinite density.
MIN_SLOPE = 0.02
# Normal scores past this one (the top 1%) are the tail whose slope may be capped.
TAIL_START = 2.3


def fit_shape(z: Array, weight: Array, rows: float, max_tail_slope: float) -> WarpedNormal:
    """The shape of mean 0 with the best BIC, for errors `z` whose mean square is 1.

    Every candidate is scored on the errors as they are. If they are biased, a wider symmetric
    candidate wins, so central intervals keep their coverage. They count as `rows` independent rows.
    """
    share = weight / weight.sum()
    best, best_score = WarpedNormal(), np.inf
    for knots, values, size in _candidates(z, share, rows):
        shape = _centred(knots, values, max_tail_slope)
        score = -dot(share, shape.logpdf(z)) + size * np.log(rows) / (2 * rows)
        if score < best_score:
            best, best_score = shape, score
    return best


def with_far_tails(shape: WarpedNormal, upper: bool) -> WarpedNormal:
    """The same shape, but as wide as a row's own at the far end of each tail.

    No sample reaches that far, and under a Normal's tail one surprise would decide a mean NLL.
    """
    start = max(KNOTS[-1], np.abs(shape.knots).max())
    knots = np.union1d(shape.knots, [-start - 1, -start, start, start + 1])
    values = shape.warp(knots)
    values[0] = min(values[0], values[1] - FAR_WIDTH)
    values[-1] = max(values[-1], values[-2] + FAR_WIDTH * upper)
    far = WarpedNormal(knots, values)
    return WarpedNormal(knots, (values - far.mean()) / far.std())


def _candidates(z: Array, share: Array, rows: float) -> Iterator[tuple[Array, Array, int]]:
    """Knots, values and the count of numbers fitted."""
    yield np.array([-1.0, 1.0]), np.array([-1.0, 1.0]), 1
    if rows < 4 * MIN_TAIL_ROWS:
        return
    reach = float(-ndtri(MIN_TAIL_ROWS / rows))
    yield *_smooth(z, share, reach, skewed=False), 2
    yield *_smooth(z, share, reach, skewed=True), 3
    for errors, shares, sides in ((z, share, 2), (np.r_[z, -z], np.r_[share, share] / 2, 1)):
        order = np.argsort(errors)
        for spacing in KNOT_SPACINGS:
            steps = int(reach / spacing)
            knots = spacing * np.arange(-steps, steps + 1)
            yield *_from_quantiles(errors[order], shares[order], knots), sides * (steps + 1)


def _smooth(z: Array, share: Array, reach: float, skewed: bool) -> tuple[Array, Array]:
    """Johnson's SU curve, scale * sinh(bend * u + skew): heavy tails for few numbers."""
    rows = thin(np.arange(len(z)), 5_000)
    z, share = z[rows], share[rows]

    def curve(theta: Array) -> tuple[float, float, float, float]:
        bend, skew = theta[1], theta[2] if skewed else 0.0
        scale = np.exp(theta[0]) / bend
        return scale, bend, skew, scale * np.exp(bend**2 / 2) * np.sinh(skew)

    def nll(theta: Array) -> float:
        scale, bend, skew, mean = curve(theta)
        x = (z + mean) / scale
        u = (np.arcsinh(x) - skew) / bend
        return dot(share, u * u / 2 + np.log1p(x * x) / 2 + np.log(scale * bend)) / share.sum()

    size = 2 + skewed
    bounds = [(np.log(MIN_SLOPE), 1.0), (0.02, 1.3), (-2.0, 2.0)][:size]
    scale, bend, skew, _ = curve(optimize.minimize(nll, [-0.2, 0.4, 0.0][:size], bounds=bounds).x)
    steps = int((reach + 1.5) / 0.4)
    knots = 0.4 * np.arange(-steps, steps + 1)
    return knots, scale * np.sinh(bend * knots + skew)


def _from_quantiles(z: Array, share: Array, knots: Array) -> tuple[Array, Array]:
    """Match the sorted errors' quantiles at the knots, and fit each tail by likelihood."""
    scores = ndtri(np.clip(np.cumsum(share) - share / 2, 1e-12, 1 - 1e-12))
    values = np.interp(knots, scores, z)

    def tail_slope(excess: Array, shares: Array) -> float:
        if len(excess) == 0:
            return MIN_SLOPE
        half = knots[-1] * dot(shares, excess) / shares.sum() / 2
        return float(half + np.sqrt(half**2 + dot(shares, excess**2) / shares.sum()))

    low, high = scores < knots[0], scores > knots[-1]
    first = values[0] - tail_slope(values[0] - z[low], share[low])
    last = values[-1] + tail_slope(z[high] - values[-1], share[high])
    return np.r_[knots[0] - 1, knots, knots[-1] + 1], np.r_[first, values, last]


def _centred(knots: Array, values: Array, max_tail_slope: float) -> WarpedNormal:
    slopes = np.maximum(np.diff(values) / np.diff(knots), MIN_SLOPE)
    if np.any(slopes[-1] > max_tail_slope) and knots[-2] < TAIL_START:
        # The last piece runs on for ever, so it is cut where the tail starts.
        knots = np.r_[knots[:-1], TAIL_START, TAIL_START + 1]
        slopes = np.r_[slopes, slopes[-1]]
    in_tail = knots[:-1] >= TAIL_START - 0.05
    slopes[in_tail] = np.minimum(slopes[in_tail], max_tail_slope)
    values = np.r_[0, np.cumsum(slopes * np.diff(knots))]
    return WarpedNormal(knots, values - WarpedNormal(knots, values).mean())
