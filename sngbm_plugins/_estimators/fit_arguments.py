"""From the arguments of `fit` to a fitted model, on one machine."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, to_host
from .._backends import BACKENDS
from .._backends.config import as_list
from .._collective import ALONE
from .._data.frames import encode, read_schema
from .._data.schema import Schema
from .._data.targets import Targets, check_targets, read_targets
from .._model.file import read_model
from .._model.model import Model
from .._training.fit import TrainingData, fit_model
from .._training.monitor import EvalSet
from .._training.resume import Earlier, provenance
from .._training.settings import Settings
from .._training.splits import Pairs, is_simple, place_rows, read_pairs

# LightGBM's names for the fit arguments that both libraries have.
LIGHTGBM_NAMES = {
    "init_score": "base_margin",
    "eval_sample_weight": "sample_weight_eval_set",
    "eval_init_score": "base_margin_eval_set",
    "init_model": "xgb_model",
}
PER_EVAL_SET = ("sample_weight_eval_set", "base_margin_eval_set", "censoring_eval_set")
KNOWN = {
    *("sample_weight", "groups", "base_margin", "censoring", "xgb_model", "feature_name"),
    *("eval_set", "eval_names", "eval_X", "eval_y", *PER_EVAL_SET),
}


def fit_local(X: Any, y: Any, settings: Settings, arguments: dict[str, Any]) -> Model:
    arguments = one_name_each(arguments)
    backend, family = BACKENDS[settings.config.backend], settings.family
    earlier = _earlier_model(arguments.get("xgb_model"), settings)
    schema = _schema(X, settings) if earlier is None else earlier.schema
    matrix = encode(X, schema)
    targets = read_targets(
        y,
        family,
        matrix.shape[0],
        arguments.get("sample_weight"),
        arguments.get("base_margin"),
        arguments.get("censoring"),
    )
    # Before rows are split or dropped by their values.
    check_targets(targets, family)
    groups = read_groups(arguments.get("groups"), len(targets))
    cv = settings.cv if is_simple(settings.cv) else read_pairs(settings.cv, X, targets.y, groups)
    eval_matrices, evals = _read_evals(arguments, schema, settings, targets)
    if not targets.weight.all():
        # Dropped rather than hidden, so that they do not move the bin edges either.
        kept = targets.weight > 0
        matrix, targets = matrix[kept], targets.take(kept)
        groups = None if groups is None else groups[kept]
        cv = Pairs([(a[kept], b[kept]) for a, b in cv.masks]) if isinstance(cv, Pairs) else cv
    if not isinstance(names := arguments.get("feature_name", "auto"), str):
        schema = schema.renamed(names)
    data = TrainingData(
        schema,
        targets,
        lambda: place_rows(len(targets), groups, settings.seed),
        evals,
        lambda config: backend.bin_rows(
            matrix, targets.weight, eval_matrices, schema, config, ALONE
        ),
        None if earlier is None else Earlier(earlier, matrix, targets.y, eval_matrices),
    )
    model, layout = fit_model(data, replace(settings, cv=cv))
    return replace(model, provenance=provenance(matrix, targets.y, layout, earlier))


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


def _schema(X: Any, settings: Settings) -> Schema:
    config = settings.config
    wide_floats = BACKENDS[config.backend].WIDE_FLOATS
    schema = read_schema(X, wide_floats=wide_floats, missing=config.missing)
    return schema.with_codes(config.code_columns)


def _earlier_model(earlier: Any, settings: Settings) -> Model | None:
    if earlier is None:
        return None
    model = (
        read_model(earlier)[0]
        if isinstance(earlier, str | os.PathLike)
        else getattr(earlier, "model_", None)
    )
    if not isinstance(model, Model):
        raise TypeError(
            "xgb_model and init_model take a fitted SNGBMRegressor or its file. A plain booster "
            "has seen its rows, so errors on them would make the intervals too narrow; on new "
            "rows, pass its predictions as base_margin."
        )
    was, now = (model.backend, model.family.name), (settings.config.backend, settings.family.name)
    if was != now:
        raise ValueError(f"A model of {was} cannot be continued as {now}.")
    return model


def _read_evals(
    arguments: dict[str, Any], schema: Schema, settings: Settings, training: Targets
) -> tuple[list[Any], list[EvalSet]]:
    matrices, evals = [], []
    prefix = BACKENDS[settings.config.backend].EVAL_PREFIX
    for name, (X, y, *per_row) in eval_sets(arguments, prefix).items():
        matrices.append(encode(X, schema))
        targets = read_targets(y, settings.family, matrices[-1].shape[0], *per_row)
        evals.append(EvalSet(name, targets, np.array_equal(targets.y, training.y)))
    return matrices, evals


def eval_sets(arguments: dict[str, Any], prefix: str) -> dict[str, tuple[Any, ...]]:
    """By name: X, y, weights, offsets and censoring."""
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
