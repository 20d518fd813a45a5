"""One-versus-rest SVMs that add pseudo-labeled ("semilabeled") target samples iteratively."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn import config_context
from sklearn.svm import SVC

from geoshift.methods.blocks.arrays.adapters import Classifier, DomainData
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.networks.classifiers import SIGMOID_SLOPE, compute_rbf_kernel, select_classifier


class BinarySVM:
    """A binary SVM on a precomputed kernel of both domains.

    `signs` holds each row's label, +1 or -1. Rows with the sign 0 are excluded from training.

    Args:
        kernel: The kernel matrix, with the source rows first.
        signs: The labels of the source rows. Target rows start at 0.
        cost: The SVM's parameter C.
    """

    def __init__(self, kernel: Floats, signs: Ints, cost: float) -> None:
        self.kernel, self.cost = kernel, cost
        self.is_source = np.arange(len(kernel)) < len(signs)
        self.signs = np.pad(signs, (0, len(kernel) - len(signs)))
        self.fit(np.ones(len(kernel)))

    def fit(self, weights: Floats) -> None:
        """Train on the labeled rows, with `weights` as factors on `cost`, and update `margins`."""
        rows = np.flatnonzero(self.signs)
        svm = SVC(C=self.cost, kernel="precomputed")
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(self.kernel[rows].take(rows, 1), self.signs[rows], weights[rows])
        self.support, self.dual_coefficients = rows[svm.support_], svm.dual_coef_[0]
        self.intercept = svm.intercept_[0]
        self.margins = self.dual_coefficients @ self.kernel[self.support] + self.intercept

    def sort_by_margin(self, mask: NDArray[np.bool_], sign: int) -> Ints:
        """Return the indices of the rows in `mask`, by decreasing `sign * margins`."""
        rows = np.flatnonzero(mask)
        return np.asarray(rows[np.argsort(-sign * self.margins[rows], kind="stable")])

    def find_candidates(self, sign: int) -> Ints:
        """Return the unlabeled target rows inside the margin on the side of `sign`.

        The row nearest to the margin's bound comes first.
        """
        in_margin = (sign * self.margins > 0) & (sign * self.margins <= 1)
        return self.sort_by_margin(~self.is_source & (self.signs == 0) & in_margin, sign)

    def reset_flipped_labels(self) -> Ints:
        """Unlabel the target rows whose sign contradicts the SVM, and return their indices."""
        rows = np.flatnonzero(~self.is_source & (self.signs * self.margins < 0))
        self.signs[rows] = 0
        return rows


class SemilabeledSVMClassifier(Classifier):
    """Base class of TSVM and DASVM. A subclass implements `_adapt_svm`.

    Args:
        cost: The SVM's parameter C for a source sample.
        width: A factor on the squared bandwidth of a Gaussian kernel that is tuned on the source.
            With a narrow kernel, labels propagate between neighboring samples.
    """

    cost: float = 100.0
    width: float = 0.25

    max_samples = 1000

    def _fit(self, data: DomainData) -> None:
        if not self.width > 0:
            raise ValueError(f"`width` must be above 0, not {self.width}.")
        self.gamma_ = select_classifier("svm", data.source, data.labels).gamma / self.width
        self.samples_, class_count = data.pooled, len(self.classes_)
        kernel = compute_rbf_kernel(self.samples_, self.samples_, self.gamma_)
        self.dual_coef_ = np.zeros((len(kernel), class_count))
        self.intercepts_ = np.zeros(class_count)
        first_label = 1 if class_count == 2 else 0  # two classes need only one SVM
        for label in range(first_label, class_count):
            svm = BinarySVM(kernel, np.where(data.labels == label, 1, -1), self.cost)
            self._adapt_svm(svm)
            self.dual_coef_[svm.support, label] = svm.dual_coefficients
            self.intercepts_[label] = svm.intercept

    def _adapt_svm(self, svm: BinarySVM) -> None:
        """Adapt the source-trained `svm` to the target, in place."""
        raise NotImplementedError

    def _compute_probabilities(self, X: Floats) -> Floats:
        margins = (
            compute_rbf_kernel(X, self.samples_, self.gamma_) @ self.dual_coef_ + self.intercepts_
        )
        return np.asarray(softmax(SIGMOID_SLOPE * margins, axis=1))
