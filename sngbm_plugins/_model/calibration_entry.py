"""A calibration as its entry in `model.json`, and back. docs/serving.md lists these names."""

from typing import Any

from .._arrays import Affine
from .._calibration.calibration import Calibration, Location
from .._calibration.support import Support
from .._calibration.transformation import Curve, Terms, Transformation
from .._distributions.location_scale import Point
from .._distributions.warped_normal import WarpedNormal
from ..families import Family
from .earlier import format2

Entry = dict[str, Any]


def describe_calibration(calibration: Calibration) -> Entry:
    if isinstance(calibration, format2.TabulatedCalibration):
        return {"format_2": calibration.saved}
    shape = calibration.shape
    transformation = calibration.transformation
    support = calibration.support
    return {
        "mode": calibration.mode,
        "corrections": calibration.corrections,
        "error_shape": shape and {"normal_scores": shape.knots, "errors": shape.values},
        "transformation": transformation and _describe_transformation(transformation),
        "location": calibration.location and calibration.location._asdict(),
        "support": {
            "bounds": (support.low, support.high),
            "point_masses": support.masses,
            "exact_values": support.points,
            "tail_width": support.tail_width,
            "tail_score": support.tail_score,
            "offset_range": support.offset_range,
        },
    }


def _describe_transformation(model: Transformation) -> Entry:
    def curve(own: Curve) -> Entry:
        return {"knots": own.knots, "normal_scores": own.scores, "log_slopes": own.log_slopes}

    return {
        "a": curve(model.a),
        "b": model.b and curve(model.b),
        "outcomes_at_b": model.outcomes,
        "d": model.shift,
        # A list, as their order is that of the terms.
        "inputs": list(model.terms.rankings.items()),
        "grid": model.terms.grid,
        "ranges": model.ranges,
        "stretch": model.stretch,
        "latent_at_b": model.latent,
    }


def build_calibration(entry: Entry, family: Family, argument: str | None) -> Calibration:
    """`argument` is the estimator's `calibration`, which is all that format 2 says of the mode."""
    if "format_2" in entry:
        return format2.read_calibration(entry["format_2"], family, argument)
    shape, support = entry["error_shape"], entry["support"]
    return Calibration(
        family,
        {name: Affine(*pair) for name, pair in entry["corrections"].items()},
        shape and WarpedNormal.through(shape["normal_scores"], shape["errors"]),
        entry["transformation"] and _build_transformation(entry["transformation"]),
        Support(
            low=support["bounds"][0],
            high=support["bounds"][1],
            masses=tuple(support["point_masses"]),
            points=tuple(Point(*point) for point in support["exact_values"]),
            tail_width=support["tail_width"],
            tail_score=support["tail_score"],
            offset_range=tuple(support["offset_range"]),
        ),
        entry["mode"],
        Location(**entry["location"]) if entry.get("location") else None,
    )


def _build_transformation(entry: Entry) -> Transformation:
    def curve(own: Entry) -> Curve:
        return Curve(own["knots"], own["normal_scores"], own["log_slopes"])

    return Transformation(
        curve(entry["a"]),
        entry["b"] and curve(entry["b"]),
        entry["outcomes_at_b"],
        Terms(dict(entry["inputs"]), entry["grid"]),
        entry["d"],
        {name: tuple(pair) for name, pair in entry["ranges"].items()},
        entry["stretch"],
        entry.get("latent_at_b"),
    )
