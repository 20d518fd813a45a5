"""Canonical correlation analysis (CCA) of co-registered samples."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.eigen import (
    add_ridge,
    compute_matrix_power,
    compute_scatter,
    standardize_signs,
)
from geoshift.methods.blocks.arrays.two_views import TwoViewAligner
from geoshift.methods.blocks.estimators import Classical


class CCAAligner(TwoViewAligner):
    """Project on the directions in which co-registered samples are maximally correlated.

    Each component has unit variance in both domains.

    Args:
        dimensions: The number of components.
        ridge: The regularization of each covariance, as a fraction of its mean eigenvalue.
    """

    dimensions: int = 10
    ridge: float = 1e-4

    needs = "twins"

    def _fit(self, data: DomainData) -> None:
        views = self._create_views(*data.twins)
        whitened, whitenings = [], []
        for view, X in zip(views, data.twins, strict=True):
            view.center = view.center + view.compute_features(X).mean(0)
            features = view.compute_features(X) / np.sqrt(len(X))
            axes = view.kernel_map.compute_whitening() if view.kernel_map else np.eye(X.shape[1])
            whitenings.append(
                axes
                @ compute_matrix_power(
                    add_ridge(compute_scatter(features @ axes), self.ridge), -0.5
                )
            )
            whitened.append(features @ whitenings[-1])
        left, correlations, right = np.linalg.svd(whitened[0].T @ whitened[1], False)
        count = max(self.dimensions, 1)
        self.correlations_ = correlations[:count]
        vectors = np.vstack([whitenings[0] @ left, whitenings[1] @ right.T])
        self._set_axes(standardize_signs(vectors[:, :count]))


class CCA(Classical):
    """Canonical correlation analysis between the two dates of the same pixels."""

    card = Card(
        name="cca",
        paper="Nielsen, 2007, IEEE TIP, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS, Need.TWINS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="All pairs have the same weight, whereas IR-MAD down-weights changed pixels.",
    )
    estimator = CCAAligner

    class Options(Method.Options):
        dimensions: int = option(CCAAligner.dimensions, search=(2, 30), ge=1)
        ridge: float = option(CCAAligner.ridge, search=(1e-6, 0.1))
