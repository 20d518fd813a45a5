"""Nearest-neighbor graphs, quadratic forms of their Laplacians, and k-means centroids."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

from geoshift.tasks.core.arrays import Floats, Ints

Graph = Any  # a sparse, symmetric matrix of edge weights


def build_neighbor_graph(X: Floats, neighbor_count: int, heat: bool = False) -> Graph:
    """Connect two rows if either is among the `neighbor_count` nearest neighbors of the other.

    Edge weights are 1, or with `heat` a heat kernel whose bandwidth is the mean edge length.
    """
    graph = kneighbors_graph(
        X - X.mean(0), int(np.clip(neighbor_count, 1, len(X) - 1)), mode="distance"
    )
    lengths = graph.data / (graph.data.mean() or 1)
    graph.data = np.exp(-(lengths**2) / 2) if heat else np.ones_like(lengths)
    return sparse.csr_array(graph.maximum(graph.T))


def compute_laplacian_form(graph: Graph, features: Floats, normed: bool = False) -> Floats:
    """Return F' L F, where F is `features` [N, D] and L is the Laplacian of `graph`."""
    return np.asarray(features.T @ (sparse.csgraph.laplacian(graph, normed) @ features))


def compute_class_laplacian_form(features: Floats, labels: Ints) -> tuple[Floats, float]:
    """Return F' L F and the total edge weight of the graph that connects all rows of a class."""
    one_hot = np.eye(labels.max() + 1)[labels]
    sums, counts = one_hot.T @ features, one_hot.sum(0)
    return (features.T * counts[labels]) @ features - sums.T @ sums, float(counts @ counts)


def compute_centroids(X: Floats, count: int) -> Floats:
    """Return `count` k-means centroids, or one per distinct row if `X` has fewer."""
    count = int(np.clip(count, 1, len(np.unique(X, axis=0))))
    return np.asarray(KMeans(count, n_init=1, random_state=0).fit(X).cluster_centers_)
