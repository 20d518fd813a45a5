"""Project a small sample of a model's features to a few dimensions, for the report's plots."""

from typing import Any

import numpy as np

from geoshift.benchmark.evaluation.evaluation_set import EvaluationSet
from geoshift.benchmark.training.inference import extract_features
from geoshift.methods import Method
from geoshift.methods.blocks.arrays.eigen import compute_principal_axes

MAX_SAMPLES = 150  # per domain
COMPONENT_COUNT = 8


def compute_feature_embedding(
    method: Method, evaluation_set: EvaluationSet
) -> dict[str, Any] | None:
    """Project the inputs of the model's head, from both domains, onto their principal components.

    Returns:
        The number of `sources`, and the `labels` and integer `points` of the source samples
        followed by the target samples. None if the method has no usable features.
    """
    if not (hasattr(method, "network") and method.source):
        return None
    source, target = (
        method.source.select_first(MAX_SAMPLES),
        evaluation_set.pool.select_first(MAX_SAMPLES),
    )
    source_features = extract_features(method, source)
    target_features = extract_features(method, target, use_predict=True)
    if source_features.shape[1:] != target_features.shape[1:] or len(target_features) != len(
        target
    ):
        return None  # the method predicts with other networks, or with several forward passes
    features = np.vstack([source_features, target_features])
    if not np.isfinite(features).all() or not features.std(0).any():
        return None
    components = (features - features.mean(0)) @ compute_principal_axes(features, COMPONENT_COUNT)
    source_labels = method.source.get_labels(np.arange(len(source))).numpy()
    labels = [
        *evaluation_set.truth.merge_private_classes(source_labels).tolist(),
        *evaluation_set.truth.labels[:MAX_SAMPLES].tolist(),
    ]
    points = (100 * components / components[:, 0].std()).round().astype(int)
    return {"sources": len(source), "labels": labels, "points": points.tolist()}
