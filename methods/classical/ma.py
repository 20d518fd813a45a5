"""Manifold alignment (MA) without target labels."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.distances import find_nearest_indices
from geoshift.methods.blocks.arrays.eigen import add_ridge, compute_top_eigenpairs
from geoshift.methods.blocks.arrays.graphs import (
    build_neighbor_graph,
    compute_centroids,
    compute_laplacian_form,
)
from geoshift.methods.blocks.arrays.two_views import TwoViewAligner
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.config.bands import build_resampling_matrix


class MAAligner(TwoViewAligner):
    """Learn linear maps that keep neighbors, and bridging pairs across the domains, close.

    Bridging pairs are mutual nearest neighbors and, at a coarser scale, matched cluster centroids.
    To find them, the target's bands are resampled to the source's band count.

    Args:
        dimensions: The number of output components.
        bridges: The weight of the bridging pairs, relative to the neighbor graphs.
        neighbours: The number of nearest neighbors in each domain's graph.
        clusters: The number of k-means clusters per domain.
    """

    dimensions: int = 10
    bridges: float = 1.0
    neighbours: int = 9
    clusters: int = 20

    supervised = True
    max_samples = 2000

    def _fit(self, data: DomainData) -> None:
        source_view, target_view = self._create_views(data.source, data.target)
        source = source_view.compute_features(data.source)
        target = target_view.compute_features(data.target)
        resampling = build_resampling_matrix(target.shape[1], source.shape[1])
        resampled = target @ resampling
        nearest_source = find_nearest_indices(resampled, source)
        nearest_target = find_nearest_indices(source, resampled)
        mutual = np.flatnonzero(nearest_source[nearest_target] == np.arange(len(source)))
        source_centroids = compute_centroids(source, self.clusters)
        target_centroids = compute_centroids(target, self.clusters)
        matches = linear_sum_assignment(cdist(source_centroids, target_centroids @ resampling))

        source_graph = sparse.coo_array(build_neighbor_graph(source, self.neighbours, heat=True))
        source_graph.data *= data.labels[source_graph.row] == data.labels[source_graph.col]
        graph = sparse.block_diag(
            [source_graph, build_neighbor_graph(target, self.neighbours, heat=True)], "csr"
        )
        features = block_diag(source, target)
        penalty = compute_laplacian_form(graph, features)
        for pairs in (
            np.hstack([source[mutual], -target[nearest_target[mutual]]]),
            np.hstack([source_centroids[matches[0]], -target_centroids[matches[1]]]),
        ):  # at `bridges` 1, each scale has the same total weight as the two graphs
            penalty += self.bridges * graph.sum() / (2 * len(pairs)) * pairs.T @ pairs
        objective = (features.T * graph.sum(1)) @ features
        # Further axes would repeat the first ones, with the sign of one domain flipped.
        count = min(self.dimensions, source.shape[1], target.shape[1])
        values, vectors = compute_top_eigenpairs(objective, count, add_ridge(penalty, 0.01))
        self._set_axes(vectors / np.sqrt(values))


class MA(Classical):
    """Manifold alignment through bridging pairs, at the scale of samples and of clusters."""

    card = Card(
        name="ma",
        paper="Yang and Crawford, 2016, IEEE JSTARS, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The summaries do not specify how pairs are found or how labels are used. Here "
        "pairs are mutual nearest neighbors and optimally matched k-means centroids, and the "
        "source's graph keeps only edges within a class.",
    )
    estimator = MAAligner

    class Options(Method.Options):
        dimensions: int = option(MAAligner.dimensions, search=(4, 40), ge=1)
        bridges: float = option(MAAligner.bridges, search=(0.01, 10))
        neighbours: int = option(MAAligner.neighbours, search=(3, 20), ge=1)
        clusters: int = option(MAAligner.clusters, search=(5, 50), ge=1)
