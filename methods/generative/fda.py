"""Implements Fourier domain adaptation (FDA)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.feature_maps import fill_nodata


class FDA(Method):
    """Replace each source image's low-frequency amplitudes with those of a random target image."""

    card = Card(
        name="fda",
        paper="Yang and Soatto, 2020, CVPR, as in the authors' NumPy code",
        family=Family.GENERATIVE,
        needs={Need.RESTYLING, Need.IMAGES, Need.SCENES},
        departures="The transform only, without the paper's entropy term, self-training or "
        "ensemble. The mean also takes the target's sign, which matters in decibels. On a tile of "
        "under 100 pixels, the default band contains only the mean.",
    )

    class Options(Method.Options):
        # The half-width of the low-frequency band, as a fraction of the image size.
        band: float = option(0.01, search=(0, 0.15), le=0.5)

    options: Options

    def losses(self, batch: Batch) -> Losses:
        images = swap_amplitudes(batch.source.images, batch.target.images, self.options.band)
        return {"task": self.kind.loss(self.network(images), batch.labels)}

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"translated": swap_amplitudes(source, target, self.options.band)}


def swap_amplitudes(images: Tensor, references: Tensor, band: float) -> Tensor:
    """Replace the low-frequency amplitudes of `images` with those of `references`.

    No-data pixels are filled with the image's mean for the transform, and are NaN in the result.
    A reference that is all no-data leaves its image unchanged.

    Args:
        images: [N, bands, size, size].
        references: One reference for each image, with the same shape.
        band: The half-width of the low-frequency band, as a fraction of the image size.
    """
    filled_images, filled_references = fill_nodata(images), fill_nodata(references)
    spectrum = torch.fft.rfft2(filled_images)
    reference_spectrum = torch.fft.rfft2(
        torch.where(filled_references.isnan(), filled_images, filled_references)
    )
    size = images.shape[-1]
    frequencies = torch.arange(size, device=images.device)
    is_low = torch.minimum(frequencies, size - frequencies) <= int(band * size)
    swapped = torch.polar(reference_spectrum.abs(), spectrum.angle())
    # The sign of the mean is encoded in the phase, but in decibels it is style and not content.
    swapped[..., 0, 0] = reference_spectrum[..., 0, 0]
    band_mask = is_low[:, None] & is_low[: spectrum.shape[-1]]
    result = torch.fft.irfft2(torch.where(band_mask, swapped, spectrum), (size, size))
    return torch.where(images.isnan(), images, result).contiguous(memory_format=torch.channels_last)
