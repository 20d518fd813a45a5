"""Label-free proxies for target accuracy. Higher is better. Probabilities are [units, classes]."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

from geoshift.tasks.core.arrays import Floats


def compute_negative_entropy(probabilities: Floats) -> float:
    return -float(entr(probabilities).sum(1).mean())


def compute_infomax(probabilities: Floats) -> float:
    """Return the mutual information, which rewards confident and class-balanced predictions."""
    return compute_negative_entropy(probabilities) - compute_negative_entropy(
        probabilities.mean(0, keepdims=True)
    )


def compute_bnm(probabilities: Floats) -> float:
    """Return the nuclear norm of `probabilities`, divided by the square root of the unit count."""
    return float(np.linalg.norm(probabilities, "nuc") / np.sqrt(len(probabilities)))


def compute_ensv(candidates: Sequence[Floats]) -> list[float]:
    """Return each candidate's rate of agreement with the ensemble mean (Hu et al., 2024)."""
    ensemble_classes = np.mean(candidates, axis=0).argmax(1)
    return [float(np.mean(candidate.argmax(1) == ensemble_classes)) for candidate in candidates]


def compute_importance_weights(source: Floats, target: Floats) -> Floats:
    """Return a weight for each source row, normalized to sum to 1.

    A weight is the row's odds of being a target sample under a cross-validated domain classifier.
    """
    features, domain_labels = (
        scale(np.vstack([source, target])),
        np.repeat([0, 1], [len(source), len(target)]),
    )
    discriminator = LogisticRegression(
        alpha=features.shape[1], class_weight="balanced", max_iter=1000
    )
    log_odds = cross_val_predict(
        discriminator, features, domain_labels, cv=2, method="decision_function"
    )
    return np.asarray(softmax(log_odds[: len(source)]))
