"""Row orders that depend only on the content of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.core.arrays import Floats, Ints


def argsort_by_content(X: Floats, labels: Ints | None = None) -> Ints:
    """Return indices that shuffle the rows of `X` independently of their input order.

    Any prefix of the result is an unbiased sample. `labels` break ties between identical rows.
    """
    # Hash in float32, so that float64 rounding errors reorder nothing. Adding 0 maps -0.0 to 0.0.
    float32_hashes = _hash_rows(np.add(X, 0, dtype=np.float32))
    order = np.argsort(float32_hashes)
    if np.diff(float32_hashes[order]).all():
        return order
    keys = [_hash_rows(X + 0.0), float32_hashes]
    return np.lexsort(keys if labels is None else [labels, *keys])


def _hash_rows(X: NDArray[Any]) -> NDArray[np.uint64]:
    bits = np.ascontiguousarray(X).view(np.uint32)
    sums = np.einsum("ij,j->i", bits, np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1))
    return np.asarray((sums ^ sums >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9))


def compute_index_in_class(labels: Ints) -> Ints:
    """Return, for each row, the number of earlier rows with the same label."""
    order = np.argsort(labels, kind="stable")
    indices = np.empty(len(labels), int)
    indices[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return indices


def select_first_rows(labels: Ints, max_count: int | None) -> Ints:
    """Return the sorted indices of the first `max_count` rows, with a quota for every class.

    About a quarter of `max_count` is reserved equally for the classes, so that rare ones are
    represented. If `max_count` is None, all rows are selected.
    """
    class_quota = (max_count or 0) // (4 * len(np.unique(labels))) + 1
    return np.sort(
        np.argsort(compute_index_in_class(labels) >= class_quota, kind="stable")[:max_count]
    )
