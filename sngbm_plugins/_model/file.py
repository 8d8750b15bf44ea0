"""The saved format: a zip of JSON and the native models. docs/serving.md describes it."""

import hashlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .description import ModelFileError, build, describe
from .model import Model

FORMAT = "sngbm-plugins"
FORMAT_VERSION = 3
MANIFEST = "manifest.json"
DESCRIPTION = "model.json"
# Trees compress about five times. A file that claims far more is refused before it is unpacked.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES, MAX_UNPACKED_BYTES = 64 * 2**20, 2 * 2**30


def write_model(path: str | os.PathLike[str], model: Model, arguments: Mapping[str, Any]) -> None:
    write_whole(path, to_bytes(model, arguments))


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """A file is replaced at once, or not at all. A pipe or a device is written to."""
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(data)
        return
    target = Path(path).resolve()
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
    with Path(path).open("rb") as file:
        # A zip is read from its end, which a pipe does not allow.
        return _read(
            file if file.seekable() else io.BytesIO(file.read(MAX_UNPACKED_BYTES)), str(path)
        )


def to_bytes(model: Model, arguments: Mapping[str, Any]) -> bytes:
    members = {DESCRIPTION: describe(model, arguments)}
    for name, parameter in model.parameters.items():
        members[f"{name}.{parameter.forest.file_suffix}"] = parameter.forest.to_bytes()
    if (size := sum(map(len, members.values()))) > MAX_UNPACKED_BYTES - 2**20:
        raise ValueError(f"The model has {size / 2**30:.1f} GiB, and a file holds at most 2 GiB.")
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": digests}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in {MANIFEST: json.dumps(manifest).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=3)
    return buffer.getvalue()


def from_bytes(data: bytes, source: str = "The data") -> tuple[Model, dict[str, Any]]:
    return _read(io.BytesIO(data), source)


def _read(file: BinaryIO, source: str) -> tuple[Model, dict[str, Any]]:
    try:
        version, members = _unpack(file, source)
        return build(members[DESCRIPTION], version, members, source)
    except ModelFileError:
        raise
    # Damage surfaces as nearly any exception of zipfile, zlib, json or the backends.
    except Exception as error:
        raise ModelFileError(
            f"{source} is not an sngbm-plugins model, or is truncated or damaged: {error!r:.200}"
        ) from error


def _unpack(file: BinaryIO, source: str) -> tuple[int, dict[str, bytes]]:
    """The format's version, and the members, checked before a native parser may see them."""
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        limit = max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * file.seek(0, os.SEEK_END))
        limit = min(limit, MAX_UNPACKED_BYTES)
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
        if manifest["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"format version {manifest['format_version']} never existed")
        members = {name: read(name) for name in manifest["sha256"]}
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"{name} does not match its checksum")
    return manifest["format_version"], members
