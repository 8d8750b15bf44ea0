"""Match values to categories. An exported script holds a copy, so this imports only NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """The category as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def category_key(value: Any) -> str:
    """3, 3.0 and "3" are one category: frames turn one into another as they are joined or read."""
    value = plain(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def match(name: str, values: Sequence[Any], categories: Sequence[Any]) -> list[int]:
    """Each of the values' position among the column's categories, or -1. None is missing."""
    known = {category_key(value): code for code, value in enumerate(categories)}
    codes = [known.get(category_key(value), -1) for value in values]
    by_number: dict[float | None, list[int]] = {}
    for code, category in enumerate(categories if -1 in codes else ()):
        by_number.setdefault(_as_number(category), []).append(code)
    for i, value in enumerate(map(plain, values)):
        if codes[i] < 0 and (number := _as_number(value)) is not None:
            same = by_number.get(number, [])
            same = [
                k for k in same if not (isinstance(value, str) and isinstance(categories[k], str))
            ]
            if len(same) > 1:
                listed = [categories[code] for code in same]
                raise ValueError(
                    f"In column {name!r}, {value!r} could be any of the categories {listed}."
                )
            codes[i] = same[0] if same else -1
    return codes


def _as_number(value: Any) -> float | None:
    """Readers turn "07000" into 7000, True into 1 and float64 into float32."""
    value = {"true": 1, "false": 0}.get(value.lower(), value) if isinstance(value, str) else value
    try:
        number = float(value)
    except ValueError:
        return None
    return number if number.is_integer() else float(np.float32(number))
