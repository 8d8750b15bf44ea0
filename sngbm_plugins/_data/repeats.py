"""Find rows that are copies of each other, and tell them from rows that coincide by nature."""

from typing import Any

import numpy as np
from scipy import sparse

from .._arrays import Array, blocks, mix_bits, thin
from .._collective import Collective

SAMPLE_ROWS = 20_000
# Fewer copies than this share of the rows do not narrow the intervals.
HARMLESS_SHARE = 0.01
# A set of equal rows larger than this, and than HARMLESS_SHARE of all, is a common kind of row.
LARGEST_SET = 20
# Rows are equal by chance if, with independent columns, this many others would equal each.
PLAUSIBLE = 0.01


def _bits(values: Array) -> Array:
    """The bits as float32, with 0 for -0."""
    with np.errstate(over="ignore", invalid="ignore"):
        return (values.astype(np.float32, copy=False) + np.float32(0)).view(np.uint32)


def hash_features(X: Any) -> Array:
    factors = mix_bits(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    if sparse.issparse(X):
        bits = sparse.csr_matrix((_bits(X.data).astype(np.uint64), X.indices, X.indptr), X.shape)
        return mix_bits(bits @ factors)
    sums = [np.einsum("ij,j->i", _bits(X[rows]), factors) for rows in blocks(X, 2_048)]
    return mix_bits(np.concatenate(sums))


def _counts(values: Array) -> Array:
    """For each entry, how many equal it."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[position]


def dense_rows(X: Any, rows: Array) -> Array:
    """Of a sparse matrix, the 200 fullest columns."""
    if not sparse.issparse(X):
        return X[rows]
    return X[rows][:, fullest_columns(X)].toarray()


def fullest_columns(X: Any) -> Array:
    return np.sort(np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")[:200])


def copy_keys(X: Any, y: Array, workers: Collective) -> Array | None:
    """A key that only the copies of a row share, or None where copies are too few to matter.

    X is None for a native matrix, which hides its features. Rows with the same rare label are
    then taken for copies, which does no harm if they are not.
    """
    features = np.zeros(len(y), np.uint64) if X is None else hash_features(X)
    keys = mix_bits(features ^ y.astype(float).view(np.uint64))
    # Chosen by hash, so that a row's copies are in the sample too, whichever worker has them.
    total = workers.sum(len(y))
    rows = np.flatnonzero((keys if X is None else features) <= SAMPLE_ROWS / total * 2.0**64)
    rows = thin(rows, 2 * SAMPLE_ROWS)
    sample = workers.gather(
        np.c_[keys[rows] >> np.uint64(11), features[rows] >> np.uint64(11), y[rows]]
    )
    equal = _counts(sample[:, 0])
    repeated, largest = equal > 1, max(LARGEST_SET, HARMLESS_SHARE * total)
    if repeated.sum() <= HARMLESS_SHARE * len(sample):
        return None
    natural = equal > (LARGEST_SET if X is None else largest)
    if X is not None:
        # The same features with other targets, and a target that other rows have too.
        natural |= (_counts(sample[:, 1]) > equal) & (_counts(sample[:, 2]) > equal)
        own = np.c_[dense_rows(X, rows), y[rows]].astype(np.float32)
        log_chance = sum(np.log(_counts(column) / len(rows)) for column in own.T)
        natural |= workers.gather(total * np.exp(log_chance) * np.ones(len(rows))) > PLAUSIBLE
    if (repeated & ~natural).sum() <= (repeated & natural).sum():
        return None
    common = _counts(keys) * workers.size > (LARGEST_SET if X is None else largest)
    return np.where(common, mix_bits(keys + np.arange(len(y), dtype=np.uint64)), keys)
