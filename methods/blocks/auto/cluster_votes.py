"""Voting by repeated clusterings of the target, each matched to the source's classes."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import eigsh
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

from geoshift.methods.blocks.arrays.graphs import Graph
from geoshift.methods.blocks.auto.discriminants import LOGIT_SCALE, scale_to_unit_norm
from geoshift.tasks.core.arrays import Floats, Ints

MAX_NEIGHBORS = 10
COMPONENT_FRACTIONS = np.linspace(1 / 3, 1, 8)  # of the leading components; one graph for each
CLUSTERINGS_PER_GRAPH = 6
WHITENING_EXPONENT = 0.65  # a component is divided by its standard deviation to this power
STRUCTURE_WEIGHT = 0.3  # of similarities between clusters, relative to the similarity to a class


def build_transition_matrix(X: Floats, class_count: int) -> Graph:
    """Return a random walk on the nearest-neighbor graph that favors mutual neighbors."""
    graph = sparse.csr_array(
        kneighbors_graph(X, np.clip(len(X) // (3 * class_count), 3, MAX_NEIGHBORS))
    )
    graph = graph + graph.T + 2 * graph.multiply(graph.T)
    return sparse.diags_array(1 / graph.sum(1)) @ graph


def sample_clusterings(X: Floats, class_count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield one-hot spectral clusterings [N, C], with C from 1 to 1.25 times `class_count`."""
    max_clusters, extra_vectors, graph = (
        class_count + class_count // 4,
        class_count // 3 + 1,
        build_transition_matrix(X, class_count),
    )
    _, vectors = eigsh(
        graph + graph.T, max_clusters + extra_vectors, which="LA", v0=rng.random(len(X)), tol=1e-6
    )
    for _ in range(CLUSTERINGS_PER_GRAPH):
        count = int(rng.integers(class_count, max_clusters + 1))
        embedding = scale_to_unit_norm(vectors[:, -count - rng.integers(extra_vectors + 1) :])
        clusters = KMeans(count, n_init=1, random_state=rng.integers(2**31)).fit_predict(embedding)
        yield np.eye(count)[clusters]


def compute_purity(source: Floats, labels: Ints, rng: np.random.Generator) -> float:
    """Return the class-balanced purity of the source's clusters: 0 for one cluster, 1 at best."""
    class_weights = np.eye(labels.max() + 1)[labels]
    class_weights /= class_weights.sum(0)  # so that one large class does not dominate
    class_count = class_weights.shape[1]
    clusterings = sample_clusterings(
        scale_to_unit_norm(source / _compute_whitening_scale(source)), class_count, rng
    )
    return float(
        np.mean([(clusters.T @ class_weights).max(1).sum() - 1 for clusters in clusterings])
        / (class_count - 1)
    )


def compute_cluster_votes(
    source: Floats, labels: Ints, target: Floats, rng: np.random.Generator
) -> Floats:
    """Return the fraction of clusterings that assign each target row to each class, [N, K].

    The columns of `source` and `target` are principal components, the leading one first.
    """
    one_hot, scale = (
        np.eye(labels.max() + 1)[labels],
        _compute_whitening_scale(np.vstack([source, target])),
    )
    class_count = one_hot.shape[1]
    votes = np.zeros((len(target), class_count))
    for component_count in np.ceil(COMPONENT_FRACTIONS * len(scale)).astype(int):
        source_features, target_features = (
            scale_to_unit_norm((X / scale)[:, :component_count]) for X in (source, target)
        )
        for clusters in sample_clusterings(target_features, class_count, rng):
            bootstrap_weights = one_hot.T * rng.exponential(size=len(labels))
            assignment = _assign_clusters(
                scale_to_unit_norm(clusters.T @ target_features),
                scale_to_unit_norm(bootstrap_weights @ source_features),
            )
            votes += clusters @ np.eye(class_count)[assignment]
    return votes / (len(COMPONENT_FRACTIONS) * CLUSTERINGS_PER_GRAPH)


def _compute_whitening_scale(X: Floats) -> Floats:
    return np.asarray(X.std(0).clip(min=1e-6) ** WHITENING_EXPONENT)


def _assign_clusters(centroids: Floats, prototypes: Floats) -> Ints:
    """Return a class for each cluster, from unit-norm cluster centroids and class prototypes.

    A match scores high if the centroid is similar to the prototype, and if its similarities to the
    other clusters resemble the prototype's similarities to the other classes.
    """
    similarity, one_hot = centroids @ prototypes.T, np.eye(len(prototypes))
    cluster_structure = scale_to_unit_norm(centroids @ centroids.T - np.eye(len(centroids)))
    class_structure, matching = (
        prototypes @ prototypes.T - one_hot,
        softmax(LOGIT_SCALE * similarity, axis=1),
    )
    for _ in range(5):
        matched_structure = scale_to_unit_norm(class_structure @ matching.T)
        scores = similarity + STRUCTURE_WEIGHT * cluster_structure @ matched_structure.T
        # Each class gets one cluster, at minimum total regret. The other clusters get their argmax.
        assignment = scores.argmax(1)
        rows, columns = linear_sum_assignment(scores.max(1, keepdims=True) - scores)
        assignment[rows] = columns
        matching = (matching + one_hot[assignment]) / 2
    return np.asarray(assignment)
