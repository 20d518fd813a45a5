"""An ensemble of three classifiers, applied to the unchanged target and to three rescalings."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from geoshift.methods.blocks.arrays.eigen import add_ridge
from geoshift.methods.blocks.auto.candidate_views import ArrayTransform, CandidateViews
from geoshift.methods.blocks.auto.discriminants import LinearDiscriminant
from geoshift.methods.blocks.auto.mismatch import MAX_MISMATCH_ROWS
from geoshift.tasks.core.arrays import Floats, Ints

TREE_COUNT = 40
MAX_LEAF_VALUES = 50_000  # per tree, which bounds the forest's memory for any number of classes
# The unchanged target has the same weight as all rescalings together at this mismatch,
BREAK_EVEN_MISMATCH = 0.2
BREAK_EVEN_RATIO = 50  # or if the rescalings reduce the mismatch by this factor.
MISMATCH_SMOOTHING = 0.005  # rescalings with mismatches below this get similar weights


class Committee:
    """Average the track's classifier, a linear discriminant and a forest over the target's views.

    Args:
        head: The track's classifier, which maps samples with all bands to probabilities.

    Attributes:
        weights: The weight of the unchanged view, followed by that of each rescaling.
        mismatch_after: The weighted mean mismatch of the rescalings.
        disagreement: The classifiers' disagreement before and after rescaling.
    """

    def __init__(
        self, views: CandidateViews, source: Floats, labels: Ints, head: ArrayTransform
    ) -> None:
        self.views, self.head = views, head
        selected, class_count = source[:, views.bands], labels.max() + 1
        self.imputation = None
        if selected.shape != source.shape:  # `head` gets dropped bands by regression on the others
            self.imputation = np.linalg.solve(
                add_ridge(selected.T @ selected, 0.001), selected.T @ source
            )
            self.imputation[:, views.bands] = np.eye(selected.shape[1])
        reduced = views.reduce_features(selected)
        self.discriminant = LinearDiscriminant(
            reduced, labels, 0.1 if selected.shape[1] > 20 else 0.01
        )
        self.forest = ExtraTreesClassifier(
            TREE_COUNT,
            min_samples_leaf=2,
            max_leaf_nodes=max(MAX_LEAF_VALUES // class_count, 2),
            random_state=0,
        ).fit(reduced, labels)

        mismatches = np.array([mismatch.squared_mmd for mismatch in views.mismatches_after])
        inverse_mismatches = 1 / (mismatches + MISMATCH_SMOOTHING)
        view_weights = inverse_mismatches / inverse_mismatches.sum()
        before, *after = map(
            _compute_disagreement,
            self._predict_views(views.target[:MAX_MISMATCH_ROWS]).swapaxes(0, 1),
        )
        self.mismatch_after = float(view_weights @ mismatches)
        self.disagreement = before, float(view_weights @ after)
        standard_error = views.mismatch_before.standard_error
        mismatch_odds = views.mismatch_before.squared_mmd * max(
            1 / BREAK_EVEN_MISMATCH,
            1 / BREAK_EVEN_RATIO / (self.mismatch_after + standard_error + 1e-9),
        )
        # Classifiers that agree on their training distribution diverge outside it. They can also
        # agree on a wrong class, so the ratio has a lower bound.
        disagreement_ratio = max((self.disagreement[0] + 0.01) / (self.disagreement[1] + 0.01), 0.6)
        odds = mismatch_odds * disagreement_ratio**2
        self.weights = np.append(1, odds * view_weights) / (1 + odds)

    def __call__(self, X: Floats) -> Floats:
        """Return the class probabilities [N, K] of the target samples `X`, which have all bands."""
        probabilities = self._predict_views(X[:, self.views.bands])
        averaged = probabilities.mean(0)
        # On the unchanged view, the track's classifier is the baseline and gets extra weight.
        averaged[0] = (averaged[0] + probabilities[0, 0]) / 2
        return np.tensordot(self.weights, averaged, 1)

    def _predict_views(self, X: Floats) -> Floats:
        """Return probabilities [classifier, view, row, class]. `X` has only the selected bands."""
        rows = np.vstack([X, *(transform(X) for transform in self.views.transforms)])
        imputed, reduced = (
            rows if self.imputation is None else rows @ self.imputation,
            self.views.reduce_features(rows),
        )
        outputs = self.head(imputed), self.discriminant(reduced), self.forest.predict_proba(reduced)
        return np.stack(outputs).reshape(len(outputs), len(self.views.transforms) + 1, len(X), -1)


def _compute_disagreement(probabilities: Floats) -> float:
    """Return how often two classifiers differ, from probabilities [classifier, row, class].

    The rate is relative to chance, so that a collapse to one class does not count as agreement.
    """
    predictions = probabilities.argmax(-1)
    proportions = np.bincount(predictions.ravel()) / predictions.size
    rate = (predictions != np.roll(predictions, 1, 0)).mean()
    return float((rate + 0.001) / (1 - proportions @ proportions + 0.001))
