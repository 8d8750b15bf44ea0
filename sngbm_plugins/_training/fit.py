"""One fit from end to end, the same on one machine and on every worker of a cluster.

`fit_model` reads as the four stages: splits, boosting, calibration and the model.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial

from .._arrays import Array
from .._calibration.calibration import Calibration, has_error_shape
from .._collective import ALONE, Collective
from .._data.fingerprint import Fingerprint
from .._data.repeats import copy_keys
from .._data.targets import EXPOSURE, Targets
from .._losses import make_loss
from .._model.exposure import Exposure
from .._model.model import Model
from .._model.served import calibrate, sizes
from .boosting import Boosting
from .calibration_rows import CalibrationRows, eval_rows, out_of_fold_rows
from .data import TrainingData
from .given import Given, config_beside
from .resume import Earlier
from .settings import Settings, calibration_request, sized_config
from .splits import Layout, lay_out
from .user_splits import is_off


def fit_model(
    data: TrainingData,
    settings: Settings,
    workers: Collective = ALONE,
    earlier: Earlier | None = None,
    given: Given | None = None,
) -> Model:
    """`earlier` is a model to continue, and `given` a mean that is not to be trained here."""
    family, X, original = settings.family, data.train.X, data.train.targets
    data.check(family, workers)
    data = data if given is None else data.beside_given_mean()
    if given and given.has_log_offset(original) and has_error_shape(family):
        data, given = data.exposed_by(original.offsets["mu"]), given.per(original.offsets["mu"])
    exposure = None
    if EXPOSURE in data.train.targets.offsets:
        if earlier is not None:
            raise ValueError("A model with an exposure cannot be continued. Fit it afresh.")
        exposure = Exposure.of(data.train.targets, family, workers)
    own = sizes(data.train.targets, exposure, family, settings.bounds)
    request = calibration_request(own, family, settings.calibration, settings.bounds, workers)
    as_recorded, data = data, data.for_boosting(exposure, family) if exposure else data
    loss, targets = make_loss(family, data.train.targets, workers, robust=not is_off(settings.cv))
    rows = workers.count((targets.weight > 0) & loss.informative(family.parameters[0], targets.y))
    if rows == 0:
        raise ValueError(f"No row says anything about {family.parameters[0]}: all targets are 0.")

    # 1. Splits. Copies of a row stay together, and an eval set may hold training rows.
    copies = copy_keys(X, original.y, workers)
    fingerprint = Fingerprint.of(X, original.y, targets.weight > 0, copies, workers)
    fingerprints = (*(earlier.model.fingerprints if earlier else ()), fingerprint)
    seen = as_recorded.seen_in_evals(fingerprints, workers)
    layout, unseen = _split(data, targets, settings, copies, rows, seen, workers)

    # 2. Boosting.
    config = settings.config if given is None else config_beside(settings.config)
    config = sized_config(config, rows, layout.in_sample, bool(data.evals))
    with closing(
        Boosting(data, config, loss, targets, layout, unseen, settings.seed, workers)
    ) as boosting:
        earlier = earlier and replace(
            earlier, config=sized_config(earlier.config, rows, False, False)
        )
        boosting.run(seen, settings.verbose, earlier, given)

        # 3. Calibration, which may ask for one more small booster.
        calibration, may_average = Calibration(family), True
        if settings.calibration is not None and workers.sum(len(unseen.rows)):
            request = replace(request, monotone=settings.monotone, is_given=given is not None)
            # Ranks cannot follow an offset for psi, or one that a given mean has taken in.
            can_rank = "psi" not in original.offsets and not (
                given and "mu" in original.offsets and not exposure
            )
            grow_rank = partial(boosting.grow_rank, bool(request.support.masses))
            gathered = unseen.gathered(boosting.end, layout, family, workers)
            calibration, exposure = calibrate(
                request,
                gathered,
                exposure,
                grow_rank if can_rank and not layout.in_sample else None,
            )
            may_average = not gathered.knows_more

    # 4. The model.
    if settings.cv_is_automatic:
        boosting.give_the_mean_all_rows_if_it_needs_them()
    model = Model(
        backend=config.backend,
        schema=data.schema,
        parameters={name: boosting.parameter(name, may_average) for name in calibration.boosters},
        calibration=calibration,
        offset_names=tuple(original.offsets),
        rounds=boosting.rounds,
        threads=config.threads,
        history=boosting.history,
        best_score=boosting.best_score,
        fingerprints=() if given and given.trainer is None else fingerprints,
        given=None if given is None else given.scale,
        exposure=exposure,
        is_censored=original.censoring is not None and workers.count(original.censoring != 0) > 0,
    )
    folds = [(s.train, s.test) for s in layout.main if s.test is not None and not layout.in_sample]
    return model.learning_columns(X, folds, settings.ordered_columns(data.schema), workers)


def _split(
    data: TrainingData,
    targets: Targets,
    settings: Settings,
    copies: Array | None,
    rows: int,
    seen: dict[str, int],
    workers: Collective,
) -> tuple[Layout, CalibrationRows]:
    cv, is_given = settings.cv, settings.config.by_backend is not None
    options = {"average": settings.average, "needs_all_rows": is_given}
    options["grouped"] = data.groups is not None
    layout = lay_out(cv, targets, data.groups, copies, settings.seed, rows, workers, **options)
    if layout.in_sample:
        return layout, eval_rows(data, seen, settings.calibration is not None, workers)
    unseen = out_of_fold_rows(data, cv, layout, workers)
    # A given mean may be biased by design, as a quantile is, so its bias is no sign of drift.
    return layout, replace(unseen, parts=None) if is_given else unseen
