"""Lay out a transformation for a sample: its knots, its terms, and where its fit starts."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from .._arrays import Array
from .._distributions.warped_normal import WarpedNormal
from .sample import Sample
from .support import Support
from .transformation import Curve, Terms, Transformation, as_ranked

# Knots lie at quantiles that are this many normal scores apart, as far out as so many rows remain.
KNOT_STEP, TAIL_ROWS = 0.6, 4
# Past the sample, a curve's knots lie so many of its last widths away, and rise so many scores.
# They widen, so that a surprise has a bearable likelihood.
BEYOND = np.array([[1.0, 4, 30], [1, 2, 4]])
# ln y instead goes on for ever, by at most this much a score, or its mean could be infinite.
LOG_TAIL_WIDTH = 1.0
# The shift can bend at these normal scores of each input.
GRID = np.linspace(-3, 3, 8)


def normal_scores(y: Array, sample: Array, weight: Array) -> Array:
    """Where each y lies in a weighted sample, as a normal score. Ties get the middle of theirs."""
    values, below, up_to = _levels(sample, weight)
    # Every common value, and enough others. Looking up among all would be slow.
    kept = np.unique(np.searchsorted(up_to, ndtr(np.linspace(-4, 4, 400))).clip(0, len(values) - 1))
    return np.interp(y, values[kept], ndtri((below + up_to)[kept] / 2))


def _levels(sample: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The distinct values, and the share of the weight below and up to each."""
    values, tie = np.unique(sample, return_inverse=True)
    reached = np.r_[0, np.cumsum(np.bincount(tie, weight)) / weight.sum()]
    reached = reached.clip(0.05 / len(sample), 1 - 0.05 / len(sample))
    return values, reached[:-1], reached[1:]


def _spaced(shares: Array, rows: float) -> Array:
    """The positions of the knots among sorted values with these shares, the ends included."""
    held = np.flatnonzero(shares)
    if not len(held):
        return held
    reach = int(-ndtri(min(TAIL_ROWS / (rows * shares.sum()), 0.5)) / KNOT_STEP)
    # Just off the median, which an even number of rows reaches exactly, but for rounding.
    levels = ndtr(KNOT_STEP * np.arange(-reach, reach + 1) - 1e-9)
    return np.union1d(np.searchsorted(np.cumsum(shares), levels * shares.sum()), held[[0, -1]])


