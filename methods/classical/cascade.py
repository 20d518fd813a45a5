"""The cascade classifier for two co-registered acquisition dates."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_array
from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.distances import apply_in_chunks
from geoshift.methods.blocks.arrays.gaussians import GaussianClassifier
from geoshift.methods.blocks.estimators import Classical
from geoshift.methods.classical.em_gaussian import EMGaussian
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.kinds.outputs import Prediction


class CascadeClassifier(GaussianClassifier):
    """Classify a location from its samples at both dates.

    EM estimates the target's class Gaussians and `transitions_` [K, K], the joint probabilities of
    a source class and a target class.
    """

    needs = "twins"

    def _fit(self, data: DomainData) -> None:
        self.source_model_ = self._fit_source_model(data)
        class_count = len(self.classes_)
        self.transitions_ = np.full((class_count, class_count), class_count**-2.0)
        source_likelihoods = self._compute_source_likelihoods(data.twins[0])
        target = data.twins[1] @ self.axes_
        # From the source's Gaussians, EM would swap classes whose spectra have shifted.
        self.target_model_ = self._fit_gaussians(target, source_likelihoods)

        def run_step() -> float:
            log_densities = self.target_model_.compute_log_densities(target)
            densities = softmax(log_densities, axis=1)
            joint = source_likelihoods @ self.transitions_ * densities
            evidence = joint.sum(1, keepdims=True)
            self.transitions_ = (
                self.transitions_ * (source_likelihoods.T @ (densities / evidence)) / len(target)
            )
            self.transitions_ += 1e-12
            self.target_model_ = self._fit_gaussians(target, joint / evidence)
            return float(np.mean(np.log(evidence[:, 0]) + logsumexp(log_densities, axis=1)))

        self._run_em(run_step)

    def predict_proba(self, X: ArrayLike, before: ArrayLike | None = None) -> Floats:
        """Return the class probabilities [N, K] at the target's date.

        Args:
            X: Target samples, [N, D].
            before: The co-registered source samples, [N, D], with NaN for no data. If None, only
                `X` is used.
        """
        if before is None:
            return super().predict_proba(X)
        source = check_array(before, dtype=np.float64, ensure_all_finite="allow-nan")
        if source.shape != np.shape(X):
            raise ValueError(f"`before` has the shape {source.shape}, and `X` {np.shape(X)}.")
        target_likelihoods = super().predict_proba(X) / self.transitions_.sum(0)
        source_likelihoods = apply_in_chunks(self._compute_source_likelihoods, source)
        return np.asarray(
            normalize(source_likelihoods @ self.transitions_ * target_likelihoods, "l1")
        )

    def _compute_source_likelihoods(self, source: Floats) -> Floats:
        log_densities = self.source_model_.compute_log_densities(source @ self.axes_)
        return np.asarray(softmax(np.nan_to_num(log_densities), axis=1))

    def _compute_probabilities(self, X: Floats) -> Floats:
        return self.target_model_._replace(priors=self.transitions_.sum(0)).compute_posteriors(
            X @ self.axes_
        )


class Cascade(Classical):
    """Classify a pixel from both dates with Gaussians, fitting the second date's by EM."""

    card = Card(
        name="cascade",
        paper="Bruzzone and Prieto, 2002, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS, Need.TWINS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="As for em-gaussian, but EM starts from the source date's posteriors, which "
        "assumes that most land cover is unchanged. It reads the source image at each scored "
        "pixel, so unlike any other method it benefits from unchanged land cover.",
        revision=2,
    )
    estimator = CascadeClassifier
    traits = replace(Classical.traits, uses_paired_source=True)

    class Options(EMGaussian.Options):
        pass

    def predict(self, images: Tensor, **predict_params: Any) -> Prediction:
        if images.shape[1] == len(self.source.moments.mean):  # a validator passes only one date
            return super().predict(images)
        source, target = images.chunk(2, 1)
        return super().predict(target, before=self.auxiliary.normalize_source(source))
