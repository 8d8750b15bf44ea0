"""Unseen rows as the transformation model reads them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from .._arrays import Array, Raw, random_stream
from .._distributions.location_scale import snapped
from .calibration import Calibration
from .transformation import LOCATION
from .unseen import FITTED_ROWS, Unseen


@dataclass(frozen=True)
class Sample:
    """Outcomes are on the scale of mu, and lie from `low` to `high`, which differ if censored."""

    params: Raw
    offset: Array
    low: Array
    high: Array
    # For a censored row, a draw from the family's own distribution. It only places knots.
    y: Array
    # They add up to the number of independent rows that these are worth.
    weight: Array

    @classmethod
    def of(cls, unseen: Unseen, calibration: Calibration) -> Self:
        """From rows whose targets are as the loss reads them. It leaves out ln 0."""
        unseen = unseen.take(np.isfinite(unseen.y))
        params = calibration.params(unseen.outputs, unseen.targets.offsets)
        errors = np.abs(unseen.y - params["mu"]) * np.exp(-params["psi"])
        # Capped, or one wild error would seem to be all that the rows say.
        worth, unseen = unseen.independent_rows(np.minimum(errors, 3)), unseen.thinned(FITTED_ROWS)
        targets, y = unseen.targets, snapped(unseen.y, calibration.support.points)
        params = calibration.params(unseen.outputs, targets.offsets)
        params = calibration.located(params, targets.offsets)
        mu, sigma, low, high = params["mu"], np.exp(params["psi"]), y, y
        if unseen.is_censored:
            rows = targets.y[:, 1] < targets.y[:, 2]
            low, high, y = (np.where(rows, column, y) for column in targets.y.T[[1, 2, 0]])
            ends = (np.array([low, high]) - mu)[:, rows] / sigma[rows]
            drawn = stats.truncnorm.ppf(random_stream(0, "censored").random(rows.sum()), *ends)
            y[rows] = mu[rows] + sigma[rows] * drawn
        weight = targets.weight * worth / targets.weight.sum()
        return cls(params, targets.offsets.get("mu", np.zeros(len(y))), low, high, y, weight)

    @property
    def z(self) -> Array:
        return (self.y - self.params.get(LOCATION, self.params["mu"])) * np.exp(-self.params["psi"])
