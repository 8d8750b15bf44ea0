"""A mean that comes from a finished model, and how its forecast becomes the parameter mu."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._arrays import Array, as_floats
from .._backends.forecaster import Forecaster
from .._calibration.calibration import works_on_logs
from ..families import Family, Gamma, NegativeBinomial, Poisson
from ..families._location_scale import LocationScale

# A forecast is of ln y if it lies this many times nearer to that than to y. A low quantile of a
# small target can be several times nearer by accident.
NEARER = 20.0


@dataclass(frozen=True)
class ForecastScale:
    """The forecast is always of y itself. For a family whose mu is a log, mu is its log."""

    # Under a log, a forecast counts as this much at least. None where mu is the forecast.
    floor: float | None

    @classmethod
    def of(cls, family: Family, y: Array) -> Self:
        if isinstance(family, LocationScale):
            return cls(None)
        if works_on_logs(family) or isinstance(family, Gamma):
            return cls(float(np.quantile(y[y > 0], 0.001)) if (y > 0).any() else 1.0)
        if isinstance(family, Poisson | NegativeBinomial):
            return cls(float(y.mean() or 1) / 1_000)
        raise ValueError(f"It is unknown what a forecast means for the {family.name} family's mu.")

    def per(self, exposure: float) -> Self:
        """For forecasts that are divided by an exposure of up to this."""
        return type(self)(self.floor and self.floor / exposure)

    def __call__(self, forecast: Array) -> Array:
        forecast = as_floats(forecast)
        return forecast if self.floor is None else np.log(np.maximum(forecast, self.floor))

    def contributions(self, forecaster: Forecaster, X: Any, forecast: Array) -> Array:
        """The model's SHAP values, stretched so that each row's add up to mu."""
        values = forecaster.contributions(X).astype(float)
        own, bias = values[:, :-1], values[:, -1]
        start, end = (self(forecaster.respond(margin)) for margin in (bias, values.sum(axis=1)))
        total = own.sum(axis=1)
        own *= np.divide(end - start, total, out=np.ones_like(total), where=np.abs(total) > 1e-12)[
            :, None
        ]
        return np.c_[own, self(forecast) - own.sum(axis=1)]


def refuse_forecast_of_logs(forecast: Array, y: Array) -> None:
    rows = y > 0
    if rows.mean() > 0.5:
        to_y, to_logs = (np.median(np.abs(forecast[rows] - v)) for v in (y[rows], np.log(y[rows])))
        if NEARER * to_logs < to_y:
            raise ValueError(
                "The frozen model forecasts ln y, but y is in its own units. Pass np.log(y) with "
                'distribution="normal", and take np.exp of the quantiles.'
            )
