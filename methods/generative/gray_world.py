"""Implements gray-world color constancy as a preprocessing step."""

from dataclasses import replace

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need
from geoshift.tasks.kinds.outputs import Prediction


class GrayWorld(Method):
    """Scale the bands of each image, in both domains, to one common mean color."""

    card = Card(
        name="gray-world",
        paper="Buchsbaum, 1980, Journal of the Franklin Institute 310, as commonly implemented",
        family=Family.GENERATIVE,
        # In a patch that covers a single field, the mean color identifies the class.
        needs={Need.RESTYLING, Need.IMAGES, Need.SCENES},
        departures="The source's mean color replaces gray, since the bands of a sensor may have "
        "any levels.",
    )
    traits = replace(Method.traits, uses_target=False, exports_network=False)
    reference_color: Tensor

    def correct_colors(self, images: Tensor) -> Tensor:
        """Scale each band's mean to `reference_color`, where the gain is finite and positive."""
        means = images.nanmean((2, 3), keepdim=True)
        gains = self.reference_color / means
        return images * torch.where(gains.isfinite() & (gains > 0), gains, 1)

    def prepare(self) -> None:
        self.register_buffer("reference_color", self.source.moments.mean[:, None, None].clone())

    def losses(self, batch: Batch) -> Losses:
        return {
            "task": self.kind.loss(
                self.network(self.correct_colors(batch.source.images)), batch.labels
            )
        }

    def predict(self, images: Tensor) -> Prediction:
        return super().predict(self.correct_colors(images))

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {
            "translated": self.correct_colors(source),
            "target, translated": self.correct_colors(target),
        }
