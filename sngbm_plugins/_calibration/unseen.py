"""The input of calibration."""

from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Array, Raw, Rows, dot, take
from .._data.targets import Targets

# More rows than this would slow calibration without changing it.
CALIBRATION_ROWS = 100_000


@dataclass(frozen=True)
class Unseen:
    """Rows with the outputs, before any offset, of models that did not learn from them.

    Those are the served model itself, or stand-ins for it that learnt from fewer rows.
    """

    targets: Targets
    outputs: Raw
    # Codes from 0 up. The rows of a group may share their errors.
    groups: Array | None = None
    # Codes from 0 up for the user's own test parts, which may differ in time or place.
    parts: Array | None = None
    # The first parameter from a second stand-in that has not seen the row either, or NaN.
    second_output: Array | None = None
    # The first parameter from the served model, where that has learnt from these rows.
    served_output: Array | None = None
    # The share of the variance between stand-ins that the served model averages out, if any.
    variance_removed: float = 0.0
    # The served model's training rows over a stand-in's.
    row_ratio: float = 1.0
    # The stand-ins have learnt from other rows of the same groups.
    groups_are_known: bool = False

    def take(self, rows: Rows) -> "Unseen":
        optional = self.groups, self.parts, self.second_output, self.served_output
        groups, parts, second, served = (v if v is None else v[rows] for v in optional)
        targets, outputs = self.targets.take(rows), take(self.outputs, rows)
        return replace(
            self,
            targets=targets,
            outputs=outputs,
            groups=groups,
            parts=parts,
            second_output=second,
            served_output=served,
        )

    def standard_error(self, terms: Array) -> float:
        """That of the sum of terms with mean 0, allowing for what a group's rows share."""
        totals = terms if self.groups is None else np.bincount(self.groups, terms)
        return float(np.sqrt(max(dot(totals, totals), dot(terms, terms))))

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
