"""Code categories by their value, whichever container or type they arrive in."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .schema import Column


def categorical_column(name: str, observed: Sequence[Any], dtype: Any = None) -> Column:
    """Code categories in sorted order, so that their order and storage do not shape the model."""
    by_key = {category_key(value): plain(value) for value in observed}
    categories = tuple(by_key[key] for key in sorted(by_key, key=_natural_order))
    if not isinstance(dtype, pd.CategoricalDtype):
        return Column(name, categories, categories)
    labels = dtype.categories
    numbers = getattr(labels.dtype, "numpy_dtype", labels.dtype)
    return Column(
        name,
        categories,
        tuple(plain(value) for value in labels),
        str(numbers) if numbers.kind in "iu" else None,
        is_ordered=bool(dtype.ordered),
        is_spelt_out=any(isinstance(plain(v), str) and not isinstance(v, str) for v in labels),
    )


def codes_of(name: str, values: Any, is_text: bool, categories: tuple[Any, ...]) -> Array:
    """Each value's code. A missing value and a category unseen in training are both NaN."""
    positions, distinct = pd.factorize(values)
    known = {category_key(value): code for code, value in enumerate(categories)}
    codes = np.array([known.get(category_key(value), np.nan) for value in distinct] + [np.nan])
    if np.isnan(codes[:-1]).any():
        _match_as_numbers(name, distinct, codes, categories)
    was_text = any(isinstance(value, str) for value in categories)
    if was_text and not is_text and len(distinct) and np.isnan(codes).all():
        raise TypeError(f"Column {name!r} holds numbers, but held text in training.")
    return codes[positions]


def _match_as_numbers(name: str, distinct: Any, codes: Array, categories: tuple[Any, ...]) -> None:
    """Readers turn "07000" into 7000, True into 1 and float64 into float32."""
    numbers = [_as_number(value) for value in categories]
    counts, code_of = Counter(numbers), {number: code for code, number in enumerate(numbers)}
    for i in np.flatnonzero(np.isnan(codes[:-1])):
        value = plain(distinct[i])
        if (number := _as_number(value)) is None or number not in code_of:
            continue
        if isinstance(value, str) and isinstance(categories[code_of[number]], str):
            continue
        if counts[number] > 1:
            same = [c for c, n in zip(categories, numbers, strict=True) if n == number]
            raise ValueError(
                f"In column {name!r}, {value!r} could be any of the categories {same}."
            )
        codes[i] = code_of[number]


def _as_number(value: Any) -> float | None:
    value = {"true": 1, "false": 0}.get(value.lower(), value) if isinstance(value, str) else value
    try:
        number = float(value)
    except ValueError:
        return None
    return number if number.is_integer() else float(np.float32(number))


def plain(value: Any) -> Any:
    """The category as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def category_key(value: Any) -> str:
    """3, 3.0 and "3" are one category: frames turn one into another as they are joined or read."""
    value = plain(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _natural_order(key: str) -> tuple[bool, int, str]:
    return not key.isdecimal(), len(key) if key.isdecimal() else 0, key
