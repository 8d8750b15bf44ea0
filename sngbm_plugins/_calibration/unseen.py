"""The input of calibration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, Raw, Rows, dot, random_stream, take
from .._collective import ALONE
from .._data.raking import raked
from .._data.targets import Targets
from .._losses import Loss, make_loss
from ..families import Family

# Calibration looks at so many rows, as one large claim more or less moves a total. It fits the
# likelihood to a sample of the second number, which keeps the extremes.
CALIBRATION_ROWS, FITTED_ROWS = 150_000, 20_000


@dataclass(frozen=True)
class Unseen:
    """Rows with the outputs, before any offset, of models that did not learn from them.

    Those are the served model itself, or stand-ins for it that learnt from fewer rows.
    """

    targets: Targets
    outputs: Raw
    # Codes from 0 up. The rows of a group may share their errors.
    groups: Array | None = None
    # They are under half as many as the rows that mu has learnt from.
    is_small_share: bool = False
    # The served model's errors on new rows over these, and how much higher its first output is.
    error_ratio: float = 1.0
    served_shift: float = 0.0
    # It knows groups or periods that the stand-ins did not, so they cannot show where it errs.
    knows_more: bool = False
    # If it knows the groups, the first output that it would give these rows had they been new.
    on_known_groups: Array | None = None

    @classmethod
    def of(
        cls,
        outputs_at: Callable[[Array], Raw],
        targets: Targets,
        groups: Any,
        held_out: Any = True,
    ) -> "Unseen":
        """For a finished model, whose outputs on rows that it has not seen come on demand.

        Those are all of the rows, or a random share that was `held_out`.
        """
        rows = ALONE.sample((targets.weight > 0) & held_out, CALIBRATION_ROWS)
        codes = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        sample = raked(targets, rows, targets.weight > 0, ALONE)
        return cls(sample, outputs_at(rows), codes)

    def as_read_by(self, family: Family) -> tuple[Loss, "Unseen"]:
        """The family's loss, and these rows with the targets as that reads them."""
        loss, targets = make_loss(family, self.targets, ALONE, robust=True)
        return loss, replace(self, targets=targets)

    @property
    def y(self) -> Array:
        return self.targets.values

    @property
    def is_censored(self) -> bool:
        """For targets as a loss reads them."""
        return self.targets.y.ndim == 2

    def take(self, rows: Rows) -> "Unseen":
        optional: dict[str, Any] = {
            name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        outputs = take(self.outputs, rows)
        return replace(self, targets=self.targets.take(rows), outputs=outputs, **optional)

    def with_output(self, name: str, values: Array) -> "Unseen":
        return replace(self, outputs={**self.outputs, name: values})

    def thinned(self, limit: int, *telling: Array) -> "Unseen":
        """A Poisson sample of about `limit` rows, weighted to stand for all.

        Rare events and small segments lie at the ends of y or of an output, or of the `telling`
        columns, so rows there are likelier to be kept.
        """
        weight, columns = self.targets.weight, telling or (self.y, *self.outputs.values())
        if len(weight) <= limit:
            return self
        chance = np.minimum(weight * (0.4 * limit / weight.sum()), 1)
        for k, (rising, column) in enumerate((np.sort(column), column) for column in columns):
            for factor in (1, 4, 16, 64):
                count = min(factor * limit // (100 if k else 12), len(weight) // 2)
                is_outer = (column < rising[count]) | (column > rising[-1 - count])
                chance = np.maximum(chance, is_outer / factor)
        rows = random_stream(0, "telling").random(len(weight)) < chance
        return replace(self, targets=replace(self.targets, weight=weight / chance)).take(rows)

    def standard_error(self, terms: Array, variance: float = 0.0) -> float:
        """That of the sum of terms with mean 0, allowing for what a group's rows share.

        The `variance` that a model expects of the sum counts too: a few rows can agree by chance,
        and a sample of a heavy tail looks tamer than it is.
        """
        totals = terms if self.groups is None else np.bincount(self.groups, terms)
        return float(np.sqrt(max(dot(totals, totals), dot(terms, terms), variance)))

    def independent_rows(self, size: Array) -> float:
        """How many independent rows would tell as much about the errors' `size` (NaN: no row)."""
        weight, size = self.targets.weight * np.isfinite(size), np.nan_to_num(size, posinf=0)
        if not weight.any():
            return 0.0
        count = weight.sum() ** 2 / dot(weight, weight)
        deviation = weight * (size - np.average(size, weights=weight))
        if not (squares := dot(deviation, deviation)):
            return float(count)
        return float(count * squares / self.standard_error(deviation) ** 2)
