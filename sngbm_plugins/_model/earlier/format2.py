"""The calibration that release 0.2.0 saved."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._arrays import Affine, Array, Raw
from ..._calibration.calibration import Calibration, works_on_logs
from ..._calibration.support import Support, points_at
from ..._distributions.location_scale import LocationScalePredictive, LogNormalPredictive
from ..._distributions.predictive import Predictive
from ..._distributions.warped_normal import WarpedNormal
from ..._distributions.zero_inflated import ZeroInflatedPredictive
from ...families import Family
from .mixture import MixturePredictive
from .tables import MIDDLE, SCORES, STEP, Saved, chances, z_quantiles

KNOTS = np.r_[SCORES[0] - [2, 1], SCORES, SCORES[-1] + [1, 2]]


def upgrade(saved: Saved) -> Saved:
    """A whole description, restated in format 3."""
    for fingerprint in saved["fingerprints"]:
        fingerprint |= {} if "hashes" in fingerprint else {"target_bins": 32}
    for column in saved["schema"]["columns"]:
        column["reads_codes"] = column.get("holds_codes", False) and saved["backend"] == "xgboost"
    family = saved["calibration"].pop("family")
    return saved | {
        "family": family,
        "backend_version": "of an unknown version",
        "exposure": None,
        "familiar": None,
        "news": {},
        "calibration": {"format_2": saved["calibration"]},
    }


def read_calibration(saved: Saved, family: Family, mode: str | None) -> Calibration:
    """Without tables or limits, it is one of today's."""
    corrections = {name: Affine(*pair) for name, pair in saved["corrections"].items()}
    if saved.get("limits") is not None:
        return TabulatedCalibration(
            family, corrections, None, None, _support(saved, family), mode or "auto", saved=saved
        )
    shape = saved["shape"] and WarpedNormal(**saved["shape"])
    is_fitted = corrections or shape or (mode is not None and len(family.parameters) == 1)
    return Calibration(family, corrections, shape, mode=(mode or "auto") if is_fitted else None)


def _support(saved: Saved, family: Family) -> Support:
    limits, logs = saved["limits"], works_on_logs(family)
    masses = [*(saved["masses"]["values"] if saved["masses"] else []), saved["floor"]]
    points = points_at([mass for mass in masses if mass is not None], logs, limits["margin"])
    # Under a floor, the limit itself lay a little lower.
    low = limits["low"] if saved["floor"] is None else points[0].on_scale
    width = 0.0 if limits["is_given"] else 10 * limits["margin"]
    return Support(low, limits["high"], tuple(p.on_scale for p in points), points, width)


@dataclass(frozen=True)
class TabulatedCalibration(Calibration):
    """Its point prediction is the distribution's mean, under every family."""

    saved: Saved = field(default_factory=dict)

    can_be_updated = has_one_shape = predicts_mu = False

    @property
    def boosters(self) -> tuple[str, ...]:
        masses = self.saved["masses"]
        uses_rank = self.saved["by_rank"] or (masses and "rank" in masses["rankings"])
        return (*self.family.parameters, "rank") if uses_rank else self.family.parameters

    def distribution(self, outputs: Raw, offsets: Raw) -> Predictive:
        saved, params = self.saved, self.params(outputs, offsets)
        offset, masses = offsets.get("mu", 0 * params["mu"]), saved["masses"]
        z = _limited(saved["limits"], z_quantiles(saved, params, offset), params, offset)
        values = masses["values"] if masses else np.empty(0)
        shares = chances(masses, params) if masses else 0 * z[:, :1] + 1
        if saved["limits"]["mean_range"] is not None:
            on_scale = np.log(values) if works_on_logs(self.family) else values
            z, shares = _with_kept_mean(saved["limits"], params, z, on_scale, shares)
        kind = LogNormalPredictive if works_on_logs(self.family) else LocationScalePredictive
        body: Any = kind(params, WarpedNormal.through(KNOTS, z))
        bounds = saved["bounds"] or (-np.inf, np.inf)
        body = MixturePredictive(body, values, shares, bounds, saved["floor"])
        return ZeroInflatedPredictive(body) if "zero" in params else body


