"""The virtual SVM, which encodes invariance to illumination."""

import numpy as np
from sklearn.preprocessing import StandardScaler

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Classifier, DomainData
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.networks.classifiers import select_classifier


class VirtualSVMClassifier(Classifier):
    """Retrain an SVM on its support vectors and on brighter and darker copies of them.

    The features must be in physical units, with 0 for black. The target is not used.

    Args:
        gain: Two copies are scaled by exp(±`gain`).
        tilt: Two copies are scaled by a factor that goes from exp(±`tilt`) in the first band to
            its inverse in the last, because shadow is bluer than sunlight.
    """

    gain: float = 0.1
    tilt: float = 0.05

    max_samples = 3000

    def _fit(self, data: DomainData) -> None:
        self.scaler_ = StandardScaler().fit(data.source)
        z_scores = self.scaler_.transform(data.source)
        self.svm_ = select_classifier("svm", z_scores, data.labels).fit(z_scores, data.labels)
        support, slope = self.svm_.support_, np.linspace(1, -1, z_scores.shape[1])
        log_factors = np.array([self.gain + 0 * slope, self.tilt * slope])
        factors = np.exp(np.unique([0 * slope, *log_factors, *-log_factors], axis=0))
        copies = self.scaler_.transform(np.vstack(factors[:, None] * data.source[support]))
        self.svm_.fit(copies, np.tile(data.labels[support], len(factors)))

    def _compute_probabilities(self, X: Floats) -> Floats:
        return np.asarray(self.svm_.predict_proba(self.scaler_.transform(X)))


class VirtualSVM(Classical):
    """Make an SVM invariant to illumination by training on virtual support vectors."""

    card = Card(
        name="virtual-svm",
        paper="Izquierdo-Verdiguier et al., 2013, IEEE GRSL, from its abstract",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Only illumination varies, since a vector has no rotation or scale. This is "
        "physically meaningful for spectra, but not for other features.",
    )
    estimator = VirtualSVMClassifier
    z_scores = False

    class Options(Method.Options):
        gain: float = option(VirtualSVMClassifier.gain, search=(0, 0.5), le=5)
        tilt: float = option(VirtualSVMClassifier.tilt, search=(0, 0.3), le=5)
