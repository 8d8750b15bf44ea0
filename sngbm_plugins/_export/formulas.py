"""A model's distribution as a graph. Each function restates the class that it is named after."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtri

from .._arrays import Array
from .._calibration import kept_mean
from .._calibration import limits as limit_settings
from .._calibration import point_masses as mass_settings
from .._calibration.blend import MEAN_WEIGHTS, BlendCorrection
from .._calibration.calibration import Calibration, has_error_shape, works_on_logs
from .._calibration.quantile_table import MIDDLE, SCORES, STEP, QuantileTable, Ranking
from .._calibration.row_shape import CURVE_GRID, RankQuantiles, long_knots
from .._distributions.counts import MAX_SIZE
from .._distributions.warped_normal import WarpedNormal
from .._model.model import Model
from ..families import Gamma, NegativeBinomial, Poisson
from .graph import Value, interpolate, join, log_gamma, logistic, normal_cdf, normal_ppf, tabulated

Params = Mapping[str, Value]
# A count's probabilities are summed in this many cells, each of one count unless they are many.
COUNT_CELLS = 2_048
RESPONSES = {
    "identity": lambda margin: margin,
    "exp": Value.exp,
    "logistic": logistic,
    "softplus": lambda margin: (1 + margin.exp()).log(),
    "square": lambda margin: margin * abs(margin),
}


def mean_and_quantiles(
    model: Model, boosters: Params, offsets: Params, levels: Array
) -> tuple[Value, Value]:
    """`predict` and `predict_quantiles`, from the exported boosters' outputs on their own scale."""
    params, forecast = {n: v + offsets[n] if n in offsets else v for n, v in boosters.items()}, None
    if model.given:
        margin = boosters["mu"] * model.forecaster.gain
        if "mu" in offsets:
            margin = margin + offsets["mu"] * model.forecaster.offset_gain
        forecast = RESPONSES[model.forecaster.response](margin)
        mu = forecast if model.given.floor is None else forecast.at_least(model.given.floor).log()
        intercept, slope = model.calibration.correction("mu")
        params["mu"] = intercept + slope * mu
    offset = 0.0 if model.given else offsets.get("mu", 0.0)
    family = model.family
    if has_error_shape(family):
        mean, quantiles = _with_error_shape(model.calibration, params, offset, levels)
    elif type(family) is Gamma:
        mean, quantiles = params["mu"].exp(), join(*(_gamma_quantile(params, q) for q in levels))
    elif type(family) in (Poisson, NegativeBinomial):
        mean, quantiles = params["mu"].exp(), _count_quantiles(params, levels)
    else:
        raise ValueError(
            f"The {family.name} family is defined by Python code, which cannot be exported."
        )
    return forecast or mean, quantiles


def _gamma_quantile(params: Params, level: float) -> Value:
    def over_mean(psi: Array) -> Array:
        return np.log(np.maximum(stats.gamma.ppf(level, np.exp(-2 * psi)), 1e-300)) + 2 * psi

    return (params["mu"] + tabulated(params["psi"], over_mean, -11, 4)).exp()


def _count_quantiles(params: Params, levels: Array) -> Value:
    mean = params["mu"].exp()
    excess = (
        mean * (2 * params["psi"]).exp().at_least(1 / MAX_SIZE) if "psi" in params else mean * 0.0
    )
    deviation = ((mean * (1 + excess)).log() / 2).exp()
    low = (mean - 8 * deviation).at_least(0).then("Floor")
    reach = mean + 8 * deviation + 25 * (1 + excess) - low
    # Cells widen upwards, where the probabilities change slowly.
    steps = np.arange(COUNT_CELLS + 1.0)
    edges = (
        low + steps + ((reach - COUNT_CELLS).at_least(0) * (steps / COUNT_CELLS) ** 3).then("Floor")
    )
    start = edges[steps[:-1]]
    width = edges[steps[1:]] - start
    count = start + (width - 1) / 2
    if "psi" in params:
        size = mean / excess
        ways = log_gamma(count + size) - log_gamma(size)
        log_mass = ways - size * (1 + excess).log() + count * (excess / (1 + excess)).log()
    else:
        log_mass = count * params["mu"] - mean
    mass = (width * (log_mass - log_gamma(count + 1)).exp()).at_least(1e-300)
    before = mass.then("CumSum") - mass
    # The cells' masses are approximate, so each level is counted from its nearer end.
    targets = [q if q < 0.5 else mass.total() - (1 - q) for q in levels]
    return join(
        *(low + (width * ((q - before) / mass).clip(0, 1)).total().then("Floor") for q in targets)
    )


