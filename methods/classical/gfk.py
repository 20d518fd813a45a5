"""The geodesic flow kernel (GFK)."""

import numpy as np
from sklearn.preprocessing import normalize

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.eigen import compute_matrix_power, standardize_signs
from geoshift.methods.blocks.estimators import Classical
from geoshift.methods.classical.sa import SubspacePairAligner


class GFKAligner(SubspacePairAligner):
    """Map samples to features whose dot product is the geodesic flow kernel."""

    dimensions: int = 20

    def _fit(self, data: DomainData) -> None:
        source_axes, target_axes = self._fit_subspaces(data)
        left, cosines, right = np.linalg.svd(source_axes.T @ target_axes, full_matrices=False)
        start, angles = source_axes @ left, np.arccos(cosines.clip(max=1))
        tangent = normalize(target_axes @ right.T - start * cosines, axis=0)
        # At time t, each axis is start cos(t angle) + tangent sin(t angle). Integrate over t.
        diagonal, cross = np.sinc(2 * angles / np.pi), np.sin(angles) * np.sinc(angles / np.pi)
        integrals = np.array([[1 + diagonal, cross], [cross, 1 - diagonal]]).transpose(2, 0, 1) / 2
        axes = np.einsum(
            "pdk,kpq->dqk", np.array([start, tangent]), compute_matrix_power(integrals, 0.5)
        )
        self.source_axes_ = self.target_axes_ = standardize_signs(axes.reshape(len(axes), -1))


class GFK(Classical):
    """Geodesic flow kernel: integrate over the subspaces between the source and the target."""

    card = Card(
        name="gfk",
        paper="Gong, Shi, Sha and Grauman, 2012, CVPR, as in the authors' code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="Each domain is centered, as the authors' z-scores are. A subspace's dimension "
        "is at most half of the feature count, as the closed form requires.",
    )
    estimator = GFKAligner

    class Options(Method.Options):
        dimensions: int = option(GFKAligner.dimensions, search=(4, 64), ge=1)
