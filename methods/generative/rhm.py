"""Implements randomized histogram matching (RHM)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need

HISTOGRAM_BINS = 256


class RHM(Method):
    """Match each source image's histograms to those of a new random target image at each step."""

    card = Card(
        name="rhm",
        paper="Yaras et al., 2024, IEEE JSTARS 17, as described by Xu et al., 2022",
        family=Family.GENERATIVE,
        # Matching a patch of a single field would replace its spectrum with the reference's.
        needs={Need.RESTYLING, Need.IMAGES, Need.SCENES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Every sampled pair is used, however much contrast the matching removes.",
    )

    def losses(self, batch: Batch) -> Losses:
        # The source and target are shuffled independently, so the batch's rows are random pairs.
        images = match_histograms(batch.source.images, batch.target.images)
        return {"task": self.kind.loss(self.network(images), batch.labels)}

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"translated": match_histograms(source, target)}


def match_histograms(images: Tensor, references: Tensor) -> Tensor:
    """Map each value to the lowest reference value whose cumulative frequency is at least as high.

    Args:
        images: [N, bands, rows, columns]. Each band of each image is matched separately.
        references: One reference for each image, with the same bands.
    """
    bins, counts, _, _ = _compute_histograms(images)
    _, reference_counts, minimum, bin_width = _compute_histograms(references)
    lookup_table = minimum + bin_width * torch.searchsorted(
        reference_counts * counts[..., -1:], counts * reference_counts[..., -1:]
    )
    matched = lookup_table.gather(2, bins).view(images.shape)
    # No-data stays NaN, and a reference that is all no-data leaves its image unchanged.
    unmatched = images.isnan() | (reference_counts[..., -1:, None] == 0)
    return torch.where(unmatched, images, matched).contiguous(memory_format=torch.channels_last)


def _compute_histograms(images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Compute a cumulative histogram for each band of each image.

    Returns:
        Each pixel's bin index [N, bands, pixels], the cumulative counts [N, bands, HISTOGRAM_BINS],
        the minimum value [N, bands, 1] and the bin width [N, bands, 1].
    """
    values = images.flatten(2).contiguous()
    minimum = values.nan_to_num(torch.inf).amin(2, keepdim=True)
    maximum = values.nan_to_num(-torch.inf).amax(2, keepdim=True)
    bin_width = (maximum - minimum) / (HISTOGRAM_BINS - 1)
    bins = ((values - minimum) / bin_width.clamp(min=1e-20)).nan_to_num().round().long()
    counts = bins.new_zeros(*bins.shape[:2], HISTOGRAM_BINS)
    return bins, counts.scatter_add(2, bins, (~values.isnan()).long()).cumsum(2), minimum, bin_width