def _with_error_shape(
    calibration: Calibration, params: Params, offset: Any, levels: Array
) -> tuple[Value, Value]:
    mu, sigma, logs = params["mu"], params["psi"].exp(), works_on_logs(calibration.family)
    shape = calibration.shape or getattr(calibration.family, "error_shape", WarpedNormal())
    if not isinstance(shape, WarpedNormal):
        return mu, mu + sigma * shape.ppf(levels)
    if calibration.limits is None:
        knots, values = shape.knots, mu.graph.constant(shape.values[None])
    else:
        knots, values = limit_settings.KNOTS, _limits(calibration, params, offset)
    chances = None if calibration.masses is None else _chances(calibration.masses, params)
    values, chances = _kept_mean(calibration, params, values, chances)
    _, weights, to_nodes = WarpedNormal(knots, knots).quadrature()
    if logs:
        mean = ((mu + sigma * (values @ to_nodes) + np.log(weights)).exp()).total()
    else:
        mean = mu + sigma * (values @ (to_nodes @ weights)[:, None])
    pieces, least, most = _pieces(knots)
    starts = values[pieces]
    rises = values[pieces + 1] - starts

    def ppf(score: Value) -> Value:
        inside = mu + sigma * (
            values[0] + (((score - knots[:-1]) / np.diff(knots)).clip(least, most) * rises).total()
        )
        inside = inside.exp() if logs else inside
        return inside if calibration.floor is None else inside.at_least(calibration.floor)

    def cdf(y: float) -> Any:
        if logs and y <= 0:
            return 0.0
        z = ((np.log(y) if logs else y) - mu) / sigma
        return normal_cdf(
            knots[0] + (((z - starts) / rises).clip(least, most) * np.diff(knots)).total()
        )

    masses, rest = _masses(calibration, params, chances)
    bounds = calibration.bounds or (-np.inf, np.inf)
    reached_at = {value: cdf(value) for value in masses}
    quantiles = []
    for level in levels:
        passed: Any = 0.0
        below, (low, high) = mu * 0.0, bounds
        for value, mass in masses.items():
            reached, below = below + rest * reached_at[value] < level, below + mass
            passed, low = reached.choose(below, passed), reached.choose(value, low)
            high = reached.choose(high, (mu * 0.0 + value).at_most(high))
        if masses:
            inside = (passed < level).choose(ppf(normal_ppf((level - passed) / rest)), -np.inf)
        else:
            inside = ppf(mu * 0.0 + ndtri(level))
        quantiles.append(inside.clip(low, high))
    return sum((value * mass for value, mass in masses.items()), rest * mean), join(*quantiles)


def _pieces(knots: Array) -> tuple[Array, Array, Array]:
    """Their positions, and the least and most that each counts: the outer two run on."""
    pieces = np.arange(len(knots) - 1)
    return pieces, np.where(pieces == 0, -np.inf, 0), np.where(pieces == pieces[-1], np.inf, 1)


def _chances(fitted: mass_settings.PointMasses, params: Params) -> Value:
    terms = [params["mu"] * 0.0 + mass_settings.INTERCEPT_PRIOR]
    for name, ranking in fitted.rankings.items():
        scores = _ranking(ranking, params[name])
        curve = mass_settings.CURVE_PRIOR * _hats(scores, mass_settings.CURVE_GRID)
        terms += [mass_settings.SLOPE_PRIOR * scores, curve]
    below, up_to = (
        normal_cdf((edge - params["mu"]) / params["psi"].exp()) for edge in fitted.cells.T
    )
    hints = (join(up_to - below, 1 - (up_to - below).total()) + mass_settings.LEAST_HINT).log()
    odds = (join(*terms) @ fitted.weights.T + fitted.hint_weight * hints).exp()
    return odds / odds.total()


