"""The Laplace family: mu follows the median, as under an absolute error."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from .._arrays import Array, Raw
from .location_scale import LocationScale


@dataclass(frozen=True)
class Laplace(LocationScale):
    """The density is exp(-sqrt(2) |z|) / (sqrt(2) sigma)."""

    name: ClassVar[str] = "laplace"

    @property
    def error_shape(self) -> Any:
        return stats.laplace(scale=np.sqrt(0.5))

    def nll(self, raw: Raw, y: Array) -> Array:
        return raw["psi"] + np.sqrt(2 * self.squared_error(raw, y)) + np.log(2) / 2

    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        size = np.sqrt(2 * self.squared_error(raw, y))
        if name == "psi":
            return 1 - size
        return 2 * (raw["mu"] - y) * np.exp(-2 * raw["psi"]) / size

    def fisher(self, name: str, raw: Raw) -> Array:
        return np.array(1.0) if name == "psi" else 2 * np.exp(-2 * raw["psi"])
