"""Code categories by their value, whichever container or type they arrive in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .matching import category_key, match, plain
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
    """Each value's code. A missing value is NaN, and a category unseen in training is -NaN.

    Boosters take both for missing, and the sign lets a model tell them apart.
    """
    positions, distinct = pd.factorize(values)
    codes = np.array(match(name, list(distinct), categories), float)
    was_text = any(isinstance(value, str) for value in categories)
    if was_text and not is_text and len(codes) and (codes < 0).all():
        raise TypeError(f"Column {name!r} holds numbers, but held text in training.")
    return np.r_[np.where(codes < 0, np.copysign(np.nan, -1), codes), np.nan][positions]


def _natural_order(key: str) -> tuple[bool, int, str]:
    return not key.isdecimal(), len(key) if key.isdecimal() else 0, key
