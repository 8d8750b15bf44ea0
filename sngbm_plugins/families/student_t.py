"""Student's t, for heavy tails: outliers move neither mu nor psi much."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize, stats
from scipy.special import betaln

from .._arrays import Array, Raw, dot
from .base import Family, Line, Unseen
from .location_scale import LocationScale

# Above 2, so that the standard deviation exists.
DF_RANGE = (2.05, 200.0)


@dataclass(frozen=True)
class StudentT(LocationScale):
    """All rows share `df`, which makes the Fisher matrix diagonal. Shape calibration refits it."""

    name: ClassVar[str] = "student_t"

    df: float = 5.0

    def __post_init__(self) -> None:
        if not self.df > 2:
            raise ValueError(f"df must exceed 2, or there is no standard deviation: {self.df}.")

    @property
    def error_shape(self) -> Any:
        return stats.t(self.df, scale=np.sqrt((self.df - 2) / self.df))

    def nll(self, raw: Raw, y: Array) -> Array:
        misfit = (self.df + 1) / 2 * np.log1p(self.squared_error(raw, y) / (self.df - 2))
        return raw["psi"] + misfit + betaln(self.df / 2, 0.5) + np.log(self.df - 2) / 2

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        z2 = self.squared_error(raw, y)
        damping = (self.df + 1) / (self.df - 2 + z2)
        if name == "psi":
            return 1 - damping * z2
        return damping * (raw["mu"] - y) * np.exp(-2 * raw["psi"])

    def fisher(self, name: str, raw: Raw) -> Array:
        df = self.df
        if name == "psi":
            return np.array(2 * df / (df + 3))
        return (df + 1) / (df + 3) * df / (df - 2) * np.exp(-2 * raw["psi"])

    def calibrate(self, unseen: Unseen, shape: bool) -> tuple[Self, dict[str, Line]]:
        def loss(log_excess: float) -> float:
            family, lines = Family.calibrate(
                replace(self, df=2 + np.exp(log_excess)), unseen, False
            )
            return dot(unseen.weight, family.nll(self.calibrated(unseen, lines), unseen.y))

        family = self
        if shape:
            bounds = np.log(np.array(DF_RANGE) - 2)
            best = optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 0.02})
            family = replace(self, df=2 + float(np.exp(best.x)))
        return LocationScale.calibrate(family, unseen, shape)
