"""Read the lists of categories that XGBoost 3.1 and later keep with a matrix or a model."""

from typing import Any

from ..._data.schema import Column


def stored_categories(holder: Any) -> dict[int, Any]:
    """Arrow arrays, by the column's position."""
    if "c" not in (holder.feature_types or ()) or not hasattr(holder, "get_categories"):
        return {}
    stored = holder.get_categories(export_to_arrow=True).to_arrow() or []
    return {i: values for i, (_, values) in enumerate(stored) if values is not None}


def listed_categories(stored: Any, column: Column, is_declared: bool) -> list[Any]:
    """Before 3.4.1, XGBoost cut the names' bytes at the counts of their letters.

    So a list outside ASCII counts only if the user's own `column` bears it out.
    """
    if is_ascii(stored):
        return list(stored.to_pylist())
    names, own = stored.cast("binary").to_pylist(), [str(value) for value in column.declared]
    if any(not name.isascii() and name.encode() in names for name in own):
        return list(stored.to_pylist())
    same_sizes = list(map(len, own)) == list(map(len, names))
    if is_declared and same_sizes and "".join(own).encode().startswith(b"".join(names)):
        return list(column.declared)
    raise ValueError(
        f"Column {column.name!r} has categories outside ASCII, which the frozen model has not kept "
        "intact. Give it the very category dtype that it had in that model's training."
    )


def is_ascii(stored: Any) -> bool:
    is_text = "string" in str(stored.type)
    return not is_text or all(name.isascii() for name in stored.cast("binary").to_pylist())
