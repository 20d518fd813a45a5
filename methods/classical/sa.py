"""Subspace alignment (SA)."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.eigen import compute_principal_axes
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class SubspacePairAligner(Aligner):
    """Base class of aligners that start from the principal subspace of each domain.

    A subclass sets `source_axes_` and `target_axes_` in `_fit`.

    Args:
        dimensions: The dimension of a subspace, which is capped at half of the feature count.
    """

    dimensions: int = 30

    max_samples = None

    def _fit_subspaces(self, data: DomainData) -> tuple[Floats, Floats]:
        """Set `means_`, and return the principal axes of the source and of the target."""
        self.means_ = data.source.mean(0), data.target.mean(0)
        count = min(self.dimensions, data.source.shape[1] // 2)
        return compute_principal_axes(data.source, count), compute_principal_axes(
            data.target, count
        )

    def _map_source(self, X: Floats) -> Floats:
        return np.asarray(X @ self.source_axes_ - self.means_[0] @ self.source_axes_)

    def _map_target(self, X: Floats) -> Floats:
        return np.asarray(X @ self.target_axes_ - self.means_[1] @ self.target_axes_)


class SubspaceAligner(SubspacePairAligner):
    """Align the source's principal axes with the target's by a least-squares linear map."""

    def _fit(self, data: DomainData) -> None:
        source_axes, self.target_axes_ = self._fit_subspaces(data)
        self.source_axes_ = source_axes @ (source_axes.T @ self.target_axes_)


class SA(Classical):
    """Subspace alignment: map the source's principal subspace onto the target's."""

    card = Card(
        name="sa",
        paper="Fernando et al., 2013, ICCV, as in the authors' code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="Each domain is centered, as the authors' z-scores are. The component count is "
        "at most half of the feature count.",
    )
    estimator = SubspaceAligner

    class Options(Method.Options):
        dimensions: int = option(SubspaceAligner.dimensions, search=(4, 100), ge=1)
