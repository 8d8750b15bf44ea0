"""Rows whose distributions come from several sources, such as a back-test's models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays import Array, Raw, take
from .blockwise import of_rows
from .predictive import Predictive


def _by_part(name: str) -> Callable[..., Array]:
    def method(self: "JoinedPredictive", *arguments: Any, **keywords: Any) -> Array:
        given = [*arguments, *keywords.values()]
        found = [
            getattr(part, name)(*of_rows(given, rows, len(self)))
            for part, rows in zip(self._parts, self._rows, strict=True)
        ]
        return np.concatenate(found, axis=-1)[..., self._order]

    method.__doc__ = getattr(Predictive, name).__doc__
    return method


class JoinedPredictive(Predictive):
    """Each part is the distribution of its own `rows`, and together they hold each row once."""

    def __init__(
        self, parts: Sequence[Predictive], rows: Sequence[Array], params: Raw | None = None
    ) -> None:
        filled = [k for k, own in enumerate(rows) if len(own)] or [0]
        self._parts, self._rows = [parts[k] for k in filled], [rows[k] for k in filled]
        self._order = np.argsort(np.concatenate(self._rows))
        if params is None:
            shared = [n for n in parts[0].params if all(n in part.params for part in parts)]
            params = {n: np.concatenate([part.params[n] for part in self._parts]) for n in shared}
            params = take(params, self._order)
        super().__init__(params)

    def __getitem__(self, rows: Any) -> Any:
        places = np.atleast_1d(self._order[rows])
        ends = np.cumsum([0, *map(len, self._rows)])
        source = np.searchsorted(ends, places, "right") - 1
        chosen = [np.flatnonzero(source == k) for k in range(len(self._parts))]
        parts = [part[places[chosen[k]] - ends[k]] for k, part in enumerate(self._parts)]
        return JoinedPredictive(parts, chosen, super().__getitem__(rows).params)

    mean, std, relative_std = map(_by_part, ("mean", "std", "relative_std"))
    logpdf, mass, cdf, sf = map(_by_part, ("logpdf", "mass", "cdf", "sf"))
    ppf, crps, _isf, _partial_mean = map(_by_part, ("ppf", "crps", "_isf", "_partial_mean"))
    _bounds, pmf, logpmf = _by_part("_bounds"), Predictive.pdf, logpdf
