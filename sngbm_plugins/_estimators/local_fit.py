"""From the arguments of `fit` to a fitted model, on one machine."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

from .._backends import BACKENDS, bin_rows
from .._collective import ALONE
from .._data.frames import encode, read_schema
from .._data.schema import Schema
from .._data.targets import Targets, check_targets, read_targets
from .._model.file import read_model
from .._model.model import Model
from .._training.data import TrainingData
from .._training.fit import fit_model
from .._training.resume import Earlier, provenance
from .._training.settings import Settings
from .._training.splits import Pairs, is_simple, read_pairs
from .fit_arguments import eval_sets, one_name_each, read_groups


def fit_local(X: Any, y: Any, settings: Settings, arguments: dict[str, Any]) -> Model:
    arguments = one_name_each(arguments)
    family = settings.family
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
    eval_matrices, evals = _read_evals(arguments, schema, settings)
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
        groups,
        evals,
        partial(bin_rows, matrix, targets.weight, eval_matrices, schema, ALONE),
        None if earlier is None else Earlier(earlier, matrix, targets.y, eval_matrices),
    )
    model, layout = fit_model(data, replace(settings, cv=cv))
    return replace(model, provenance=provenance(matrix, targets.y, layout, earlier))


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
    arguments: dict[str, Any], schema: Schema, settings: Settings
) -> tuple[list[Any], dict[str, Targets]]:
    matrices, evals = [], {}
    prefix = BACKENDS[settings.config.backend].EVAL_PREFIX
    for name, (X, y, *per_row) in eval_sets(arguments, prefix).items():
        matrices.append(encode(X, schema))
        evals[name] = read_targets(y, settings.family, matrices[-1].shape[0], *per_row)
    return matrices, evals
