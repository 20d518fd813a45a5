"""Correlation alignment (CORAL)."""

import numpy as np

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.eigen import compute_matrix_power, compute_scatter
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class CORALAligner(Aligner):
    """Whiten the source's z-scores, and recolor them with the covariance of the target's.

    Args:
        ridge: A constant that is added to the diagonal of both covariances.
    """

    ridge: float = 1.0

    transforms_target = False
    max_samples = None

    def _fit(self, data: DomainData) -> None:
        if not self.ridge > 0:
            raise ValueError(f"`ridge` must be above 0, not {self.ridge}.")
        self.source_mean_, source_std, source_covariance = _compute_statistics(data.source)
        self.target_mean_, target_std, target_covariance = _compute_statistics(data.target)
        whitening = compute_matrix_power(source_covariance, -0.5, self.ridge)
        coloring = compute_matrix_power(target_covariance, 0.5, self.ridge)
        self.matrix_ = (
            whitening @ coloring * target_std / np.where(source_std > 0, source_std, 1)[:, None]
        )

    def _map_source(self, X: Floats) -> Floats:
        return np.asarray((X - self.source_mean_) @ self.matrix_ + self.target_mean_)


def _compute_statistics(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the mean, the standard deviation, and the covariance of the z-scores."""
    mean, scatter = X.mean(0), compute_scatter(X)
    std = np.sqrt(scatter.diagonal() / len(X))
    std = np.where(std > 1e-12 * np.abs(mean), std, 0)  # a constant band has only rounding noise
    return (
        mean,
        std,
        scatter / np.where(np.outer(std, std) > 0, np.outer(std, std), np.inf) / (len(X) - 1),
    )


class CORAL(Classical):
    """Match the source's second-order statistics to the target's."""

    card = Card(
        name="coral",
        paper="Sun, Feng and Saenko, 2016, AAAI",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        departures="The track's classifier replaces the linear SVM.",
        revision=2,
    )
    estimator = CORALAligner
    z_scores = False

    class Options(Method.Options):
        ridge: float = option(1.0, search=(0.001, 10), gt=0)
