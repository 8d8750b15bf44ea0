"""The distributions that a model can predict. Subclass `Family` to add one."""

from ..predictive import Predictive, ScipyPredictive
from .base import Family, Line, Unseen, as_family
from .counts import NegativeBinomial, Poisson
from .gamma import Gamma
from .laplace import Laplace
from .lognormal import LogNormal
from .normal import Normal
from .student_t import StudentT
from .warped_normal import WarpedNormal
from .zero_inflated import ZeroInflatedLogNormal

__all__ = [
    "Family",
    "Gamma",
    "Laplace",
    "Line",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Predictive",
    "ScipyPredictive",
    "StudentT",
    "Unseen",
    "WarpedNormal",
    "ZeroInflatedLogNormal",
    "as_family",
]
