"""A fitted model: what prediction, export and saving need, and nothing of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from .._arrays import Affine, Array, Raw, blocks, take
from .._backends import BACKENDS
from .._backends.config import thread_count
from .._backends.forecaster import Forecaster
from .._backends.protocol import Forest, Start
from .._calibration.calibration import Calibration, has_error_shape
from .._calibration.widening import DOUBT, ZERO_DOUBT
from .._collective import Collective
from .._data.fingerprint import Fingerprint, Format1Fingerprint
from .._data.schema import Schema
from .._data.targets import EXPOSURE
from .._distributions.blockwise import BLOCK_ROWS
from .._distributions.joined import JoinedPredictive
from .._distributions.predictive import Predictive
from .._risk.news import News
from ..families import Family
from .exposure import Exposure, check_exposure, has_log_mu
from .familiar import Familiar, learn_familiar, with_new_codes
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
    # None where the features were sparse or hidden in a native matrix, and in older files.
    familiar: Familiar | None = None
    news: News = field(default_factory=News)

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
        outputs, own_offsets = self.outputs(X, offsets)
        forecast = self.served.predict(outputs, own_offsets)
        if len(rows := self.rows_in_doubt(X)):
            forecast[rows] = self.served.predict(*self._in_doubt(X[rows], take(offsets, rows)))
        return forecast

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
        if len(rows := self.rows_in_doubt(X)):
            wider = self.served.in_blocks(*self._in_doubt(X[rows], take(offsets, rows)), threads)
            others = np.delete(np.arange(len(dist)), rows)
            dist = JoinedPredictive([dist[others], wider], [others, rows], dist.params)
        if self.given and has_error_shape(self.family):
            # As for every model, `params` are what the exported boosters give.
            is_rate = self.exposure is not None and EXPOSURE not in offsets
            forecast = self.forecaster.forecast(X, offsets["mu"]) if is_rate else None
            dist.params["mu"] = outputs["mu"] if forecast is None else self.given(forecast)
        return dist

    def dense(self, X: Any) -> Array:
        """The features as `familiar` reads them."""
        return with_new_codes(X, self.schema, BACKENDS[self.backend].ABSENT)

    def rows_in_doubt(self, X: Any) -> Array:
        """The unfamiliar rows whose distributions that changes."""
        if (familiar := self.familiar) is None:
            return np.empty(0, int)
        parts = (familiar.cells(self.dense(X[p])) for p in blocks(np.empty((X.shape[0], 0)), 4_096))
        if not len(rows := np.flatnonzero(np.concatenate([cells.any(axis=1) for cells in parts]))):
            return rows
        is_blank, is_new = familiar.gaps(X := self.dense(X[rows]))
        has_gap = (is_blank * familiar.rare_blanks + is_new).any(axis=1)
        return rows[has_gap | (familiar.doubts(X, is_blank, is_new)[DOUBT] > 0)]

    def _in_doubt(self, X: Any, offsets: Raw) -> tuple[dict[str, Array], Raw]:
        """`outputs` for unfamiliar rows."""
        assert self.familiar is not None
        gaps = self.familiar.gaps(X := self.dense(X))
        filled = self.familiar.filled(X, *gaps).astype(X.dtype)
        filled[(filled < 0) & self.schema.is_listed] = np.nan
        outputs, offsets = self.outputs(filled, offsets)
        return outputs | self.familiar.doubts(X, *gaps), offsets

    def learning_columns(
        self, X: Any, folds: list[tuple[Array, Array]], ordered: list[int], workers: Collective
    ) -> Self:
        """With what the training rows show of each column. No `ordered` one widens by its size."""

        def output(name: str, rows: Array) -> Array:
            if not (self.given and name == "mu"):
                return self.scaling(name)(self.parameters[name].trees(rows))
            # Under an offset, XGBoost drops its own start value.
            offset = np.zeros(len(rows)) if "mu" in self.offset_names else None
            mu = self.given(self.forecaster.forecast(rows, offset))
            return self.calibration.correction(name)(mu)

        def outputs(rows: Array) -> Raw:
            # Where a location has replaced it, most of what moves mu is noise.
            location = self.calibration.location
            centre = location(output(location.booster, rows)) if location else output(first, rows)
            has_zeros = "zero" in self.parameters
            return {DOUBT: centre} | ({ZERO_DOUBT: output("zero", rows)} if has_zeros else {})

        if X is None or sparse.issparse(X):
            return self
        first, on_logs = self.family.parameters[0], has_log_mu(self.family)
        familiar = learn_familiar(X, self.schema, folds, outputs, on_logs, workers)
        familiar.trends[ordered] = 0
        return replace(self, familiar=familiar)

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
