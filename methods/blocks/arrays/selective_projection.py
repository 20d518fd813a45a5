"""Selective pseudo-labeling in a supervised subspace, as CAPLS and SPL use it."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.preprocessing import normalize

from geoshift.methods.blocks.arrays.adapters import Classifier, DomainData
from geoshift.tasks.core.arrays import Floats, Ints


class SelectiveProjection(Classifier):
    """Alternate between fitting a projection and pseudo-labeling more of the target.

    A sample gets the label of the nearest source prototype in the learned subspace.

    Args:
        dimensions: The dimension of the subspace.
        rounds: The number of rounds over which the pseudo-labeled fraction grows to 1.
    """

    dimensions: int = 128
    rounds: int = 10

    max_samples = None

    def _fit(self, data: DomainData) -> None:
        source, labels = data.source, data.labels
        if len(data.target) < len(self.classes_):
            raise ValueError(
                f"`target` has fewer samples ({len(data.target)}) than the source has classes "
                f"({len(self.classes_)})."
            )
        self._fit_reduction(pooled := data.pooled)
        pooled, train_rows, train_labels = (
            self._reduce_features(pooled),
            np.arange(len(source)),
            labels,
        )
        for round_index in range(self.rounds + 1):
            self.projection_ = fit_locality_preserving_projection(
                pooled[train_rows], train_labels, self.dimensions
            )
            self.center_ = pooled.mean(0) @ self.projection_
            source_embedding, target_embedding = np.split(
                self._embed_features(pooled), [len(source)]
            )
            self.centroid_sets_ = self._compute_centroid_sets(
                normalize(np.eye(len(self.classes_))[labels].T @ source_embedding), target_embedding
            )
            scores = self._compute_scores(target_embedding)
            selected = select_by_class(scores, (round_index + 1) / max(self.rounds, 1))
            train_rows = np.concatenate([np.arange(len(source)), len(source) + selected])
            train_labels = np.concatenate([labels, scores[selected].argmax(1)])

    def _compute_probabilities(self, X: Floats) -> Floats:
        return np.asarray(
            normalize(self._compute_scores(self._embed_features(self._reduce_features(X))), "l1")
        )

    def _fit_reduction(self, pooled: Floats) -> None:
        """Fit the preprocessing that `_reduce_features` applies. The default needs no fit."""

    def _reduce_features(self, X: Floats) -> Floats:
        return np.asarray(normalize(X))

    def _compute_centroid_sets(self, prototypes: Floats, target: Floats) -> list[Floats]:
        """Return one or more arrays that each hold one centroid per class."""
        return [prototypes]

    def _embed_features(self, reduced: Floats) -> Floats:
        return np.asarray(normalize(reduced @ self.projection_ - self.center_))

    def _compute_scores(self, embedding: Floats) -> Floats:
        """Return, per sample and class, the highest probability under any set of centroids."""
        return np.asarray(
            np.max([softmax(-cdist(embedding, c), axis=1) for c in self.centroid_sets_], 0)
        )


def fit_locality_preserving_projection(X: Floats, labels: Ints, dimensions: int) -> Floats:
    """Solve X'DX p = l (X'LX + I) p on the graph that connects all samples of a class.

    The graph is block-constant, so class sums replace its N x N matrices.

    Returns:
        The `dimensions` leading eigenvectors p, as columns.
    """
    one_hot = np.eye(labels.max() + 1)[labels]
    sums = one_hot.T @ X
    degree = (X * one_hot.sum(0)[labels, None]).T @ X
    _, vectors = eigh(degree, degree - sums.T @ sums + np.eye(X.shape[1]))
    return np.asarray(vectors[:, ::-1][:, :dimensions])


def select_by_class(scores: Floats, fraction: float) -> Ints:
    """Return the row indices of the most confident `fraction` of each predicted class."""
    order = np.argsort(-scores.max(1), kind="stable")
    predicted = scores.argmax(1)[order]
    ranked = [order[predicted == label] for label in range(scores.shape[1])]
    return np.concatenate([rows[: int(round(fraction * len(rows), 6))] for rows in ranked])