def _masses(
    calibration: Calibration, params: Params, chances: Value | None
) -> tuple[dict[float, Value], Any]:
    """The chance of each point mass, in rising order, and that of the continuous part."""
    masses: dict[float, Value] = {}
    rest: Any = 1.0
    if calibration.masses is not None and chances is not None:
        masses = {v: chances[k] for k, v in enumerate(calibration.masses.values.tolist())}
        rest = chances[len(masses)]
    if "zero" not in params:
        return masses, rest
    other = logistic(-params["zero"])
    return {0.0: logistic(params["zero"])} | {
        v: mass * other for v, mass in masses.items()
    }, other * rest


def _ranking(ranking: Ranking, values: Value) -> Value:
    return interpolate(values, ranking.values, ranking.scores)


def _hats(scores: Value, grid: Array) -> Value:
    return (1 - abs(scores.clip(grid[0], grid[-1]) - grid) / (grid[1] - grid[0])).at_least(0)


def _quantile_table(table: QuantileTable, first: Value, second: Value) -> Value:
    rows, columns = np.divmod(np.arange(len(table.quantiles)), len(table.second_grid))
    return (
        _hats(first, table.first_grid)[rows]
        * _hats(second, table.second_grid)[columns]
        @ table.quantiles
    )


def _rank_quantiles(fitted: RankQuantiles, mu: Value, params: Params) -> Value:
    line = fitted.regression
    terms = join(
        mu * 0.0 + 1, _ranking(line.mu, mu), _ranking(line.psi, params["psi"]), params["rank"]
    )
    centre = terms @ line.centre_weights[:, None]
    score = _ranking(line.centre, centre)
    width = (join(terms, _hats(score, CURVE_GRID)) @ line.width_weights[:, None]).at_least(
        line.least_width
    )
    errors = _quantile_table(fitted.table, score, _ranking(fitted.width, width))
    return interpolate(centre + width * errors, fitted.scores, fitted.values)


def _z_quantiles(calibration: Calibration, params: Params, offset: Any) -> Value:
    shape, by_error, limits = calibration.shape, calibration.by_error, calibration.limits
    assert shape is not None and limits is not None
    mu, sigma = params["mu"], params["psi"].exp()
    if by_error is None:
        return mu * 0.0 + shape.warp(SCORES)
    scores = _quantile_table(
        by_error.table, _ranking(by_error.psi, params["psi"]), _ranking(by_error.mu, mu)
    )
    knots = long_knots(shape)
    z = interpolate(scores, knots, shape.warp(knots))
    if calibration.by_rank is None:
        return z
    z = z.clip((limits.low - mu) / sigma, (limits.high - mu) / sigma)
    by_rank = (_rank_quantiles(calibration.by_rank, mu - offset, params) + offset - mu) / sigma
    z = (z + np.interp(SCORES, [-1, 1], calibration.rank_shares) * (by_rank - z)).then("Sort")
    correction = calibration.blend_correction
    return z if correction is None else _blend_correction(correction, z, params)


def _blend_correction(fitted: BlendCorrection, z: Value, params: Params) -> Value:
    gap = z @ MEAN_WEIGHTS[:, None]
    mean = _ranking(fitted.mean, params["mu"] + params["psi"].exp() * gap)
    scores = _quantile_table(fitted.table, mean, _ranking(fitted.gap, gap))
    pieces, least, most = _pieces(SCORES)
    ramps = ((scores.then("Expand") - SCORES[:-1]) / STEP).clip(least, most)
    return z[0] + (ramps @ (z[pieces + 1] - z[pieces]).then("Expand")).then("Sum")


