"""Unsupervised change detection by thresholding a change magnitude."""

from dataclasses import replace

import torch
from torch import Tensor

from geoshift.methods import Method, Stage
from geoshift.tasks.kinds.outputs import Prediction

HISTOGRAM_BINS = 1024


class ThresholdChangeDetector(Method):
    """Predicts change where `compute_magnitude` exceeds Otsu's threshold on the target pool."""

    traits = replace(Method.traits, trains_network=False)
    threshold: Tensor

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(cls, options, share=0)]

    def compute_magnitude(self, images: Tensor) -> Tensor:
        """Return the change magnitude [N, rows, columns]: non-negative, and NaN at no-data.

        `images` has the bands of both dates, concatenated.
        """
        raise NotImplementedError

    def fit_predictor(self) -> None:
        max_magnitude = (
            max(
                float(self.compute_magnitude(images).nan_to_num().max())
                for images in self.target.iterate_chunks()
            )
            or 1.0
        )
        histograms = [
            self.compute_magnitude(images).histc(HISTOGRAM_BINS, 0, max_magnitude).double()
            for images in self.target.iterate_chunks()
        ]
        last_unchanged_bin = find_otsu_threshold(torch.stack(histograms).sum(0).cpu())
        threshold = (last_unchanged_bin + 1) * max_magnitude / HISTOGRAM_BINS
        self.register_buffer("threshold", torch.tensor(threshold, device=self.device))

    def predict(self, images: Tensor) -> Prediction:
        magnitude = self.compute_magnitude(images)
        probability = magnitude / (magnitude + self.threshold)  # 0.5 at the threshold
        return Prediction(torch.stack([1 - probability, probability], dim=-1).nan_to_num())


def find_otsu_threshold(counts: Tensor) -> int:
    """Return the lower class's last bin that maximizes the between-class variance (Otsu, 1979)."""
    fraction = counts.cumsum(0) / counts.sum()
    moment = (counts * torch.arange(len(counts))).cumsum(0) / counts.sum()
    variance = (moment[-1] * fraction - moment).square() / (fraction * (1 - fraction))
    return int(variance.nan_to_num(0, 0).argmax())
