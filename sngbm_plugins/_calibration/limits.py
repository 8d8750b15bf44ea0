"""Keep each row's quantiles within the bounds, and its tail within what the data supports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Raw
from .._distributions.warped_normal import WarpedNormal
from .quantile_table import MIDDLE, SCORES

# One more knot on each side sets the slope of the sliver that lies beyond the bounds.
KNOTS = np.r_[SCORES[0] - 1, SCORES, SCORES[-1] + 1]
# In ln y: what passes the ceiling by d is put at SOFTNESS * log(1 + d / SOFTNESS) above it, and
# the last sliver rises no faster than TAIL_SLOPE, which adds little to a mean or a deviation.
SOFTNESS, TAIL_SLOPE = 0.25, 0.7
# The least slope between a row's quantiles, over its spread. Ties would earn infinite density.
LEAST_SLOPE = 1e-9


@dataclass(frozen=True)
class Limits:
    """On the scale of mu."""

    low: float
    high: float
    is_given: bool
    # What lies beyond a bound, or within this margin of it, is squeezed into the margin.
    margin: float
    # For ln y, a row's ceiling is the higher of `top` plus its offset and its mu plus `headroom`.
    top: float | None = None
    headroom: float = 0.0
    # If set, a row's mean stays mu, clipped to this range.
    mean_range: tuple[float, float] | None = None

    def shape(self, z: Array, params: Raw, offset: Any) -> WarpedNormal:
        """Each row's shape, from its quantiles of z = (y - mu) / sigma at `SCORES`."""
        mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
        # In units of sigma, as are the bounds below: near a large mu, y itself is too coarse.
        spread = np.maximum(
            (z[:, [MIDDLE + 3]] - z[:, [MIDDLE - 3]]) / (2 * SCORES[MIDDLE + 3]), 1e-3
        )
        if self.top is not None:
            ceiling = np.maximum(self.top + offset - params["mu"], self.headroom)[:, None] / sigma
            excess = np.maximum(z - ceiling, 0)
            z = z - excess + SOFTNESS / sigma * np.log1p(excess * sigma / SOFTNESS)
        low, high = (self.low - mu) / sigma, (self.high - mu) / sigma
        if np.isfinite(self.low):
            z = _above(z, low, self.margin / sigma)
        if np.isfinite(self.high):
            z = -_above(-z, -high, self.margin / sigma)
        z = z + LEAST_SLOPE * (spread + np.abs(z[:, [MIDDLE]]) / 1e3) * SCORES
        down, up = (np.maximum(np.diff(z[:, ends]) / 0.3, spread) for ends in ([0, 1], [-2, -1]))
        if self.top is not None:
            up = np.minimum(up, TAIL_SLOPE / sigma)
        if self.is_given:
            down = np.minimum(down, np.maximum(z[:, :1] - low, np.diff(z[:, :2])) / 10)
            up = np.minimum(up, np.maximum(high - z[:, -1:], np.diff(z[:, -2:])) / 10)
        shape = WarpedNormal(KNOTS, np.c_[z[:, :1] - down, z, z[:, -1:] + up])
        if self.mean_range is None:
            return shape
        # Scaling towards a bound moves the mean, and keeps every quantile inside.
        mean, wanted = shape.mean()[:, None], (np.clip(mu, *self.mean_range) - mu) / sigma
        anchor = np.where(np.isfinite(low) & ((mean > wanted) | np.isinf(high)), low, high)
        factor = np.maximum((wanted - anchor) / (mean - anchor), 1e-3)
        return WarpedNormal(KNOTS, wanted + factor * (shape.values - mean))


def _above(z: Array, bound: Array, margin: Array) -> Array:
    """A smooth rising map that is the identity from `bound + margin` up, and stays over `bound`."""
    short = np.maximum(bound + margin - z, 0)
    return np.where(short > 0, bound + margin**2 / (margin + short), z)
