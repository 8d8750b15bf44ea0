"""Fit, update and serve a calibration, with or without an exposure."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from .._arrays import Array, Raw, blocks, take
from .._calibration.calibration import Calibration, has_error_shape
from .._calibration.fit import Request, fit_calibration
from .._calibration.support import check_bounds
from .._calibration.unseen import Unseen
from .._calibration.update import Step, update
from .._data.targets import EXPOSURE, Targets
from .._distributions.blockwise import BLOCK_ROWS, BlockwisePredictive
from .._distributions.predictive import Predictive
from ..families import Family
from .exposure import Exposure


@dataclass(frozen=True)
class Served:
    """A calibration's way from the boosters' outputs to predictions, with any exposure's."""

    calibration: Calibration
    exposure: Exposure | None

    def distribution(self, outputs: Raw, offsets: Raw) -> Predictive:
        if self.exposure is None:
            return self.calibration.distribution(outputs, offsets)
        return self.exposure.distribution(self.calibration, outputs, offsets)

    def in_blocks(self, outputs: Raw, offsets: Raw, threads: int = 1) -> Predictive:
        fitted, exposure = self.calibration, self.exposure
        if exposure is None:
            return fitted.in_blocks(outputs, offsets, threads)
        if len(offsets[EXPOSURE]) <= BLOCK_ROWS or not has_error_shape(fitted.family):
            return self.distribution(outputs, offsets)
        params = fitted.params(outputs, exposure.offsets(offsets, fitted.family))
        return BlockwisePredictive(params, self.distribution, [outputs, offsets], threads)

    def updated(self, request: Request, rows: Unseen, step: Step | None) -> Calibration:
        """The calibration after these newer rows, whose targets are as the user gave them."""
        if (exposure := self.exposure) is not None:
            rows = replace(rows, targets=exposure.for_boosting(rows.targets, request.family))
            rows = exposure.for_calibration(rows, request.family)
        return update(self.calibration, request, rows, step)

    def predict(self, outputs: Raw, offsets: Raw) -> Array:
        if self.exposure is None:
            return self.calibration.predict(outputs, offsets)
        parts = (
            self.exposure.predict(self.calibration, take(outputs, rows), take(offsets, rows))
            for rows in blocks(offsets[EXPOSURE], BLOCK_ROWS)
        )
        return np.concatenate(list(parts))


def calibrate(
    request: Request, unseen: Unseen, exposure: Exposure | None, grow_rank: Any = None
) -> tuple[Calibration, Exposure | None]:
    """`fit_calibration`, from rows whose targets are those for boosting."""
    if exposure is None:
        return fit_calibration(request, unseen, grow_rank), None
    family = request.family
    given = replace(unseen, targets=exposure.as_given(unseen.targets, request.family))
    exposure, grow_rank = exposure.fitted_to(unseen, request), grow_rank and cache(grow_rank)
    unseen = replace(given, targets=exposure.for_boosting(given.targets, family))
    fitted = fit_calibration(request, exposure.for_calibration(unseen, family), grow_rank)
    given = given.with_output("rank", grow_rank()) if "rank" in fitted.boosters else given
    return fitted, exposure.with_level(fitted, given)


def sizes(targets: Targets, exposure: Exposure | None, family: Family, bounds: Any) -> Targets:
    """The targets from which calibration is to learn its bounds and point masses."""
    if exposure is None:
        return targets
    if any(np.isfinite(end) and end for end in check_bounds(bounds) or ()):
        raise ValueError(f"Outcomes grow with their exposure, so a bound can only be 0: {bounds}.")
    return exposure.targets_for_calibration(exposure.for_boosting(targets, family), family)
