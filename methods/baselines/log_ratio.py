"""The log-ratio operator, an unsupervised change detection baseline for SAR."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Card, Family, Need
from geoshift.methods.blocks.change_thresholds import ThresholdChangeDetector

INTENSITY_OFFSET = 1 / 255  # avoids log(0): calm water is often exactly zero


class LogRatio(ThresholdChangeDetector):
    """Apply Otsu's threshold to the log-ratio of two dates' 3 x 3 means: the usual SAR baseline."""

    card = Card(
        name="log-ratio", paper="none", family=Family.BASELINE, needs={Need.IMAGES, Need.PAIRS}
    )

    def compute_magnitude(self, images: Tensor) -> Tensor:
        valid = ~images[:, :1].isnan()
        sums, counts = (F.avg_pool2d(x, 3, 1, 1) for x in (images.nan_to_num(), valid.float()))
        before, after = ((sums / counts).clamp(min=0) + INTENSITY_OFFSET).log().chunk(2, dim=1)
        return torch.where(valid[:, 0], (after - before).square().sum(1).sqrt(), torch.nan)