def _limited(limits: Saved, z: Array, params: Raw, offset: Array) -> Array:
    """Within the bounds and under the ceiling, with two more knots on each side."""
    mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
    spread = np.maximum((z[:, [MIDDLE + 3]] - z[:, [MIDDLE - 3]]) / (2 * SCORES[MIDDLE + 3]), 0.1)
    if limits["top"] is not None:
        top = np.interp(params["psi"], *limits["top"]) + offset - params["mu"]
        excess = np.maximum(z - np.maximum(top, limits["headroom"])[:, None] / sigma, 0)
        z = z - excess + 0.25 / sigma * np.log1p(excess * sigma / 0.25)
    if limits["mean_range"] is not None:
        z = z + (np.clip(mu, *limits["mean_range"]) - mu) / sigma
    low = (limits["low"] - mu) / sigma
    high = (limits["high"] - mu) / sigma
    margin = limits["margin"]
    rise = 1e-9 * (spread + abs(z[:, [MIDDLE]]) / 1e3)
    if np.isfinite(limits["low"]):
        z = _above(z, low - rise * SCORES[0], margin / sigma)
    if np.isfinite(limits["high"]):
        z = -_above(-z, rise * SCORES[-1] - high, margin / sigma)
    z = z + rise * SCORES

    first, last = np.diff(z[:, :2]), np.diff(z[:, -2:])
    down, up = np.maximum(first / STEP, spread), np.maximum(last / STEP, spread)
    far_down = far_up = 1.0 if limits["is_given"] else 10.0
    if limits["top"] is not None:
        up, far_up = np.minimum(up, 0.7 / sigma), 1.0
    if limits["is_given"]:
        down = np.minimum(down, np.maximum(z[:, :1] - low, first) / 10)
        up = np.minimum(up, np.maximum(high - z[:, -1:], last) / 10)
    lowest, highest = z[:, :1] - down, z[:, -1:] + up
    parts = [lowest - far_down * down, lowest, z, highest, highest + far_up * up]
    return np.concatenate(parts, axis=-1)


def _above(z: Array, bound: Array, margin: Array) -> Array:
    short = np.maximum(bound + margin - z, 0)
    return np.where(short > 0, bound + margin**2 / (margin + short), z)


def _with_kept_mean(
    limits: Saved, params: Raw, z: Array, masses: Array, shares: Array
) -> tuple[Array, Array]:
    """The quantiles scaled, and the point masses reweighed, until each row's mean is its mu."""

    def total(terms: Array) -> Array:
        return terms.sum(axis=-1)[:, None]

    mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
    ends = np.clip(mu, *limits["mean_range"]), limits["low"], limits["high"]
    wanted, low, high = ((value - mu) / sigma for value in ends)
    own, moved = WarpedNormal.through(KNOTS, z).mean()[:, None], wanted
    if len(masses):
        masses, rest = (masses - mu) / sigma, shares[:, -1:]
        outcomes = np.concatenate([masses, own], axis=-1)
        mean, within = total(shares * outcomes), (np.diff(z[:, [11, 17]]) / (6 * STEP)) ** 2
        between = total(shares * (outcomes - mean) ** 2)
        moved = own + (wanted - mean) * within / (rest * within + between + 1e-12)
        first, last, reach = masses[:, :1], masses[:, -1:], 2 / (1 + rest)
        moved = np.where(wanted > last, np.maximum(moved, last + reach * (wanted - last)), moved)
        moved = np.where(wanted < first, np.minimum(moved, first + reach * (wanted - first)), moved)
        least, most = (np.minimum(own, wanted) + low) / 2, (np.maximum(own, wanted) + high) / 2
        moved = np.clip(moved, least, most)
        gaps = np.concatenate([masses, moved], axis=-1) - wanted
        up, down = (total(np.maximum(side * shares * gaps, 0)) for side in (1, -1))
        shares = shares / (np.where(gaps > 0, up, down) + 1e-300)
        shares = shares / total(shares)
    has_low, has_high = np.isfinite([limits["low"], limits["high"]])
    if not (has_low or has_high):
        return moved + z - own, shares
    anchor = np.where(own > moved, low, high) if has_low and has_high else low if has_low else high
    return moved + np.maximum((moved - anchor) / (own - anchor), 1e-3) * (z - own), shares
