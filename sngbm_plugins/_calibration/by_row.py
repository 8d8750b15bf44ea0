"""Decide what each row needs beyond the shared shape, and fit that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, rel_entr

from .._arrays import Array, Raw, dot, take, thin
from .._distributions.location_scale import LogNormalPredictive
from .._distributions.warped_normal import WarpedNormal
from .blend import BlendCorrection, best_shares, blended
from .calibration import Calibration, works_on_logs
from .limits import Limits
from .point_masses import PointMasses
from .quantile_table import LEVELS, SCORES
from .row_shape import ErrorQuantiles, RankQuantiles
from .support import Support
from .unseen import Unseen

# The shared shape is tested, and a blend is fitted, on at most this many rows.
TRIAL_ROWS = 20_000
# The shared shape is tested on the counts between these quantiles, in these bands of mu and psi.
TESTED_LEVELS, TESTED_BANDS = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95], [0.05, 0.25, 0.5, 0.75, 0.95]
# It gives way if those counts cost this many nats a row, with at most this chance of an accident,
LEAST_MISFIT, FALSE_ALARM = 0.005, 1e-3
# or if it puts this share of the probability beyond the bounds.
LEAST_OUTSIDE = 0.005
# The rank booster needs this many rows.
RANK_ROWS = 200
# The ceiling on ln y lies at least this many typical sigmas above a row's mu, and ln 3 at least.
HEADROOM_SIGMAS, LEAST_HEADROOM = 4.0, 1.1
# It lies at the largest outcome of the rows with a psi as high or higher, taken at these shares of
# the rows, and at this many at least.
CEILING_BANDS, CEILING_ROWS = np.array([1, 0.3, 0.1, 0.03, 0.01]), 50
# It is needed if it cuts a deviation that exceeds every outcome by this factor, or the total of
# the means by this share.
CEILING_EFFECT, CEILING_SHARE = 2.0, 0.01


@dataclass
class RowFit:
    """Rows of the continuous part, whose y is on the scale of mu."""

    shared: Calibration
    unseen: Unseen
    # Each row's position among the point masses, or their count if it is at none.
    outcome: Array
    support: Support
    # From these rows' errors to the served model's.
    factor: float
    # The served mu knows more than these rows' did, so they do not show where it errs.
    folds_differ: bool

    def __post_init__(self) -> None:
        self._logs = works_on_logs(self.shared.family)
        if self.shared.shape is None:
            # The family's own shape, at the same knots as a row's.
            own = self.shared.family.distribution(dict.fromkeys(("mu", "psi", "zero"), np.zeros(1)))
            own_shape = getattr(own, "body", own).shape  # type: ignore[union-attr]
            self._base = replace(self.shared, shape=WarpedNormal(SCORES, own_shape.ppf(LEVELS)))
        else:
            self._base = self.shared
        self._params = self.shared.params(self.unseen.outputs, self.unseen.targets.offsets)
        self._offset = self.unseen.targets.offsets.get("mu", np.zeros(len(self.outcome)))
        self._body = np.flatnonzero(self.outcome == len(self.support.masses))

    @cached_property
    def _z(self) -> Array:
        error = self.unseen.targets.y - self._params["mu"]
        return self.factor * error * np.exp(-self._params["psi"])

    @cached_property
    def _worth(self) -> float:
        """The share of an independent row that a row is worth, given the groups."""
        weight, size = self.unseen.targets.weight, np.minimum(np.abs(self._z), 3)
        return self.unseen.independent_rows(size) * dot(weight, weight) / weight.sum() ** 2

    def _by_error(self) -> ErrorQuantiles:
        assert self._base.shape is not None
        rows = self._body
        weight, params = self.unseen.targets.weight[rows], take(self._params, rows)
        return ErrorQuantiles.fit(self._z[rows], weight, params, self._base.shape, self._worth)

    @cached_property
    def varies(self) -> bool:
        """Whether these rows show that one shape does not describe them all."""
        if not np.ptp(self.unseen.targets.y) and not len(self.support.masses):
            return False
        if len(self.support.masses) or self._needs_ceiling:
            return True
        assert self._base.shape is not None
        shape, weight, limits = self._base.shape, self.unseen.targets.weight, self._limits(False)
        rows = thin(np.arange(len(weight)), TRIAL_ROWS)
        params, bounds = take(self._params, rows), np.array([[limits.low], [limits.high]])
        below, within = shape.cdf((bounds - params["mu"]) * np.exp(-params["psi"]))
        if np.average(below + 1 - within, weights=weight[rows]) > LEAST_OUTSIDE:
            return True
        count = self._worth * weight.sum() ** 2 / dot(weight, weight)
        place, shares = (
            np.searchsorted(shape.ppf(TESTED_LEVELS), self._z),
            np.diff([0, *TESTED_LEVELS, 1]),
        )
        for name in ("mu", "psi"):
            band = np.searchsorted(np.quantile(params[name], TESTED_BANDS), self._params[name])
            cells = np.bincount(
                band * len(shares) + place, weight, (len(TESTED_BANDS) + 1) * len(shares)
            )
            found = cells.reshape(-1, len(shares)) / weight.sum()
            misfit = rel_entr(found, found.sum(axis=1, keepdims=True) * shares).sum()
            free = np.count_nonzero(found.sum(axis=1)) * len(TESTED_LEVELS)
            if (
                misfit - free / (2 * count) > LEAST_MISFIT
                and chdtrc(free, 2 * count * misfit) < FALSE_ALARM
            ):
                return True
        return False

    @cached_property
    def _needs_ceiling(self) -> bool:
        """Whether some rows owe much of their mean or deviation to outcomes beyond any seen."""
        if not self._logs:
            return False
        rows = np.argsort(self._params["psi"])[-200:]
        params, offset = take(self._params, rows), self._offset[rows]
        limited = self._limits(True).shape(self._base.z_quantiles(params, offset), params, offset)
        with np.errstate(over="ignore"):
            free, cut = (LogNormalPredictive(params, s) for s in (self._base.shape, limited))
            deviation, (y, weight) = free.std(), (self.unseen.targets.y, self.unseen.targets.weight)
            largest = np.exp((y - self._offset).max() + offset)
            if np.any(deviation > np.maximum(CEILING_EFFECT * cut.std(), largest)):
                return True
            return dot(weight[rows], free.mean() - cut.mean()) > CEILING_SHARE * dot(
                weight, np.exp(y)
            )

    def limited(self, keep_mean: bool, ceiling: bool) -> Calibration:
        """The shared shape, with limits only if they change some row."""
        assert self._base.shape is not None
        limits, ends = self._limits(ceiling), self._base.shape.warp(SCORES[[0, -1], None])
        low, high = self._params["mu"] + np.exp(self._params["psi"]) * ends
        is_crossed = low.min() < limits.low or high.max() > limits.high
        if not (self.support.is_given or is_crossed or (ceiling and self._needs_ceiling)):
            return self.shared
        # On logs the limits must be free to cut a tail, and the mean follows sigma anyway.
        return self._with(limits, keep_mean and not self._logs)

    def varying(self, rank: Array | None, keep_mean: bool) -> Calibration:
        """With a shape for each row, and the point masses. `rank` is the rank booster's output."""
        fitted = self._with(self._limits(True), keep_mean)
        params, weight = self._params, self.unseen.targets.weight
        if len(self._body):
            fitted = replace(fitted, by_error=self._by_error())
        if rank is not None and len(self._body) >= RANK_ROWS:
            fitted = self._blended(fitted, {**params, "rank": rank})
        if len(values := self.support.masses):
            # Even where the other outcomes do without the rank booster, the masses can use it.
            params = params if rank is None else {**params, "rank": rank}
            cells = self.shared.on_scale(self.support.cells)
            masses = PointMasses.fit(values, cells, self.outcome, weight, params)
            fitted = replace(fitted, masses=masses)
        return fitted

    def _blended(self, by_error: Calibration, params: Raw) -> Calibration:
        y, weight, offset = self.unseen.targets.y, self.unseen.targets.weight, self._offset
        free, rows = take({**params, "mu": params["mu"] - offset}, self._body), self._body
        by_rank = RankQuantiles.fit((y - offset)[rows], weight[rows], free, self._worth)
        rows = thin(rows, TRIAL_ROWS)
        params, both = take(params, rows), replace(by_error, by_rank=by_rank)
        quantiles, sigma = both.both_quantiles(params, offset[rows]), np.exp(params["psi"])
        z, weight = (y[rows] - params["mu"]) / sigma, weight[rows]
        if (shares := best_shares(*quantiles, z, weight * sigma)) is None:
            return by_error
        blend = blended(*quantiles, shares)
        correction = BlendCorrection.fit(blend, z, weight, params, self.factor, self._worth)
        return replace(both, rank_shares=shares, blend_correction=correction)

    def _with(self, limits: Limits, keep_mean: bool) -> Calibration:
        if keep_mean:
            ends = (
                self._mean_at(limits.low, limits.margin),
                self._mean_at(limits.high, -limits.margin),
            )
            limits = replace(limits, mean_range=(min(ends), max(ends)))
        bounds = (self.support.low, self.support.high) if self.support.is_given else None
        return replace(self._base, limits=limits, bounds=bounds)

    def _limits(self, ceiling: bool) -> Limits:
        low, high = self.shared.on_scale(np.array([self.support.low, self.support.high])).tolist()
        narrow, typical = np.exp(np.quantile(self._params["psi"], [0.05, 0.5])).tolist()
        y = self.unseen.targets.y[self._body]
        inside = np.minimum(y - low, high - y)
        inside = inside[(inside > 0) & (inside < np.inf)]
        # The margin holds few real outcomes, so that squeezing it does little harm.
        margin = min(
            narrow / 10, float(np.quantile(inside, 0.01)) if len(inside) else (high - low) / 10
        )
        limits = Limits(low, high, self.support.is_given, margin)
        if not (self._logs and ceiling):
            return limits
        order = np.argsort(-self._params["psi"])
        last = (
            np.clip(CEILING_BANDS * len(order), min(CEILING_ROWS, len(order)), None).astype(int) - 1
        )
        tops = np.maximum.accumulate((self.unseen.targets.y - self._offset)[order])[last]
        headroom = max(HEADROOM_SIGMAS * typical, LEAST_HEADROOM)
        return replace(
            limits, top=np.array([self._params["psi"][order][last], tops]), headroom=headroom
        )

    def _mean_at(self, bound: float, margin: float) -> float:
        """The mean for a row whose mu reaches a bound: what such rows really had."""
        side, targets = np.sign(margin), self.unseen.targets
        beyond = side * (self._params["mu"] - bound - margin) <= 0
        if self.folds_differ or not beyond.any():
            return bound + margin
        actual = np.average(targets.y[beyond], weights=targets.weight[beyond])
        return float(bound + side * max(side * (actual - bound), abs(margin)))
