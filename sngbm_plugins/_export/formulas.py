"""Run a model's own prediction code on recorded values.

Only the gamma's and the counts' quantiles are stated here, as the package takes them from SciPy.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln

from .._arrays import Array, Raw
from .._backends import BACKENDS
from .._calibration.calibration import has_error_shape
from .._calibration.widening import is_widened, widened
from .._data.targets import EXPOSURE
from .._distributions.counts import mean_and_size
from .._model.model import Model
from .._model.served import Served
from ..families import Gamma, NegativeBinomial, Poisson
from .graph import tabulated

# A count's probabilities are summed in this many cells, each of one count unless they are many.
COUNT_CELLS = 2_048


def mean_and_quantiles(
    model: Model, X: Any, booster: Callable[[str, Any], Any], offsets: Raw, levels: Array
) -> tuple[Any, Any]:
    """`predict` and `predict_quantiles`. `booster` gives an exported booster's output, by name."""
    schema, doubts = model.schema, {}
    is_listed = np.array(schema.is_listed)
    if schema.missing is not None:
        marker = schema.missing if schema.wide_floats else np.float32(schema.missing)
        X = X.graph.apply("Blank", np.equal(X, marker) * ~is_listed, X)

    def for_trees(X: Any) -> Any:
        return X.graph.apply("Blank", (X < 0) * is_listed, X) if is_listed.any() else X

    filled = X
    if model.familiar is not None:
        familiar = model.familiar.recoded(schema, BACKENDS[model.backend].served_categories(schema))
        gaps = familiar.gaps(X)
        filled, doubts = familiar.filled(X, *gaps), familiar.doubts(X, *gaps)
    outputs = dict.fromkeys(model.parameters, for_trees(filled))
    outputs = {name: booster(name, rows) for name, rows in outputs.items()}
    mean, quantiles = _from_outputs(model, outputs | doubts, offsets, levels)
    if doubts and (model.given or model.calibration.predicts_mu):
        # The point forecast is the user's model's, whatever the row.
        mean = _from_outputs(model, outputs | {"mu": booster("mu", for_trees(X))}, offsets, levels)[
            0
        ]
    return mean, quantiles


def _from_outputs(model: Model, boosters: Raw, offsets: Raw, levels: Array) -> tuple[Any, Any]:
    # The boosters hold their corrections, unless the mean is given.
    calibration, forecast = replace(model.calibration, corrections={}), None
    family, exposure = model.family, model.exposure
    if model.given:
        forecaster = model.forecaster
        offset = offsets.get("mu", 0.0) * forecaster.offset_gain / forecaster.gain
        rate = forecaster.respond(boosters["mu"] + offset)
        forecast = rate * np.exp(offsets.get(EXPOSURE, 0.0))
        mu, offsets = model.given_mu(rate, offsets)
        boosters = {**boosters, "mu": model.calibration.correction("mu")(mu)}
    params = calibration.params(
        boosters, exposure.offsets(offsets, family) if exposure else offsets
    )
    if is_widened(params) and not has_error_shape(family):
        params = widened(params, family, True)[0]
    if has_error_shape(family):
        dist = Served(calibration, exposure).distribution(boosters, offsets)
        if exposure is not None:
            mean = exposure.predict(calibration, boosters, offsets)
        else:
            mean = (
                calibration.predict(boosters, offsets) if calibration.predicts_mu else dist.mean()
            )
        quantiles = [dist.ppf(level) for level in levels]
    elif type(family) is Gamma:
        mean, quantiles = np.exp(params["mu"]), [_gamma_quantile(params, q) for q in levels]
    elif type(family) in (Poisson, NegativeBinomial):
        mean, quantiles = np.exp(params["mu"]), _count_quantiles(params, levels)
    else:
        raise ValueError(
            f"The {family.name} family is defined by Python code, which cannot be exported."
        )
    return mean if forecast is None else forecast, np.stack(quantiles, axis=-1)


def _gamma_quantile(params: Raw, level: float) -> Array:
    def over_mean(psi: Array) -> Array:
        return np.log(np.maximum(stats.gamma.ppf(level, np.exp(-2 * psi)), 1e-300)) + 2 * psi

    return np.exp(params["mu"] + tabulated(params["psi"], over_mean, -11, 4))


def _count_quantiles(params: Raw, levels: Array) -> list[Array]:
    params = {name: values[:, None] for name, values in params.items()}
    mean, size = mean_and_size(params) if "psi" in params else (np.exp(params["mu"]), np.inf)
    excess = mean / size
    deviation = np.sqrt(mean * (1 + excess))
    low = np.floor(np.maximum(mean - 8 * deviation, 0))
    reach = mean + 8 * deviation + 25 * (1 + excess) - low
    # Cells widen upwards, where the probabilities change slowly.
    steps = np.arange(COUNT_CELLS + 1.0)
    edges = low + steps + np.floor(np.maximum(reach - COUNT_CELLS, 0) * (steps / COUNT_CELLS) ** 3)
    width = np.diff(edges)
    count = edges[:, :-1] + (width - 1) / 2
    if "psi" in params:
        # For a huge size the difference would be all rounding, so it is Stirling's series then.
        series = (count + size - 0.5) * np.log1p(count / size) + count * (np.log(size) - 1)
        ways = np.where(size > 1e6, series, gammaln(count + size) - gammaln(size))
        log_mass = ways - size * np.log1p(excess) + count * np.log(excess / (1 + excess))
    else:
        log_mass = count * params["mu"] - mean
    mass = np.maximum(width * np.exp(log_mass - gammaln(count + 1)), 1e-300)
    before = np.cumsum(mass, axis=-1) - mass
    # The cells' masses are approximate, so each level is counted from its nearer end.
    targets = [q if q < 0.5 else mass.sum(axis=-1)[:, None] - (1 - q) for q in levels]
    shares = (np.clip((q - before) / mass, 0, 1) for q in targets)
    return [low[:, 0] + np.floor((width * share).sum(axis=-1)) for share in shares]
