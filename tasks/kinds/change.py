"""Change detection: predict whether each pixel changed between two dates."""

from collections.abc import Callable

import torch
from torch import Tensor

from geoshift.tasks.config.track import Track
from geoshift.tasks.kinds.base import Network
from geoshift.tasks.kinds.pixels import PixelNetwork
from geoshift.tasks.kinds.segmentation import Segmentation
from geoshift.tasks.networks.encoders import ChannelStatistics, Scaler
from geoshift.tasks.networks.patch_features import PatchFeatureEncoder
from geoshift.tasks.networks.pyramid import PyramidEncoder


class SiameseEncoder(PyramidEncoder):
    """One encoder for both dates that returns absolute feature differences (Daudt et al., 2018)."""

    def __init__(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> None:
        super().__init__(track, bands, lambda: _average_over_dates(get_source_statistics()))
        self.scaler = Scaler(_repeat_for_dates(self.scaler.mean, self.scaler.std))

    def set_statistics(self, statistics: ChannelStatistics) -> None:
        super().set_statistics(_repeat_for_dates(*_average_over_dates(statistics)))

    def encode(self, z_scores: Tensor) -> dict[str, Tensor]:
        dates = torch.cat(z_scores.chunk(2, dim=1)).contiguous(memory_format=torch.channels_last)
        pairs = {name: maps.chunk(2) for name, maps in super().encode(dates).items()}
        return {name: (after - before).abs() for name, (before, after) in pairs.items()}


def _average_over_dates(statistics: ChannelStatistics) -> ChannelStatistics:
    return ChannelStatistics._make(values.view(2, -1).mean(0) for values in statistics)


def _repeat_for_dates(mean: Tensor, std: Tensor) -> ChannelStatistics:
    return ChannelStatistics(mean.repeat(2), std.repeat(2))


class Change(Segmentation):
    """Segmentation of image pairs. The channels are the earlier date's bands, then the later's."""

    def build_network(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> Network:
        encoder: PatchFeatureEncoder | SiameseEncoder
        if track.uses_patch_features:
            # One scale for both dates, so that equal features stay equal.
            statistics = _repeat_for_dates(*_average_over_dates(get_source_statistics()))
            encoder = PatchFeatureEncoder(track, statistics, date_count=2)
        else:
            encoder = SiameseEncoder(track, bands, get_source_statistics)
        return PixelNetwork(encoder, track, self.class_count)
