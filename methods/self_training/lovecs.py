"""Implements LoveCS, cross-sensor domain adaptation for land cover mapping."""

from itertools import product
from math import ceil

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Need, option
from geoshift.methods.blocks.feature_maps import resize_bilinear
from geoshift.methods.self_training.cbst import CBST
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.kinds.pixels import compute_valid_mask


class LoveCS(CBST):
    """CBST on multi-scale predictions, with separate BatchNorm statistics for each sensor."""

    card = Card(
        name="lovecs",
        paper="Wang et al., 2022, Remote Sensing of Environment 277, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.IMAGES, Need.PIXELS, Need.PROBABILITIES},
        departures="The authors' four scales, from 2 to 3.5, suit a target that is coarser than "
        "the source. Here there are three around `zoom`, and probabilities are averaged, not "
        "logits. A scaled tile is cropped or padded to its original size. Thresholds come from "
        "the tiles that a round trains on. The decoder and the augmentation are the track's.",
    )

    class Options(CBST.Options):
        warm_up: float = option(0.67, search=(0.2, 0.8), lt=1)
        rounds: int = option(3, search=(2, 7), ge=1)
        first_portion: float = option(0.1, search=(0.1, 0.5), le=1)
        portion_step: float = option(0.0, search=(0, 0.2))
        weight: float = option(0.5, search=(0.1, 1))
        zoom: float = option(1.0, search=(0.5, 3), gt=0, le=8)

    options: Options

    def get_indices_to_label(self) -> Ints:
        # Labeling a sample takes six forward passes, so only this round's samples are labeled.
        return self.get_round_target_indices()

    def predict(self, images: Tensor) -> Prediction:
        scales = [self.options.zoom * factor for factor in (0.75, 1, 1.5)]
        summed = torch.stack([self.predict_at_scale(images, scale) for scale in scales]).sum(0)
        return Prediction(F.normalize(summed, 1, -1) * compute_valid_mask(images)[..., None])

    def predict_at_scale(self, images: Tensor, scale: float) -> Tensor:
        """Return probabilities [N, rows, columns, classes] for `images` resized by `scale`.

        The resized images are predicted in windows of the original size, which every backbone
        accepts.
        """
        window_size = images.shape[-1]
        scaled_size = max(round(scale * window_size), 1)
        images_and_mask = torch.cat([images.nan_to_num(), compute_valid_mask(images)[:, None]], 1)
        scaled, weight = F.interpolate(images_and_mask, scaled_size, mode="bilinear").split(
            images.shape[1], 1
        )
        scaled = scaled / weight  # so that no-data does not spread
        scaled = F.pad(scaled, [0, max(window_size - scaled_size, 0)] * 2, value=torch.nan)
        summed = images.new_zeros(len(images), *scaled.shape[2:], self.kind.class_count)
        starts = np.linspace(
            0, scaled.shape[-1] - window_size, ceil(scaled_size / window_size)
        ).astype(int)
        for rows, columns in product(
            [slice(start, start + window_size) for start in starts], repeat=2
        ):
            summed[:, rows, columns] += super().predict(scaled[:, :, rows, columns]).values
        return resize_bilinear(
            F.normalize(summed[:, :scaled_size, :scaled_size], 1, -1), (window_size, window_size)
        )

    def losses(self, batch: Batch) -> Losses:
        # Evaluation uses only the target's running statistics, so the source does not update them.
        momenta = [(layer, layer.momentum) for layer in self.get_batch_norms()]
        for layer, _ in momenta:
            layer.momentum = 0.0
        source = self.network(batch.source.images)
        for layer, momentum in momenta:
            layer.momentum = momentum
        target = self.network(batch.target.images)
        labels = self.pseudo_labels.get_labels(self.kind, batch.target)
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": self.options.weight * self.kind.loss(target, labels),
        }
