"""Run a trained method over a pool of samples."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.methods import Method, Pool
from geoshift.methods.training.sequence import prepare_for_inference
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.kinds.outputs import Prediction


def predict_pool(method: Method, pool: Pool, seed: int) -> Iterator[Prediction]:
    """Yield predictions on the CPU, in the order of `pool` and in batches of the track's size.

    Raises:
        DivergedError: If a prediction is not finite.
    """
    return _check_finite(
        _apply_in_inference_mode(
            method, seed, method.predict, pool.iterate_chunks(method.context.track.batch)
        )
    )


def predict_source(method: Method, pool: Pool, seed: int) -> Iterator[Prediction]:
    """Predict held-out source samples, translated in the same way as the training samples."""
    if not ((translate := method.context.translate_source) and method.traits.trains_network):
        return predict_pool(method, pool, seed)

    def predict_batch(images: torch.Tensor) -> Prediction:
        return method.kind.predict(method.network(translate(images)))

    return _check_finite(
        _apply_in_inference_mode(
            method, seed, predict_batch, pool.iterate_chunks(method.context.track.batch)
        )
    )


def get_predicted_classes(predictions: Iterator[Prediction]) -> Ints:
    """Return the class with the highest score for each sample of all batches."""
    return torch.cat([batch.values for batch in predictions]).argmax(1).numpy()


@torch.no_grad()
def extract_features(method: Method, pool: Pool, use_predict: bool = False) -> Floats:
    """Return the input of the network's head for `pool`.

    Args:
        use_predict: Whether to capture the features during `method.predict`, which may call the
            network any number of times, instead of during one plain forward pass.
    """
    features = [torch.zeros(0)]
    with method.eval().network.register_forward_hook(
        lambda _, __, output: features.append(output.features.cpu())
    ):
        for images in pool.iterate_chunks():
            (method.predict if use_predict else method.network)(images)
    return torch.cat(features).detach().double().numpy()


@torch.no_grad()
def _apply_in_inference_mode(
    method: Method,
    seed: int,
    function: Callable[[torch.Tensor], Any],
    chunks: Iterator[torch.Tensor],
) -> Iterator[Any]:
    """Prepare `method` for inference, then yield `function(chunk)` without gradients."""
    prepare_for_inference(method, seed)
    for chunk in chunks:
        yield function(chunk)


def _check_finite(predictions: Iterator[Prediction]) -> Iterator[Prediction]:
    for batch in predictions:
        prediction = batch.cpu()
        if not all(tensor.isfinite().all() for tensor in prediction if tensor is not None):
            raise DivergedError("the predictions were not finite")
        yield prediction
