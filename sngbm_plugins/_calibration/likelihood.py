"""The penalised likelihood of a transformation, and its maximum."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, optimize

from .._arrays import Array, dot, thin
from .._distributions.warped_normal import FAR, LOG_SQRT_2PI, log_normal_mass
from .sample import Sample
from .support import TAIL_SCORE, Support
from .transformation import LOCATION, Curve, Transformation, hats

# Prior deviations of the log slopes, for a change of: both curves, one curve, a smooth stretch of
# one, one piece, and one point mass. The first row is for all rows alike, the second for a term.
SLOPE_PRIORS = np.array([[0, 1.5, 0.5, 0.25, 1.0], [0.1, 0.1, 0.06, 0, 1.0]])
# The same for the shift's terms: the intercept, mu's level, its gap to the rank, and any other.
SHIFT_PRIORS = (3.0, 0.9, 1.5, 0.2)
# So many rows' gradients tell the optimiser the curvature well enough.
CURVATURE_ROWS = 1_000
# The tables are most of the work, and this halves it.
Float = np.float32


class Likelihood:
    """Of a change `theta` to the `start`, in which every coefficient has a standard Normal prior.

    An exact outcome has a density. A point mass, a bound and a censored outcome each have the
    probability of an interval. Tables have a row for each piece and a column for each outcome.
    """

    def __init__(
        self, start: Transformation, sample: Sample, support: Support, scale: float = 1.0
    ) -> None:
        """`scale` multiplies the priors' deviations."""
        self.start, self._curves = start, [c for c in (start.a, start.b) if c is not None]
        inputs = start.inputs(sample.params, sample.offset)
        low = -_unrounded(start, (inputs["origin"] - sample.low) / start.stretch, mirrored=True)
        high = _unrounded(start, (sample.high - inputs["origin"]) / start.stretch, mirrored=False)
        low[sample.low <= support.low] = -np.inf
        high[sample.high >= support.high] = np.inf
        # The exact rows come first.
        is_exact = (sample.low == sample.high) & (high - low <= 1e-12 * np.abs(sample.y))
        order, self._exact = np.argsort(~is_exact, kind="stable"), int(is_exact.sum())
        inputs = {name: values[order] for name, values in inputs.items()}
        low, high, self._weight = low[order], high[order], sample.weight[order]
        of_slopes, straight, scores = start.terms(inputs)
        of_shift = np.hstack([straight, *(hats(score, start.terms.grid) for score in scores)])
        of_shift = of_shift[:, : len(start.shift)]
        self._terms, self._shift_terms = (t.T.astype(Float, "C") for t in (of_slopes, of_shift))
        self._open = np.isinf(low[self._exact :]), np.isinf(high[self._exact :])
        self._tabulate(inputs, low, high)
        masses = np.flatnonzero(np.diff(start.outcomes) == 0)
        self._lay_out_prior(scale, len(start.a.knots) - 1 + masses)
        inner = masses[~np.isin(start.outcomes[masses], (support.low, support.high))]
        self._masses = len(start.a.knots) - 1 + inner
        self._jumps = np.diff(self._curves[-1].scores)[inner, None].astype(Float)

    def _tabulate(self, inputs: dict[str, Array], low: Array, high: Array) -> None:
        """What each piece adds at slope 1: to h at the upper end, across an interval, to dh/dy."""
        exact, sigma = self._exact, np.exp(inputs["psi"])
        frames = [(inputs[LOCATION], sigma, 0 * sigma), (0.0, 1 + 0 * sigma, inputs["centre"])]
        # An open end adds nothing, and the other one stands in for it.
        low, high = np.where(np.isinf(low), high, low), np.where(np.isinf(high), low, high)
        heights, spans, pieces, rates, first = [], [], [], [], 0
        for curve, (location, scale, centre) in zip(self._curves, frames, strict=False):
            top, bottom = (curve.place((end - location) / scale) for end in (high, low))
            passed = _passed(curve, top)
            heights.append(passed - _passed(curve, curve.place_of_score(centre)))
            spans.append(passed[:, exact:] - _passed(curve, bottom[exact:]))
            piece = top[:exact].clip(0, len(passed) - 1).astype(int)
            rates.append((np.diff(curve.scores) / np.diff(curve.knots))[piece] / scale[:exact])
            pieces.append(first + piece)
            first += len(passed)
        self._heights, self._spans = np.concatenate(heights), np.concatenate(spans)
        self._cells, self._rates = np.array(pieces) * len(low) + np.arange(exact), np.array(rates)

    def _lay_out_prior(self, scale: float, masses: Array) -> None:
        """Matrices that spread the coefficients over the pieces."""
        start, sizes = self.start, [len(curve.knots) - 1 for curve in self._curves]
        curves = np.repeat(np.eye(len(sizes)), sizes, axis=0)
        middles = np.concatenate([(c.scores[1:] + c.scores[:-1]) / 2 for c in self._curves])
        # A smooth stretch is a hat function around one of the grid's normal scores.
        stretches = hats(middles, start.terms.grid[1:-1])
        smooth = (curves[:, :, None] * stretches[:, None]).reshape(len(middles), -1)
        each = np.eye(len(middles))
        kinds = curves.sum(axis=1, keepdims=True), curves, smooth, each, each[:, masses]
        # The tails of b stay as they are, or nothing would hold a wide row near the outcomes seen.
        is_free = np.r_[np.ones(sizes[0]), [] if start.b is None else start.b.log_slopes[0] != 0]
        self._shared, self._varying = (
            is_free[:, None]
            * np.hstack([d * kind for d, kind in zip(row, kinds, strict=True) if d])
            for row in scale * SLOPE_PRIORS
        )
        count = len(start.shift)
        self._shift_priors = scale * np.r_[SHIFT_PRIORS, np.full(count, SHIFT_PRIORS[-1])][:count]
        varying = self._varying.shape[1] * (len(self._terms) - 1)
        self._ends = np.cumsum([self._shared.shape[1], varying])
        self.size = int(self._ends[-1]) + count
        self._log_slopes = np.hstack([curve.log_slopes for curve in self._curves]).T

    def _coefficients(self, theta: Array) -> tuple[Array, Array]:
        shared, varying, shift = np.split(theta, self._ends)
        by_term = self._varying @ varying.reshape(self._varying.shape[1], -1)
        log_slopes = self._log_slopes + np.c_[self._shared @ shared, by_term]
        return log_slopes, self.start.shift + self._shift_priors * shift

    def transformation(self, theta: Array) -> Transformation:
        start, (log_slopes, shift) = self.start, self._coefficients(theta)
        of_a, of_b = (part.T.copy() for part in np.split(log_slopes, [len(start.a.knots) - 1]))
        if start.terms.keep_order:
            shift[1:] = np.maximum(shift[1:], 0)
        b = start.b and replace(start.b, log_slopes=of_b)
        return replace(start, a=replace(start.a, log_slopes=of_a), b=b, shift=shift)

    def _by_row(self, theta: Array) -> tuple[Array, Array, Array]:
        """Each row's log-likelihood, and its gradient by the log slopes and by the shift."""
        exact = self._exact
        log_slopes, shift = (part.astype(Float) for part in self._coefficients(theta))
        slopes = log_slopes @ self._terms
        np.exp(slopes, out=slopes)
        rates, spans = slopes.take(self._cells) * self._rates, slopes[:, exact:] * self._spans
        jumps = slopes[self._masses] * self._jumps
        # Where no outcome has passed an inner point mass, nothing else would bound h's jump there.
        # One from tail to tail leaves a row as sure of the mass as any sample can show.
        excess = np.maximum(jumps - 2 * TAIL_SCORE, 0)
        by_slope = np.multiply(slopes, self._heights, out=slopes)
        h = (by_slope.sum(axis=0) - shift @ self._shift_terms).astype(float)

        rate = rates.sum(axis=0) + 1e-300
        density = np.log(rate) - h[:exact] ** 2 / 2 - LOG_SQRT_2PI
        low = np.where(self._open[0], -FAR, h[exact:] - spans.sum(axis=0) - 1e-9)
        high = np.where(self._open[1], FAR, h[exact:])
        chance = log_normal_mass(low, high)
        at_low, at_high = (np.exp(-u * u / 2 - LOG_SQRT_2PI - chance) for u in (low, high))

        by_h = np.r_[-h[:exact], at_high - at_low]
        by_slope *= by_h.astype(Float)
        by_slope[:, exact:] += spans * at_low.astype(Float)
        by_slope.ravel()[self._cells] += (rates / rate).astype(Float)
        by_slope[self._masses] -= excess * jumps
        return np.r_[density, chance] - (excess * excess).sum(axis=0) / 2, by_slope, -by_h

    def __call__(self, theta: Array) -> tuple[float, Array]:
        """The log-likelihood less the penalty, and its gradient."""
        with np.errstate(all="ignore"):
            value, by_slope, by_shift = self._by_row(theta)
            summed = by_slope @ (self._terms * self._weight.astype(Float)).T
            by_shift = self._shift_terms @ (self._weight * by_shift).astype(Float)
            varying = (self._varying.T @ summed[:, 1:]).ravel()
            gradient = np.r_[self._shared.T @ summed[:, 0], varying, self._shift_priors * by_shift]
        return dot(self._weight, value) - theta @ theta / 2, gradient - theta

    def whitening(self, theta: Array) -> Array:
        """The inverse Cholesky factor of the curvature, from rows' gradients (BHHH)."""
        rows = thin(np.arange(len(self._weight)), CURVATURE_ROWS)
        _, by_slope, by_shift = (part[..., rows] for part in self._by_row(theta))
        varying = (self._varying.T.astype(Float) @ by_slope)[:, None] * self._terms[1:, rows]
        shift = self._shift_priors[:, None] * self._shift_terms[:, rows] * by_shift
        parts = self._shared.T.astype(Float) @ by_slope, varying.reshape(-1, len(rows)), shift
        gradients = np.concatenate(parts, dtype=Float)
        gradients *= np.sqrt(self._weight[rows] * self._weight.sum() / self._weight[rows].sum())
        products = (gradients @ gradients.T).astype(float)
        # The margin on the diagonal covers the products' rounding.
        factor = np.linalg.cholesky(products + np.diag(1 + 1e-4 * np.diag(products)))
        return linalg.solve_triangular(factor, np.eye(self.size), lower=True)

    def maximum(self) -> Array:
        """The best theta, by L-BFGS on whitened coefficients."""
        before = self(theta := np.zeros(self.size))[0]
        # Each run measures the curvature afresh. It changes most in the first few steps.
        for steps in (8, *[15] * 20):
            whiten = self.whitening(theta)

            def loss(step: Array, start: Array = theta, whiten: Array = whiten) -> Any:
                value, gradient = self(start + step @ whiten)
                if not np.isfinite(value + gradient.sum()):
                    return 1e10 * (1 + step @ step), 2e10 * step
                return before - value, -(whiten @ gradient)

            options = {"maxiter": steps, "ftol": 0, "gtol": 0.3}
            best = optimize.minimize(loss, 0 * theta, jac=True, method="L-BFGS-B", options=options)
            theta = theta + best.x @ whiten
            # It is at the top, or as near as rounding lets it come.
            if np.abs(best.jac).max() <= options["gtol"] or not best.nit:
                break
        return theta

    def gain(self, theta: Array, most: float) -> float:
        """Over the start, if no row may gain more than `most`."""
        with np.errstate(all="ignore"):
            gains = self._by_row(theta)[0] - self._by_row(0 * theta)[0]
        return float(np.minimum(self._weight * gains, most).sum() - theta @ theta / 2)

    def promise(self) -> float:
        """By how much one Newton step would beat the start on new rows: Rao's score test.

        It is cut by its standard error, that of a noncentral chi-squared.
        """
        whiten = self.whitening(zero := np.zeros(self.size))
        step = whiten @ self(zero)[1]
        # Akaike's correction, with the number of coefficients that the rows can settle.
        gain = step @ step / 2 - (settled := self.size - np.sum(whiten**2))
        return float(gain - np.sqrt(max(2 * gain + 1.5 * settled, 0)))


def _passed(curve: Curve, place: Array) -> Array:
    """Each piece's rise up to these places."""
    passed = place.astype(Float) - np.arange(len(curve.knots) - 1, dtype=Float)[:, None]
    np.maximum(passed[1:], 0, out=passed[1:])
    np.minimum(passed[:-1], 1, out=passed[:-1])
    return passed * np.diff(curve.scores).astype(Float)[:, None]


def _unrounded(transformation: Transformation, y: Array, mirrored: bool) -> Array:
    """The highest point on b's knots whose outcome is y, or on their mirror image."""
    if transformation.b is None:
        return y
    knots, outcomes = transformation.b.knots, transformation.outcomes
    if mirrored:
        knots, outcomes = -knots[::-1], -outcomes[::-1]
    return y + np.interp(y, outcomes, knots - outcomes)
