"""Inputs and float64 reference formulas for the tests of each method's losses."""

import numpy as np
import synthetic_tasks
import torch
from scipy.special import log_softmax, softmax
from synthetic_shifts import make_field_inputs

from geoshift.methods.blocks.unit_sampling import sample_units
from geoshift.methods.training.batches import BatchLoader
from geoshift.tasks.kinds.outputs import Units


def make_units(features, logits=None, invalid_count=3):
    """Return `Units` with `invalid_count` extra outlier rows, which a correct loss ignores."""
    padded = [
        torch.tensor(np.vstack([rows, np.full((invalid_count, rows.shape[1]), 50.0)])).float()
        for rows in (features, features if logits is None else logits)
    ]
    return Units(*padded, (torch.arange(len(padded[0])) < len(features)).float())


def make_sampled_units(features, logits=None, classes=None):
    padded_classes = None if classes is None else torch.tensor([*classes, 0, 0, 0])
    return sample_units(make_units(features, logits), padded_classes)


def make_vector_inputs(rng, **track_overrides):
    """Return 40 random vectors of 5 features per domain, with 3 classes and an affine shift."""
    source, target = rng.normal(size=(2, 40, 5))
    return synthetic_tasks.make_training_inputs(
        source, np.arange(40) % 3, 2 * target + 1, **track_overrides
    )


def make_tile_inputs(kind="segmentation", **track_overrides):
    """Return dense tiles with a brighter target, and a budget of 4 iterations."""
    return make_field_inputs(lambda x: 1.2 * x, kind, **{"iterations": 4} | track_overrides)


def make_model_and_batch(method, inputs, progress=0.9, **options):
    """Return a briefly trained model and a batch. Evaluation mode makes its passes repeatable."""
    model = synthetic_tasks.train_method(method, inputs, **options).eval().requires_grad_(False)
    model.iteration = int(progress * inputs.track.iterations)
    loader = BatchLoader(model.context, inputs.track.batch, 0)
    return model, loader.get_batch(inputs.track.iterations - 1)


def compute_loss_terms(model, batch):
    return {name: loss.item() for name, loss in model.losses(batch).items()}


def to_array(tensor):
    return tensor.detach().double().numpy()


def compute_softmax(logits):
    return softmax(to_array(logits), axis=-1)


def compute_cross_entropy(logits, classes):
    log_probabilities = log_softmax(to_array(logits), axis=-1)
    return -np.take_along_axis(log_probabilities, np.asarray(classes, int)[..., None], -1)[..., 0]


def compute_entropy(probabilities):
    return -(probabilities * np.log(probabilities)).sum(-1)


def compute_softplus(logits):
    return np.logaddexp(0, to_array(logits))


def compute_reference_domain_loss(discriminator, source, target):
    return (
        compute_softplus(-discriminator(source)).mean()
        + compute_softplus(discriminator(target)).mean()
    ) / 2


def compute_reference_kernels(rows):
    """Return five Gaussian kernels, for 1/4 to 4 times the mean squared distance of `rows`."""
    distances = ((rows[:, None] - rows) ** 2).sum(-1)
    bandwidth = distances.sum() / (len(rows) * (len(rows) - 1))
    return np.array([np.exp(-distances / (bandwidth * 2.0**power)) for power in range(-2, 3)])
