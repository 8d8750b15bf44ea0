"""Decide what each row needs beyond the shared shape, and fit that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, rel_entr

from .._arrays import Array, Raw, dot, take, thin
from .._distributions.warped_normal import WarpedNormal
from .blend import BlendCorrection, best_shares, blended
from .calibration import Calibration
from .fit_limits import LimitsFit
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
# A table is refitted this often around a mean that is kept.
KEPT_MEAN_PASSES = 2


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
    folds_differ: bool

    def __post_init__(self) -> None:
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
        self._limits = LimitsFit(
            self._base, self.unseen, self._body, self.support, self.folds_differ
        )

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
        if len(self.support.masses) or self._limits.needs_ceiling:
            return True
        assert self._base.shape is not None
        shape, weight, limits = (
            self._base.shape,
            self.unseen.targets.weight,
            self._limits.limits(False),
        )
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

    def limited(self, keep_mean: bool, ceiling: bool) -> Calibration:
        """The shared shape, with limits only if they change some row."""
        return self._limits.for_one_shape(keep_mean, ceiling) or self.shared

    def varying(self, rank: Array | None, keep_mean: bool) -> Calibration:
        """With a shape for each row, and the point masses. `rank` is the rank booster's output."""
        fitted = self._limits.applied(self._limits.limits(True), keep_mean)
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

    def around_kept_mean(self, fitted: Calibration) -> Calibration:
        """The table fits these rows, but keeping the mean moves them off it. So refit it."""
        if (by_error := fitted.by_error) is None:
            return fitted
        unseen = self.unseen.take(thin(self._body, TRIAL_ROWS))
        targets, params = unseen.targets, fitted.params(unseen.outputs, unseen.targets.offsets)
        z = (targets.y - params["mu"]) * np.exp(-params["psi"])
        for _ in range(KEPT_MEAN_PASSES):
            scores = self.factor * fitted.row_shapes(params, targets.offsets)[0].normal_score(z)
            table = by_error.table.refitted(scores, targets.weight, self._worth)
            fitted = replace(fitted, by_error=(by_error := replace(by_error, table=table)))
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
