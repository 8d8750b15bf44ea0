"""A fitted calibration: from the boosters' outputs to each row's distribution."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arrays import Affine, Array, Raw, blocks, take
from .._distributions.location_scale import LocationScalePredictive, LogNormalPredictive
from .._distributions.point_masses import PointMassPredictive, without_masses
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from ..families import Family, LogNormal, ZeroInflatedLogNormal
from ..families._location_scale import LocationScale
from .blend import BlendCorrection, blended
from .kept_mean import balanced, body_mean, with_mean
from .limits import KNOTS, Limits
from .point_masses import PointMasses
from .quantile_table import SCORES
from .row_shape import ErrorQuantiles, RankQuantiles

# Rows whose quantiles are worked out at once, so that the temporaries stay in the cache.
BLOCK_ROWS = 4_096


def works_on_logs(family: Family) -> bool:
    return isinstance(family, LogNormal | ZeroInflatedLogNormal)


def has_error_shape(family: Family) -> bool:
    return isinstance(family, LocationScale) or works_on_logs(family)


@dataclass(frozen=True)
class Calibration:
    """With a family alone, it changes nothing. Each later field is used only where it is needed."""

    family: Family
    corrections: Mapping[str, Affine] = field(default_factory=dict)
    # In place of the family's own distribution of z = (y - mu) / sigma.
    shape: WarpedNormal | None = None
    # With these, each row has its own shape. All that follows needs them.
    limits: Limits | None = None
    by_error: ErrorQuantiles | None = None
    by_rank: RankQuantiles | None = None
    # The share of `by_rank` in a row's lower and upper quantiles.
    rank_shares: tuple[float, float] = (0.0, 0.0)
    blend_correction: BlendCorrection | None = None
    masses: PointMasses | None = None
    # Bounds that the user has set, in the units of y.
    bounds: tuple[float, float] | None = None
    # Under one shape: a bound that many rows reach. What the limits put just under it lies on it.
    floor: float | None = None

    @property
    def boosters(self) -> tuple[str, ...]:
        """The names of the outputs that it needs."""
        uses_rank = self.by_rank is not None or (self.masses and "rank" in self.masses.rankings)
        return (*self.family.parameters, "rank") if uses_rank else self.family.parameters

    def correction(self, name: str) -> Affine:
        return self.corrections.get(name, Affine())

    def params(self, outputs: Raw, offsets: Raw) -> dict[str, Array]:
        return {n: self.correction(n)(v) + offsets.get(n, 0.0) for n, v in outputs.items()}

    def distribution(self, outputs: Raw, offsets: Raw, threads: int = 1) -> Predictive:
        params = self.params(outputs, offsets)
        if self.shape is None and self.limits is None:
            return self.family.distribution(params)
        shape, log_chances = self.shape, None
        if self.limits is not None:
            shape, log_chances = self.row_shapes(params, offsets, threads)
        kind = LogNormalPredictive if works_on_logs(self.family) else LocationScalePredictive
        body = kind(params, shape)
        if (
            self.masses is None
            and self.bounds is None
            and self.floor is None
            and "zero" not in params
        ):
            return body
        dist = without_masses(body)
        if self.masses is not None and log_chances is not None:
            dist = PointMassPredictive(body, self.masses.values, log_chances)
        dist.limits, dist.floor = self.bounds or dist.limits, self.floor
        return dist.with_zero(params["zero"]) if "zero" in params else dist

    def z_quantiles(self, params: Raw, offset: Any) -> Array:
        """Each row's quantiles of z at `SCORES`, before the limits."""
        assert self.shape is not None
        if self.by_error is None:
            return np.tile(self.shape.warp(SCORES), (len(params["mu"]), 1))
        if self.by_rank is None:
            return self.by_error(params, self.shape)
        z = blended(*self.both_quantiles(params, offset), self.rank_shares)
        return z if self.blend_correction is None else self.blend_correction(z, params)

    def skewed(self, amount: float) -> "Calibration":
        """With the last table that a row's quantiles pass through skewed to the right."""
        name = "by_error" if self.blend_correction is None else "blend_correction"
        last = getattr(self, name)
        return replace(self, **{name: replace(last, table=last.table.skewed(amount))})

    def both_quantiles(self, params: Raw, offset: Any) -> tuple[Array, Array]:
        assert self.shape and self.limits and self.by_error and self.by_rank
        mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
        by_rank = (
            self.by_rank({**params, "mu": params["mu"] - offset}) + offset[:, None] - mu
        ) / sigma
        # Within the bounds, or an impossible quantile would drag the blend towards it.
        low, high = (self.limits.low - mu) / sigma, (self.limits.high - mu) / sigma
        return np.clip(self.by_error(params, self.shape), low, high), by_rank

    def row_shapes(
        self, params: Raw, offsets: Raw, threads: int = 1
    ) -> tuple[WarpedNormal, Array | None]:
        """Each row's shape, and the logs of its chances if there are point masses."""
        limits, count = self.limits, len(params["mu"])
        assert limits is not None
        values, offset = np.empty((count, len(KNOTS))), offsets.get("mu", np.zeros(count))

        def fill(rows: slice) -> None:
            own = take(params, rows)
            z = self.z_quantiles(own, offset[rows])
            values[rows] = limits.shape(z, own, offset[rows]).values

        parts = blocks(offset, BLOCK_ROWS)
        with ThreadPoolExecutor(threads) as pool:
            list((pool.map if min(threads, len(parts)) > 1 else map)(fill, parts))
        log_chances = None if self.masses is None else self.masses.log_chances(params)
        return self._with_kept_mean(limits, params, WarpedNormal(KNOTS, values), log_chances)

    def on_scale(self, y: Array) -> Array:
        """Values of y, on the scale of mu."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0)) if works_on_logs(self.family) else y

    def _with_kept_mean(
        self, limits: Limits, params: Raw, shape: WarpedNormal, log_chances: Array | None
    ) -> tuple[WarpedNormal, Array | None]:
        if limits.mean_range is None:
            return shape, log_chances
        mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
        wanted, low, high = (
            (value - mu) / sigma
            for value in (np.clip(mu, *limits.mean_range), limits.low, limits.high)
        )
        if self.masses is None or log_chances is None:
            return with_mean(shape, wanted, low, high), None
        masses = (self.on_scale(self.masses.values) - mu) / sigma
        own = body_mean(shape, masses, np.exp(log_chances), wanted, low, high)
        return with_mean(shape, own, low, high), balanced(log_chances, np.c_[masses, own] - wanted)

    @property
    def error_shape(self) -> Any:
        if not has_error_shape(self.family):
            raise AttributeError(f"The {self.family.name} family has no error shape.")
        if self.limits is not None or "zero" in self.family.parameters:
            raise AttributeError(
                "No one error shape describes this model: it has bounds, point masses or a shape "
                "that varies by row. Serve it with export.to_onnx or export.to_folder."
            )
        return self.shape or getattr(self.family, "error_shape", WarpedNormal())
