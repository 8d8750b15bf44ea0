"""Grow XGBoost trees on chosen rows, reading their output from the prediction cache."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xgboost as xgb
from scipy import sparse

from ..._arrays import Array, Rows, by_column
from ..._collective import Collective
from ..._data.schema import Schema
from ..config import ROWS_PER_BIN, SAMPLED_EDGES_ROWS, Config, thread_count
from .forest import finite

# Below this many rows, hiding rows behind zero gradients is cheaper than more matrices.
OWN_MATRIX_ROWS = 20_000
BATCH_CELLS = 4_000_000


class XGBoostGrower:
    def __init__(self, params: dict[str, Any], matrices: list[xgb.DMatrix]) -> None:
        self._params = params
        self._matrices = matrices
        self._totals: list[Array] = []
        self._rounds = 0
        self.booster: Any = None
        self.tree_rounds: list[int] = []

    def grow(self, gradient: Array, hessian: Array | None) -> list[Array]:
        if self.booster is None:
            self.booster = xgb.Booster(self._params, self._matrices)
            self._totals = [np.zeros(m.num_row(), np.float32) for m in self._matrices]
        if hessian is None:
            hessian = np.broadcast_to(np.float32(1), len(gradient))
        self.booster.boost(self._matrices[0], self._rounds, grad=gradient, hess=hessian)
        self.tree_rounds += [self._rounds] * int(self._params.get("num_parallel_tree", 1))
        self._rounds += 1
        outputs = []
        for i, matrix in enumerate(self._matrices):
            total = self.booster.predict(matrix, output_margin=True, validate_features=False)
            outputs.append(np.subtract(total, self._totals[i], out=self._totals[i]))
            self._totals[i] = total
        return outputs


class MaskedGrower(XGBoostGrower):
    """Trains on the whole matrix. Rows with zero gradient and hessian do not shape a tree."""

    def __init__(
        self, params: dict[str, Any], matrices: list[xgb.DMatrix], train: Rows, scored: Rows | None
    ) -> None:
        super().__init__(params, matrices)
        self._train, self._scored = train, scored

    def grow(self, gradient: Array, hessian: Array | None) -> list[Array]:
        if not isinstance(self._train, slice):
            if self.booster is None:
                self._pairs = np.zeros((2, self._matrices[0].num_row()), np.float32)
            self._pairs[0][self._train] = gradient
            self._pairs[1][self._train] = 1 if hessian is None else hessian
            gradient, hessian = self._pairs
        whole, *evals = super().grow(gradient, hessian)
        scored = [] if self._scored is None else [whole[self._scored]]
        return [whole[self._train], *scored, *evals]


class WholeMatrix:
    """One matrix for all boosters. A caller's matrix is used so, as it cannot be sliced."""

    concurrent = True

    def __init__(self, matrix: xgb.DMatrix, evals: list[xgb.DMatrix]) -> None:
        self._matrices = [matrix, *evals]

    def grower(self, params: dict[str, Any], train: Rows, scored: Rows | None) -> XGBoostGrower:
        return MaskedGrower(params, self._matrices, train, scored)

    def release(self) -> None:
        """The boosters need all of it."""

    def close(self) -> None:
        self._matrices = []


class OwnMatrices:
    """A matrix for each set of rows, all on the same bin edges."""

    concurrent = True

    def __init__(self, build: Callable[[Rows], xgb.DMatrix], evals: list[xgb.DMatrix]) -> None:
        self._build, self._evals = build, evals
        self._built: dict[int, tuple[Rows, xgb.DMatrix]] = {}

    def _matrix(self, rows: Rows) -> xgb.DMatrix:
        # By identity: building is a collective call, so every worker must decide alike.
        if id(rows) not in self._built:
            self._built[id(rows)] = rows, self._build(rows)
        return self._built[id(rows)][1]

    def grower(self, params: dict[str, Any], train: Rows, scored: Rows | None) -> XGBoostGrower:
        own = [self._matrix(rows) for rows in (train, scored) if rows is not None]
        return XGBoostGrower(params, own + self._evals)

    def release(self) -> None:
        """The boosters need all of it."""

    def close(self) -> None:
        self._built.clear()


