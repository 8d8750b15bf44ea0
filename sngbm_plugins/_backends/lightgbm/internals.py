"""Every use of something that LightGBM does not document. tests/test_internals.py checks each."""

import copy
from typing import Any

import lightgbm as lgb

from ..._arrays import Array
from ..config import as_list
from ..protocol import StandIn

# LightGBM 4.7 replaced plain tuples with this class. The default can go when 4.7 is the oldest.
eval_result = getattr(lgb, "EvalResult", lambda *fields: fields)


def subset(whole: lgb.Dataset, rows: Array, params: dict[str, Any]) -> lgb.Dataset:
    """`whole.subset(rows)`, constructed, for sorted int32 positions.

    The public call turns them into a list that takes more memory than the binned rows do, and
    its result keeps `whole` alive.
    """
    part: Any = whole.subset([], params)
    part.used_indices = rows
    part.construct()
    part.reference = part.used_indices = None
    return part


def is_constructed(dataset: lgb.Dataset) -> bool:
    try:
        dataset.num_data()
    except lgb.basic.LightGBMError:
        return False
    return True


def constructed_copy(
    dataset: lgb.Dataset, params: dict[str, Any], codes: list[Any], reference: lgb.Dataset | None
) -> lgb.Dataset:
    """Constructing a Dataset frees its raw data and fixes its bins, so a copy is constructed."""
    dataset = copy.copy(dataset)
    dataset.params = params
    if codes and dataset.categorical_feature == "auto":
        dataset.categorical_feature = codes
    if reference is not None and dataset.used_indices is None:
        dataset.set_reference(reference)
    return dataset.construct()


def categories(dataset: lgb.Dataset) -> tuple[list[int], list[list[Any]]]:
    """A constructed Dataset's categorical positions, and the categories of its frame, if any."""
    positions = sorted(as_list((dataset.params or {}).get("categorical_column")))
    return positions, dataset.pandas_categorical or []


def model_kind(booster: lgb.Booster) -> tuple[list[str], bool, bool]:
    """From the text model: the objective with its options, and whether it averages or is linear."""
    text = booster.model_to_string(num_iteration=2)
    header = text.split("\nTree=")[0].split("\n")
    objective = next((line for line in header if line.startswith("objective=")), "objective=custom")
    return (
        objective.removeprefix("objective=").split(),
        "average_output" in header,
        "\nis_linear=1" in text,
    )


def early_stopping_settings(callback: Any) -> tuple[int, Any, bool] | None:
    """The rounds, min_delta and first_metric_only of what `lightgbm.early_stopping` returns."""
    if not isinstance(callback, type(lgb.early_stopping(1))):
        return None
    return callback.stopping_rounds, callback.min_delta, callback.first_metric_only


def callback_timing(callback: Any) -> tuple[bool, int]:
    """Whether `lightgbm.train` runs it before the round, and its place among the callbacks."""
    return getattr(callback, "before_iteration", False), getattr(callback, "order", 0)


class CallbackModel(StandIn):
    @property
    def boosters(self) -> list["CallbackModel"]:
        """`lightgbm.reset_parameter` takes any model that is no Booster for a list of them."""
        return [self]
