"""A fitted model: what prediction, export and saving need, and nothing of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from .._arrays import Affine, Array, Raw
from .._backends.config import thread_count
from .._backends.forecaster import Forecaster
from .._backends.protocol import Forest, Start
from .._calibration.calibration import Calibration, has_error_shape
from .._data.fingerprint import Fingerprint, Format1Fingerprint
from .._data.schema import Schema
from .._data.targets import EXPOSURE
from .._distributions.blockwise import BLOCK_ROWS
from .._distributions.predictive import Predictive
from ..families import Family
from .exposure import Exposure, check_exposure
from .given_mean import ForecastScale
from .served import Served


@dataclass(frozen=True)
class Parameter:
    """Trees, and the map from their sum to the parameter, which stays outside them in float64."""

    forest: Forest
    scaling: Affine

    def trees(self, X: Any) -> Array:
        return self.forest.predict(X).astype(float)


@dataclass(frozen=True)
class Model:
    backend: str
    schema: Schema
    parameters: Mapping[str, Parameter]
    calibration: Calibration
    # The parameters that were fitted with an offset, and so need one to predict.
    offset_names: tuple[str, ...]
    rounds: int
    threads: int | None = None
    history: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    best_score: float | None = None
    # One for each data set that it has learnt from.
    fingerprints: tuple[Fingerprint | Format1Fingerprint, ...] = ()
    # Set where the mean is given. The first parameter's forest is then a Forecaster.
    given: ForecastScale | None = None
    is_censored: bool = False
    exposure: Exposure | None = None

    @property
    def family(self) -> Family:
        return self.calibration.family

    def scaling(self, name: str) -> Affine:
        """From the sum of a parameter's trees to its calibrated value."""
        if self.given and name == "mu":
            return Affine()
        return self.calibration.correction(name).after(self.parameter(name).scaling)

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise ValueError(f"The model has no parameter {name!r}, only {list(self.parameters)}.")
        return self.parameters[name]

    def check_offsets(self, offsets: Raw) -> None:
        check_exposure(offsets, EXPOSURE in self.offset_names)
        if absent := set(self.offset_names) - set(offsets):
            raise ValueError(
                f"The model was fitted with a base_margin for {sorted(absent)}, so pass one here "
                "too. Zeros give the prediction without it."
            )

    @property
    def forecaster(self) -> Forecaster:
        return cast(Forecaster, self.parameters["mu"].forest)

    def forecast(self, X: Any, offsets: Raw) -> Array:
        """The point prediction: a given mean as it is, mu, or else the distribution's mean."""
        self.check_offsets(offsets)
        if self.given:
            forecast = self.forecaster.forecast(X, offsets.get("mu"))
            return forecast * np.exp(offsets[EXPOSURE]) if EXPOSURE in offsets else forecast
        if self.calibration.predicts_mu:
            mu = self.parameters["mu"]
            return self.served.predict({"mu": mu.scaling(mu.trees(X))}, offsets)
        return self.served.predict(*self.outputs(X, offsets))

    def outputs(self, X: Any, offsets: Raw) -> tuple[dict[str, Array], Raw]:
        """The boosters' outputs before calibration, and the offsets that they do not yet hold."""
        self.check_offsets(offsets)
        own = {n: p for n, p in self.parameters.items() if not (self.given and n == "mu")}
        outputs = {name: p.scaling(p.trees(X)) for name, p in own.items()}
        if not self.given:
            return outputs, offsets
        mu, offsets = self.given_mu(self.forecaster.forecast(X, offsets.get("mu")), offsets)
        return {"mu": mu} | outputs, offsets

    def given_mu(self, forecast: Array, offsets: Raw) -> tuple[Array, Raw]:
        """mu from a given mean's forecast, and the offsets that this does not hold."""
        assert self.given is not None
        others = {name: values for name, values in offsets.items() if name != "mu"}
        if self.exposure is None or EXPOSURE in self.offset_names:
            return self.given(forecast), others
        # The offset of a mean that is a log is an exposure too.
        return self.given(forecast * np.exp(-offsets["mu"])), others | {EXPOSURE: offsets["mu"]}

    @property
    def served(self) -> Served:
        return Served(self.calibration, self.exposure)

    def distribution(self, X: Any, offsets: Raw) -> Predictive:
        outputs, own_offsets = self.outputs(X, offsets)
        # Counting the cores takes a tenth of one row's time, and one block needs no threads.
        threads = thread_count(self.threads) if X.shape[0] > BLOCK_ROWS else 1
        dist = self.served.in_blocks(outputs, own_offsets, threads)
        if self.given and has_error_shape(self.family):
            # As for every model, `params` are what the exported boosters give.
            is_rate = self.exposure is not None and EXPOSURE not in offsets
            forecast = self.forecaster.forecast(X, offsets["mu"]) if is_rate else None
            dist.params["mu"] = outputs["mu"] if forecast is None else self.given(forecast)
        return dist

    def contributions(self, name: str, X: Any, offsets: Raw) -> Array:
        """SHAP values, with the intercept and any offset in the last column."""
        self.check_offsets(offsets)
        intercept, slope = self.scaling(name)
        if self.given and name == "mu":
            return self.given.contributions(
                self.forecaster, X, self.forecaster.forecast(X, offsets.get("mu"))
            )
        if self.exposure and not self.given:
            offsets = self.exposure.offsets(offsets, self.family)
        values = self.parameters[name].forest.contributions(X).astype(float) * slope
        values[:, -1] += intercept + offsets.get(name, 0.0)
        return values

    def export(self, name: str) -> Any:
        intercept, slope = self.scaling(name)
        # A base_margin replaces base_score.
        start: Start = "first tree" if name in self.offset_names else "usual"
        return self.parameters[name].forest.export(slope, intercept, self.schema, start)

    def importance(self, name: str, kind: str) -> Array:
        if kind not in ("gain", "weight", "total_gain"):
            raise ValueError(f"kind must be 'gain', 'weight' or 'total_gain', not {kind!r}.")
        slope = self.scaling(name).slope
        splits, gains = self.parameters[name].forest.splits_and_gains()
        if kind == "weight":
            return splits * (slope != 0)
        return gains * slope**2 / (1 if kind == "total_gain" else np.maximum(splits, 1))