def _refined(knots: Array, values: Array, shares: Array, rows: float) -> Array:
    """With a few more where straight pieces miss the sample, as between two modes.

    This is Douglas and Peucker's method (1973), with the noise of the sample as its tolerance.
    """
    if len(held := np.flatnonzero(shares)) < 3:
        return knots
    levels, held = (np.cumsum(shares) - shares / 2) / shares.sum(), held[:: len(held) // 500 + 1]
    for _ in range(6):
        lines = ndtr(np.interp(values[held], values[knots], ndtri(levels[knots])))
        if (misses := np.abs(lines - levels[held])).max() < 0.01 + 0.5 / np.sqrt(
            rows * shares.sum()
        ):
            break
        knots = np.union1d(knots, held[misses.argmax()])
    return knots


def ranking(sample: Array, weight: Array, reach: float = GRID[-1]) -> Array:
    """Some of a sample's quantiles over their normal scores, in two rows."""
    # Trees are summed in float32, whose rounding must not part the rows of one leaf.
    middle, unit = np.median(sample), 1e-5 * np.ptp(sample) or 1.0
    values, below, up_to = _levels(middle + unit * np.round((sample - middle) / unit), weight)
    chosen = _spaced(up_to - below, weight.sum())
    return np.array([values[chosen], ndtri((below + up_to)[chosen] / 2).clip(-reach, reach)])


def _marginal(sample: Array, weight: Array, masses: tuple[float, ...]) -> Array:
    """Knots, outcomes and normal scores, in three rows.

    A point mass is a piece whose outcomes are all rounded to it. It reaches nearly halfway to the
    next values seen, as in the count models of Siegfried and Hothorn (2020).
    """
    values, below, up_to = _levels(sample, weight)
    is_mass = np.isin(values, masses) & (len(values) > 1)
    at = np.flatnonzero(is_mass)
    shares = (up_to - below) * ~is_mass
    plain = _refined(_spaced(shares, weight.sum()), values, shares, weight.sum())
    points = np.array([values[plain], values[plain], ndtri((below + up_to)[plain] / 2)])
    if len(at):
        gaps = 0.499 * np.pad(np.diff(values), 1, "edge")
        starts = [values[at] - gaps[at], values[at], ndtri(below[at])]
        ends = [values[at] + gaps[at + 1], values[at], ndtri(up_to[at])]
        points = np.c_[points, np.array(starts), np.array(ends)]
    points = points[:, np.argsort(points[0], kind="stable")]
    points[2] = np.maximum.accumulate(points[2]) + 1e-4 * np.arange(points.shape[1])
    return points


def _extended(points: Array, spread: float, bound: float, logs: bool) -> Array:
    """With knots past the last one: on to a near bound, or else `BEYOND`."""
    knots, outcomes, scores = points
    if outcomes[-1] >= bound:
        return points
    inner = max(len(knots) - 3, 0)
    width = max((knots[-1] - knots[inner]) / (scores[-1] - scores[inner] or 1), spread)
    steps, rises = BEYOND * [[width], [1]]
    if bound - knots[-1] < steps[1]:
        steps, rises = np.array([max(bound - knots[-1], 1e-9 * width)]), rises[-1:]
    elif logs:
        steps, rises = np.array([[min(width, LOG_TAIL_WIDTH)], [1]])
    return np.c_[points, [knots[-1] + steps, knots[-1] + steps, scores[-1] + rises]]


def _with_tails(points: Array, spread: float, low: float, high: float, logs: bool) -> Array:
    points = _extended(points, spread, high, logs)
    return -_extended(-points[:, ::-1], spread, -low, False)[:, ::-1]


def error_shape(sample: Sample) -> WarpedNormal:
    """The sample's own distribution of z."""
    points = _marginal(sample.z.round(6), sample.weight, ())
    # The quartiles, since a few wild errors would inflate a deviation.
    spread = np.ptp(np.interp([-0.67, 0.67], points[2], points[0])) / 1.35 or 1.0
    errors, _, scores = _with_tails(points, spread, -np.inf, np.inf, False)
    return WarpedNormal.through(scores, errors)


def of_shape(shape: WarpedNormal) -> Transformation:
    """The transformation that gives every row this distribution of z."""
    curve = Curve(shape.values, shape.knots, np.zeros((1, len(shape.knots) - 1)))
    return Transformation(curve, None, np.empty(0), Terms({}, GRID), np.zeros(1))


def as_shape(transformation: Transformation) -> WarpedNormal:
    """The distribution of z, for a transformation with neither b nor terms."""
    heights = transformation.a.heights(np.ones((1, 1)), np.zeros(1))[0]
    return WarpedNormal.through(heights - transformation.shift[0], transformation.a.knots)


def both_curves(sample: Sample, support: Support, logs: bool, one_sigma: bool) -> Transformation:
    """With no terms yet."""
    # Point masses are values of y itself, so among the offsets that were seen, b stays with them.
    offsets = support.offset_range if support.masses else (0.0, 0.0)
    y = sample.y - (sample.offset - sample.offset.clip(*offsets))
    low, high = (support.low, support.high) if np.array_equal(y, sample.y) else (-np.inf, np.inf)
    points = _marginal(y, sample.weight, support.masses)
    knots, outcomes, scores = _with_tails(points, y.std() or 1.0, low, high, logs)
    # A linear model's mu can go where no row has been.
    own = sample.params["mu"] - (sample.y - y)
    mu = -np.inf if low > -np.inf else own.min(), np.inf if high < np.inf else own.max()
    mu = (-np.inf, np.inf) if support.masses else mu
    psi = (np.median(sample.params["psi"]),) * 2 if one_sigma else (-np.inf, np.inf)
    params = {**sample.params, "psi": sample.params["psi"].clip(*psi)}
    a = of_shape(error_shape(replace(sample, params=params))).a
    # Each curve starts with a part of the work, and the tails of b keep a slope of 1. Censoring
    # hides how y itself is spread, so b then gets next to none, unless it must hold point masses.
    is_hidden = (sample.low < sample.high).any() and not support.masses
    of_a, of_b = np.log((1, 1e-3) if is_hidden else (0.6, 0.6))
    is_seen = (knots[1:] > y.min()) & (knots[:-1] < y.max())
    a.log_slopes[:], b = of_a, Curve(knots, scores, of_b * is_seen[None])
    ranges = {"offset": offsets, "mu": mu, "psi": psi}
    plain = Transformation(a, b, outcomes, Terms({}, GRID), np.zeros(1), ranges)
    return replace(plain, latent=_latent(b, outcomes, y)) if plain.has_masses else plain


def _latent(b: Curve, outcomes: Array, y: Array) -> Array:
    """The knots of b, with each mass as wide as its share times its distance to other outcomes.

    A piece that reached only to the smallest amount would let any error turn a sure 0 positive.
    """
    widths, shares = np.diff(b.knots), np.diff(ndtr(b.scores))
    for piece in np.flatnonzero(np.diff(outcomes) == 0):
        others = y[y != outcomes[piece]]
        widths[piece] = max(widths[piece], shares[piece] * np.median(abs(others - outcomes[piece])))
    return np.r_[0, np.cumsum(widths)]


def with_rising_shift(plain: Transformation, sample: Sample) -> Transformation:
    """The one term that keeps mu's order. It lets mu move the chance of a rare event."""
    mu = as_ranked(plain.inputs(sample.params, sample.offset))["mu"]
    terms = Terms({"mu": ranking(mu, sample.weight)}, GRID)
    return replace(plain, terms=terms, shift=np.r_[plain.shift, 0])


def with_terms(plain: Transformation, sample: Sample, moves: bool = True) -> Transformation:
    """The same distributions, with room to depend on the boosters' outputs.

    Unless it `moves` rows away from mu, only their shapes may.
    """
    inputs = as_ranked(plain.inputs(sample.params, sample.offset))
    names = ["mu", "psi", *(["rank", "gap"] if "rank" in inputs else [])]
    terms = Terms({name: ranking(inputs[name], sample.weight) for name in names}, GRID)
    # All values beyond those seen get the last score, so it is that of the outer tenth. Short
    # exposures have few events, so a whole fifth of the rows sets their trend.
    for name, share in ("offset", 0.1), ("exposure", 0.2):
        if np.ptp(inputs.get(name, 0)):
            terms.rankings[name] = ranking(inputs[name], sample.weight, reach=-ndtri(share))
    slopes, straight, _ = terms({name: values[:1] for name, values in inputs.items()})
    of_shift = straight.shape[1] - 1 + len(terms.rankings) * len(GRID)

    def padded(curve: Curve) -> Curve:
        rows = [(0, slopes.shape[1] - 1), (0, 0)]
        return replace(curve, log_slopes=np.pad(curve.log_slopes, rows))

    a, b = padded(plain.a), plain.b and padded(plain.b)
    return replace(plain, a=a, b=b, terms=terms, shift=np.pad(plain.shift, (0, of_shift * moves)))
