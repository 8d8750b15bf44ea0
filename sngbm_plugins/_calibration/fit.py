"""Fit a calibration: the level, then what all rows share, then what each row needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from .._arrays import Array, Raw, thin
from .._collective import ALONE
from .._data.targets import Targets
from .._losses import make_loss
from .._losses.location_scale import CensoredLoss
from ..families import Family, Normal
from .by_row import RANK_ROWS, RowFit
from .calibration import Calibration, has_error_shape, works_on_logs
from .corrections import shifted
from .level import drift, fit_level, knows_groups, served_shift
from .shape import with_far_tails
from .shared import fit_shared
from .support import Support
from .total import shifted_to_total, skewed_to_total
from .unseen import CALIBRATION_ROWS, Unseen

# From this rank correlation between mu and y, a quick rank booster adds next to nothing.
CLOSE_ORDER, ORDER_ROWS = 0.85, 5_000


@dataclass(frozen=True)
class Request:
    family: Family
    # "auto", "shape" or "scale".
    mode: str
    support: Support
    # The parameters whose boosters have monotone constraints.
    monotone: frozenset[str] = frozenset()


class CalibrationFit:
    """Fitted in two steps, so that the caller can train a rank booster where one may help."""

    def __init__(self, request: Request, unseen: Unseen) -> None:
        family, self._y = request.family, unseen.targets.y
        self._loss, targets = make_loss(family, unseen.targets, ALONE, robust=True)
        loss, first = self._loss, family.parameters[0]
        unseen = replace(unseen, targets=targets)
        error = self._error(unseen)
        keep_level = knows_groups(unseen, first, error, plain_mean=isinstance(family, Normal))
        if loss.least_squares and (reversal := drift(unseen, error)) is not None:
            second = None if unseen.second_output is None else unseen.second_output + reversal
            outputs = {**unseen.outputs, first: unseen.outputs[first] + reversal}
            unseen, keep_level = replace(unseen, outputs=outputs, second_output=second), True
        level = Calibration(family) if keep_level else fit_level(loss, unseen)
        self._bends = request.mode != "scale"
        self._shared, factor = fit_shared(loss, unseen, level, self._bends)
        self._unseen = unseen
        # The stand-ins differ from the served model by more than their number of rows.
        self.folds_differ = keep_level
        self._automatic = request.mode == "auto" and not isinstance(loss, CensoredLoss)
        # A shape that varies by row can keep a mean monotone, but not a quantile or a mean of logs.
        holds_quantiles = request.monotone - (set() if works_on_logs(family) else {first})
        self._rigid = bool(holds_quantiles) or not self._automatic
        self._keeps_mean = keep_level or bool(request.monotone) or not self._automatic
        self._rows, self._informative = None, loss.informative(first, targets.y)
        if has_error_shape(family) and self._informative.any():
            self._rows = self._row_fit(request.support, factor)

    def _error(self, unseen: Unseen) -> Array:
        """The first parameter's natural gradient, reversed: y - mu, under least squares."""
        loss, first, y = self._loss, self._loss.parameters[0], unseen.targets.y
        raw = Calibration(loss.family).params(unseen.outputs, unseen.targets.offsets)
        gradient, hessian = loss.tree_targets(first, raw, y)
        return -gradient / (1 if hessian is None else hessian) * loss.informative(first, y)

    def _row_fit(self, support: Support, factor: float) -> RowFit:
        unseen, y = self._unseen.take(self._informative), self._y[self._informative]
        if isinstance(self._loss, CensoredLoss):
            unseen = replace(unseen, targets=replace(unseen.targets, y=unseen.targets.y[:, 0]))
        # The zero-inflated family has a booster for zero.
        kept = support.masses > (0 if "zero" in self._loss.parameters else -np.inf)
        support = replace(support, masses=support.masses[kept], cells=support.cells[kept])
        outcome = np.where(
            np.isin(y, support.masses), np.searchsorted(support.masses, y), kept.sum()
        )
        return RowFit(self._shared, unseen, outcome, support, factor, self.folds_differ)

    @property
    def _varies(self) -> bool:
        return self._rows is not None and not self._rigid and self._rows.varies

    def wants_rank(self, thorough: bool) -> bool:
        """Whether a rank booster may pay, if it is a `thorough` one or else a quick one."""
        # Ranks know nothing of an offset for psi, and would move the mean.
        suits = not self._keeps_mean and "psi" not in self._unseen.targets.offsets
        if not (suits and self._informative.sum() >= RANK_ROWS and self._varies):
            return False
        if thorough:
            return True
        rows = thin(np.flatnonzero(self._informative), ORDER_ROWS)
        moments = np.cov(stats.rankdata([self._unseen.outputs["mu"][rows], self._y[rows]], axis=1))
        return moments[0, 1] <= CLOSE_ORDER * np.sqrt(moments[0, 0] * moments[1, 1])

    def finish(self, rank: Array | None = None) -> Calibration:
        """`rank` is a booster's output for the normal score of y, on the same unseen rows."""
        if self._rows is None:
            return self._with_right_level(self._shared)
        if not self._varies:
            fitted = self._rows.limited(self._keeps_mean, ceiling=self._automatic)
            if self._bends and fitted.shape is not None and fitted.limits is None:
                shape = with_far_tails(fitted.shape, upper=not works_on_logs(fitted.family))
                fitted = replace(fitted, shape=shape)
            return self._with_right_level(fitted)
        own_rank = None if rank is None else rank[self._informative]
        fitted = self._rows.varying(own_rank, self._keeps_mean)
        if self._keeps_mean:
            fitted = self._with_right_level(fitted)
            # On logs, a wider table would raise the mean of y.
            return fitted if works_on_logs(fitted.family) else self._rows.around_kept_mean(fitted)
        # The tables have set the mean, so only they can correct it.
        outputs = {**self._unseen.outputs, **({} if rank is None else {"rank": rank})}
        return skewed_to_total(fitted, replace(self._unseen, outputs=outputs))

    def _with_right_level(self, fitted: Calibration) -> Calibration:
        if self.folds_differ:
            return fitted
        if not isinstance(self._loss, CensoredLoss):
            fitted = shifted_to_total(fitted, self._loss, self._unseen)
        if self._loss.least_squares:
            return fitted
        first = self._loss.parameters[0]
        slope = fitted.correction(first).slope
        return shifted(fitted, first, served_shift(self._unseen, first, slope))


def calibrate_on(
    outputs_at: Callable[[Array], Raw], targets: Targets, groups: Array | None, request: Request
) -> Calibration:
    """Calibrate a finished model, whose outputs on rows that it has not seen come on demand."""
    rows = ALONE.sample(targets.weight > 0, CALIBRATION_ROWS)
    outputs = dict(outputs_at(rows))
    rank = outputs.pop("rank", None)
    codes = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    return CalibrationFit(request, Unseen(targets.take(rows), outputs, codes)).finish(rank)
