"""Kernel principal component analysis of the pooled domains."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.eigen import (
    compute_scatter,
    compute_top_eigenpairs,
    standardize_signs,
)
from geoshift.methods.blocks.arrays.kernel_maps import DEFAULT_LANDMARK_COUNT, KernelMap
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class KernelPCAAligner(Aligner):
    """Project on the leading kernel principal components of the pooled domains.

    Args:
        dimensions: The number of components.
        width: A factor on the Gaussian kernel's squared bandwidth.
        landmarks: The maximum number of landmarks of the Nystrom approximation.
    """

    dimensions: int = 30
    width: float = 1.0
    landmarks: int = DEFAULT_LANDMARK_COUNT

    def _fit(self, data: DomainData) -> None:
        self.kernel_map_ = KernelMap(data.pooled, self.width, self.landmarks)
        features, whitening = self.kernel_map_(data.pooled), self.kernel_map_.compute_whitening()
        covariance = whitening.T @ compute_scatter(features) @ whitening
        self.axes_ = standardize_signs(
            whitening @ compute_top_eigenpairs(covariance, self.dimensions)[1]
        )
        self.center_ = features.mean(0)

    def _map_target(self, X: Floats) -> Floats:
        return np.asarray((self.kernel_map_(X) - self.center_) @ self.axes_)


class KernelPCA(Classical):
    """Project on the principal components of both domains under a Gaussian kernel."""

    card = Card(
        name="kpca",
        paper="Nielsen and Canty, 2009, as in Canty's code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="The kernel is narrower than the authors', which is nearly linear.",
    )
    estimator = KernelPCAAligner

    class Options(Method.Options):
        dimensions: int = option(KernelPCAAligner.dimensions, search=(4, 100), ge=1)
        width: float = option(KernelPCAAligner.width, search=(0.1, 10), gt=0)
