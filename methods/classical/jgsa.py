"""Joint geometrical and statistical alignment (JGSA)."""

import numpy as np
from scipy.linalg import block_diag
from sklearn.preprocessing import normalize

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.distances import normalize_rows, predict_nearest_labels
from geoshift.methods.blocks.arrays.eigen import compute_scatter, compute_top_eigenpairs
from geoshift.methods.blocks.arrays.mmd_projection import build_mmd_factor
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class JGSAAligner(Aligner):
    """Learn two coupled projections, one per domain, in the primal form.

    Args:
        dimensions: The number of output components.
        divergence: The weight of the distance between the two projections.
        variance: The weight of the target's variance.
        discrimination: The weight of the source's between-class and within-class scatter.
        rounds: The maximum number of pseudo-labeling rounds.
    """

    dimensions: int = 30
    divergence: float = 1.0
    variance: float = 1.0
    discrimination: float = 0.1
    rounds: int = 10

    supervised = True
    max_samples = 3000

    def _fit(self, data: DomainData) -> None:
        source, target = normalize_rows(data.source), normalize_rows(data.target)
        labels = data.labels
        # With more features than samples, the solution lies in the samples' span.
        is_wide = len(source) + len(target) < source.shape[1]
        basis = (
            np.linalg.qr(np.vstack([source, target]).T)[0] if is_wide else np.eye(source.shape[1])
        )
        source, target = source @ basis, target @ basis
        within = np.sum(
            [compute_scatter(source[labels == label]) for label in np.unique(labels)], axis=0
        )
        between, identity = compute_scatter(source) - within, np.eye(len(within))
        objective = block_diag(
            self.discrimination * between, self.variance * compute_scatter(target)
        )
        penalty = block_diag(self.discrimination * within, self.variance * identity)
        penalty += np.kron(
            self.divergence * np.array([[1, -1], [-1, 1]]) + 1e-9 * np.eye(2), identity
        )
        mmd_norm = len(self.classes_) * (1 / len(source) + 1 / len(target))

        pseudo_labels = predict_nearest_labels(source, labels, target)
        for _ in range(max(self.rounds, 1)):
            source_factor, target_factor = np.split(
                build_mmd_factor(labels, pseudo_labels, len(target)), [len(source)]
            )
            mmd_factor = np.vstack([source.T @ source_factor, target.T @ target_factor])
            _, vectors = compute_top_eigenpairs(
                objective, self.dimensions, penalty + mmd_factor @ mmd_factor.T / mmd_norm
            )
            axes = np.split(vectors, 2)
            previous = pseudo_labels
            pseudo_labels = predict_nearest_labels(source @ axes[0], labels, target @ axes[1])
            if np.array_equal(previous, pseudo_labels):
                break
        self.source_axes_, self.target_axes_ = basis @ axes[0], basis @ axes[1]

    def _map_source(self, X: Floats) -> Floats:
        return np.asarray(normalize(X) @ self.source_axes_)

    def _map_target(self, X: Floats) -> Floats:
        return np.asarray(normalize(X) @ self.target_axes_)


class JGSA(Classical):
    """Joint geometrical and statistical alignment, with a projection for each domain."""

    card = Card(
        name="jgsa",
        paper="Zhang, Li and Ogunbona, 2017, CVPR, as in the authors' code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="Only the primal form is implemented.",
    )
    estimator = JGSAAligner

    class Options(Method.Options):
        dimensions: int = option(JGSAAligner.dimensions, search=(4, 100), ge=1)
        divergence: float = option(JGSAAligner.divergence, search=(0.1, 10))
        variance: float = option(JGSAAligner.variance, search=(0.1, 10))
        discrimination: float = option(JGSAAligner.discrimination, search=(0.001, 1))
        rounds: int = option(JGSAAligner.rounds, search=(2, 10), ge=1)
