"""From the arguments of `fit` to a fitted model, on one machine."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._backends import BACKENDS, fitted_schema
from .._collective import ALONE
from .._data.frames import encode, read_schema
from .._data.schema import Schema
from .._data.targets import check_targets, read_targets
from .._model.exposure import as_rates
from .._model.given_mean import ForecastScale, refuse_forecast_of_logs
from .._model.model import Model
from .._training.data import DataSet, TrainingData
from .._training.fit import fit_model
from .._training.given import Given
from .._training.settings import Settings
from .._training.user_splits import Pairs, read_cv
from .autolog import without_autolog
from .fit_arguments import eval_sets, read_groups
from .frozen import frozen_parts, frozen_schema, through_steps
from .own_rows import frozen_forecast


@without_autolog()
def fit_local(
    X: Any, y: Any, estimator: Any, settings: Settings, arguments: dict[str, Any]
) -> Model:
    config, family, earlier = settings.config, settings.family, arguments.get("xgb_model")
    backend = BACKENDS[config.backend]
    frozen, given_X = frozen_parts(estimator)[1], X
    frozen = None if frozen is None else backend.FORECASTER.of(frozen)
    X = through_steps(estimator, X)
    if earlier is not None:
        earlier.check(config, family)
        schema = earlier.model.schema
    elif frozen is not None:
        schema = frozen_schema(X, frozen, config)
    else:
        schema = _schema(X, settings, arguments.get("feature_name", "auto"))
    matrix = encode(X, schema)
    per_row = (
        arguments.get(name) for name in ("sample_weight", "base_margin", "censoring", "exposure")
    )
    targets = read_targets(y, family, matrix.shape[0], *per_row)
    # Before rows are split or dropped by their values.
    check_targets(targets, family)
    groups = read_groups(arguments.get("groups"), len(targets))
    cv = read_cv(settings.cv, given_X, targets.y, groups)
    evals = _read_evals(arguments, schema, settings)
    if not targets.weight.all():
        # Dropped rather than hidden, so that they do not move the bin edges either.
        kept = targets.weight > 0
        matrix, targets = matrix[kept], targets.take(kept)
        # The same sums as with no weights at all, to the last bit.
        if (targets.weight == 1).all():
            targets = replace(targets, weight=np.broadcast_to(1.0, len(targets)))
        groups = None if groups is None else groups[kept]
        cv = cv.take(kept) if isinstance(cv, Pairs) else cv
    data, given = TrainingData(schema, DataSet(matrix, targets), groups, evals), None
    # A given mean forecasts a rate, if there is an exposure.
    rates = as_rates(targets)
    if frozen is not None:
        if evals:
            raise ValueError("A frozen model is not trained, so it has no use for an eval_set.")
        forecast = frozen_forecast(frozen, matrix, rates)
        refuse_forecast_of_logs(forecast, rates.y)
        given = Given(frozen, ForecastScale.of(family, rates.y), forecast=forecast)
    elif config.by_backend:
        data.check(family, ALONE)
        scale, data_sets = ForecastScale.of(family, rates.y), [data.train, *evals.values()]
        trainer = backend.estimator_trainer(
            estimator, config, schema, [(d.X, as_rates(d.targets)) for d in data_sets]
        )
        trainer.history = dict(zip(evals, trainer.history.values(), strict=False))
        given = Given(trainer.served(), scale, trainer)
    return fit_model(data, replace(settings, cv=cv), ALONE, earlier, given)


def _schema(X: Any, settings: Settings, names: Any) -> Schema:
    config = settings.config
    schema = read_schema(
        X, wide_floats=BACKENDS[config.backend].WIDE_FLOATS, missing=config.missing
    )
    schema = fitted_schema(schema if isinstance(names, str) else schema.renamed(names), config)
    return schema.in_declared_order() if config.by_backend else schema


def _read_evals(
    arguments: dict[str, Any], schema: Schema, settings: Settings
) -> dict[str, DataSet]:
    evals, prefix = {}, BACKENDS[settings.config.backend].EVAL_PREFIX
    for name, (X, y, *per_row) in eval_sets(arguments, prefix).items():
        matrix = encode(X, schema)
        evals[name] = DataSet(matrix, read_targets(y, settings.family, matrix.shape[0], *per_row))
    return evals
