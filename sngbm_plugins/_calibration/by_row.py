"""Decide what each row needs beyond the shared shape, and fit that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._arrays import Array, Raw, dot, take, thin
from .._distributions.location_scale import LogNormalPredictive
from .._distributions.warped_normal import WarpedNormal
from .calibration import Calibration, works_on_logs
from .limits import KNOTS, Limits
from .point_masses import PointMasses
from .quantile_table import LEVELS, SCORES
from .row_shape import ErrorQuantiles, RankQuantiles
from .support import Support
from .unseen import Unseen

# Shapes are compared by the pinball loss at these of `LEVELS`, from 4% to 96%, on this many rows.
TRIED, TRIAL_ROWS = slice(6, 19, 2), 20_000
# A shape that varies must lower it by this share, and by this many standard errors.
LEAST_GAIN, LEAST_EVIDENCE = 0.004, 2.0
# The rank booster must lower it by this share to be kept, and needs this many rows.
LEAST_RANK_GAIN, RANK_ROWS = 0.002, 200
# The ceiling on ln y lies at least this many typical sigmas above a row's mu, and ln 3 at least.
HEADROOM_SIGMAS, LEAST_HEADROOM = 4.0, 1.1
# The ceiling is needed if it would cut some row's deviation by this factor.
CEILING_EFFECT = 2.0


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

    def _by_error(self, rows: Array) -> ErrorQuantiles:
        assert self._base.shape is not None
        weight, params = self.unseen.targets.weight[rows], take(self._params, rows)
        return ErrorQuantiles.fit(self._z[rows], weight, params, self._base.shape, self._worth)

    @cached_property
    def varies(self) -> bool:
        """Whether a table, fitted on half of the rows, beats the shared shape on the other half."""
        if len(self.support.masses):
            return True
        rows = thin(self._body, TRIAL_ROWS)
        labels = rows if self.unseen.groups is None else self.unseen.groups[rows]
        second = np.random.default_rng(0).permutation(labels.max(initial=0) + 1)[labels] % 2 == 1
        if min(second.sum(), (~second).sum()) < RANK_ROWS / 4:
            return False
        assert self._base.shape is not None
        shared = _pinball(self._z[rows], self._base.shape.warp(SCORES)[None])
        gains = shared.copy()
        for half in (second, ~second):
            z = self._by_error(rows[~half])(take(self._params, rows[half]), self._base.shape)
            gains[half] -= _pinball(self._z[rows[half]], z)
        trial = self.unseen.take(rows)
        weight = trial.targets.weight / trial.targets.weight.sum()
        gain = dot(weight, gains)
        error = trial.standard_error(weight * (gains - gain))
        return gain > max(LEAST_GAIN * dot(weight, shared), LEAST_EVIDENCE * error)

    def limited(self, keep_mean: bool, ceiling: bool) -> Calibration:
        """The shared shape, with limits only if they change some row."""
        limits = self._limits(ceiling)
        rows = np.unique(
            [f(self._params[n]) for f in (np.argmin, np.argmax) for n in ("mu", "psi")]
        )
        rows = np.union1d(rows, thin(np.arange(len(self.outcome)), 2_000))
        params = take(self._params, rows)
        assert self._base.shape is not None
        ends = self._params["mu"] + np.exp(self._params["psi"]) * self._base.shape.warp(
            KNOTS[[1, -2], None]
        )
        needed = self.support.is_given or ends[0].min() < limits.low or ends[1].max() > limits.high
        if limits.top is not None and not needed:
            z = self._base.z_quantiles(params, self._offset[rows])
            shapes = self._base.shape, limits.shape(z, params, self._offset[rows])
            with np.errstate(over="ignore"):
                free, cut = (LogNormalPredictive(params, shape).std() for shape in shapes)
            needed = bool(np.any(free > CEILING_EFFECT * cut))
        if not needed:
            return self.shared
        if keep_mean and not self._logs and np.isfinite([limits.low, limits.high]).any():
            ranged = (
                self._mean_at(limits.low, limits.margin),
                self._mean_at(limits.high, -limits.margin),
            )
            limits = replace(limits, mean_range=(min(ranged), max(ranged)))
        return self._with(limits)

    def varying(self, rank: Array | None) -> Calibration:
        """With a shape for each row, and the point masses. `rank` is the rank booster's output."""
        fitted, params, weight = (
            self._with(self._limits(True)),
            self._params,
            self.unseen.targets.weight,
        )
        if len(self._body):
            fitted = replace(fitted, by_error=self._by_error(self._body))
        if rank is not None and len(self._body) >= RANK_ROWS:
            fitted = self._blended(fitted, {**params, "rank": rank})
        if len(values := self.support.masses):
            # Even where the other outcomes do without the rank booster, the masses can use it.
            params = params if rank is None else {**params, "rank": rank}
            cells = self._on_scale(self.support.cells)
            masses = PointMasses.fit(values, cells, self.outcome, weight, params)
            fitted = replace(fitted, masses=masses)
        return fitted

    def _blended(self, by_error: Calibration, params: Raw) -> Calibration:
        y, weight, offset = self.unseen.targets.y, self.unseen.targets.weight, self._offset
        free, rows = take({**params, "mu": params["mu"] - offset}, self._body), self._body
        by_rank = RankQuantiles.fit((y - offset)[rows], weight[rows], free, self._worth)
        rows = thin(rows, TRIAL_ROWS)
        params, both = take(params, rows), replace(by_error, by_rank=by_rank, rank_share=1.0)
        mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
        first, second = (mu + sigma * c.z_quantiles(params, offset[rows]) for c in (by_error, both))
        low, high = self._on_scale(np.array([self.support.low, self.support.high]))
        shares = np.linspace(0, 1, 5)
        losses = [
            dot(weight[rows], _pinball(y[rows], np.clip(first + s * (second - first), low, high)))
            for s in shares
        ]
        if min(losses) > (1 - LEAST_RANK_GAIN) * losses[0]:
            return by_error
        return replace(both, rank_share=float(shares[np.argmin(losses)]))

    def _with(self, limits: Limits) -> Calibration:
        bounds = (self.support.low, self.support.high) if self.support.is_given else None
        return replace(self._base, limits=limits, bounds=bounds)

    def _on_scale(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0)) if self._logs else y

    def _limits(self, ceiling: bool) -> Limits:
        low, high = self._on_scale(np.array([self.support.low, self.support.high])).tolist()
        narrow, typical = np.exp(np.quantile(self._params["psi"], [0.05, 0.5])).tolist()
        limits = Limits(low, high, self.support.is_given, min(narrow, high - low) / 10)
        if not (self._logs and ceiling):
            return limits
        top = float((self.unseen.targets.y - self._offset).max())
        return replace(limits, top=top, headroom=max(HEADROOM_SIGMAS * typical, LEAST_HEADROOM))

    def _mean_at(self, bound: float, margin: float) -> float:
        """The mean for a row whose mu reaches a bound: what such rows really had."""
        side, targets = np.sign(margin), self.unseen.targets
        beyond = side * (self._params["mu"] - bound - margin) <= 0
        if not beyond.any():
            return bound + margin
        actual = np.average(targets.y[beyond], weights=targets.weight[beyond])
        return float(bound + side * max(side * (actual - bound), abs(margin)))


def _pinball(y: Array, quantiles: Array) -> Array:
    error = y[:, None] - quantiles[:, TRIED]
    return (error * (LEVELS[TRIED] - (error < 0))).mean(axis=1)
