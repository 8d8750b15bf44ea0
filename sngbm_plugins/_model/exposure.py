"""Exposure: the years, visits or units that a row's mean is proportional to.

Its log travels among the offsets. The boosters learn a rate, or get an offset where mu is a log.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._arrays import Array, Raw, dot
from .._calibration.calibration import (
    MU_FACTOR,
    ZERO_SHIFT,
    Calibration,
    has_error_shape,
    works_on_logs,
)
from .._calibration.corrections import beyond_chance
from .._calibration.fit import Request
from .._calibration.knots import normal_scores
from .._calibration.support import learn_support
from .._calibration.unseen import FITTED_ROWS, Unseen
from .._collective import Collective
from .._data.targets import EXPOSURE, Targets, check_offsets
from .._distributions.affine import AffinePredictive
from .._distributions.predictive import Predictive
from .._losses.outliers import winsorise
from ..families import Family, Gamma, NegativeBinomial, Poisson
from ..families._location_scale import LocationScale
from .zero_odds import Table, fit_odds, read_odds

# Outcomes are taken to be proportional to it unless their power differs from 1 by more than this.
POWER_TOLERANCE = 0.1


def has_log_mu(family: Family) -> bool:
    return works_on_logs(family) or isinstance(family, Gamma | Poisson | NegativeBinomial)


def check_exposure(offsets: Raw, is_needed: bool) -> None:
    if EXPOSURE in offsets and not is_needed:
        raise ValueError("The model was fitted without an exposure, so it takes none.")
    if is_needed and EXPOSURE not in offsets:
        raise ValueError("The model was fitted with an exposure, so pass one here too.")
    check_offsets(offsets)


def as_rates(targets: Targets) -> Targets:
    """Outcomes over their exposure, and weighted by it, so that a mean of them keeps the total."""
    if EXPOSURE not in targets.offsets:
        return targets
    return _scaled(targets, np.exp(-targets.offsets[EXPOSURE]), reweigh=True)


def _scaled(targets: Targets, factor: Any, reweigh: bool = False) -> Targets:
    upper = None if targets.upper is None else targets.upper * factor
    weight = targets.weight / factor if reweigh else targets.weight
    return replace(targets, y=targets.y * factor, weight=weight, upper=upper)


@dataclass(frozen=True)
class Exposure:
    """A longer exposure brings more events, as with claims, or larger ones, as with revenue."""

    # The size of an outcome that is not 0 grows as the exposure to this power. It is negative
    # where a large loss cuts a policy short.
    size_power: float
    # What it adds to the log-odds of 0, where the outcomes are 0 or else an amount.
    odds: Table | None
    # The logs of a typical exposure, and of those beyond which the shape changes no further.
    typical: float
    seen: tuple[float, float]
    # A rate's deviation falls as the exposure to this power: 1/2 for a sum of independent events.
    spread_power: float = 0.0
    # False where most outcomes are 0: the rest are then single events, of one shape at any length.
    changes_shape: bool = True
    # The factor that makes the total right, once every mean follows that at the typical exposure.
    # None where the outcomes are plainly not proportional, and the distribution follows them.
    level: float | None = 1.0

    @classmethod
    def of(cls, targets: Targets, family: Family, workers: Collective) -> Self:
        rows = workers.sample(targets.weight > 0, 5 * FITTED_ROWS)
        y, logs = workers.gather(np.c_[targets.y, targets.offsets[EXPOSURE]][rows]).T
        power, some = 1.0, y != 0
        if isinstance(family, LocationScale) and any(
            learn_support(targets, None, "auto", False, workers).masses
        ):
            # Values that many rows share, such as small counts, must stay what they are.
            power = 0.0
        elif (isinstance(family, LocationScale) or "zero" in family.parameters) and not some.all():
            moments = np.cov(logs[some], np.log(np.abs(y[some]))) if some.sum() > 1 else np.eye(2)
            power = float(np.clip(moments[0, 1] / (moments[0, 0] or 1), -1, 1))
        has_odds = "zero" in family.parameters and 0 < some.mean() < 1
        odds = fit_odds(logs, ~some, np.empty((len(y), 0))) if has_odds else None
        typical, margin = np.average(logs, weights=np.exp(logs)), np.ptp(logs) / 20
        seen = float(logs.min() - margin), float(logs.max() + margin)
        return cls(power, odds, float(typical), seen)

    def offsets(self, offsets: Raw, family: Family) -> dict[str, Array]:
        """With the exposure's part in those of a family whose mu is a log."""
        logs, added = offsets[EXPOSURE], dict(offsets)
        if has_log_mu(family):
            relative = logs - self.typical
            added["mu"] = offsets.get("mu", 0.0) + self.typical + self.size_power * relative
            if self.odds is not None:
                added["zero"] = offsets.get("zero", 0.0) + read_odds(self.odds, logs)
        return added

    def for_boosting(self, targets: Targets, family: Family) -> Targets:
        if has_log_mu(family):
            return replace(targets, offsets=self.offsets(targets.offsets, family))
        return as_rates(targets)

    def as_given(self, targets: Targets, family: Family) -> Targets:
        """Undo `for_boosting`."""
        logs = targets.offsets[EXPOSURE]
        if not has_log_mu(family):
            return _scaled(targets, np.exp(logs), reweigh=True)
        added = self.offsets({EXPOSURE: logs}, family) | {EXPOSURE: 0.0}
        return replace(
            targets, offsets={n: v - added.get(n, 0) for n, v in targets.offsets.items()}
        )

    def _rate_factor(self, logs: Array) -> Array:
        """From a rate to the units in which calibration works, those of an outcome's size."""
        return np.exp((1 - self.size_power) * np.clip(logs, *self.seen))

    def _in_sizes(self, outputs: Raw, offsets: Raw) -> tuple[Raw, dict[str, Array]]:
        logs = np.clip(offsets[EXPOSURE], *self.seen)
        own = {"psi": offsets["psi"]} if "psi" in offsets else {}
        if self.odds is None:
            factor = self._rate_factor(logs)
            falls = self.spread_power * (logs - self.typical)
            own["psi"] = own.get("psi", 0.0) + np.log(factor) - falls
        else:
            # A hurdle model: calibration describes the typical exposure, and the odds the rest.
            factor = self._rate_factor(0 * logs + self.typical)
            own[ZERO_SHIFT] = self._zero_shift(logs)
        own |= {MU_FACTOR: factor} | ({"mu": offsets["mu"] * factor} if "mu" in offsets else {})
        return {**outputs, EXPOSURE: logs} if self.changes_shape else outputs, own

    def _zero_shift(self, logs: Array) -> Array:
        assert self.odds is not None
        return read_odds(self.odds, logs) - read_odds(self.odds, np.array(self.typical))

    def targets_for_calibration(self, targets: Targets, family: Family) -> Targets:
        """From those for boosting."""
        if not isinstance(family, LocationScale):
            return targets
        logs = targets.offsets[EXPOSURE]
        factor = self._rate_factor(logs)
        sizes = replace(_scaled(targets, factor), weight=targets.weight * np.exp(-logs))
        # To a rate and back leaves rounding, which must not part the rows of a point mass.
        mantissa, exponent = np.frexp(sizes.y)
        return replace(sizes, y=np.ldexp(mantissa.round(12), exponent))

    def fitted_to(self, unseen: Unseen, request: Request) -> Self:
        """With the odds of 0 fitted beside the boosters, or with the likeliest `spread_power`."""
        targets, is_zero = unseen.targets, unseen.y == 0
        logs = targets.offsets[EXPOSURE]
        if self.odds is not None and np.ptp(1 * is_zero):
            others = 10 * unseen.outputs["zero"][:, None]
            return replace(self, odds=fit_odds(logs, is_zero, others))
        if not isinstance(request.family, LocationScale):
            return self
        params = Calibration(request.family).params(unseen.outputs, targets.offsets)
        is_amount, is_rare = request.support.masses == (0,), is_zero.mean() > 0.5
        has_zeros = 0 in request.support.masses and unseen.y.min() == 0 < unseen.y.max()
        if has_zeros and (is_amount or is_rare):
            others = 10 * normal_scores(params["mu"], params["mu"], targets.weight)[:, None]
            return replace(
                self,
                odds=fit_odds(logs, is_zero, others),
                seen=(-np.inf, np.inf) if is_amount else self.seen,
                changes_shape=not is_rare,
            )
        weight = targets.weight * np.exp(-logs)
        z = (targets.y - params["mu"]) * np.exp(-params["psi"])
        logs = logs - np.average(logs, weights=weight)
        powers = np.linspace(0, 1, 11)
        variances = [weight @ winsorise(z * np.exp(power * logs)) ** 2 for power in powers]
        return replace(self, spread_power=float(powers[np.argmin(variances)]))

    def for_calibration(self, unseen: Unseen, family: Family) -> Unseen:
        """From rows whose targets are those for boosting."""
        if not isinstance(family, LocationScale):
            return unseen
        outputs, offsets = self._in_sizes(unseen.outputs, unseen.targets.offsets)
        targets = self.targets_for_calibration(unseen.targets, family)
        # So weighted, the zeros are as many as they would be at the typical exposure.
        weight = targets.weight * np.exp(-offsets.pop(ZERO_SHIFT, 0.0) * (targets.y == 0))
        targets = replace(targets, weight=weight, offsets=offsets)
        return replace(unseen, targets=targets, outputs=outputs)

    def _as_calibrated(self, fitted: Calibration, outputs: Raw, offsets: Raw) -> Predictive:
        family, logs = fitted.family, offsets[EXPOSURE]
        if has_log_mu(family):
            return fitted.distribution(outputs, self.offsets(offsets, family))
        if not isinstance(family, LocationScale):
            return AffinePredictive(fitted.distribution(outputs, offsets), np.exp(logs))
        dist = fitted.distribution(*self._in_sizes(outputs, offsets))
        return AffinePredictive(dist, np.exp(logs) / self._rate_factor(logs))

    def _mean(self, fitted: Calibration, outputs: Raw, offsets: Raw) -> Array:
        if self.level is None:
            return self._as_calibrated(fitted, outputs, offsets).mean()
        logs = offsets[EXPOSURE]
        typical = self._as_calibrated(
            fitted, outputs, {**offsets, EXPOSURE: 0 * logs + self.typical}
        )
        return self.level * np.exp(logs - self.typical) * typical.mean()

    def predict(self, fitted: Calibration, outputs: Raw, offsets: Raw) -> Array:
        if fitted.predicts_mu:
            return fitted.predict(outputs, offsets) * np.exp(offsets[EXPOSURE])
        return self._mean(fitted, outputs, offsets)

    def distribution(self, fitted: Calibration, outputs: Raw, offsets: Raw) -> Predictive:
        dist = self._as_calibrated(fitted, outputs, offsets)
        if self.level is not None and _can_be_stretched(fitted):
            wanted, found = self._mean(fitted, outputs, offsets), dist.mean()
            dist = AffinePredictive(dist, np.maximum(wanted, 1e-100) / np.maximum(found, 1e-100))
        if not has_log_mu(fitted.family):
            dist.params = fitted.params(outputs, offsets)
        return dist

    def with_level(self, fitted: Calibration, rows: Unseen) -> Self:
        """Keep the total that calibration has set. The rows' targets are as the user gave them."""
        if not (has_error_shape(fitted.family) and rows.y.min() >= 0 < rows.y.max()):
            return self
        few = rows.thinned(FITTED_ROWS // 4)
        outputs, offsets, weight = few.outputs, few.targets.offsets, few.targets.weight
        means = self._mean(fitted, outputs, offsets)
        if not self._is_proportional(few, means):
            return replace(self, level=None)
        free = self._as_calibrated(fitted, outputs, offsets).mean()
        return replace(self, level=dot(weight, free) / dot(weight, means))

    def _is_proportional(self, rows: Unseen, means: Array) -> bool:
        """A score test of the power, on outcomes whose largest sizes are capped."""
        logs, weight = rows.targets.offsets[EXPOSURE], rows.targets.weight
        unit = np.exp(self.size_power * logs)
        y = np.minimum(rows.y, unit * np.quantile((rows.y / unit)[rows.y > 0], 0.9))
        means = weight * means * dot(weight, y) / dot(weight, means)
        logs = logs - np.average(logs, weights=means)
        scores = logs * (weight * y - means)
        score = scores.sum() * beyond_chance(scores.sum(), rows.standard_error(scores))
        return abs(score) <= POWER_TOLERANCE * dot(means, logs, logs)


def _can_be_stretched(fitted: Calibration) -> bool:
    """Whether it is of an amount, with no bound or point mass that a factor would move."""
    support, logs = fitted.support, works_on_logs(fitted.family)
    is_amount = has_error_shape(fitted.family) and (logs or support.low == 0)
    return is_amount and not any(point.y for point in support.points)
