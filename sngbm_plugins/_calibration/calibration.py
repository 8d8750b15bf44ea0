"""A fitted calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import Affine, Array, Raw
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from ..families import Family


@dataclass(frozen=True)
class Calibration:
    """Turns the boosters' outputs into distributions. With a family alone, it changes nothing."""

    family: Family
    corrections: Mapping[str, Affine] = field(default_factory=dict)
    # In place of the family's own distribution of (y - mu) / sigma.
    shape: WarpedNormal | None = None

    def correction(self, name: str) -> Affine:
        return self.corrections.get(name, Affine())

    def params(self, outputs: Raw, offsets: Raw) -> dict[str, Array]:
        return {n: self.correction(n)(v) + offsets.get(n, 0.0) for n, v in outputs.items()}

    def distribution(self, params: Raw) -> Predictive:
        dist: Any = self.family.distribution(params)
        if self.shape is not None:
            dist.shape = self.shape
        return dist

    @property
    def error_shape(self) -> Any:
        dist = self.distribution(dict.fromkeys(self.family.parameters, np.zeros(1)))
        if not hasattr(dist, "shape"):
            raise AttributeError(f"The {self.family.name} family has no error shape.")
        return dist.shape
