"""A fitted calibration: from the boosters' outputs to each row's distribution."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._arrays import Affine, Array, Raw
from .._distributions.blockwise import BLOCK_ROWS, BlockwisePredictive
from .._distributions.location_scale import LocationScalePredictive, LogNormalPredictive
from .._distributions.predictive import Predictive
from .._distributions.warped_normal import WarpedNormal
from .._distributions.zero_inflated import ZeroInflatedPredictive
from ..families import Family, LogNormal, Normal, ZeroInflatedLogNormal
from ..families._location_scale import LocationScale
from .support import Support
from .transformation import LOCATION, Transformation
from .widening import DOUBT, is_widened, widened, widened_shapes

# Among the offsets: a factor on a corrected mu that is a rate, and a change in the log-odds of 0.
MU_FACTOR, ZERO_SHIFT = "mu_factor", "zero_shift"


def works_on_logs(family: Family) -> bool:
    return isinstance(family, LogNormal | ZeroInflatedLogNormal)


def has_error_shape(family: Family) -> bool:
    return isinstance(family, LocationScale) or works_on_logs(family)


class Location(NamedTuple):
    """What z is counted from in place of mu: a rising function of one booster's output."""

    booster: str
    outputs: Array
    values: Array

    def __call__(self, output: Array) -> Array:
        return np.interp(output, self.outputs, self.values)

    def moved(self, change: Affine) -> "Location":
        """Once the outcomes have changed so, and mu with them."""
        outputs = change(self.outputs) if self.booster == "mu" else self.outputs
        return Location(self.booster, outputs, change(self.values))


@dataclass(frozen=True)
class Calibration:
    """With a family alone, it changes nothing."""

    family: Family
    corrections: Mapping[str, Affine] = field(default_factory=dict)
    # One of these may replace the family's own distribution of z = (y - mu) / sigma.
    shape: WarpedNormal | None = None
    transformation: Transformation | None = None
    support: Support = field(default_factory=Support)
    # The `calibration` argument that it was fitted under.
    mode: str | None = None
    location: Location | None = None
    # False where it has another form than today's model, as in an earlier release's file.
    can_be_updated: ClassVar[bool] = True

    @property
    def boosters(self) -> tuple[str, ...]:
        """The names of the outputs that it needs."""
        uses_rank = self.transformation and "rank" in self.transformation.terms.rankings
        return (*self.family.parameters, "rank") if uses_rank else self.family.parameters

    @property
    def has_one_shape(self) -> bool:
        return self.transformation is None and not self.support.is_bounded

    @property
    def predicts_mu(self) -> bool:
        """Whether the point prediction is mu, and so needs no other booster."""
        return isinstance(self.family, Normal)

    def correction(self, name: str) -> Affine:
        return self.corrections.get(name, Affine())

    def corrected(self, name: str, change: Affine) -> Self:
        """With this change on top of a parameter's correction."""
        correction = Affine(*map(float, change.after(self.correction(name))))
        return replace(self, corrections={**self.corrections, name: correction})

    def wider(self, factor: float) -> Self:
        """With the errors around mu multiplied by this, where the family has a spread."""
        if (model := self.transformation) is not None:
            a = replace(model.a, knots=factor * model.a.knots)
            return replace(self, transformation=replace(model, a=a))
        has_spread = "psi" in self.family.parameters
        return self.corrected("psi", Affine(np.log(factor))) if has_spread else self

    def params(self, outputs: Raw, offsets: Raw) -> dict[str, Array]:
        params = {name: self.correction(name)(values) for name, values in outputs.items()}
        if MU_FACTOR in offsets:
            params |= {"rate_mu": params["mu"], "rate_psi": params["psi"]}
            params |= {n: params[n] * offsets[MU_FACTOR] for n in ("mu", DOUBT) if n in params}
        return {name: values + offsets.get(name, 0.0) for name, values in params.items()}

    def located(self, params: dict[str, Array], offsets: Raw) -> dict[str, Array]:
        """With the location, which takes the offsets as mu does."""
        if self.location is None:
            return params
        offset, factor = offsets.get("mu", 0.0), offsets.get(MU_FACTOR, 1.0)
        output = (params | {"mu": (params["mu"] - offset) / factor})[self.location.booster]
        return params | {LOCATION: self.location(output) * factor + offset}

    def predict(self, outputs: Raw, offsets: Raw) -> Array:
        if not self.predicts_mu:
            return self.in_blocks(outputs, offsets).mean()
        mu = self.params(outputs, offsets)["mu"]
        return np.clip(mu, *self.support.given) if self.support.given else mu

    def distribution(self, outputs: Raw, offsets: Raw) -> Predictive:
        params, family = self.params(outputs, offsets), self.family
        is_plain = self.shape is None and self.has_one_shape
        if is_widened(params):
            params, family = widened(params, family, is_plain)
        if is_plain:
            return family.distribution(params)
        kind: Any = LogNormalPredictive if works_on_logs(self.family) else LocationScalePredictive
        if self.has_one_shape and not (is_widened(params) or ZERO_SHIFT in offsets):
            body = kind(params, self.shape)
        else:
            support, shapes = self.support, self.shapes(params, offsets)
            bounded = support.low > -np.inf, support.high < np.inf
            body = kind.of_rows(params, shapes, support.points, bounded)
        return ZeroInflatedPredictive(body) if "zero" in params else body

    def in_blocks(self, outputs: Raw, offsets: Raw, threads: int = 1) -> Predictive:
        """The same `distribution`, in bounded memory however many rows there are."""
        if len(next(iter(outputs.values()))) <= BLOCK_ROWS or not has_error_shape(self.family):
            return self.distribution(outputs, offsets)
        params = self.params(outputs, offsets)
        return BlockwisePredictive(params, self.distribution, [outputs, offsets], threads)

    def shapes(self, params: Raw, offsets: Raw) -> WarpedNormal:
        """Each row's distribution on the scale of mu."""
        offset, support = offsets.get("mu", 0 * params["mu"]), self.support
        if self.transformation is not None:
            params = self.located(dict(params), offsets)
            shapes = self.transformation.shapes(params, offset, (support.low, support.high))
        else:
            assert self.shape is not None
            values = params["mu"][:, None] + np.exp(params["psi"])[:, None] * self.shape.values
            shapes = WarpedNormal.through(self.shape.knots, values)
        if ZERO_SHIFT in offsets:
            shapes = shapes.tilted(0 * params["mu"], offsets[ZERO_SHIFT])
        # A transformation with a latent scale has widened its rows there.
        if self.transformation is None or self.transformation.latent is None:
            shapes = widened_shapes(shapes, params)
        return support.confine(shapes, offset)

    @property
    def error_shape(self) -> Any:
        if not has_error_shape(self.family):
            raise AttributeError(f"The {self.family.name} family has no error shape.")
        if not self.has_one_shape or "zero" in self.family.parameters:
            raise AttributeError(
                "No one error shape describes this model: it has bounds, point masses or a shape "
                "that varies by row. Serve it with export.to_onnx or export.to_folder."
            )
        return self.shape or getattr(self.family, "error_shape", WarpedNormal())
