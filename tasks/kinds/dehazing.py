"""Dehazing: restore a clear image from a hazy or cloudy one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from geoshift.tasks.config.track import Track
from geoshift.tasks.kinds.base import GroundTruth, Kind, Network, SaveArray
from geoshift.tasks.kinds.geometry import warp_images
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.kinds.pixels import PixelNetwork, PixelOutput, compute_valid_mask
from geoshift.tasks.networks.encoders import ChannelStatistics
from geoshift.tasks.networks.pyramid import PyramidEncoder
from geoshift.tasks.ranks import total
from geoshift.tasks.scoring import ImageQualityStatistics, Statistics
from geoshift.tasks.scoring.quality import Strip, measure_image_quality


class Dehazing(Kind):
    """Labels are clear images [N, rows, columns, bands]. Logits are residuals to the input."""

    def build_network(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> Network:
        encoder = PyramidEncoder(track, bands, get_source_statistics)
        network = PixelNetwork(encoder, track, len(bands))
        for parameter in network.head.parameters():  # the initial network is the identity
            nn.init.zeros_(parameter)
        return network

    def loss(self, output: Output, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        assert isinstance(output, PixelOutput)
        valid = compute_valid_mask(output.images) * compute_valid_mask(labels.movedim(-1, 1))
        errors = (self.predict(output).values - labels.nan_to_num()).abs().mean(-1) * valid
        errors = errors if weight is None else errors * weight
        return total(errors.sum()) / total(valid.sum()).clamp(min=1)

    def predict(self, output: Output) -> Prediction:
        assert isinstance(output, PixelOutput)
        hazy_images = output.images.movedim(1, -1).nan_to_num()
        return Prediction(hazy_images + output.upsample_logits().logits)

    def consistency(self, student: Output, teacher: Output) -> Tensor:
        units = student.units
        return units.mean((units.logits - teacher.units.logits.detach()).square().mean(-1))

    def move(self, labels: Tensor, geometry: Tensor) -> Tensor:
        return warp_images(labels.float().movedim(-1, 1), geometry).movedim(1, -1)

    def resize_labels(self, labels: Tensor, size: int) -> Tensor:
        return F.interpolate(labels.float().movedim(-1, 1), size, mode="area").movedim(1, -1)

    def predict_constant(self, source_labels: Tensor) -> Prediction:
        return Prediction(source_labels.float().flatten(0, -2).nanmean(0)[None])

    def evaluate(
        self, predictions: Iterator[Prediction], ground_truth: GroundTruth, save_array: SaveArray
    ) -> Statistics:
        windows = (window for batch in predictions for window in batch.values.numpy())

        def restore_strips(scene_index: int, clear_image: NDArray[Any]) -> Iterator[Strip]:
            assert ground_truth.grid is not None
            restored_image = np.empty(clear_image.shape, np.float16)
            for rows, values in ground_truth.grid.blend_windows(windows, clear_image.shape):
                restored_image[rows] = values.clip(0, 1)
                yield values, clear_image[rows], ground_truth.scenes[scene_index][rows]
            save_array(str(scene_index), restored_image)

        measurements = [
            measure_image_quality(restore_strips(scene_index, clear_image))
            for scene_index, clear_image in enumerate(ground_truth.labels)
        ]
        return ImageQualityStatistics.from_measurements(measurements, ground_truth.groups)
