"""Score the recorded pseudo-labels against the true labels, after training has ended."""

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from geoshift.benchmark.training.pseudo_labels import PseudoLabelRound, compute_fraction
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.base import Kind

MAX_AUC_LABELS = 2**15  # a larger round is subsampled for the AUC


def score_round(
    kind: Kind, round_: PseudoLabelRound, scorable_indices: Tensor, true_labels: Tensor
) -> PseudoLabelRound:
    """Return the scalar statistics of `round_`, and add those that need `true_labels`.

    These are `accuracy`, the fraction of selected pseudo-labels that are correct; `auc`, the ROC
    AUC of confidence as a predictor of correctness; and `scored`, the number of labels compared.
    """
    statistics = {name: value for name, value in round_.items() if not isinstance(value, Tensor)}
    if not len(scorable_indices):
        return statistics | {"accuracy": None, "auc": None, "scored": 0}
    round_ = {
        name: value[scorable_indices] for name, value in round_.items() if name not in statistics
    }
    # The identity transform clips boxes to their tile.
    true_labels = kind.move(true_labels, torch.eye(2, 3).expand(len(true_labels), -1, -1))
    classes, true_classes = kind.match_labels(round_["labels"], true_labels)
    valid_mask = (classes != IGNORE) & (true_classes != IGNORE)
    is_correct, confidence = (classes == true_classes)[valid_mask], round_["confidence"][valid_mask]
    subsample = slice(None, None, len(is_correct) // MAX_AUC_LABELS + 1)
    has_auc = (
        0 < is_correct[subsample].sum() < len(is_correct[subsample]) and confidence.isfinite().all()
    )
    return statistics | {
        "accuracy": compute_fraction(is_correct[round_["chosen"][valid_mask]]),
        "auc": float(roc_auc_score(is_correct[subsample], confidence[subsample]))
        if has_auc
        else None,
        "scored": len(is_correct),
    }
