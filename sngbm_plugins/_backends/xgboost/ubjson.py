"""The subset of UBJSON in which XGBoost writes a model, with its number lists as NumPy arrays.

Going through XGBoost's text format instead took half the time of a fit on small data.
"""

import struct
from typing import Any

import numpy as np

FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
DTYPES = {marker: np.dtype(code) for marker, code in FORMATS.items()}
MARKERS = {dtype: marker for marker, dtype in DTYPES.items()}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}
# XGBoost writes every length as an int64, after that type's marker.
LENGTH = struct.Struct(">cq")


def loads(data: bytes) -> Any:
    return _read(data, 0)[0]


def _read(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where it ends."""
    marker, at = data[at : at + 1], at + 1
    if marker in FORMATS:
        return struct.unpack_from(FORMATS[marker], data, at)[0], at + DTYPES[marker].itemsize
    if marker == b"S":
        return _read_text(data, at)
    if marker == b"{":
        fields = {}
        while data[at] != ord("}"):
            key, at = _read_text(data, at)
            fields[key], at = _read(data, at)
        return fields, at + 1
    if marker != b"[":
        return CONSTANTS[marker], at
    if data[at] == ord("$"):
        dtype = DTYPES[data[at + 1 : at + 2]]
        count, at = LENGTH.unpack_from(data, at + 3)[1], at + 3 + LENGTH.size
        return np.frombuffer(data, dtype, count, at), at + count * dtype.itemsize
    count, at, items = LENGTH.unpack_from(data, at + 1)[1], at + 1 + LENGTH.size, []
    for _ in range(count):
        item, at = _read(data, at)
        items.append(item)
    return items, at


def _read_text(data: bytes, at: int) -> tuple[str, int]:
    size, at = LENGTH.unpack_from(data, at)[1], at + LENGTH.size
    return data[at : at + size].decode(), at + size


def dumps(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return b"[$" + MARKERS[value.dtype] + b"#" + LENGTH.pack(b"L", len(value)) + value.tobytes()
    if isinstance(value, str):
        return b"S" + _text(value)
    if isinstance(value, dict):
        return b"{" + b"".join([_text(key) + dumps(item) for key, item in value.items()]) + b"}"
    if isinstance(value, list):
        return b"[#" + dumps(len(value)) + b"".join(map(dumps, value))
    if value is None or isinstance(value, bool):
        return {None: b"Z", True: b"T", False: b"F"}[value]
    return (
        struct.pack(">cq", b"L", value)
        if isinstance(value, int)
        else struct.pack(">cf", b"d", value)
    )


def _text(text: str) -> bytes:
    encoded = text.encode()
    return LENGTH.pack(b"L", len(encoded)) + encoded
