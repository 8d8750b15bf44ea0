"""What the targets alone say: their bounds, and the values that many rows share."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array
from .._collective import Collective
from .._data.targets import Targets
from .._distributions.location_scale import Point
from .._distributions.warped_normal import WarpedNormal
from .unseen import CALIBRATION_ROWS

# A value is a point mass if this share of the rows have it, and this many. The smallest and the
# largest need only the second pair: rows on a bound would otherwise fall outside every interval.
MASS, CAP = (0.03, 8), (0.005, 5)
# Fewer rows than this can all have one sign by chance, and their median is mostly noise.
FEW_ROWS = 30
# A target of 0 or more is a share, or a percentage, if its largest value lies in this range.
SHARES = {1.0: 0.75, 100.0: 90.0}
# Beyond a learnt bound lies at most the tail past this normal score, 0.016%, so that one surprise
# does not make a likelihood infinite.
TAIL_SCORE = 3.6


@dataclass(frozen=True)
class Support:
    """On the scale of mu."""

    low: float = -np.inf
    high: float = np.inf
    masses: tuple[float, ...] = ()
    # The masses and the finite bounds, each with its value in the units of y.
    points: tuple[Point, ...] = ()
    # The width of the tail beyond a bound, which is 0 if the user has set the bounds.
    tail_width: float = 0.0
    # A learnt bound or point mass moves by as much as an offset lies outside this range.
    offset_range: tuple[float, float] = (-np.inf, np.inf)
    tail_score: float = TAIL_SCORE

    @property
    def is_bounded(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    @property
    def is_zero_or_more(self) -> bool:
        """Whether its only bound and its only point mass are both 0."""
        return (self.low, self.high, self.masses) == (0, np.inf, (0,))

    @property
    def given(self) -> tuple[float, float] | None:
        """The bounds, if the user has set them."""
        return (self.low, self.high) if self.is_bounded and not self.tail_width else None

    def confine(self, shapes: WarpedNormal, offset: Array) -> WarpedNormal:
        """Put what each row has beyond a bound on that bound."""
        excess = (offset - np.clip(offset, *self.offset_range)) * (self.tail_width > 0)
        if self.low > -np.inf:
            shapes = self._above(shapes, self.low + np.minimum(excess, 0))
        if self.high < np.inf:
            shapes = _mirrored(self._above(_mirrored(shapes), -self.high - np.maximum(excess, 0)))
        return shapes

    def _above(self, shapes: WarpedNormal, bound: Array) -> WarpedNormal:
        score, bound = shapes.normal_score(bound)[:, None], bound[:, None]
        # Always less likely than the other side of the bound, or a mean could lie beyond it.
        tail = -np.maximum(abs(score) + 1, self.tail_score)
        scores = [tail - 1, tail, score, np.maximum(shapes.knots, score)]
        values = [bound - self.tail_width, bound, bound, np.maximum(shapes.values, bound)]
        return WarpedNormal.through(*(np.concatenate(v, axis=-1) for v in (scores, values)))


def _mirrored(shapes: WarpedNormal) -> WarpedNormal:
    return WarpedNormal.through(-shapes.knots[..., ::-1], -shapes.values[..., ::-1])


def check_bounds(bounds: Any) -> tuple[float, float] | None:
    """The pair that the user has set, if any, with infinities for open ends."""
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return None
    is_pair = isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2
    if is_pair and all(end is None or isinstance(end, numbers.Real) for end in bounds):
        low, high = bounds
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        if low < high:
            return low, high
    raise ValueError(
        f"bounds must be 'auto', None, or a rising pair such as (0, None): {bounds!r}."
    )


def learn_support(
    targets: Targets, bounds: Any, mode: str | None, logs: bool, workers: Collective
) -> Support:
    """Under one shape nothing is learnt, and there are only the user's bounds."""
    counted, given = targets.weight > 0, check_bounds(bounds)
    outside = given and workers.count(counted & ((targets.y < given[0]) | (targets.y > given[1])))
    if outside:
        raise ValueError(f"y lies outside bounds={given} in {outside} row(s).")
    # On logs, a zero is the business of the family's own booster.
    counted = counted & (targets.y > 0) if logs else counted
    least, most = targets.label_bounds()
    exact = workers.gather(targets.y[workers.sample(counted & (least == most), CALIBRATION_ROWS)])
    values, counts = np.unique(exact, return_counts=True)
    masses, ends = np.empty(0), given or (-np.inf, np.inf)
    if mode not in ("shape", "scale") and len(values) > 1:
        enough = np.full(len(values), max(MASS[0] * len(exact), MASS[1]))
        enough[[0, -1]] = max(CAP[0] * len(exact), CAP[1])
        masses = values[counts >= enough]
        if not given and bounds is not None and len(exact) >= FEW_ROWS:
            ends = _bounds(*_range(least, most, counted, workers), masses)
    spread = float(np.std(np.log(exact) if logs else exact)) if len(exact) else 0.0
    points = points_at(np.union1d(masses, ends), logs, spread)
    low, high, *on_scale = (_on_scale(y, logs) for y in (*ends, *masses))
    offset = np.broadcast_to(targets.offsets.get("mu", 0.0), len(counted))
    first, last = _range(offset, offset, counted, workers)
    # With a margin, since some ordinary new rows lie a little outside any sample.
    offsets = first - (last - first) / 20, last + (last - first) / 20
    return Support(low, high, tuple(on_scale), points, 0.0 if given else spread, offsets)


def _on_scale(y: float, logs: bool) -> float:
    return float(y if not logs else np.log(y) if y > 0 else -np.inf)


def points_at(values: Any, logs: bool, spread: float) -> tuple[Point, ...]:
    """They match at float32's precision, since a native matrix holds its labels so."""
    return tuple(
        Point(float(y), _on_scale(y, logs), min(2.0**-23 * (1 if logs else abs(y)), spread / 1e4))
        for y in values
        if np.isfinite(_on_scale(y, logs))
    )


def _range(least: Array, most: Array, rows: Array, workers: Collective) -> tuple[float, float]:
    own = [least.min(initial=1e308, where=rows), most.max(initial=-1e308, where=rows)]
    extremes = workers.gather(np.array([own]))
    return float(extremes[:, 0].min()), float(extremes[:, 1].max())


def _bounds(least: float, most: float, masses: Array) -> tuple[float, float]:
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    for whole, start in SHARES.items():
        high = whole if least >= 0 and start <= most <= whole else high
    return least if least in masses else low, most if most in masses else high
