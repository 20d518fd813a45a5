"""The eigenproblem of TCA, JDA and TJM, which maximizes variance and minimizes MMD.

An MMD matrix is E E', where the factor E has one column per pair of means. Only E is formed.
"""

from typing import ClassVar, Literal

import numpy as np
from sklearn.preprocessing import normalize

from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.distances import normalize_rows
from geoshift.methods.blocks.arrays.eigen import (
    compute_cholesky_factor,
    compute_scatter,
    compute_top_eigenpairs,
    sketch_scatter_factor,
    standardize_signs,
)
from geoshift.methods.blocks.arrays.kernel_maps import DEFAULT_LANDMARK_COUNT, KernelMap
from geoshift.tasks.core.arrays import Floats, Ints

Kernel = Literal["primal", "linear", "rbf"]
MAX_FULL_KERNEL_ROWS = 4000  # up to this row count, every row is a landmark by default


def build_mmd_factor(labels: Ints, pseudo_labels: Ints | None, target_count: int) -> Floats:
    """Return the factor E of the MMD matrix, with the source rows first.

    The first column compares the means of the domains. With `pseudo_labels` for the target, one
    more column per class compares the class means. As in the code of JDA and JGSA, the first
    column then has the same weight as all classes together.
    """
    marginal = np.repeat([1 / len(labels), -1 / target_count], [len(labels), target_count])[:, None]
    if pseudo_labels is None:
        return marginal
    one_hot = np.eye(labels.max() + 1)
    source_weights, target_weights = (
        one_hot[y] / one_hot[y].sum(0).clip(min=1) for y in (labels, pseudo_labels)
    )
    return np.hstack(
        [np.sqrt(len(one_hot)) * marginal, np.vstack([source_weights, -target_weights])]
    )


def normalize_mmd_factor(mmd_factor: Floats) -> Floats:
    """Scale the factor E so that E E' has a Frobenius norm of 1."""
    return np.asarray(mmd_factor / np.sqrt(np.linalg.norm(mmd_factor.T @ mmd_factor)))


class MMDProjection(Aligner):
    """Base class of MMD projections. A subclass implements `_solve_coefficients`.

    Args:
        dimensions: The number of output components.
        ridge: The weight of the norm penalty on the coefficients.
        kernel: "primal" for no kernel, "linear" or "rbf".
        width: A factor on the squared bandwidth of the "rbf" kernel.
        landmarks: The number of landmarks of the "rbf" kernel. None sets it by the row count.
    """

    dimensions: int = 30
    ridge: float = 1.0
    kernel: Kernel = "rbf"
    width: float = 1.0
    landmarks: int | None = None

    normalizes_inputs: ClassVar[bool] = True  # whether samples are scaled to unit norm

    def _fit(self, data: DomainData) -> None:
        if self.kernel not in ("primal", "linear", "rbf") or not self.ridge > 0:
            raise ValueError(
                "`ridge` must be above 0 and `kernel` must be 'primal', 'linear' or 'rbf', "
                f"not {self.ridge} and {self.kernel!r}."
            )
        pooled = normalize_rows(data.pooled) if self.normalizes_inputs else data.pooled
        landmark_count = self.landmarks or (
            MAX_FULL_KERNEL_ROWS if len(pooled) <= MAX_FULL_KERNEL_ROWS else DEFAULT_LANDMARK_COUNT
        )
        self.kernel_map_ = (
            KernelMap(pooled, self.width, landmark_count) if self.kernel == "rbf" else None
        )
        features = self.kernel_map_(pooled) if self.kernel_map_ else pooled
        rank = (
            200 + 2 * self.dimensions
            if self.kernel_map_ and features.shape[1] > DEFAULT_LANDMARK_COUNT
            else None
        )
        problem = MMDEigenproblem(features, self.kernel == "linear", rank)
        self.axes_ = problem.compute_axes(self._solve_coefficients(problem, data))

    def _solve_coefficients(self, problem: "MMDEigenproblem", data: DomainData) -> Floats:
        raise NotImplementedError

    def _map_target(self, X: Floats) -> Floats:
        X = normalize(X) if self.normalizes_inputs else X
        return np.asarray((self.kernel_map_(X) if self.kernel_map_ else X) @ self.axes_)


class MMDEigenproblem:
    """Maximize W'K H K W relative to W'(K E E' K + diag(ridges)) W.

    The columns of W have unit norm, as MATLAB returns them in the authors' code. The papers'
    constraint W'K H K W = I does not reproduce their published accuracies.

    Args:
        features: The samples or their kernel features, with the source rows first.
        linear: Whether K is the linear kernel of `features`, instead of `features` itself.
        rank: The number of leading directions of K H K to keep, or None for all.
    """

    def __init__(self, features: Floats, linear: bool, rank: int | None) -> None:
        # A linear kernel is stored as its two thin factors.
        self.features, self.basis = features, features if linear else None
        if rank:
            scatter_factor = sketch_scatter_factor(features, rank)
        elif len(features) < features.shape[1]:
            scatter_factor = (features - features.mean(0)).T
        else:
            scatter_factor = compute_cholesky_factor(compute_scatter(features))
        self.scatter_factor = self._apply_basis(scatter_factor)

    def solve(self, mmd_factor: Floats, ridges: Floats | float, count: int) -> Floats:
        """Return the `count` leading columns of W, where E is `mmd_factor`."""
        scales = np.reshape(ridges, (-1, 1)) ** -0.5
        mmd_directions, singular_values, _ = np.linalg.svd(
            scales * self._apply_basis(self.features.T @ mmd_factor), False
        )
        shrinkage = mmd_directions * (1 - (1 + singular_values**2) ** -0.5)

        def whiten_columns(columns: Floats) -> Floats:
            """Multiply by the inverse square root of a low-rank update of the identity."""
            return np.asarray(columns - shrinkage @ (mmd_directions.T @ columns))

        whitened = whiten_columns(scales * self.scatter_factor)
        vectors = whitened @ compute_top_eigenpairs(whitened.T @ whitened, count)[1]
        return standardize_signs(normalize(scales * whiten_columns(vectors), axis=0))

    def compute_axes(self, coefficients: Floats) -> Floats:
        """Convert the coefficients W to a projection matrix for `features`."""
        return coefficients if self.basis is None else self.basis.T @ coefficients

    def _apply_basis(self, columns: Floats) -> Floats:
        return columns if self.basis is None else self.basis @ columns
