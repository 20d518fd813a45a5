"""Linear discriminant analysis, and self-training in the discriminant subspace."""

import numpy as np
from scipy.special import softmax

from geoshift.methods.blocks.arrays.eigen import add_ridge
from geoshift.methods.blocks.arrays.graphs import Graph
from geoshift.methods.blocks.arrays.selective_projection import select_by_class
from geoshift.tasks.core.arrays import Floats, Ints

SELF_TRAINING_ROUNDS = 5
PROTOTYPE_RIDGE = 0.4  # a fraction of the mean within-class variance
LOGIT_SCALE = 10  # converts cosine similarities to logits
PROPAGATION_WEIGHT, PROPAGATION_STEPS = 0.8, 10  # for label propagation on the neighbor graph


def scale_to_unit_norm(X: Floats) -> Floats:
    """Divide each row by its L2 norm. A row of zeros is unchanged."""
    return np.asarray(X / np.linalg.norm(X, axis=1, keepdims=True).clip(min=1e-12))


class LinearDiscriminant:
    """A classifier of Gaussian classes with a common covariance. A call returns probabilities.

    Every label from 0 to `labels.max()` must occur. `ridge` is a fraction of the mean within-class
    variance.
    """

    def __init__(self, X: Floats, labels: Ints, ridge: float) -> None:
        counts = np.bincount(labels)
        means = np.eye(len(counts))[labels].T @ X / counts[:, None]
        residuals = X - means[labels]
        self.center, self.log_priors = means.mean(0), np.log(counts)
        self.means = means - self.center
        self.weights = np.linalg.solve(
            add_ridge(residuals.T @ residuals / len(X), ridge), self.means.T
        )

    def __call__(self, X: Floats) -> Floats:
        offsets = self.log_priors - (self.means * self.weights.T).sum(1) / 2
        return np.asarray(softmax((X - self.center) @ self.weights + offsets, axis=1))


class PrototypeClassifier(LinearDiscriminant):
    """Classify by cosine similarity to the class means in the discriminant subspace.

    Class priors are not used.
    """

    def __init__(self, X: Floats, labels: Ints) -> None:
        super().__init__(X, labels, PROTOTYPE_RIDGE)
        values, vectors = np.linalg.eigh(self.means @ self.weights)
        self.axes = self.weights @ vectors[:, 1:] / np.sqrt(values[1:].clip(min=1e-9))
        self.prototypes = scale_to_unit_norm(self.means @ self.axes)

    def __call__(self, X: Floats) -> Floats:
        cosines = scale_to_unit_norm((X - self.center) @ self.axes) @ self.prototypes.T
        return np.asarray(softmax(LOGIT_SCALE * cosines, axis=1))


def run_self_training(
    source: Floats, labels: Ints, target: Floats, graph: Graph, probabilities: Floats
) -> PrototypeClassifier:
    """Self-train a prototype classifier on a growing fraction of the target.

    Every fit includes the source, so rows that were assigned to a class that the target lacks can
    be reassigned.

    Args:
        graph: The target's transition matrix, which smooths the probabilities in each round.
        probabilities: The initial class probabilities of the target, [N, K].
    """
    for round_index in range(SELF_TRAINING_ROUNDS):
        smoothed = probabilities
        for _ in range(PROPAGATION_STEPS):
            smoothed = (
                PROPAGATION_WEIGHT * (graph @ smoothed) + (1 - PROPAGATION_WEIGHT) * probabilities
            )
        selected = select_by_class(smoothed, (round_index + 1) / SELF_TRAINING_ROUNDS)
        model = PrototypeClassifier(
            np.vstack([source, target[selected]]),
            np.concatenate([labels, smoothed[selected].argmax(1)]),
        )
        probabilities = model(target)
    return model
