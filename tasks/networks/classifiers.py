"""The scikit-learn classifiers of frozen tracks, with hyperparameters tuned on the source only."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from geoshift.tasks.config.track import ClassifierName
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import compute_index_in_class, select_first_rows

MAX_TUNING_ROWS = 1000
MAX_PRECOMPUTED_KERNEL_ROWS = 6000  # up to this size, BLAS computes the kernel faster than libsvm
SIGMOID_SLOPE = 2.0  # scales an SVM margin before the sigmoid


def compute_rbf_kernel(X: Floats, Y: Floats, gamma: float) -> Floats:
    """Return exp(-gamma * squared distance) for all pairs of rows, with shape [len(X), len(Y)]."""
    center = Y.mean(0)  # far from the origin, the expansion below would lose precision
    X, Y = X - center, Y - center
    values = X @ (2 * gamma * Y).T
    values -= gamma * np.square(X).sum(1)[:, None]
    values -= gamma * np.square(Y).sum(1)
    return np.asarray(np.exp(values, out=values))


def compute_default_gamma(X: Floats) -> float:
    """Return 1 / total variance. That variance is half the mean squared distance between rows."""
    return 1 / (float(X.var(0).sum()) or 1.0)


class SVM(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A one-vs-one SVM with uncalibrated probabilities, by pairwise coupling of sigmoid margins.

    Args:
        C: The inverse regularization strength.
        gamma: The coefficient of the RBF kernel, or None for a linear kernel.
    """

    def __init__(self, C: float = 1.0, gamma: float | None = None) -> None:
        self.C, self.gamma = C, gamma

    def fit(self, X: Floats, y: NDArray[Any], sample_weight: Floats | None = None) -> Self:
        kernel = "linear" if self.gamma is None else "rbf"
        is_precomputed, max_iter = len(X) <= MAX_PRECOMPUTED_KERNEL_ROWS, 200 * len(X) + 10_000
        svc = SVC(
            C=self.C,
            kernel="precomputed" if is_precomputed else kernel,
            gamma=self.gamma or 1.0,
            max_iter=max_iter,
        )
        # libsvm drops rows of zero weight, which could remove a whole class.
        weights = None if sample_weight is None else sample_weight.clip(min=1e-9)
        svc.fit(self._compute_kernel(X, X) if is_precomputed else X, y, weights)
        self.classes_, self.support_ = svc.classes_, svc.support_
        self.support_vectors_ = X[svc.support_]
        sign = -1 if len(self.classes_) == 2 else 1  # scikit-learn negates a binary SVM
        self.duals_, self.intercepts_ = sign * svc.dual_coef_.T, sign * svc.intercept_
        self.class_boundaries_ = np.cumsum(svc.n_support_)[:-1]
        return self

    def predict_proba(self, X: Floats) -> Floats:
        class_count = len(self.classes_)
        kernel = self._compute_kernel(X, self.support_vectors_)
        class_kernels = np.split(kernel, self.class_boundaries_, axis=1)
        # pairwise[:, i, j] is the contribution of class i's support vectors to the i-vs-j margin.
        pairwise = np.zeros((len(X), class_count, class_count))
        for label, duals in enumerate(np.split(self.duals_, self.class_boundaries_)):
            pairwise[:, label, np.arange(class_count) != label] = class_kernels[label] @ duals
        i, j = np.triu_indices(class_count, 1)
        margins = SIGMOID_SLOPE * (pairwise[:, i, j] + pairwise[:, j, i] + self.intercepts_)
        pairwise[:, i, j], pairwise[:, j, i] = -margins, margins
        # The pairwise coupling of Price et al.: p_i is proportional to 1 / sum_j exp(-margin_ij).
        scores = 1 / np.exp(pairwise.clip(max=500)).sum(2)
        return np.asarray(scores / scores.sum(1, keepdims=True))

    def _compute_kernel(self, X: Floats, Y: Floats) -> Floats:
        return X @ Y.T if self.gamma is None else compute_rbf_kernel(X, Y, self.gamma)

    def predict(self, X: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(1)])


def _build_candidates(name: ClassifierName, X: Floats) -> list[Any]:
    """Return the hyperparameter grid. The most regularized candidate is first, and wins ties."""
    match name:
        case "1-nn":
            return [KNeighborsClassifier(1, algorithm="brute")]
        case "svm":
            gamma = compute_default_gamma(X)
            return [SVM(C, factor * gamma) for factor in (0.25, 1, 4) for C in (1, 10, 100)]
        case "linear-svm":
            return [SVM(10.0**power) for power in range(-3, 5)]
        case "logistic":
            return [LogisticRegression(alpha=alpha, max_iter=2000) for alpha in (100, 10, 1, 0.1)]
        case "lda":
            shrinkages = 0.5, 0.1, 0.01, 0.001
            return [LinearDiscriminantAnalysis("lsqr", shrinkage) for shrinkage in shrinkages]
        case "random-forest":
            return [RandomForestClassifier(min_samples_leaf=n, random_state=0) for n in (5, 1)]


def select_classifier(name: ClassifierName, X: Floats, y: Ints) -> Any:
    """Return the unfitted candidate with the best two-fold cross-validation accuracy.

    Only about the first `MAX_TUNING_ROWS` rows are used, so `X` and `y` must already be shuffled.
    """
    rows = select_first_rows(y, MAX_TUNING_ROWS)
    X, y = X[rows], y[rows]
    candidates, fold_mask = _build_candidates(name, X), compute_index_in_class(y) % 2 == 1
    train_masks = [
        mask for mask in (fold_mask, ~fold_mask) if mask.sum() > len(np.unique(y[mask])) > 1
    ]

    def count_correct(candidate: Any) -> int:
        folds = ((clone(candidate).fit(X[mask], y[mask]), ~mask) for mask in train_masks)
        return sum(
            int((model.predict(X[test_mask]) == y[test_mask]).sum()) for model, test_mask in folds
        )

    with warnings.catch_warnings(), config_context(assume_finite=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # the final fit still warns
        if len(candidates) > 1 and fold_mask.any():
            return max(candidates, key=count_correct)
        return candidates[0]
