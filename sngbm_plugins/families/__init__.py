"""The distributions that a model can predict. Subclass `Family` to add one."""

from .._distributions.predictive import Predictive, ScipyPredictive
from .._distributions.warped_normal import WarpedNormal
from .base import Family, Line, Unseen, as_family
from .counts import NegativeBinomial, Poisson
from .gamma import Gamma
from .laplace import Laplace
from .lognormal import LogNormal
from .normal import Normal
from .student_t import StudentT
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
