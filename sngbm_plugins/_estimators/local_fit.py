"""From the arguments of `fit` to a fitted model, on one machine."""

from dataclasses import replace
from typing import Any

from .._backends import BACKENDS
from .._collective import ALONE
from .._data.frames import encode, read_schema
from .._data.schema import Schema
from .._data.targets import check_targets, read_targets
from .._model.model import Model
from .._training.data import DataSet, TrainingData
from .._training.fit import fit_model
from .._training.settings import Settings
from .._training.user_splits import Pairs, read_cv
from .fit_arguments import eval_sets, read_groups


def fit_local(X: Any, y: Any, settings: Settings, arguments: dict[str, Any]) -> Model:
    family = settings.family
    earlier = arguments.get("xgb_model")
    schema = _schema(X, settings) if earlier is None else earlier.model.schema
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
    cv = read_cv(settings.cv, X, targets.y, groups)
    evals = _read_evals(arguments, schema, settings)
    if not targets.weight.all():
        # Dropped rather than hidden, so that they do not move the bin edges either.
        kept = targets.weight > 0
        matrix, targets = matrix[kept], targets.take(kept)
        groups = None if groups is None else groups[kept]
        cv = cv.take(kept) if isinstance(cv, Pairs) else cv
    if not isinstance(names := arguments.get("feature_name", "auto"), str):
        schema = schema.renamed(names)
    data = TrainingData(schema, DataSet(matrix, targets), groups, evals)
    return fit_model(data, replace(settings, cv=cv), ALONE, earlier)


def _schema(X: Any, settings: Settings) -> Schema:
    config = settings.config
    wide_floats = BACKENDS[config.backend].WIDE_FLOATS
    schema = read_schema(X, wide_floats=wide_floats, missing=config.missing)
    return schema.with_codes(config.code_columns)


def _read_evals(
    arguments: dict[str, Any], schema: Schema, settings: Settings
) -> dict[str, DataSet]:
    evals, prefix = {}, BACKENDS[settings.config.backend].EVAL_PREFIX
    for name, (X, y, *per_row) in eval_sets(arguments, prefix).items():
        matrix = encode(X, schema)
        evals[name] = DataSet(matrix, read_targets(y, settings.family, matrix.shape[0], *per_row))
    return evals
