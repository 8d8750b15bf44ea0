"""Both backends need some rows on every worker, in every booster's matrices."""

from typing import Any

import numpy as np

from .._arrays import Array, Rows
from .._collective import Collective
from .protocol import Binned, Grower

# LightGBM fails on a worker whose sample of rows comes out empty.
MIN_WORKER_ROWS = 200


class PaddedGrower:
    """Its first rows are padding, which gets a gradient and hessian of 0."""

    def __init__(self, grower: Grower, padding: list[int]) -> None:
        self._grower, self._padding = grower, padding
        self.booster: Any = None
        self.tree_rounds: list[int] = []

    def grow(self, gradient: Array, hessian: Array | None) -> list[Array]:
        if self._padding[0]:
            zeros = np.zeros(self._padding[0], np.float32)
            hessian = np.r_[zeros, np.ones_like(gradient) if hessian is None else hessian]
            gradient = np.r_[zeros, gradient]
        outputs = self._grower.grow(gradient, hessian)
        self.booster, self.tree_rounds = self._grower.booster, self._grower.tree_rounds
        for position, count in enumerate(self._padding):
            outputs[position] = outputs[position][count:]
        return outputs


class Padded:
    """Binned rows that repeat the first row wherever a booster would have too few."""

    def __init__(self, binned: Binned, rows: int, workers: Collective) -> None:
        self._binned, self._rows, self._workers = binned, rows, workers
        self._padded: dict[tuple[int, int], tuple[Rows, Rows, int]] = {}
        self.concurrent = binned.concurrent

    def grower(self, params: dict[str, Any], train: Rows, scored: Rows | None) -> Grower:
        train, count = self._pad(train, MIN_WORKER_ROWS if self._workers.size > 1 else 1)
        padding = [count]
        if scored is not None:
            scored, count = self._pad(scored, 1)
            padding.append(count)
        return PaddedGrower(self._binned.grower(params, train, scored), padding)

    def _pad(self, rows: Rows, least: int) -> tuple[Rows, int]:
        # The backends share a matrix between boosters that get the very same `rows` object.
        if (id(rows), least) not in self._padded:
            count = max(least - (self._rows if isinstance(rows, slice) else len(rows)), 0)
            padded = rows
            if self._workers.sum(count):
                padded = np.r_[np.zeros(count), np.arange(self._rows)[rows]].astype(np.int32)
            self._padded[id(rows), least] = rows, padded, count
        return self._padded[id(rows), least][1:]

    def release(self) -> None:
        self._binned.release()

    def close(self) -> None:
        self._padded.clear()
        self._binned.close()
