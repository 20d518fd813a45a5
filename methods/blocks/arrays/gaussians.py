"""Class-conditional Gaussian models, and a base class of classifiers that fit them by EM.

In shapes, N counts samples, K classes and D features. Leading axes index independent models.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from geoshift.methods.blocks.arrays.adapters import Classifier, DomainData
from geoshift.methods.blocks.arrays.eigen import compute_principal_axes
from geoshift.tasks.core.arrays import Floats


class ClassGaussians(NamedTuple):
    """A prior and a Gaussian density for each class."""

    priors: Floats  # [..., K]
    means: Floats  # [..., K, D]
    covariances: Floats  # [..., K, D, D]

    def compute_log_densities(self, X: Floats) -> Floats:
        """Return the log densities [..., N, K] of `X` [..., N, D], up to a constant."""
        factors = np.linalg.cholesky(self.covariances)
        whitened = (X[..., None, :, :] - self.means[..., None, :]) @ np.linalg.inv(factors).mT
        log_volumes = np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(-1, keepdims=True)
        return np.asarray(-np.einsum("...d,...d->...", whitened, whitened) / 2 - log_volumes).mT

    def compute_posteriors(self, X: Floats) -> Floats:
        """Return the class probabilities [..., N, K] of `X` [..., N, D]."""
        log_joint = self.compute_log_densities(X) + np.log(self.priors)[..., None, :]
        return np.asarray(softmax(log_joint, axis=-1))


def fit_gaussians(X: Floats, responsibilities: Floats, ridge: float) -> ClassGaussians:
    """Estimate one Gaussian per class by weighted maximum likelihood.

    Args:
        X: Samples, [..., N, D].
        responsibilities: The fraction of each sample that belongs to each class, [..., N, K].
        ridge: A constant that is added to the diagonal of each covariance.
    """
    # An empty class gets the Gaussian of all samples, with a prior near 0.
    responsibilities = responsibilities.mT + 1e-10
    weights = responsibilities / responsibilities.sum(-1, keepdims=True)
    means = weights @ X
    centered = X[..., None, :, :] - means[..., None, :]
    covariances = (centered * weights[..., None]).mT @ centered + ridge * np.eye(X.shape[-1])
    return ClassGaussians(responsibilities.mean(-1), means, covariances)


def compute_jeffries_matusita(
    means: Floats, covariances: Floats, other_means: Floats, other_covariances: Floats
) -> Floats:
    """Return the Jeffries-Matusita distances between pairs of Gaussians, from 0 to sqrt(2)."""
    average, difference = (covariances + other_covariances) / 2, (means - other_means)[..., None]
    log_det, other_log_det, average_log_det = (
        np.linalg.slogdet(matrix)[1] for matrix in (covariances, other_covariances, average)
    )
    mean_term = (difference.mT @ np.linalg.solve(average, difference))[..., 0, 0] / 8
    bhattacharyya = mean_term + (average_log_det - (log_det + other_log_det) / 2) / 2
    return np.asarray(np.sqrt(-2 * np.expm1(-bhattacharyya.clip(min=0))))


class GaussianClassifier(Classifier):
    """Base class of classifiers that adapt the source's class Gaussians by EM.

    The features are the leading principal components of both domains, scaled to a mean variance
    of 1.

    Args:
        dimensions: The number of principal components.
        ridge: A constant that is added to the diagonal of each covariance.
        rounds: The maximum number of EM iterations.
    """

    dimensions: int = 10
    ridge: float = 0.001
    rounds: int = 500

    def _fit_source_model(self, data: DomainData) -> ClassGaussians:
        """Set the projection `axes_`, and return the Gaussians of the projected source."""
        axes = compute_principal_axes(data.pooled, self.dimensions)
        self.axes_ = axes / np.sqrt((data.pooled @ axes).var(0).mean())
        one_hot = np.eye(len(self.classes_))[data.labels]
        return self._fit_gaussians(data.source @ self.axes_, one_hot)

    def _fit_gaussians(self, X: Floats, responsibilities: Floats) -> ClassGaussians:
        return fit_gaussians(X, responsibilities, max(self.ridge, 1e-9))

    def _run_em(self, run_step: Callable[[], float]) -> None:
        """Call `run_step` until convergence.

        `run_step` runs one EM iteration, and returns the mean log-likelihood before its update.
        """
        previous = -np.inf
        for _ in range(self.rounds):
            if abs((log_likelihood := run_step()) - previous) < 1e-4:
                return
            previous = log_likelihood
        if self.rounds:
            self._warn_not_converged(f"EM did not converge in {self.rounds} rounds.")
