"""Implements self-motivated pyramid curriculum domain adaptation (PyCDA)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.feature_maps import to_pixel_output
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod
from geoshift.methods.blocks.sampling import count_source_classes
from geoshift.methods.blocks.staging import WarmStartMethod
from geoshift.methods.blocks.unit_sampling import normalize_columns
from geoshift.tasks.kinds.outputs import Units

POOLING_SIZES = (4, 8)


class PyCDA(WarmStartMethod, SelfLabelingMethod):
    """Self-train on pixels and pooled squares of pixels, and match the source class frequencies."""

    card = Card(
        name="pycda",
        paper="Lian et al., 2019, ICCV, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.PIXELS, Need.PROBABILITIES},
        departures="One update serves both domains, where the authors make two. There is no "
        "auxiliary head, and no AdaBN before or after.",
    )
    frequencies: Tensor

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.2, 0.7), lt=1)
        weight: float = option(1.0, search=(0.1, 2))
        image_weight: float = option(1.0, search=(0.1, 10))
        threshold: float = option(0.5, search=(0.5, 0.95), le=1)

    options: Options

    def prepare(self) -> None:
        self.register_buffer("frequencies", normalize_columns(count_source_classes(self).sum(0)))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options, pixels = self.options, to_pixel_output(target)
        units, threshold = pixels.units, options.threshold
        levels = zip(
            *(pool_logits(pixels.logits, pixels.valid, size) for size in POOLING_SIZES), strict=True
        )
        pyramid_loss = compute_self_training_loss(units, threshold) + compute_self_training_loss(
            Units(*map(torch.cat, levels)), threshold
        )
        predicted_frequencies = units.mean(units.logits.softmax(1))
        source_frequencies = self.frequencies
        log_likelihood = (
            source_frequencies * (predicted_frequencies + 1e-6).log()
            + (1 - source_frequencies) * (1 - predicted_frequencies + 1e-6).log()
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": options.weight * pyramid_loss,
            "frequencies": -options.image_weight * log_likelihood.mean(),
        }


def pool_logits(logits: Tensor, valid: Tensor, size: int) -> Units:
    """Average `logits` over squares of `size` pixels. A square is valid if all its pixels are."""
    means = F.avg_pool2d(logits.movedim(-1, 1), size).movedim(1, -1).flatten(0, -2)
    return Units(means, means, -F.max_pool2d(-valid, size).flatten())


def compute_self_training_loss(units: Units, threshold: float) -> Tensor:
    """Return the cross-entropy with the predicted class, over units above `threshold`."""
    max_log_probability = units.logits.log_softmax(1).amax(1)
    return units.with_weights(max_log_probability.exp() > threshold).mean(-max_log_probability)
