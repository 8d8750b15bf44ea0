"""The families of the form y = mu + exp(psi) * z, where z has mean 0 and variance 1."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats
from scipy.special import betaln

from .._arrays import Array, Raw
from .._distributions.location_scale import LocationScalePredictive
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import LOG_SQRT_2PI, WarpedNormal
from ._base import Family


def _standardised(raw: Raw, y: Array) -> Array:
    return (y - raw["mu"]) * np.exp(-raw["psi"])


@dataclass(frozen=True)
class LocationScale(Family):
    """mu is the mean, and psi the log of the standard deviation."""

    @property
    @abstractmethod
    def error_shape(self) -> Any:
        """The distribution of z = (y - mu) / exp(psi), with SciPy's method names."""

    def distribution(self, params: Raw) -> Predictive:
        return LocationScalePredictive(params, self.error_shape)


@dataclass(frozen=True)
class Normal(LocationScale):
    """The family ``"normal"``: y ~ N(mu, exp(psi)²).

    With z = (y - mu) / exp(psi), the natural gradient is (mu - y, (1 - z²) / 2).
    """

    name: ClassVar[str] = "normal"

    @property
    def error_shape(self) -> WarpedNormal:
        return WarpedNormal()

    def nll(self, raw: Raw, y: Array) -> Array:
        return raw["psi"] + _standardised(raw, y) ** 2 / 2 + LOG_SQRT_2PI

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        z = _standardised(raw, y)
        return 1 - z**2 if name == "psi" else -z * np.exp(-raw["psi"])

    def fisher(self, name: str, raw: Raw) -> Array:
        return np.array(2.0) if name == "psi" else np.exp(-2 * raw["psi"])


@dataclass(frozen=True)
class StudentT(LocationScale):
    """The family ``"student_t"``, for heavy tails: outliers move neither mu nor psi much.

    Parameters
    ----------
    df : float, default 5
        The degrees of freedom to train with, above 2. All rows share them, which keeps the
        Fisher matrix diagonal. Calibration refits them, unless it is ``"scale"`` or None.
    """

    name: ClassVar[str] = "student_t"

    df: float = 5.0

    def __post_init__(self) -> None:
        if not self.df > 2:
            raise ValueError(f"df must exceed 2, or there is no standard deviation: {self.df}.")

    @property
    def error_shape(self) -> Any:
        return stats.t(self.df, scale=np.sqrt((self.df - 2) / self.df))

    def nll(self, raw: Raw, y: Array) -> Array:
        misfit = (self.df + 1) / 2 * np.log1p(_standardised(raw, y) ** 2 / (self.df - 2))
        return raw["psi"] + misfit + betaln(self.df / 2, 0.5) + np.log(self.df - 2) / 2

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        z = _standardised(raw, y)
        damped = z * (self.df + 1) / (self.df - 2 + z**2)
        return 1 - damped * z if name == "psi" else -damped * np.exp(-raw["psi"])

    def fisher(self, name: str, raw: Raw) -> Array:
        df = self.df
        if name == "psi":
            return np.array(2 * df / (df + 3))
        return (df + 1) / (df + 3) * df / (df - 2) * np.exp(-2 * raw["psi"])


@dataclass(frozen=True)
class Laplace(LocationScale):
    """The family ``"laplace"``, whose mu follows the median, as under an absolute error.

    With sigma = exp(psi), the density is exp(-√2 |y - mu| / sigma) / (√2 sigma).
    """

    name: ClassVar[str] = "laplace"

    @property
    def error_shape(self) -> Any:
        return stats.laplace(scale=np.sqrt(0.5))

    def nll(self, raw: Raw, y: Array) -> Array:
        return raw["psi"] + np.sqrt(2) * np.abs(_standardised(raw, y)) + np.log(2) / 2

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        z = np.sqrt(2) * _standardised(raw, y)
        return 1 - np.abs(z) if name == "psi" else -np.sqrt(2) * np.sign(z) * np.exp(-raw["psi"])

    def fisher(self, name: str, raw: Raw) -> Array:
        return np.array(1.0) if name == "psi" else 2 * np.exp(-2 * raw["psi"])
