"""Semantic segmentation: predict one class for each pixel."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.tiling import blend_cell_windows
from geoshift.tasks.kinds.base import GroundTruth, Network, SaveArray
from geoshift.tasks.kinds.classification import Classification
from geoshift.tasks.kinds.geometry import warp_images
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.kinds.pixels import PixelNetwork, PixelOutput
from geoshift.tasks.networks.encoders import ChannelStatistics
from geoshift.tasks.networks.patch_features import PatchFeatureEncoder
from geoshift.tasks.networks.pyramid import PyramidEncoder
from geoshift.tasks.scoring import ConfusionStatistics, Statistics


class Segmentation(Classification):
    """Labels are 8-bit class indices of shape [N, rows, columns]."""

    def build_network(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> Network:
        encoder = (
            PatchFeatureEncoder(track, get_source_statistics())
            if track.uses_patch_features
            else PyramidEncoder(track, bands, get_source_statistics)
        )
        return PixelNetwork(encoder, track, self.class_count)

    def loss(self, output: Output, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        assert isinstance(output, PixelOutput)
        return super().loss(output.upsample_logits(), labels, weight)

    def predict(self, output: Output) -> Prediction:
        assert isinstance(output, PixelOutput)
        return super().predict(output.upsample_logits())

    def pseudo_labels(self, prediction: Prediction, classes: Tensor) -> Tensor:
        return classes.to(torch.int8)

    def get_unit_labels(self, output: Output, labels: Tensor) -> Tensor:
        stride = labels.shape[1] // output.valid.shape[1]
        return labels[:, stride // 2 :: stride, stride // 2 :: stride].flatten().long()

    def move(self, labels: Tensor, geometry: Tensor) -> Tensor:
        return warp_images(labels[:, None].float(), geometry, "nearest")[:, 0].to(labels.dtype)

    def resize_labels(self, labels: Tensor, size: int) -> Tensor:
        return F.interpolate(labels[:, None].float(), size, mode="nearest-exact")[:, 0].to(labels)

    def evaluate(
        self, predictions: Iterator[Prediction], ground_truth: GroundTruth, save_array: SaveArray
    ) -> Statistics:
        assert ground_truth.grid is not None
        windows = (window for batch in predictions for window in batch.values.numpy())
        class_count = self.class_count
        cells = []  # the nonzero cells of each scene's confusion matrix
        scenes = zip(ground_truth.labels, ground_truth.groups, strict=True)
        for scene_index, (labels, group) in enumerate(scenes):
            predicted, counts = np.empty(labels.shape, np.int8), np.zeros(class_count**2, int)
            strips = (
                blend_cell_windows(windows, ground_truth.grid, ground_truth.cell_size, labels.shape)
                if ground_truth.cell_size > 1
                else ground_truth.grid.blend_windows(windows, labels.shape)
            )
            for rows, probabilities in strips:
                predicted[rows] = np.where(probabilities.any(-1), probabilities.argmax(-1), IGNORE)
                pairs = labels[rows].astype(int) * class_count + predicted[rows].clip(min=0)
                counts += np.bincount(pairs[labels[rows] != IGNORE], minlength=class_count**2)
            save_array(str(scene_index), predicted)
            indices = np.flatnonzero(counts)
            cells.append(
                [*np.divmod(indices, class_count), np.full(len(indices), group), counts[indices]]
            )
        true_classes, predicted_classes, groups, pixel_counts = np.concatenate(cells, axis=1)
        return ConfusionStatistics.from_predictions(
            true_classes, predicted_classes, groups, class_count, pixel_counts
        )
