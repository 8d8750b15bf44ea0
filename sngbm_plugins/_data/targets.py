"""The values that go with each row: target, weight, offsets and censoring."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from .._arrays import Array, Raw, Rows, to_host
from .._collective import ALONE, Collective
from ..families import Family

# The name under which the log of the exposure travels among the offsets.
EXPOSURE = "exposure"


@dataclass(frozen=True)
class Targets:
    y: Array
    weight: Array
    offsets: Raw = field(default_factory=dict)
    censoring: Array | None = None
    # Where a target that is at least y is also at most this. It is infinite elsewhere.
    upper: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def map(self, change: Callable[[Array], Array]) -> "Targets":
        offsets = {name: change(values) for name, values in self.offsets.items()}
        censoring, upper = (v if v is None else change(v) for v in (self.censoring, self.upper))
        return Targets(change(self.y), change(self.weight), offsets, censoring, upper)

    def without_offset(self, name: str) -> "Targets":
        return replace(self, offsets={n: v for n, v in self.offsets.items() if n != name})

    def label_bounds(self) -> tuple[Array, Array]:
        """The least and the most that each target can be."""
        side = np.zeros(len(self)) if self.censoring is None else self.censoring
        most = np.inf if self.upper is None else self.upper
        return np.where(side < 0, -np.inf, self.y), np.where(side > 0, most, self.y)

    @property
    def values(self) -> Array:
        """y, without the ends that a censored loss keeps beside it."""
        return self.y if self.y.ndim == 1 else self.y[:, 0]

    def take(self, rows: Rows) -> "Targets":
        return self.map(lambda values: values[rows])


def as_vector(values: Any, name: str, rows: int | None = None) -> Array:
    """One float for each row."""
    if rows is not None and np.isscalar(values):
        return np.full(rows, values, dtype=float)
    array = check_array(
        to_host(values),
        ensure_2d=False,
        dtype=np.float64,
        ensure_all_finite=False,
        ensure_min_samples=0,
        input_name=name,
    )
    if array.ndim == 2 and array.shape[1] != 1:
        raise ValueError(f"{name} must be one column, but has shape {array.shape}.")
    array = column_or_1d(array, warn=name == "y")
    if rows is not None and len(array) != rows:
        raise ValueError(f"{name} has {len(array)} values for {rows} rows.")
    return array


def read_labels(
    values: Any, name: str, rows: int | None, missing: bool = False
) -> tuple[Array, pd.Index]:
    """Each row's position among the sorted labels. With `missing`, that is one more label."""
    values = to_host(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = np.asarray(values)[:, 0]
    if np.ndim(values) != 1 or rows not in (None, len(values)):
        raise ValueError(f"{name} has shape {np.shape(values)} for {rows} rows.")
    series = pd.Series(
        values
        if hasattr(values, "categories") or isinstance(values, pd.Series)
        else np.asarray(values)
    )
    if not missing and (absent := series.isna().sum()):
        raise ValueError(f"{name} is missing in {absent} row(s).")
    codes, labels = pd.factorize(series, sort=True, use_na_sentinel=False)
    return codes.astype(np.int64), labels.rename(getattr(values, "name", None) or name)


def read_offsets(base_margin: Any, family: Family, rows: int, exposure: Any = None) -> Raw:
    """Offsets by parameter. A bare array belongs to the first parameter."""
    if not isinstance(base_margin, Mapping):
        base_margin = {} if base_margin is None else {family.parameters[0]: base_margin}
    if unknown := set(base_margin) - set(family.parameters):
        raise ValueError(f"base_margin names {sorted(unknown)}, not among {family.parameters}.")
    offsets = {name: as_vector(values, "base_margin", rows) for name, values in base_margin.items()}
    return (
        offsets if exposure is None else offsets | log_exposure(as_vector(exposure, EXPOSURE, rows))
    )


def log_exposure(exposure: Array) -> dict[str, Array]:
    """As an offset. `check_offsets` refuses what is not finite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {EXPOSURE: np.log(exposure)}


def check_offsets(offsets: Raw, workers: Collective = ALONE) -> None:
    for name, offset in offsets.items():
        problem = f"base_margin for {name} is NaN or infinite in {{}}."
        if name == EXPOSURE:
            problem = "exposure must be a positive number, but is zero, negative or missing in {}."
        _refuse(workers, ~np.isfinite(offset), problem)


def read_targets(
    y: Any,
    family: Family,
    rows: int,
    weight: Any = None,
    base_margin: Any = None,
    censoring: Any = None,
    exposure: Any = None,
) -> Targets:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    return Targets(
        as_vector(y, "y", rows),
        np.broadcast_to(1.0, rows) if weight is None else as_vector(weight, "sample_weight", rows),
        read_offsets(base_margin, family, rows, exposure),
        None if censoring is None else as_vector(censoring, "censoring", rows),
    )


def with_label_bounds(targets: Targets, lower: Array, upper: Array, least: float) -> Targets:
    """Censoring from a matrix's bounds. A lower bound of `least` or less says nothing."""
    lower, upper = lower.astype(float), upper.astype(float)
    _refuse(ALONE, ~(lower <= upper), "label_lower_bound is not at most label_upper_bound in {}.")
    is_exact, has_lower = lower == upper, lower > least
    side = np.where(is_exact, 0.0, np.where(has_lower, 1.0, -1.0))
    weight = targets.weight * (is_exact | has_lower | np.isfinite(upper))
    y = np.where(side < 0, upper, lower)
    return Targets(y, weight, targets.offsets, side, np.where(side > 0, upper, np.inf))


def _refuse(workers: Collective, mask: Array, problem: str) -> None:
    """The count is global, so every worker fails with the same message."""
    if count := workers.count(mask):
        raise ValueError(problem.format(f"{count} row{'s' * (count > 1)}"))


def check_weights(weight: Array, workers: Collective = ALONE) -> None:
    _refuse(workers, ~np.isfinite(weight), "sample_weight is NaN or infinite in {}.")
    _refuse(workers, weight < 0, "sample_weight is negative in {}.")
    if workers.count(weight > 0) == 0:
        rows = int(workers.sum(len(weight)))
        raise ValueError(
            f"There is nothing to learn from: the weights of all {rows} rows are zero."
        )


def check_targets(targets: Targets, family: Family, workers: Collective = ALONE) -> None:
    """Refuse bad values. A row of weight 0 may have any target."""
    check_weights(targets.weight, workers)
    refuse, y, counted = partial(_refuse, workers), targets.y, targets.weight > 0
    refuse(counted & ~np.isfinite(y), "The target y (the label) is NaN or infinite in {}.")
    check_offsets(targets.offsets, workers)
    if targets.censoring is not None:
        refuse(~np.isin(targets.censoring, (-1, 0, 1)), "censoring is not -1, 0 or 1 in {}.")
    outside = counted & ~family.in_support(y)
    if workers.count(outside):
        if workers.count(outside & (y < 0)):
            kind, other = "negative or otherwise out of range", '"normal" or "student_t"'
        elif workers.count(outside & (y == 0)):
            kind, other = "zero", '"zero_inflated_lognormal"'
        else:
            kind, other = "out of range", '"gamma" or "zero_inflated_lognormal"'
        problem = f"The {family.name} family needs {family.support}, but y is {kind} in {{}}."
        refuse(outside, f"{problem} Use distribution={other}.")
