"""Partial eigensolvers and matrix functions.

Eigenvectors are columns, in decreasing order of their eigenvalues.
"""

import numpy as np
from scipy.linalg import eigh, qr
from scipy.linalg.lapack import dpstrf
from scipy.sparse.linalg import eigsh

from geoshift.tasks.core.arrays import Floats

EIGENVALUE_TOLERANCE = 1e-12  # relative to the largest eigenvalue


def compute_top_eigenpairs(
    matrix: Floats, count: int, metric: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the `count` largest eigenvalues of a symmetric `matrix`, and their eigenvectors.

    Null directions are omitted, so there may be fewer. With a positive definite `metric`, this
    solves the generalized problem `matrix @ v = value * metric @ v`.
    """
    size = len(matrix)
    count = min(max(count, 1), size)
    if metric is None and size > max(25 * count, 300) and matrix.any():
        initial_vector = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(matrix, count, which="LA", v0=initial_vector, tol=1e-9)
    elif metric is None and size < max(4 * count, 200):  # a full decomposition is faster here
        values, vectors = (array[..., -count:] for array in np.linalg.eigh(matrix))
    else:
        values, vectors = eigh(matrix, metric, subset_by_index=[size - count, size - 1])
    indices = np.flatnonzero(values > EIGENVALUE_TOLERANCE * np.abs(values).max())[::-1]
    if not len(indices):
        raise ValueError("All samples are the same, so there is no axis to project on.")
    return values[indices], standardize_signs(vectors[:, indices])


def standardize_signs(vectors: Floats) -> Floats:
    """Make the largest-magnitude entry of each column positive, since solvers differ in sign."""
    largest = vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])]
    return np.asarray(vectors * np.where(largest < 0, -1, 1))


def compute_scatter(X: Floats) -> Floats:
    """Return the scatter matrix [D, D] of `X` [N, D]: its covariance times the row count."""
    centered = X - X.mean(0)
    return np.asarray(centered.T @ centered)


def compute_principal_axes(X: Floats, count: int) -> Floats:
    """Return up to `count` leading principal axes of `X` [N, D], as columns [D, count]."""
    if len(X) >= X.shape[1]:
        return compute_top_eigenpairs(compute_scatter(X), count)[1]
    centered = X - X.mean(0)
    values, vectors = compute_top_eigenpairs(centered @ centered.T, count)
    return standardize_signs(centered.T @ vectors / np.sqrt(values))


def compute_cholesky_factor(matrix: Floats) -> Floats:
    """Return R with R R' = `matrix` and as many columns as its rank, by pivoted Cholesky."""
    factor, pivots, rank, _ = dpstrf(matrix, lower=True)
    return np.asarray(np.tril(factor)[np.argsort(pivots), : max(rank, 1)])


def sketch_scatter_factor(X: Floats, rank: int) -> Floats:
    """Return R with `rank` columns such that R R' approximates the scatter matrix of `X`.

    This uses the randomized range finder of Halko et al.
    """
    # Single precision is sufficient for the basis.
    centered = np.subtract(X, X.mean(0), out=np.empty(X.shape, np.float32))
    basis = np.random.default_rng(0).standard_normal((X.shape[1], rank), np.float32)
    for operator in centered, centered.T, centered:
        basis = qr(operator @ basis, mode="economic", check_finite=False)[0]
    return np.asarray(X.T @ (basis - basis.mean(0, float)))


def compute_matrix_power(matrix: Floats, exponent: float, ridge: float = 0.0) -> Floats:
    """Return (`matrix` + `ridge` I) ** `exponent` for positive semidefinite [..., D, D] input."""
    values, vectors = np.linalg.eigh(matrix)
    scales = (values.clip(min=0) + ridge) ** exponent
    return np.asarray(vectors * scales[..., None, :] @ vectors.mT)


def add_ridge(matrix: Floats, fraction: float) -> Floats:
    """Return `matrix` with `fraction` of its mean eigenvalue added to the diagonal."""
    size = len(matrix)
    return matrix + max(fraction, 1e-10) * (np.trace(matrix) / size or 1) * np.eye(size)
