"""Dehazing with the dark channel prior, which needs no training."""

from dataclasses import replace
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Card, Family, Method, Need, Stage, option
from geoshift.tasks.kinds.outputs import Prediction

AIRLIGHT_FRACTION = 0.001  # fraction of pixels, by highest dark channel, searched for the airlight


class DarkChannel(Method):
    """Estimate transmission with the dark channel prior, and invert the scattering model."""

    card = Card(
        name="dark-channel",
        paper="He et al., 2009, CVPR, and 2010, ECCV, as open implementations have them",
        family=Family.BASELINE,
        needs={Need.RESTORATION},
        departures="A guided filter on the mean of the bands refines the transmission, instead "
        "of soft matting. The airlight is estimated per evaluation window. The result is not "
        "brightened.",
    )
    traits = replace(Method.traits, trains_network=False, uses_target=False)

    class Options(Method.Options):
        removed: float = option(0.95, search=(0.5, 1), le=1)  # fraction of the haze to remove
        patch_radius: int = option(7, search=(1, 15))
        filter_radius: int = option(30, search=(4, 60))
        ridge: float = option(0.001, search=(0.0001, 0.01), gt=0)
        floor: float = option(0.1, search=(0.05, 0.5), gt=0)  # minimum transmission

    options: Options

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        return [Stage(cls, options, share=0)]

    def predict(self, images: Tensor) -> Prediction:
        options = self.options
        airlight = estimate_airlight(images, compute_dark_channel(images, options.patch_radius))
        coarse = 1 - options.removed * compute_dark_channel(images / airlight, options.patch_radius)
        guide = images.mean(1, keepdim=True)
        transmission = apply_guided_filter(guide, coarse, options.filter_radius, options.ridge)
        dehazed = (images - airlight) / transmission.clamp(min=options.floor) + airlight
        return Prediction(dehazed.movedim(1, -1).nan_to_num())


def compute_dark_channel(images: Tensor, radius: int) -> Tensor:
    """Return the minimum over bands and a square window: [N, 1, rows, columns], NaN at no-data."""
    band_min = images.amin(1, keepdim=True)
    window_min = -F.max_pool2d((-band_min).nan_to_num(-torch.inf), 2 * radius + 1, 1, radius)
    return torch.where(band_min.isnan(), band_min, window_min)


def estimate_airlight(images: Tensor, dark_channel: Tensor) -> Tensor:
    """Return the brightest of the pixels with the highest `dark_channel`, as [N, bands, 1, 1]."""
    candidate_count = ceil(AIRLIGHT_FRACTION * dark_channel[0].numel())
    haziest = dark_channel.flatten(2).nan_to_num(-torch.inf).topk(candidate_count).indices
    colors = images.flatten(2).take_along_dim(haziest, 2).nan_to_num()
    brightest = colors.sum(1, keepdim=True).argmax(2, keepdim=True)
    return colors.take_along_dim(brightest, 2).clamp(min=1e-3)[..., None]


def apply_guided_filter(guide: Tensor, values: Tensor, radius: int, ridge: float) -> Tensor:
    """Return the mean of the local linear regressions of `values` on `guide`, over valid pixels."""

    def apply_box_filter(maps: Tensor) -> Tensor:
        vertical_mean = F.avg_pool2d(maps, (2 * radius + 1, 1), 1, (radius, 0))
        return F.avg_pool2d(vertical_mean, (1, 2 * radius + 1), 1, (0, radius))

    valid_fraction = apply_box_filter((~guide.isnan()).float())

    def average_window(maps: Tensor) -> Tensor:
        return apply_box_filter(torch.where(guide.isnan(), 0, maps)) / valid_fraction

    guide_mean, value_mean = average_window(guide), average_window(values)
    slope = (average_window(guide * values) - guide_mean * value_mean) / (
        average_window(guide.square()) - guide_mean.square() + ridge
    )
    return average_window(slope) * guide + average_window(value_mean - slope * guide_mean)
