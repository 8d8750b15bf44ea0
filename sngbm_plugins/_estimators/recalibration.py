"""From the arguments of `calibrate` to an updated model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array
from .._calibration.unseen import Unseen
from .._calibration.update import Step
from .._collective import ALONE
from .._data.fingerprint import refuse_seen
from .._data.targets import Targets
from .._distributions.predictive import Predictive
from .._model.exposure import as_rates
from .._model.model import Model
from .._model.served import sizes
from .._risk.dependence import Dependence
from .._risk.news import follow
from .._training.settings import Settings, calibration_request
from .own_rows import frozen_forecast

# An unfamiliar row still counts if that changes its deviation by no more than this share.
HARMLESS_WIDENING = 0.1


def refuse_seen_rows(model: Model, X: Any, targets: Targets) -> None:
    counted = targets.weight > 0
    refuse_seen(model.fingerprints, X, targets.y, counted)
    if model.given:
        frozen_forecast(model.forecaster, X[counted], as_rates(targets).take(counted))


def recalibrated(
    model: Model,
    settings: Settings,
    X: Any,
    targets: Targets,
    groups: Array | None,
    period: Any,
    dependence: Dependence | None,
) -> Model:
    if model.familiar is not None:
        model = replace(model, familiar=model.familiar.extended(model.dense(X[targets.weight > 0])))
    targets = replace(targets, weight=targets.weight * ~_in_doubt(model, X, targets))
    if not targets.weight.any():
        warnings.warn("calibrate learnt nothing, as every row is unfamiliar.", stacklevel=3)
        return model
    if period is None and dependence is None:
        return _updated(model, settings, X, targets, groups, None)

    def update(rows: Array, step: Step) -> Predictive:
        nonlocal model
        own = targets.take(rows)
        model = _updated(
            model, settings, X[rows], own, None if groups is None else groups[rows], step
        )
        return model.distribution(X[rows], own.offsets)

    dist = model.distribution(X, targets.offsets)
    news = follow(model.news, dist, targets, period, dependence, update)
    return replace(model, news=news)


def _in_doubt(model: Model, X: Any, targets: Targets) -> Array:
    """The rows whose errors say more about their unfamiliar values than about the model."""
    found = np.zeros(len(targets), bool)
    if len(rows := model.rows_in_doubt(X)):
        offsets, plain = targets.take(rows).offsets, replace(model, familiar=None)
        wide, narrow = (m.distribution(X[rows], offsets).std() for m in (model, plain))
        found[rows] = ~np.isclose(wide, narrow, rtol=HARMLESS_WIDENING, atol=0)
    return found


def _updated(
    model: Model, settings: Settings, X: Any, targets: Targets, groups: Any, step: Step | None
) -> Model:
    # A given mean holds its offset, which may stand for an exposure.
    offsets = model.given_mu(targets.y, targets.offsets)[1] if model.given else targets.offsets
    own = replace(targets, offsets=offsets)
    rows = Unseen.of(lambda r: model.outputs(X[r], targets.take(r).offsets)[0], own, groups)
    own = sizes(own, model.exposure, model.family, settings.bounds)
    request = calibration_request(own, model.family, settings.calibration, settings.bounds, ALONE)
    request = replace(request, monotone=settings.monotone, is_given=model.given is not None)
    calibration = model.served.updated(request, rows, step)
    parameters = {name: model.parameters[name] for name in calibration.boosters}
    first = model.family.parameters[0]
    before, after = (fitted.correction(first).slope for fitted in (model.calibration, calibration))
    familiar = model.familiar and model.familiar.scaled(after / before if before else 1.0)
    return replace(model, calibration=calibration, parameters=parameters, familiar=familiar)
