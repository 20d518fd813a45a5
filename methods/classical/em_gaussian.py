"""Unsupervised retraining of a Gaussian classifier by expectation-maximization (EM)."""

import numpy as np
from scipy.special import logsumexp, softmax

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.gaussians import GaussianClassifier
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class EMClassifier(GaussianClassifier):
    """Fit a Gaussian mixture to the target by EM, initialized with the source's class Gaussians."""

    def _fit(self, data: DomainData) -> None:
        self.mixture_ = self._fit_source_model(data)
        target = data.target @ self.axes_

        def run_step() -> float:
            model = self.mixture_
            log_joint = model.compute_log_densities(target) + np.log(model.priors)
            self.mixture_ = self._fit_gaussians(target, softmax(log_joint, axis=1))
            return float(logsumexp(log_joint, axis=1).mean())

        self._run_em(run_step)

    def _compute_probabilities(self, X: Floats) -> Floats:
        return self.mixture_.compute_posteriors(X @ self.axes_)


class EMGaussian(Classical):
    """Retrain a Gaussian maximum-likelihood classifier on the unlabeled target by EM."""

    card = Card(
        name="em-gaussian",
        paper="Bruzzone and Prieto, 2001, IEEE TGRS, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="It uses the leading principal components and a ridge, to support many bands.",
    )
    estimator = EMClassifier

    class Options(Method.Options):
        dimensions: int = option(EMClassifier.dimensions, search=(3, 30), ge=1)
        ridge: float = option(EMClassifier.ridge, search=(1e-4, 0.3))
