"""Fully convolutional adaptation networks (FCAN)."""

import torch
from torch import Tensor, nn

from geoshift.methods import (
    Batch,
    Card,
    Family,
    Fidelity,
    Losses,
    Method,
    Need,
    Network,
    Stage,
    option,
)
from geoshift.methods.baselines.adabn import AdaBN
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.discriminators import compute_domain_loss, reverse_gradient
from geoshift.methods.blocks.feature_maps import list_feature_maps, map_to_units
from geoshift.methods.blocks.staging import extract_options

STYLE_IMAGE_COUNT = 512  # target images over which the Gram matrices are averaged
TEXTURE_STEP_RATIO = 0.1  # the step size of the pixels, relative to that of the mean color


class AppearanceAdaptation(Method):
    """Optimize each source image to keep its content and match the target's mean Gram matrices."""

    class Options(Method.Options):
        steps: int = option(8, search=(4, 1000))
        step: float = option(0.4, search=(0.05, 1))  # the initial step size, in standard deviations
        style: float = option(10.0, search=(0.1, 100))

    options: Options

    def fit_predictor(self) -> None:
        style_pool = self.target.select_first(STYLE_IMAGE_COUNT)
        chunk_sums = [
            [gram.sum(0) for gram in self.compute_gram_matrices(self.network.encoder(images))]
            for images in style_pool.iterate_chunks()
        ]
        self.target_grams = [
            torch.stack(sums).sum(0) / len(style_pool) for sums in zip(*chunk_sums, strict=True)
        ]

    def compute_gram_matrices(self, maps: dict[str, Tensor]) -> list[Tensor]:
        """Return the Gram matrices [N, C, C] of each feature map, averaged over its pixels."""
        flattened = [maps[name].float().flatten(2) for name in self.map_names]
        return [features @ features.mT / features.shape[2] for features in flattened]

    def build(self, network: Network) -> None:
        self.map_names = list_feature_maps(self.compute_example_maps())

    def compute_image_losses(self, maps: dict[str, Tensor], content: Tensor) -> Tensor:
        """Return the content loss plus the weighted style loss of each image, [N].

        Both terms are relative errors, so the same weight suits any backbone.

        Args:
            maps: The feature maps of the images that are being optimized.
            content: The deepest feature map of the original images.
        """
        content_losses = (maps[self.map_names[-1]].float() - content).square().mean((1, 2, 3))
        style_losses = [
            (gram - target).square().sum((1, 2)) / target.square().sum().clamp(min=1e-12)
            for gram, target in zip(
                self.compute_gram_matrices(maps), self.target_grams, strict=True
            )
        ]
        scale = content.square().mean((1, 2, 3)).clamp(min=1e-12)
        return content_losses / scale + self.options.style * torch.stack(style_losses).mean(0)

    def translate(self, images: Tensor) -> Tensor:
        encoder, options = self.network.encoder, self.options
        z_scores, content = (
            encoder.scaler(images).nan_to_num(),
            encoder(images)[self.map_names[-1]].float(),
        )
        for step in range(options.steps):
            with torch.enable_grad():  # adding `0 * images` keeps no-data pixels NaN
                maps = encoder(
                    encoder.scaler.inverse_transform(z_scores.requires_grad_()) + 0 * images
                )
                [gradient] = torch.autograd.grad(
                    self.compute_image_losses(maps, content).sum(), z_scores
                )
            # A few steps along the raw gradient would add texture, but not change the mean color.
            color_direction = _normalize_gradient(gradient.mean((2, 3), keepdim=True))
            direction = color_direction + TEXTURE_STEP_RATIO * _normalize_gradient(gradient)
            z_scores = z_scores.detach() - options.step * (1 - step / options.steps) * direction
        return torch.where(images.isnan(), images, encoder.scaler.inverse_transform(z_scores))


def _normalize_gradient(gradient: Tensor) -> Tensor:
    """Scale each image's gradient to a mean absolute value of 1."""
    return gradient / gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=1e-20)


class RepresentationAdaptation(Method):
    """Align the deepest feature map adversarially, with a discriminator of four dilation rates."""

    class Options(Method.Options):
        weight: float = option(0.4, search=(0.01, 1))

    options: Options

    def build(self, network: Network) -> None:
        maps = self.compute_example_maps()
        self.deepest_map_name, width = list_feature_maps(maps)[-1], min(network.feature_dim, 128)
        in_channels = maps[self.deepest_map_name].shape[1]
        self.branches = nn.ModuleList(
            nn.Conv2d(in_channels, width, 3, padding=rate, dilation=rate) for rate in range(1, 5)
        )
        self.output_conv = nn.Conv2d(4 * width, 1, 1)

    def losses(self, batch: Batch) -> Losses:
        images, source_count = (
            torch.cat([batch.source.images, batch.target.images]),
            len(batch.labels),
        )
        maps, output = self.apply_to_batches(
            self.forward_with_maps, batch.source.images, batch.target.images
        )
        features = reverse_gradient(maps[self.deepest_map_name].float(), 1)
        logits = self.output_conv(
            torch.cat([branch(features) for branch in self.branches], 1).relu()
        )
        source, target = (
            map_to_units(logits[:source_count], images[:source_count]),
            map_to_units(logits[source_count:], images[source_count:]),
        )
        domain_loss = compute_domain_loss(
            source, target, source.features[:, 0], target.features[:, 0]
        )
        return {
            "task": self.kind.loss(output[:source_count], batch.labels),
            "domain": self.options.weight * domain_loss,
        }


class FCAN(Method):
    """Stylize the source by optimization, align the deepest feature map, and adapt BatchNorm."""

    card = Card(
        name="fcan",
        paper="Zhang et al., 2018, CVPR, as Xu et al., 2022 and a summary of its equations give it",
        family=Family.HYBRID,
        needs={Need.RESTYLING, Need.IMAGES, Need.SCENES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The optimization starts from the source image and takes 8 steps, through the "
        "track's encoder; the paper's starts from noise and takes 1000. The mean color therefore "
        "has a larger step size than the pixels. The content loss uses only the deepest feature "
        "map, and the loss weights are relative. Only the source is stylized.",
    )

    class Options(AppearanceAdaptation.Options, RepresentationAdaptation.Options):
        warm_up: float = option(0.75, search=(0.3, 0.9), lt=1)

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        return [
            Stage(
                AppearanceAdaptation,
                extract_options(options, AppearanceAdaptation),
                share=0,
                translates=True,
            ),
            Stage(SourceOnly, share=options.warm_up),
            Stage(
                RepresentationAdaptation,
                extract_options(options, RepresentationAdaptation),
                1 - options.warm_up,
            ),
            Stage(AdaBN, share=0),
        ]
