"""Semisupervised transfer component analysis (SSTCA)."""

import numpy as np
from sklearn.preprocessing import normalize

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.eigen import compute_top_eigenpairs
from geoshift.methods.blocks.arrays.graphs import build_neighbor_graph, compute_laplacian_form
from geoshift.methods.blocks.arrays.kernel_maps import KernelMap
from geoshift.methods.blocks.arrays.mmd_projection import build_mmd_factor
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class SSTCAAligner(Aligner):
    """Find transfer components that depend on the source's labels and preserve neighborhoods.

    Args:
        dimensions: The number of components.
        ridge: The weight of the norm penalty on the coefficients.
        labels: The weight of label dependence. Variance has 1 - `labels`.
        locality: The weight of the graph penalty.
        neighbours: The number of nearest neighbors in the graph.
        width: A factor on the Gaussian kernel's squared bandwidth.
    """

    dimensions: int = 30
    ridge: float = 1.0
    labels: float = 0.5
    locality: float = 1.0
    neighbours: int = 5
    width: float = 1.0

    supervised = True
    max_samples = 3000

    def _fit(self, data: DomainData) -> None:
        pooled = data.pooled
        self.kernel_map_ = KernelMap(pooled, self.width)
        features = self.kernel_map_(pooled)
        features -= features.mean(0)
        mean_difference = features.T @ build_mmd_factor(data.labels, None, len(data.target))
        sums = np.eye(len(self.classes_))[data.labels].T @ features[: len(data.source)]
        objective = self.labels * sums.T @ sums + (1 - self.labels) * features.T @ features
        graph_penalty = compute_laplacian_form(
            build_neighbor_graph(pooled, self.neighbours, heat=True), features
        )
        penalty = (
            mean_difference @ mean_difference.T
            + self.locality * graph_penalty / len(pooled) ** 2
            + self.ridge * np.eye(len(mean_difference))
        )
        # The components have unit norm, as in TCA.
        self.axes_ = normalize(
            compute_top_eigenpairs(objective, self.dimensions, penalty)[1], axis=0
        )

    def _map_target(self, X: Floats) -> Floats:
        return np.asarray(self.kernel_map_(X) @ self.axes_)


class SSTCA(Classical):
    """TCA with terms for dependence on the source's labels and for local geometry."""

    card = Card(
        name="sstca",
        paper="Pan, Tsang, Kwok and Yang, 2011, IEEE TNN, as in Ke Yan's toolbox",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The graph term is divided by the squared sample count, which the toolbox "
        "omits, and the bandwidth of its heat kernel is the mean edge length.",
    )
    estimator = SSTCAAligner

    class Options(Method.Options):
        dimensions: int = option(SSTCAAligner.dimensions, search=(4, 100), ge=1)
        ridge: float = option(SSTCAAligner.ridge, search=(0.01, 10), gt=0)
        labels: float = option(SSTCAAligner.labels, search=(0, 1), le=1)
        locality: float = option(SSTCAAligner.locality, search=(1, 1e6))
        width: float = option(SSTCAAligner.width, search=(0.1, 10), gt=0)
