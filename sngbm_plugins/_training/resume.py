"""Continue from an earlier model, without taking rows that it has seen for unseen ones."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, thin
from .._data.frames import row_hashes
from .._model.model import SHARED, Model, Provenance
from ..families import Family
from .setup import HeadStart
from .splits import Layout, Split, shares

HASHED_ROWS = 200
# A share of seen rows this small cannot narrow the intervals much.
HARMLESS_OVERLAP = 0.02


def provenance(X: Any, y: Array, layout: Layout, earlier: Model | None) -> Provenance:
    rows = thin(np.arange(len(y)), HASHED_ROWS)
    hashes = row_hashes(X, y, rows)
    digest = hashlib.sha256(hashes.tobytes())
    for split in layout.main + layout.spread:
        digest.update(np.packbits(split.train).tobytes())
    samples = () if earlier is None or earlier.provenance is None else earlier.provenance.samples
    sample = len(y), tuple(hashes.tolist())
    return Provenance(digest.hexdigest(), tuple(dict.fromkeys([*samples, sample])))


@dataclass
class Earlier:
    """An earlier model and the rows to continue it on."""

    model: Model
    X: Any
    y: Array
    evals: Sequence[Any]
    # On the very same rows and folds, each fold goes on from its own trees.
    same_folds: bool = False

    def head_starts(self, family: Family, layout: Layout) -> dict[str, HeadStart]:
        known = self.model.provenance
        now = provenance(self.X, self.y, layout, None)
        self.same_folds = known is not None and known.digest == now.digest
        if not layout.in_sample and not self.same_folds:
            self._refuse_seen_rows()
        return {n: self._head_start(n, layout.splits_of(n)) for n in family.parameters}

    def part(self, name: str, unit: float) -> tuple[tuple[Any, Array], list[int]]:
        """The earlier trees with their factors in the new model, and their owners."""
        parameter = self.model.parameters[name]
        factors = np.full(len(parameter.owners), self.model.scaling(name).slope / unit)
        owners = [k if self.same_folds else SHARED for k in parameter.owners if factors.any()]
        return (parameter.forest.booster, factors), owners

    def _head_start(self, name: str, splits: list[Split]) -> HeadStart:
        parameter = self.model.parameters[name]
        slope, owners = self.model.scaling(name).slope, np.array(parameter.owners)
        by_booster = [slope * parameter.trees(self.X)] * len(splits)
        if self.same_folds:
            for k, share in enumerate(shares(splits)):
                factors = (owners == k) / share + (owners == SHARED)
                own = parameter.forest.merge([(parameter.forest.booster, factors)])
                by_booster[k] = slope * own.predict(self.X).astype(float)
        return HeadStart(by_booster, [slope * parameter.trees(X) for X in self.evals])

    def _refuse_seen_rows(self) -> None:
        if self.model.provenance is None:
            raise ValueError(
                "Only a model from SNGBMRegressor.fit can be continued: this one has no record of "
                "its rows, and errors on rows that it has seen would make the intervals too narrow."
            )
        hashes = row_hashes(self.X, self.y, slice(None))
        seen = sum(
            rows * np.isin(np.array(sample, dtype=np.uint64), hashes).mean()
            for rows, sample in self.model.provenance.samples
        )
        if seen > HARMLESS_OVERLAP * len(hashes):
            raise ValueError(
                f"The earlier model has seen about {min(seen / len(hashes), 1):.0%} of these rows, "
                "which would make the intervals too narrow. Continue on exactly its rows, with the "
                "same cv, groups and random_state, or on new rows only; or fit afresh."
            )