class OwnEdges(OwnMatrices):
    """For rows so few that nearly each has a bin. Each booster then bins its own rows.

    A split lies just under a training row, so new rows in a gap go left. With a bin of its own,
    a held-out row would go right, and its error would have the other sign.
    """

    def __init__(
        self,
        build: Callable[[Rows], xgb.DMatrix],
        unbinned: Callable[[Rows], xgb.DMatrix],
        evals: list[xgb.DMatrix],
    ) -> None:
        super().__init__(build, evals)
        self._unbinned = unbinned

    def grower(self, params: dict[str, Any], train: Rows, scored: Rows | None) -> XGBoostGrower:
        tested = [] if scored is None else [self._unbinned(scored)]
        return XGBoostGrower(params, [self._matrix(train), *tested, *self._evals])


def needs_own_edges(rows: int, params: Mapping[str, Any]) -> bool:
    return rows < min(2 * int(params.get("max_bin") or 256), OWN_MATRIX_ROWS)


class _Batches(xgb.DataIter):
    """Chosen rows of X, a little at a time, so that X is never copied whole."""

    def __init__(self, X: Any, rows: Array, info: dict[str, Any], count: int) -> None:
        super().__init__(release_data=True)
        self._X, self._info = X, info
        self._batches = np.array_split(rows, count)
        self._position = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        if self._position == len(self._batches):
            return False
        input_data(data=self._X[self._batches[self._position]], **self._info)
        self._position += 1
        return True

    def reset(self) -> None:
        self._position = 0


def bin_rows(
    X: Any,
    weight: Array,
    evals: Sequence[Any],
    schema: Schema,
    config: Config,
    workers: Collective,
) -> WholeMatrix | OwnMatrices:
    max_bin = int(config.params.get("max_bin", 256))
    options: dict[str, Any] = {
        "max_bin": max_bin,
        "nthread": thread_count(config.threads),
        "enable_categorical": True,
    }
    info: dict[str, Any] = {}
    if any(column.is_categorical for column in schema.columns):
        info["feature_types"] = ["c" if c.is_categorical else "q" for c in schema.columns]
    weighted = workers.count(weight != 1) > 0
    total_rows = int(workers.sum(X.shape[0]))
    sampled = total_rows > max(SAMPLED_EDGES_ROWS, ROWS_PER_BIN * max_bin) and not sparse.issparse(
        X
    )
    edge_rows = _edge_sample(X, weight, ROWS_PER_BIN * max_bin, workers) if sampled else (X, weight)

    def with_feature_weights(matrix: xgb.DMatrix) -> xgb.DMatrix:
        if config.feature_weights is not None:
            matrix.set_info(feature_weights=np.asarray(config.feature_weights, dtype=float))
        return matrix

    def sketched(X: Any, weight: Array) -> xgb.DMatrix:
        matrix = xgb.QuantileDMatrix(X, weight=weight if weighted else None, **info, **options)
        return with_feature_weights(matrix)

    def unbinned(X: Any) -> xgb.DMatrix:
        return xgb.DMatrix(finite(X), enable_categorical=True, **info)

    if needs_own_edges(total_rows, config.params):
        return OwnEdges(
            lambda rows: sketched(X[rows], weight[rows]),
            lambda rows: unbinned(X[rows]),
            list(map(unbinned, evals)),
        )
    edges = sketched(*edge_rows)
    binned_evals: list[xgb.DMatrix] = [
        xgb.QuantileDMatrix(rows, ref=edges, **info, **options) for rows in evals
    ]
    if total_rows < OWN_MATRIX_ROWS:
        return WholeMatrix(edges, binned_evals)

    def build(rows: Rows) -> xgb.DMatrix:
        if isinstance(rows, slice):
            if not sampled:
                return edges
            source, extra = X, info
        else:
            width = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
            count = min(int(len(rows) * width / BATCH_CELLS) + 1, len(rows))
            source, extra = _Batches(X, rows, info, count), {}
        return with_feature_weights(xgb.QuantileDMatrix(source, ref=edges, **extra, **options))

    return OwnMatrices(build, binned_evals)


def _edge_sample(X: Array, weight: Array, size: int, workers: Collective) -> tuple[Array, Array]:
    """A sample, with each column's extremes added so that rare flags and categories get a bin."""
    rows = workers.sample(np.ones(len(X), dtype=bool), size)
    extremes = (by_column(end, X, initial=np.nan) for end in (np.fmin, np.fmax))
    return np.vstack([X[rows], *extremes]), np.r_[weight[rows], [weight.mean()] * 2]
