"""The distributions that a model can predict. Subclass `Family` to add one."""

from .._distributions.predictive import Predictive, ScipyPredictive
from .._distributions.warped_normal import WarpedNormal
from ._base import Family, as_family
from ._counts import NegativeBinomial, Poisson
from ._gamma import Gamma
from ._location_scale import Laplace, Normal, StudentT
from ._lognormal import LogNormal, ZeroInflatedLogNormal

__all__ = [
    "Family",
    "Gamma",
    "Laplace",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Predictive",
    "ScipyPredictive",
    "StudentT",
    "WarpedNormal",
    "ZeroInflatedLogNormal",
    "as_family",
]
