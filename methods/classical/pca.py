"""Principal component analysis (PCA) of the pooled domains."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.eigen import compute_principal_axes
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class PCAAligner(Aligner):
    """Project on the leading principal axes of the pooled domains.

    Args:
        dimensions: The number of components, which is capped at half of the feature count.
    """

    dimensions: int = 30

    max_samples = None

    def _fit(self, data: DomainData) -> None:
        self.axes_ = compute_principal_axes(
            data.pooled, min(self.dimensions, data.source.shape[1] // 2)
        )

    def _map_target(self, X: Floats) -> Floats:
        return np.asarray(X @ self.axes_)


class PCA(Classical):
    """Project on the directions of maximum variance of the pooled domains."""

    card = Card(
        name="pca",
        paper="As in Tuia, Persello and Bruzzone, 2016, IEEE GRS Magazine",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="The component count is at most half of the feature count.",
    )
    estimator = PCAAligner

    class Options(Method.Options):
        dimensions: int = option(PCAAligner.dimensions, search=(4, 100), ge=1)
