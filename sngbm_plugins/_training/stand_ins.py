"""How the served booster differs from the folds' boosters, which stood in for it on unseen rows."""

from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Array, dot, random_stream
from .._calibration.corrections import CHANCE
from .._calibration.unseen import Unseen
from .._losses import Loss

# If a share b of a booster's squared error is variance between boosters, that error falls as the
# rows to the power of this times b^2. The figure is a fit to nine generated and real data sets.
LEARNING_EXPONENT = 2.5
# The served booster knows the groups if that removes this share of the squared error. Memorising
# rows can feign less.
KNOWN_SHARE = 0.1


@dataclass(frozen=True)
class StandIns:
    """The arrays have an entry for each unseen row, and are of the first parameter."""

    # From a second stand-in that has not seen the row either, or NaN.
    second_output: Array | None
    # From the served booster, where that has learnt from these rows.
    served_output: Array | None
    # Codes from 0 up for the user's own test parts, which may differ in time or place.
    parts: Array | None
    # The share of the variance between stand-ins that the served model averages out, if any.
    variance_removed: float
    # The served booster's training rows over a stand-in's.
    row_ratio: float
    # Each group was new to the stand-in that predicted it.
    new_groups: bool

    def annotate(self, unseen: Unseen, loss: Loss, y: Array) -> Unseen:
        """Add what calibration must know of the difference. y is as the loss reads it."""
        name, offsets = loss.parameters[0], unseen.targets.offsets
        output, weight = unseen.outputs[name], unseen.targets.weight * loss.informative(name, y)
        raw = {n: values + offsets.get(n, 0.0) for n, values in unseen.outputs.items()}

        def error_of(output: Array) -> Array:
            """The natural gradient, reversed: y - mu, under least squares."""
            params = raw | {name: output + offsets.get(name, 0.0)}
            gradient, hessian = loss.tree_targets(name, params, y)
            return -gradient / (1 if hessian is None else hessian)

        error, served, groups = error_of(output), self.served_output, unseen.groups
        if (
            self.new_groups
            and served is not None
            and groups is not None
            and (share := _known_share(groups, error, error_of(served), weight))
        ):
            # By information, or a count's memorised zeros would drag a mean of logs far down.
            information = weight * loss.curvature(name, raw | {name: (served + output) / 2})
            known = output + share * _means_by(groups, served - output, information)
            unseen = replace(unseen, knows_more=True, on_known_groups=known)
        if not loss.least_squares:
            if self.served_output is None or self.variance_removed or unseen.knows_more:
                return unseen
            # The served booster overfits less, so its outputs lie less far off on average. They
            # also vary less, which takes back about half of that.
            gap = np.average(self.served_output - output, weights=weight)
            return replace(unseen, served_shift=float(gap / 2))
        ratio = self._error_ratio(output, error, weight * np.exp(-raw["psi"]))
        unseen = replace(unseen, error_ratio=ratio)
        if (bias := self._drift(unseen, error, weight)) is None:
            return unseen
        # A stand-in lags behind a trend by more than the served booster does, and by how much is
        # unknown. Reversed on every other row, its bias widens the intervals and moves nothing.
        reversal = 2 * bias * (random_stream(0, "drift").permutation(len(bias)) % 2)
        return replace(unseen.with_output(name, output + reversal), knows_more=True)

    def _error_ratio(self, output: Array, error: Array, weight: Array) -> float:
        """The gap between two stand-ins on one row gives their variance, a part of the error's.

        Absolute values keep that robust.
        """
        if self.second_output is None:
            return 1.0
        rows = np.isfinite(self.second_output) & (weight > 0)
        gap, error, weight = (self.second_output - output)[rows], error[rows], weight[rows]
        own, other = dot(weight, np.abs(error)), dot(weight, np.abs(error - gap))
        # A second stand-in that errs much less has seen related rows, and the gap is no noise.
        if rows.sum() < 10 or other <= 0.7 * own:
            return 1.0
        between = min((dot(weight, np.abs(gap)) / ((own + other) / 2)) ** 2 / 2, 0.5)
        if self.variance_removed:
            return float(np.sqrt(1 - between * self.variance_removed))
        return float(self.row_ratio ** (-LEARNING_EXPONENT * between**2 / 2))

    def _drift(self, unseen: Unseen, error: Array, weight: Array) -> Array | None:
        """The mean error in each row's test part, if some part's is beyond chance."""
        if (parts := self.parts) is None:
            return None
        bias, totals = _means_by(parts, error, weight), np.bincount(parts, weight * error)
        terms = weight * (error - bias)
        errors = np.array([unseen.standard_error(terms * (parts == k)) for k in range(len(totals))])
        # Several parts are tested, so each needs more evidence than one would.
        return bias if np.any(np.abs(totals) > 1.2 * CHANCE * errors) else None


def _known_share(groups: Array, error: Array, served_error: Array, weight: Array) -> float:
    """Of the served booster's move towards a group's outcomes, what holds for the group's new rows.

    The rest comes of memorising rows, which removes the same share of every error. Errors within
    the groups show that share. The result is 0 unless the booster knows the groups.
    """
    shared = _means_by(groups, error, weight)
    own, total = error - shared, dot(weight, error, error)
    if dot(weight, own, own) < 0.01 * total and len(groups) < 20 * (groups.max() + 1):
        # Groups of one row, or of a few copies: knowing them is memorising rows.
        return 0.0
    memorised, learnt = (
        dot(weight, error - served_error, part) / (dot(weight, part, part) or 1)
        for part in (own, shared)
    )
    if (learnt - memorised) * dot(weight, shared, shared) <= KNOWN_SHARE * total:
        return 0.0
    # What it knows of a group leaves less to memorise: 1 - learnt = (1 - known) (1 - memorised).
    known = (learnt - memorised) / (1 - memorised)
    return float(np.clip(known / learnt, 0, 1))


def _means_by(codes: Array, values: Array, weight: Array) -> Array:
    totals = np.maximum(np.bincount(codes, weight), 1e-300)
    return (np.bincount(codes, weight * values) / totals)[codes]
