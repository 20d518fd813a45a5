"""Linear optimal transport between Gaussian approximations of the domains."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.arrays.eigen import add_ridge, compute_matrix_power, compute_scatter
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class LinearTransport(Aligner):
    """Apply the Monge map from the source's Gaussian to the target's.

    Args:
        ridge: The regularization of each covariance, as a fraction of the mean variance.
    """

    ridge: float = 0.001

    transforms_target = False
    max_samples = None

    def _fit(self, data: DomainData) -> None:
        self.means_ = data.source.mean(0), data.target.mean(0)
        source_covariance, target_covariance = (
            add_ridge(compute_scatter(X) / len(X), self.ridge) for X in (data.source, data.target)
        )
        factor = np.linalg.cholesky(source_covariance)  # any square root gives the same map
        inverse = np.linalg.inv(factor)
        self.matrix_ = (
            inverse.T @ compute_matrix_power(factor.T @ target_covariance @ factor, 0.5) @ inverse
        )

    def _map_source(self, X: Floats) -> Floats:
        return np.asarray((X - self.means_[0]) @ self.matrix_ + self.means_[1])


class LinearOT(Classical):
    """Map the source by the linear optimal transport between the domains' Gaussians."""

    card = Card(
        name="linear-ot",
        paper="Flamary, Lounici and Ferrari, 2019, as in POT",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="The ridge is a fraction of the mean variance, so it is independent of the "
        "features' units.",
    )
    estimator = LinearTransport

    class Options(Method.Options):
        ridge: float = option(LinearTransport.ridge, search=(1e-6, 1))
