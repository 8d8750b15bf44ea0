"""Fit the limits: how rows meet the bounds, and where the tail of ln y ends."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._arrays import Array, dot, take
from .._distributions.location_scale import LogNormalPredictive
from .calibration import Calibration, works_on_logs
from .limits import Limits
from .quantile_table import SCORES
from .support import Support
from .unseen import Unseen

# Where the served mu knows more, a mean at a bound stays within this many narrow sigmas of it.
KNOWN_DEPTH = 0.1
# In typical sigmas: how far under a floor its probability is kept.
FLOOR_DEPTH = 1e-5
# The ceiling on ln y lies at least this many typical sigmas above a row's mu, and ln 3 at least.
HEADROOM_SIGMAS, LEAST_HEADROOM = 4.0, 1.1
# It lies at the largest outcome of the rows with a psi as high or higher, taken at these shares of
# the rows, and at this many at least.
CEILING_BANDS, CEILING_ROWS = np.array([1, 0.3, 0.1, 0.03, 0.01]), 50
# It is needed if it cuts a deviation that exceeds every outcome by this factor, or the total of
# the means by this share.
CEILING_EFFECT, CEILING_SHARE = 2.0, 0.01


@dataclass
class LimitsFit:
    """`base` has a shape, and y is on the scale of mu. The `body` rows are at no point mass."""

    base: Calibration
    unseen: Unseen
    body: Array
    support: Support
    # The served mu knows more than these rows' did, so they do not show where it errs.
    folds_differ: bool

    def __post_init__(self) -> None:
        self._logs, offsets = works_on_logs(self.base.family), self.unseen.targets.offsets
        self._params = self.base.params(self.unseen.outputs, offsets)
        self._offset = offsets.get("mu", np.zeros(len(self.unseen.targets)))
        self._narrow, self._typical = np.exp(np.quantile(self._params["psi"], [0.05, 0.5])).tolist()

    def limits(self, ceiling: bool) -> Limits:
        low, high = self.base.on_scale(np.array([self.support.low, self.support.high])).tolist()
        y = self.unseen.targets.y[self.body]
        inside = np.minimum(y - low, high - y)
        inside = inside[(inside > 0) & (inside < np.inf)]
        # The margin holds few real outcomes, so that squeezing it does little harm.
        margin = float(np.quantile(inside, 0.01)) if len(inside) else (high - low) / 10
        limits = Limits(low, high, self.support.is_given, min(self._narrow / 10, margin))
        if not (self._logs and ceiling):
            return limits
        order = np.argsort(-self._params["psi"])
        counts = np.maximum(CEILING_BANDS * len(order), min(CEILING_ROWS, len(order)))
        last = counts.astype(int) - 1
        tops = np.maximum.accumulate((self.unseen.targets.y - self._offset)[order])[last]
        top = np.array([self._params["psi"][order][last], tops])
        return replace(
            limits, top=top, headroom=max(HEADROOM_SIGMAS * self._typical, LEAST_HEADROOM)
        )

    @cached_property
    def needs_ceiling(self) -> bool:
        """Whether some rows owe much of their mean or deviation to outcomes beyond any seen."""
        if not self._logs:
            return False
        y, weight = self.unseen.targets.y, self.unseen.targets.weight
        rows = np.argsort(self._params["psi"])[-200:]
        params, offset = take(self._params, rows), self._offset[rows]
        limited = self.limits(True).shape(self.base.z_quantiles(params, offset), params, offset)
        with np.errstate(over="ignore"):
            free, cut = (LogNormalPredictive(params, s) for s in (self.base.shape, limited))
            largest = np.exp((y - self._offset).max() + offset)
            if np.any(free.std() > np.maximum(CEILING_EFFECT * cut.std(), largest)):
                return True
            excess = dot(weight[rows], free.mean() - cut.mean())
            return excess > CEILING_SHARE * dot(weight, np.exp(y))

    def applied(self, limits: Limits, keep_mean: bool) -> Calibration:
        if keep_mean:
            ends = (
                self._mean_at(limits.low, limits.margin),
                self._mean_at(limits.high, -limits.margin),
            )
            limits = replace(limits, mean_range=(min(ends), max(ends)))
        bounds = (self.support.low, self.support.high) if self.support.is_given else None
        return replace(self.base, limits=limits, bounds=bounds)

    def for_one_shape(self, keep_mean: bool, ceiling: bool) -> Calibration | None:
        """The shared shape within limits, or None if they would change no row."""
        assert self.base.shape is not None
        support, limits = self.support, self.limits(ceiling)
        if support.high in support.masses and not support.is_given:
            # One shape cannot pile up at a cap, and squeezed under it would miss every row there.
            limits = replace(limits, high=np.inf)
        ends = self.base.shape.warp(SCORES[[0, -1], None])
        low, high = self._params["mu"] + np.exp(self._params["psi"]) * ends
        is_crossed = low.min() < limits.low or high.max() > limits.high
        if not (support.is_given or is_crossed or (ceiling and self.needs_ceiling)):
            return None
        # On logs the limits must be free to cut a tail, and the mean follows sigma anyway.
        fitted = self.applied(limits, keep_mean and not self._logs)
        if support.low not in support.masses:
            return fitted
        assert fitted.limits is not None
        depth = FLOOR_DEPTH * self._typical
        under = replace(fitted.limits, low=limits.low - depth, margin=depth / 10)
        return replace(fitted, limits=under, floor=support.low)

    def _mean_at(self, bound: float, margin: float) -> float:
        """The mean for rows whose mu reaches a bound: what they and the next rows really had."""
        side, targets = np.sign(margin), self.unseen.targets
        distance = side * (self._params["mu"] - bound)
        beyond = np.count_nonzero(distance <= abs(margin))
        if not beyond:
            return bound + margin
        order = np.argsort(distance)
        weight = targets.weight[order]
        actual = np.cumsum(weight * side * (targets.y[order] - bound)) / np.cumsum(weight)
        # Rows join until their mean is no further in than the next row's mu.
        is_last = actual <= np.r_[distance[order][1:], np.inf]
        inside = actual[beyond - 1 + np.argmax(is_last[beyond - 1 :])]
        if self.folds_differ:
            inside = min(inside, KNOWN_DEPTH * self._narrow)
        return float(bound + side * max(inside, abs(margin)))
