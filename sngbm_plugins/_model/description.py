"""A model as plain data for `model.json`, and back."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._arrays import Affine
from .._backends import BACKENDS, ESTIMATORS, backend_of
from .._backends.config import parameters_of, thread_count
from .._data.fingerprint import Fingerprint, Format1Fingerprint
from .._data.schema import Column, Schema
from .._risk.news import News, Shift
from ..families import Family
from ..families._base import FAMILIES
from .calibration_entry import build_calibration, describe_calibration
from .earlier import format1, format2
from .exposure import Exposure
from .familiar import Familiar
from .given_mean import ForecastScale
from .model import Model, Parameter

FROZEN = "frozen"


class ModelFileError(ValueError):
    """The file is not a model that this version can read."""


def describe(model: Model, arguments: Mapping[str, Any]) -> bytes:
    description = {
        "backend": model.backend,
        "backend_version": BACKENDS[model.backend].VERSION,
        "schema": asdict(model.schema),
        "parameters": {
            name: {"scaling": parameter.scaling} for name, parameter in model.parameters.items()
        },
        "family": describe_family(model.family),
        "calibration": describe_calibration(model.calibration),
        "given": model.given and asdict(model.given),
        "exposure": model.exposure and asdict(model.exposure),
        "familiar": model.familiar and asdict(model.familiar),
        "news": asdict(model.news),
        "is_censored": model.is_censored,
        "offset_names": model.offset_names,
        "rounds": model.rounds,
        "threads": model.threads,
        "history": model.history,
        "best_score": model.best_score,
        "fingerprints": [asdict(fingerprint) for fingerprint in model.fingerprints],
        "arguments": _describe_arguments(arguments),
    }
    return json.dumps(_as_json(description), allow_nan=False).encode()


def build(
    text: bytes, version: int, members: Mapping[str, bytes], source: str
) -> tuple[Model, dict[str, Any]]:
    """The model and its estimator's arguments. `members` holds the native boosters."""
    saved = json.loads(text, object_hook=_from_json)
    saved = format1.upgrade(saved) if version == 1 else saved
    saved = format2.upgrade(saved) if version <= 2 else saved
    family, arguments = build_family(saved["family"], source), saved["arguments"]
    backend, parameters = BACKENDS[saved["backend"]], {}
    for name, entry in saved["parameters"].items():
        forest_class = backend.FORECASTER if saved["given"] and name == "mu" else backend.FOREST
        try:
            forest = forest_class.from_bytes(members[f"{name}.{forest_class.file_suffix}"])
        except Exception as error:
            raise ModelFileError(
                f"{source} was saved under {saved['backend']} {saved['backend_version']}, and "
                f"{backend.VERSION} cannot read its trees: {error!s:.200}"
            ) from error
        forest.use_threads(thread_count(saved["threads"]))
        parameters[name] = Parameter(forest, Affine(*entry["scaling"]))
    columns = tuple(Column(**_with_tuples(column)) for column in saved["schema"]["columns"])
    model = Model(
        backend=saved["backend"],
        schema=Schema(**saved["schema"] | {"columns": columns}),
        parameters=parameters,
        calibration=build_calibration(saved["calibration"], family, arguments.get("calibration")),
        given=saved["given"] and ForecastScale(**saved["given"]),
        exposure=saved["exposure"] and Exposure(**_with_tuples(saved["exposure"])),
        familiar=saved["familiar"] and Familiar(**saved["familiar"]),
        news=_build_news(**_with_tuples(saved["news"])),
        is_censored=saved["is_censored"],
        offset_names=tuple(saved["offset_names"]),
        rounds=saved["rounds"],
        threads=saved["threads"],
        history=saved["history"],
        best_score=saved["best_score"],
        fingerprints=tuple(
            (Format1Fingerprint if "hashes" in f else Fingerprint)(**f)
            for f in saved["fingerprints"]
        ),
    )
    if (estimator := arguments.get("estimator")) == FROZEN:
        arguments["estimator"] = FrozenEstimator(model.export("mu"))
    elif estimator is not None:
        arguments["estimator"] = ESTIMATORS[estimator["backend"]](**estimator["params"])
    if isinstance(arguments.get("distribution"), dict):
        arguments["distribution"] = build_family(arguments["distribution"], source)
    return model, arguments


def _build_news(periods: tuple[str, ...] = (), **shifts: Any) -> News:
    return News(periods, **{name: Shift(**fields) for name, fields in shifts.items()})


def _as_json(value: Any) -> Any:
    """JSON has no arrays of numbers, no NaN and no infinity, so each gets a tag."""
    if isinstance(value, np.ndarray):
        return {"__array__": _as_json(value.tolist())}
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    is_special = isinstance(value, float) and not math.isfinite(value)
    return {"__float__": str(value)} if is_special else value


def _from_json(fields: dict[str, Any]) -> Any:
    if fields.keys() == {"__array__"}:
        return np.array(fields["__array__"])
    return float(fields["__float__"]) if fields.keys() == {"__float__"} else fields


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def describe_family(family: Family) -> dict[str, Any]:
    if FAMILIES.get(family.name) is not type(family):
        raise ValueError(f"{type(family).__name__} needs a `name` of its own to be saved.")
    return {"name": family.name, "fields": asdict(family)}


def build_family(saved: dict[str, Any], source: str = "The model") -> Family:
    if saved["name"] not in FAMILIES:
        raise ModelFileError(
            f"{source} uses the family {saved['name']!r}. Import the module that defines it first."
        )
    return FAMILIES[saved["name"]](**_with_tuples(saved["fields"]))


def _describe_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    described = dict(arguments)
    if isinstance(estimator := described.get("estimator"), FrozenEstimator):
        described["estimator"] = FROZEN
    elif estimator is not None:
        params = _storable(parameters_of(estimator))
        described["estimator"] = {"backend": backend_of(estimator).NAME, "params": params}
    if isinstance(described.get("distribution"), Family):
        described["distribution"] = describe_family(described["distribution"])
    if isinstance(described.get("cv"), list | tuple):
        del described["cv"]
    return _storable(described)


def _storable(params: Mapping[str, Any]) -> dict[str, Any]:
    """What JSON can hold. Callbacks, splitters and the like steered the fit, and are left out."""
    stored = {}
    for name, value in params.items():
        try:
            stored[name] = json.loads(json.dumps(value, default=_from_numpy))
        except TypeError:
            continue
    return stored


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(type(value))
