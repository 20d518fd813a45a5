"""Row normalization and nearest-neighbor search in bounded memory."""

from collections.abc import Callable

import numpy as np
from sklearn.preprocessing import normalize

from geoshift.tasks.core.arrays import Floats, Ints

CHUNK_ROWS = 4096


def normalize_rows(X: Floats) -> Floats:
    """Scale each row to unit L2 norm."""
    if X.shape[1] < 2:
        raise ValueError(
            f"Samples are scaled to unit norm, which needs two or more features, not {X.shape[1]}."
        )
    return np.asarray(normalize(X))


def apply_in_chunks(function: Callable[[Floats], Floats], X: Floats) -> Floats:
    """Apply `function` to `CHUNK_ROWS` rows of `X` at a time, and concatenate the results."""
    return np.concatenate(
        [function(X[start : start + CHUNK_ROWS]) for start in range(0, len(X), CHUNK_ROWS)]
    )


def find_nearest_indices(X: Floats, references: Floats) -> Ints:
    """Return, for each row of `X`, the index of the nearest row of `references`."""
    # Without centering, the expanded squared distance loses precision far from the origin.
    center = references.mean(0)
    references = references - center
    half_squared_norms = np.square(references).sum(1) / 2
    return apply_in_chunks(
        lambda rows: ((rows - center) @ references.T - half_squared_norms).argmax(1), X
    ).astype(int)


def predict_nearest_labels(source: Floats, labels: Ints, target: Floats) -> Ints:
    """Return, for each row of `target`, the label of the nearest row of `source`."""
    return np.asarray(labels[find_nearest_indices(target, source)])
