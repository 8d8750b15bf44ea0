"""The normal family on ln y, with and without a chance of exactly zero."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, log_expit

from .._arrays import Array, Raw
from .._distributions.location_scale import LogNormalPredictive
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from .._distributions.zero_inflated import ZeroInflatedPredictive
from ._base import Family
from ._location_scale import Normal


@dataclass(frozen=True)
class LogNormal(Family):
    """The family ``"lognormal"``: ln y ~ N(mu, exp(psi)²). It answers in the units of y."""

    name: ClassVar[str] = "lognormal"
    support: ClassVar[str] = "positive targets"

    def in_support(self, y: Array) -> Array:
        return y > 0

    def nll(self, raw: Raw, y: Array) -> Array:
        return Normal().nll(raw, np.log(y)) + np.log(y)

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        return Normal().gradient(name, raw, np.log(y))

    def fisher(self, name: str, raw: Raw) -> Array:
        return Normal().fisher(name, raw)

    def distribution(self, params: Raw) -> Predictive:
        return LogNormalPredictive(params, WarpedNormal())


@dataclass(frozen=True)
class ZeroInflatedLogNormal(Family):
    """The family ``"zero_inflated_lognormal"``: exactly zero, or else log-normal.

    The parameter ``zero`` is the log-odds of exactly 0. mu and psi learn from the positive rows
    alone, and their Fisher information is that of a positive row.
    """

    name: ClassVar[str] = "zero_inflated_lognormal"
    parameters: ClassVar[tuple[str, ...]] = ("mu", "psi", "zero")
    support: ClassVar[str] = "targets of 0 or more"

    def in_support(self, y: Array) -> Array:
        return y >= 0

    def nll(self, raw: Raw, y: Array) -> Array:
        positive = LogNormal().nll(raw, np.where(y > 0, y, 1.0)) + raw["zero"]
        return np.where(y > 0, positive, 0.0) - log_expit(raw["zero"])

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        if name == "zero":
            return expit(raw["zero"]) - (y == 0)
        return LogNormal().gradient(name, raw, np.where(y > 0, y, 1.0)) * (y > 0)

    def fisher(self, name: str, raw: Raw) -> Array:
        if name == "zero":
            return expit(raw["zero"]) * expit(-raw["zero"])
        return LogNormal().fisher(name, raw)

    def distribution(self, params: Raw) -> Predictive:
        return ZeroInflatedPredictive(LogNormalPredictive(params, WarpedNormal()))
