"""Selective pseudo-labeling (SPL) with structured prediction."""

from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.arrays.selective_projection import SelectiveProjection
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class SPLClassifier(SelectiveProjection):
    """Pseudo-label by source prototypes or target clusters, whichever is more confident.

    Args:
        components: The number of principal components that the input is first reduced to.
    """

    def __init__(self, components: int = 128, dimensions: int = 128, rounds: int = 10) -> None:
        super().__init__(dimensions, rounds)
        self.components = components

    def _fit_reduction(self, pooled: Floats) -> None:
        pca = PCA(min(self.components, *pooled.shape), svd_solver="covariance_eigh")
        self.axes_ = pca.fit(normalize(pooled)).components_.T

    def _reduce_features(self, X: Floats) -> Floats:
        return super()._reduce_features(X @ self.axes_)

    def _compute_centroid_sets(self, prototypes: Floats, target: Floats) -> list[Floats]:
        """Return `prototypes`, and the target's cluster centroids matched one-to-one to them."""
        means = KMeans(len(prototypes), init=prototypes, n_init=1).fit(target).cluster_centers_
        centroids = normalize(means)
        return [prototypes, centroids[linear_sum_assignment(cdist(prototypes, centroids))[1]]]


class SPL(Classical):
    """Structured prediction with selective pseudo-labels, in a learned subspace."""

    card = Card(
        name="spl",
        paper="Wang and Breckon, 2020, AAAI",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        departures="The paper's PCA dimension varies with the dataset. The default is that of "
        "Office-Caltech, whose class count is the closest.",
    )
    estimator = SPLClassifier
    z_scores = False

    class Options(Method.Options):
        components: int = option(128, search=(32, 1024), ge=1)
        dimensions: int = option(128, search=(16, 128), ge=1)
        rounds: int = option(10, search=(5, 20))