def _limits(calibration: Calibration, params: Params, offset: Any) -> Value:
    limits, settings = calibration.limits, limit_settings
    assert limits is not None
    mu, sigma, last = params["mu"], params["psi"].exp(), len(SCORES) - 1
    z = _z_quantiles(calibration, params, offset)
    spread = ((z[MIDDLE + 3] - z[MIDDLE - 3]) / (2 * SCORES[MIDDLE + 3])).at_least(
        settings.LEAST_SPREAD
    )
    if limits.top is not None:
        ceiling = (interpolate(params["psi"], *limits.top) + offset - mu).at_least(
            limits.headroom
        ) / sigma
        excess = (z - ceiling).at_least(0)
        z = z - excess + settings.SOFTNESS / sigma * (1 + excess * sigma / settings.SOFTNESS).log()
    if limits.mean_range is not None:
        z = z + (mu.clip(*limits.mean_range) - mu) / sigma
    low, high, margin = (limits.low - mu) / sigma, (limits.high - mu) / sigma, limits.margin / sigma
    rise = settings.LEAST_SLOPE * (spread + abs(z[MIDDLE]) / 1e3)

    def above(values: Value, bound: Value) -> Value:
        short = (bound + margin - values).at_least(0)
        return (short > 0).choose(bound + margin * margin / (margin + short), values)

    z = above(z, low - rise * SCORES[0]) if np.isfinite(limits.low) else z
    z = -above(-z, rise * SCORES[-1] - high) if np.isfinite(limits.high) else z
    z = z + rise * SCORES
    first_step, last_step = z[1] - z[0], z[last] - z[last - 1]
    down, up = ((step / STEP).at_least(spread) for step in (first_step, last_step))
    up = up if limits.top is None else up.at_most(settings.TAIL_SLOPE / sigma)
    if limits.is_given:
        down = down.at_most((z[0] - low).at_least(first_step) / 10)
        up = up.at_most((high - z[last]).at_least(last_step) / 10)
    far_down, far_up = limits.far_widths
    return join(
        z[0] - down * (1 + far_down), z[0] - down, z, z[last] + up, z[last] + up * (1 + far_up)
    )


def _kept_mean(
    calibration: Calibration, params: Params, values: Value, chances: Value | None
) -> tuple[Value, Value | None]:
    if (limits := calibration.limits) is None or limits.mean_range is None:
        return values, chances
    mu, sigma, knots = params["mu"], params["psi"].exp(), limit_settings.KNOTS
    wanted, low, high = (
        (v - mu) / sigma for v in (mu.clip(*limits.mean_range), limits.low, limits.high)
    )
    _, weights, to_nodes = WarpedNormal(knots, knots).quadrature()
    own, moved = values @ (to_nodes @ weights)[:, None], wanted
    if calibration.masses is not None and chances is not None:
        count, (below, above) = len(calibration.masses.values), kept_mean.SPREAD_KNOTS
        masses = (calibration.on_scale(calibration.masses.values) - mu) / sigma
        outcomes, rest = join(masses, own), chances[count]
        mean = (chances * outcomes).total()
        spread = (values[above] - values[below]) / (knots[above] - knots[below])
        within, between = spread * spread, (chances * (outcomes - mean) * (outcomes - mean)).total()
        moved = own + (wanted - mean) * within / (rest * within + between + 1e-12)
        first, last, reach = masses[0], masses[count - 1], 2 / (1 + rest)
        moved = (wanted > last).choose(moved.at_least(last + reach * (wanted - last)), moved)
        moved = (wanted < first).choose(moved.at_most(first + reach * (wanted - first)), moved)
        moved = moved.clip((own.at_most(wanted) + low) / 2, (own.at_least(wanted) + high) / 2)
        gaps = join(masses, moved) - wanted
        up, down = ((chances * gaps * side).at_least(0).total() for side in (1, -1))
        chances = chances / ((gaps > 0).choose(up, down) + 1e-300)
        chances = chances / chances.total()
    if np.isinf([limits.low, limits.high]).all():
        return values + (moved - own), chances
    anchor = (
        low
        if np.isinf(limits.high)
        else high
        if np.isinf(limits.low)
        else (own > moved).choose(low, high)
    )
    factor = ((moved - anchor) / (own - anchor)).at_least(kept_mean.LEAST_FACTOR)
    return moved + factor * (values - own), chances
