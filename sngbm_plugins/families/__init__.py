"""The distributions that a model can predict."""

from .base import Family, Line, Unseen, as_family
from .lognormal import LogNormal
from .normal import Normal
from .warped_normal import WarpedNormal

__all__ = ["Family", "Line", "LogNormal", "Normal", "Unseen", "WarpedNormal", "as_family"]
