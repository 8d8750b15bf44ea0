"""Keep each row's quantiles within the bounds, and its tail within what the data supports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Raw
from .._distributions.warped_normal import WarpedNormal
from .quantile_table import MIDDLE, SCORES, STEP

# Two more knots on each side shape the sliver that lies beyond the bounds. Its far end is this
# many times as wide as its near end, so that a real surprise has a bearable NLL.
KNOTS, FAR_WIDTH = np.r_[SCORES[0] - [2, 1], SCORES, SCORES[-1] + [1, 2]], 10.0
# In ln y: what passes the ceiling by d is put at SOFTNESS * log(1 + d / SOFTNESS) above it, and
# the last sliver rises no faster than TAIL_SLOPE, which adds little to a mean or a deviation.
SOFTNESS, TAIL_SLOPE = 0.25, 0.7
# The least slope between a row's quantiles, over its spread. Ties would earn infinite density.
LEAST_SLOPE = 1e-9
# The least spread of a sliver, in sigmas.
LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Limits:
    """On the scale of mu."""

    low: float
    high: float
    is_given: bool
    # What lies beyond a bound, or within this margin of it, is squeezed into the margin.
    margin: float
    # For ln y, a row's ceiling is the higher of its mu plus `headroom`, and its offset plus the
    # curve through `top`, whose first row is psi and whose second is the largest outcome there.
    top: Array | None = None
    headroom: float = 0.0
    # If set, a row's mean (of ln y, on logs) stays mu, clipped to this range.
    mean_range: tuple[float, float] | None = None

    @property
    def far_widths(self) -> tuple[float, float]:
        """Below and above. A given bound, and the exponential of ln y, allow no wide far end."""
        far = 1.0 if self.is_given else FAR_WIDTH
        return far, far if self.top is None else 1.0

    def shape(self, z: Array, params: Raw, offset: Any) -> WarpedNormal:
        """Each row's shape, from its quantiles of z = (y - mu) / sigma at `SCORES`."""
        mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
        # In units of sigma, as are the bounds below: near a large mu, y itself is too coarse.
        spread = np.maximum(
            (z[:, [MIDDLE + 3]] - z[:, [MIDDLE - 3]]) / (2 * SCORES[MIDDLE + 3]), LEAST_SPREAD
        )
        if self.top is not None:
            top = np.interp(params["psi"], *self.top)
            ceiling = np.maximum(top + offset - params["mu"], self.headroom)[:, None] / sigma
            excess = np.maximum(z - ceiling, 0)
            z = z - excess + SOFTNESS / sigma * np.log1p(excess * sigma / SOFTNESS)
        if self.mean_range is not None:
            z = z + (np.clip(mu, *self.mean_range) - mu) / sigma
        low, high = (self.low - mu) / sigma, (self.high - mu) / sigma
        rise = LEAST_SLOPE * (spread + np.abs(z[:, [MIDDLE]]) / 1e3)
        if np.isfinite(self.low):
            z = _above(z, low - rise * SCORES[0], self.margin / sigma)
        if np.isfinite(self.high):
            z = -_above(-z, rise * SCORES[-1] - high, self.margin / sigma)
        z = z + rise * SCORES
        down, up = (np.maximum(np.diff(z[:, ends]) / STEP, spread) for ends in ([0, 1], [-2, -1]))
        if self.top is not None:
            up = np.minimum(up, TAIL_SLOPE / sigma)
        if self.is_given:
            down = np.minimum(down, np.maximum(z[:, :1] - low, np.diff(z[:, :2])) / 10)
            up = np.minimum(up, np.maximum(high - z[:, -1:], np.diff(z[:, -2:])) / 10)
        far_down, far_up = self.far_widths
        lowest, highest = z[:, :1] - down, z[:, -1:] + up
        return WarpedNormal(
            KNOTS, np.c_[lowest - far_down * down, lowest, z, highest, highest + far_up * up]
        )


def _above(z: Array, bound: Array, margin: Array) -> Array:
    """A smooth rising map that is the identity from `bound + margin` up, and stays over `bound`."""
    short = np.maximum(bound + margin - z, 0)
    return np.where(short > 0, bound + margin**2 / (margin + short), z)
