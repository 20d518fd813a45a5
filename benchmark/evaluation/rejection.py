"""Reject low-confidence predictions in open-set settings, for methods with no rejection rule."""

from collections.abc import Iterator
from copy import deepcopy

import torch

from geoshift.benchmark.training.inference import predict_pool, predict_source
from geoshift.methods import Method, Pool
from geoshift.tasks.kinds.outputs import Prediction

FALSE_REJECTION_RATE = 0.05  # the fraction of held-out source samples that the threshold rejects


def predict_with_rejection(
    method: Method, source_pool: Pool, pool: Pool, seed: int
) -> Iterator[Prediction]:
    """Predict `pool`, and apply a confidence threshold unless the method rejects samples itself.

    Args:
        source_pool: Held-out source samples, which calibrate the threshold.
    """
    initial_method, threshold = deepcopy(method), None
    for prediction in predict_pool(method, pool, seed):
        if prediction.rejected is None and threshold is None:
            source_predictions = predict_source(initial_method, source_pool, seed)
            threshold = float(
                torch.cat([batch.values for batch in source_predictions])
                .amax(1)
                .quantile(FALSE_REJECTION_RATE)
            )
        yield prediction if threshold is None else reject_below_threshold(prediction, threshold)


def reject_below_threshold(prediction: Prediction, threshold: float) -> Prediction:
    """Reject the samples whose highest class probability is below `threshold`."""
    confidence = prediction.values.amax(1)
    return prediction._replace(novelty=-confidence, rejected=confidence < threshold)
