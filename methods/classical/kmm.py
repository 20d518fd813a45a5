"""Kernel mean matching (KMM)."""

import numpy as np
from scipy.optimize import Bounds, minimize

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import DomainData, InstanceWeighter
from geoshift.methods.blocks.arrays.distances import find_nearest_indices
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.networks.classifiers import compute_default_gamma, compute_rbf_kernel


class KMMWeigher(InstanceWeighter):
    """Find source weights that minimize the distance between the domains' kernel means.

    A sample that was not part of the fit gets the weight of the nearest one that was.

    Args:
        bound: The upper bound of a weight. The lower bound is 0.
        width: A factor on the Gaussian kernel's squared bandwidth.
    """

    bound: float = 1000.0
    width: float = 1.0

    max_samples = 2000

    def _fit(self, data: DomainData) -> None:
        if not (self.width > 0 and self.bound >= 1):
            raise ValueError(
                "`width` must be above 0 and `bound` must be 1 or more, "
                f"not {self.width} and {self.bound}."
            )
        self.source_, count = data.source, len(data.source)
        gamma = compute_default_gamma(data.pooled) / (2 * self.width)
        kernel = compute_rbf_kernel(data.source, data.source, gamma)
        kappa = count * compute_rbf_kernel(data.source, data.target, gamma).mean(1)
        slack = count - np.sqrt(count)

        def compute_objective(weights: Floats) -> tuple[float, Floats]:
            """Return the value and gradient. A penalty enforces the bound on the weights' sum."""
            gradient, sum_error = kernel @ weights - kappa, weights.sum() - count
            excess = np.sign(sum_error) * max(abs(sum_error) - slack, 0)
            return weights @ (gradient - kappa) / 2 + 50 * excess**2, gradient + 100 * excess

        bounds, options = Bounds(0, self.bound), {"maxiter": 1000, "ftol": 1e-8}
        result = minimize(
            compute_objective, np.ones(count), jac=True, bounds=bounds, options=options
        )
        if not result.success:
            self._warn_not_converged(f"L-BFGS-B stopped early: {result.message}")
        self.weights_ = result.x

    def _compute_weights(self, X: Floats) -> Floats:
        return np.asarray(self.weights_[find_nearest_indices(X, self.source_)])


class KMM(Classical):
    """Kernel mean matching: reweight the source to match the target's kernel mean."""

    card = Card(
        name="kmm",
        paper="Huang, Smola, Gretton, Borgwardt and Scholkopf, 2007, NeurIPS, as in skada",
        family=Family.CLASSICAL,
        needs={Need.VECTORS, Need.WEIGHTS},
        departures="The weights are scaled to a mean of 1.",
    )
    estimator = KMMWeigher

    class Options(Method.Options):
        bound: float = option(KMMWeigher.bound, search=(2, 1000), ge=1)
        width: float = option(KMMWeigher.width, search=(0.1, 10), gt=0)
