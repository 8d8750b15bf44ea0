"""The saved format: a zip of JSON and the native models. docs/serving.md describes it."""

import hashlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .._backends import BACKENDS, ESTIMATORS, backend_of
from .._backends.config import parameters_of, thread_count
from .._data.schema import Column, Schema
from ..families import Family, Line
from ..families.base import FAMILIES
from .model import Model, Parameter, Provenance

FORMAT = "sngbm-plugins"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DESCRIPTION = "model.json"
# Trees compress about five times. A file that claims far more is refused before it is unpacked.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20


class ModelFileError(ValueError):
    """The file is not a model that this version can read."""


def write_model(path: str | os.PathLike[str], model: Model, arguments: Mapping[str, Any]) -> None:
    data, target = to_bytes(model, arguments), Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_model(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
    """The model, and the constructor arguments of its estimator."""
    return from_bytes(Path(path).read_bytes(), str(path))


def to_bytes(model: Model, arguments: Mapping[str, Any]) -> bytes:
    description = {
        "backend": model.backend,
        "family": describe_family(model.family),
        "schema": asdict(model.schema),
        "parameters": {
            name: {**parameter.line._asdict(), "owners": parameter.owners}
            for name, parameter in model.parameters.items()
        },
        "offset_names": model.offset_names,
        "rounds": model.rounds,
        "threads": model.threads,
        "history": model.history,
        "best_score": model.best_score,
        "provenance": model.provenance and asdict(model.provenance),
        "arguments": _describe_arguments(arguments),
    }
    members = {DESCRIPTION: json.dumps(description).encode()}
    for name, parameter in model.parameters.items():
        members[f"{name}.{parameter.forest.file_suffix}"] = parameter.forest.to_bytes()
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": digests}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in {MANIFEST: json.dumps(manifest).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=3)
    return buffer.getvalue()


def from_bytes(data: bytes, source: str = "The data") -> tuple[Model, dict[str, Any]]:
    try:
        return _build(_unpack(data, source), source)
    except ModelFileError:
        raise
    # Damage surfaces as nearly any exception of zipfile, zlib, json or the backends.
    except Exception as error:
        raise ModelFileError(
            f"{source} is not an sngbm-plugins model, or is truncated or damaged: {error!r:.200}"
        ) from error


def _unpack(data: bytes, source: str) -> dict[str, bytes]:
    """The members, each checked against its digest before a native parser may see it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        limit = max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * len(data))
        if sum(entry.file_size for entry in entries) > limit:
            raise ValueError(f"it would unpack to more than {limit} bytes")
        if any(
            entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            for entry in entries
        ):
            raise ValueError("it uses an unknown compression")

        def read(name: str) -> bytes:
            with archive.open(name) as member:
                return member.read(archive.getinfo(name).file_size)

        manifest = json.loads(read(MANIFEST))
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{source} has format version {manifest['format_version']}, from a newer release. "
                f"This one reads up to version {FORMAT_VERSION}; upgrade sngbm-plugins."
            )
        if manifest["format_version"] != FORMAT_VERSION:
            raise ValueError(f"format version {manifest['format_version']} never existed")
        members = {name: read(name) for name in manifest["sha256"]}
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"{name} does not match its checksum")
    return members


def _build(members: dict[str, bytes], source: str) -> tuple[Model, dict[str, Any]]:
    saved = json.loads(members[DESCRIPTION])
    family = build_family(saved["family"], source)
    forest_class = BACKENDS[saved["backend"]].FOREST
    parameters = {}
    for name in family.parameters:
        forest = forest_class.from_bytes(members[f"{name}.{forest_class.file_suffix}"])
        forest.use_threads(thread_count(saved["threads"]))
        entry = saved["parameters"][name]
        line = Line(float(entry["intercept"]), float(entry["slope"]))
        parameters[name] = Parameter(forest, line, tuple(entry["owners"]))
    columns = tuple(Column(**_with_tuples(column)) for column in saved["schema"]["columns"])
    model = Model(
        backend=saved["backend"],
        family=family,
        schema=Schema(**saved["schema"] | {"columns": columns}),
        parameters=parameters,
        offset_names=tuple(saved["offset_names"]),
        rounds=saved["rounds"],
        threads=saved["threads"],
        history=saved["history"],
        best_score=saved["best_score"],
        provenance=saved["provenance"] and Provenance(**_with_tuples(saved["provenance"])),
    )
    arguments = saved["arguments"]
    if (estimator := arguments.get("estimator")) is not None:
        arguments["estimator"] = ESTIMATORS[estimator["backend"]](**estimator["params"])
    if isinstance(arguments.get("distribution"), dict):
        arguments["distribution"] = build_family(arguments["distribution"], source)
    return model, arguments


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
    if (estimator := described.get("estimator")) is not None:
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
