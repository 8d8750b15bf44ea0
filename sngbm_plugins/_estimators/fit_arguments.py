"""The arguments of `fit`, under either library's names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, to_host
from .._backends.config import as_list

# LightGBM's names for the fit arguments that both libraries have.
LIGHTGBM_NAMES = {
    "init_score": "base_margin",
    "eval_sample_weight": "sample_weight_eval_set",
    "eval_init_score": "base_margin_eval_set",
    "init_model": "xgb_model",
}
PER_EVAL_SET = (
    "sample_weight_eval_set",
    "base_margin_eval_set",
    "censoring_eval_set",
    "exposure_eval_set",
)
KNOWN = {
    *(
        "sample_weight",
        "groups",
        "base_margin",
        "censoring",
        "exposure",
        "xgb_model",
        "feature_name",
    ),
    *("eval_set", "eval_names", "eval_X", "eval_y", *PER_EVAL_SET),
}


def read_groups(groups: Any, rows: int) -> Array | None:
    """A code for each row's group. Rows with no group form one of their own."""
    if groups is None:
        return None
    values = np.asarray(to_host(groups))
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"groups has shape {values.shape} for {rows} rows.")
    codes: Array = pd.factorize(values.ravel())[0]
    return codes


def one_name_each(arguments: dict[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in arguments.items():
        if (main := LIGHTGBM_NAMES.get(name, name)) not in KNOWN:
            raise TypeError(f"fit() got an argument {name!r} that the estimator does not take.")
        if value is not None and named.setdefault(main, value) is not value:
            raise ValueError(f"{name} and {main} are the same argument. Pass one of them.")
    return named


def eval_sets(arguments: dict[str, Any], prefix: str) -> dict[str, tuple[Any, ...]]:
    """By name: X, y, weights, offsets, censoring and exposure."""
    pairs = _eval_pairs(arguments)
    names = eval_names(as_list(arguments.get("eval_names")), len(pairs), prefix)
    extras = [arguments.get(name, [None] * len(pairs)) for name in PER_EVAL_SET]
    for name, values in zip(PER_EVAL_SET, extras, strict=True):
        if len(values) != len(pairs):
            raise ValueError(f"{name} has {len(values)} entries for {len(pairs)} eval sets.")
    return {name: (*pair, *extra) for name, pair, *extra in zip(names, pairs, *extras, strict=True)}


def eval_names(given: Sequence[str], count: int, prefix: str) -> list[str]:
    names = [*given[:count], *(f"{prefix}{i}" for i in range(len(given), count))]
    if len(set(names)) < count:
        raise ValueError(f"The eval sets need distinct names, not {names}.")
    return names


def _eval_pairs(arguments: dict[str, Any]) -> Sequence[Any]:
    if "eval_X" in arguments or "eval_y" in arguments:
        if "eval_set" in arguments or not {"eval_X", "eval_y"} <= arguments.keys():
            raise ValueError("Pass either eval_set, or both eval_X and eval_y.")
        X, y = arguments["eval_X"], arguments["eval_y"]
        return list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]
    pairs = arguments.get("eval_set", [])
    if isinstance(pairs, tuple) and len(pairs) == 2 and not isinstance(pairs[0], tuple):
        return [pairs]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    return list(pairs)
