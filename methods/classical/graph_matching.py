"""Domain adaptation by matching graphs of k-means centroids."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.distances import find_nearest_indices
from geoshift.methods.blocks.arrays.graphs import build_neighbor_graph, compute_centroids
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class GraphMatcher(Aligner):
    """Match source centroids to target centroids, and displace samples with nearby centroids.

    Args:
        nodes: The number of centroids per domain.
        structure: The weight of edge distortion in the cost, relative to the displacement length.
        neighbours: The number of nearest neighbors in the graph of the source's centroids.
    """

    nodes: int = 50
    structure: float = 1.0
    neighbours: int = 4

    transforms_target = False

    def _fit(self, data: DomainData) -> None:
        self.nodes_ = compute_centroids(data.source, self.nodes)
        target_nodes = compute_centroids(data.target, self.nodes)
        edges = (
            build_neighbor_graph(self.nodes_, self.neighbours).toarray()
            if len(self.nodes_) > 1
            else np.zeros((1, 1))
        )
        # Initialize from the mean shift, since coordinate descent cannot move all nodes at once.
        mean_shift = data.target.mean(0) - data.source.mean(0)
        matches = find_nearest_indices(self.nodes_ + mean_shift, target_nodes)
        for _ in range(100):
            previous = matches.copy()
            for node, weights in enumerate(self.structure * edges):
                # The cost is quadratic in the displacement, so match the node nearest its minimum.
                optimum = weights @ (target_nodes[matches] - self.nodes_) / (1 + weights.sum())
                matches[node] = (
                    np.square(target_nodes - self.nodes_[node] - optimum).sum(1).argmin()
                )
            if np.array_equal(previous, matches):
                break
        else:
            self._warn_not_converged("the matches did not converge in 100 passes.")
        self.displacements_ = target_nodes[matches] - self.nodes_
        self.temperature_ = cdist(data.source, self.nodes_, "sqeuclidean").min(1).mean() or 1e-12

    def _map_source(self, X: Floats) -> Floats:
        weights = softmax(-cdist(X, self.nodes_, "sqeuclidean") / self.temperature_, axis=1)
        return np.asarray(X + weights @ self.displacements_)


class GraphMatching(Classical):
    """Deform the source onto the target by matching graphs of their centroids."""

    card = Card(
        name="graph-matching",
        paper="Tuia, Munoz-Mari, Gomez-Chova and Malo, 2013, IEEE TGRS, from its abstract",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The abstract does not specify the cost or the search. Here the cost is the "
        "squared length of each displacement plus the squared change of each edge, minimized by "
        "coordinate descent over the nodes.",
    )
    estimator = GraphMatcher

    class Options(Method.Options):
        nodes: int = option(GraphMatcher.nodes, search=(10, 200), ge=1, le=2000)
        structure: float = option(GraphMatcher.structure, search=(0.1, 10))
        neighbours: int = option(GraphMatcher.neighbours, search=(2, 10), ge=1)
