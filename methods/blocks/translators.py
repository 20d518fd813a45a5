"""Image translators between two domains, which may differ in bands and in resolution."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from geoshift.methods import Losses, Method, Pool
from geoshift.methods.blocks.generators import (
    ColorMapGenerator,
    Generator,
    apply_adain,
    compute_style,
)
from geoshift.methods.blocks.patch_discriminators import PatchDiscriminator, WassersteinCritic
from geoshift.methods.blocks.teachers import Teacher
from geoshift.methods.blocks.translation_losses import (
    compute_distance_loss,
    compute_edge_loss,
    compute_l1_loss,
    compute_pairwise_distances,
    rescale_images,
    rotate_images,
)
from geoshift.tasks.config.track import TranslatorConfig
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.networks.encoders import ChannelStatistics, Scaler
from geoshift.tasks.ranks import gather

EXAMPLE_COUNT = 64  # images per domain from which palettes and distance statistics are computed


class Design(Method.Options):
    """The type of the generators and discriminators, and the weight of each constraint loss."""

    generator: Literal["residual", "plain", "colours", "styles"] = "residual"
    penalty: float | None = None  # WGAN gradient penalty weight; None selects a least-squares GAN
    cycle: float = 0
    identity: float = 0
    geometry: float = 0
    distance: float = 0
    edges: float = 0
    semantic: float = 0


class Translator(nn.Module):
    """The generators and discriminators of both directions between two `pools`.

    Generator `i` outputs images of domain `i`, and discriminator `i` scores them. In all methods,
    `domain` is the index of the output domain. `target_index` is that of the run's target.
    """

    distance_moments: Tensor  # [domains, 2]: mean and standard deviation of pairwise distances
    source_network: Teacher  # set only if the design has a semantic loss

    def __init__(self, pools: Sequence[Pool], design: Design, config: TranslatorConfig) -> None:
        super().__init__()
        self.design, self.target_index = design, 1
        self.scalers = _build_scalers([pool.moments for pool in pools])
        examples = [
            scaler(pool.take(np.arange(min(EXAMPLE_COUNT, len(pool)))).cpu())
            for scaler, pool in zip(self.scalers, pools, strict=True)
        ]
        self.shapes = [images.shape[1:] for images in examples]
        self.generators = nn.ModuleList(
            self.build_generator(domain, examples[1 - domain], config) for domain in (0, 1)
        )
        self.discriminator_list = [
            PatchDiscriminator(shape, config)
            if design.penalty is None
            else WassersteinCritic(shape, config, design.penalty)
            for shape in self.shapes
        ]
        # The plain lists keep the element types, and each `ModuleList` registers the modules.
        self.discriminators = nn.ModuleList(self.discriminator_list)
        self.registered_scalers = nn.ModuleList(self.scalers)
        if design.distance:
            if config.batch < 2:
                raise GeoshiftError(
                    f"The distance loss needs pairs of images, but `translator.batch` is "
                    f"{config.batch}. Set it to 2 or more."
                )
            distances = [compute_pairwise_distances(images) for images in examples]
            moments = [[d.mean(), d.std(correction=0).clamp(min=1e-3)] for d in distances]
            self.register_buffer("distance_moments", torch.tensor(moments))
        self._last_images: list[tuple[Tensor, Tensor]] = []  # (real, fake) for each domain

    def build_generator(self, domain: int, examples: Tensor, config: TranslatorConfig) -> nn.Module:
        """Return the generator into `domain`. `examples` are z-scores of the other domain."""
        input_bands, output_bands = self.shapes[1 - domain][0], self.shapes[domain][0]
        if self.design.generator != "colours":
            return Generator(input_bands, output_bands, config, self.design.generator == "residual")
        if input_bands != output_bands:
            raise GeoshiftError(
                f"The generator 'colours' cannot turn {input_bands} bands into {output_bands}."
            )
        return ColorMapGenerator(examples)

    def forward(self, images: Tensor, to_source: bool = False) -> Tensor:
        """Translate unnormalized `images` from source to target, or the reverse if `to_source`."""
        domain = self.target_index ^ to_source
        return self.scalers[domain].inverse_transform(
            self.translate_normalized(self.scalers[1 - domain](images), domain)
        )

    def translate_normalized(self, z_scores: Tensor, domain: int) -> Tensor:
        """Translate `z_scores` of the other domain to z-scores of `domain`."""
        return self.postprocess_output(self.generators[domain](z_scores), z_scores, domain)

    def postprocess_output(self, generated: Tensor, z_scores: Tensor, domain: int) -> Tensor:
        """Restore the no-data pixels of `z_scores`, and resample to the resolution of `domain`."""
        return rescale_images(
            torch.where(z_scores[:, :1].isnan(), torch.nan, generated), self.shapes[domain][-1]
        )

    def compute_generator_losses(self, source: Tensor, target: Tensor) -> Losses:
        """Return the generator losses of unnormalized images, summed over both directions."""
        batches = (source, target) if self.target_index else (target, source)
        reals = [scaler(images) for scaler, images in zip(self.scalers, batches, strict=True)]
        fakes = self.generate_fakes(reals)
        self._last_images = list(zip(reals, fakes, strict=True))
        first, second = (self.compute_direction_losses(reals, fakes, domain) for domain in (0, 1))
        return {name: first[name] + second[name] for name in first}

    @property
    def translations(self) -> list[Tensor]:
        """The translated source and target of the last `compute_generator_losses` call.

        They are unnormalized, and attached to the autograd graph.
        """
        domains = self.target_index, 1 - self.target_index
        return [
            self.scalers[domain].inverse_transform(self._last_images[domain][1])
            for domain in domains
        ]

    def generate_fakes(self, reals: list[Tensor]) -> list[Tensor]:
        """Return, for each domain, the other domain's `reals` translated to it."""
        return [self.translate_normalized(reals[1 - domain], domain) for domain in (0, 1)]

    def compute_direction_losses(
        self, reals: list[Tensor], fakes: list[Tensor], domain: int
    ) -> Losses:
        """Return the adversarial and constraint losses of the generator into `domain`."""
        design, inputs, fake = self.design, reals[1 - domain], fakes[domain]
        discriminator = self.discriminator_list[domain]
        terms = {"gan": discriminator.compute_adversarial_loss(fake)}
        if design.cycle:
            terms["cycle"] = design.cycle * compute_l1_loss(
                self.translate_back(fakes, domain), inputs
            )
        if design.identity and (design.generator == "styles" or self.shapes[0] == self.shapes[1]):
            terms["identity"] = design.identity * compute_l1_loss(
                self.reconstruct_images(reals[domain], domain), reals[domain]
            )
        if design.geometry:
            rotated_fake = rotate_images(
                self.translate_normalized(rotate_images(inputs), domain), -1
            )
            terms["gan"] = terms["gan"] + discriminator.compute_adversarial_loss(rotated_fake)
            # The discriminator trains on both `fake` and `rotated_fake`.
            self._last_images[domain] = (
                torch.cat([reals[domain]] * 2),
                torch.cat([fake, rotated_fake]),
            )
            terms["geometry"] = design.geometry * compute_l1_loss(fake, rotated_fake)
        if design.distance:
            distance_loss = compute_distance_loss(
                fake, inputs, self.distance_moments[domain], self.distance_moments[1 - domain]
            )
            terms["distance"] = design.distance * distance_loss
        if design.edges:
            terms["edges"] = design.edges * compute_edge_loss(fake, inputs)
        return terms

    def translate_back(self, fakes: list[Tensor], domain: int) -> Tensor:
        """Translate `fakes[domain]` back to its original domain, for the cycle loss."""
        return self.translate_normalized(fakes[domain], 1 - domain)

    def reconstruct_images(self, real: Tensor, domain: int) -> Tensor:
        """Apply the generator into `domain` to images of that domain, for the identity loss."""
        return self.translate_normalized(real, domain)

    def compute_discriminator_losses(self, _: object = None) -> Losses:
        """Return the discriminators' loss on the images of the last `compute_generator_losses`."""
        last_images, self._last_images = self._last_images, []
        pairs = zip(self.discriminator_list, last_images, strict=True)
        losses = [
            discriminator.compute_loss(real, fake.detach()) for discriminator, (real, fake) in pairs
        ]
        return {"critic": torch.stack(losses).sum()}


class StyleTranslator(Translator):
    """One autoencoder per domain. It translates by AdaIN from one encoder to the other decoder."""

    styles: Tensor  # the moving average of each domain's latent style

    def __init__(self, pools: Sequence[Pool], design: Design, config: TranslatorConfig) -> None:
        self.autoencoders: list[Generator] = []
        super().__init__(pools, design, config)
        self.register_buffer(
            "styles", torch.zeros(2, 2, 1, self.autoencoders[0].latent_channels, 1, 1)
        )

    def build_generator(self, domain: int, examples: Tensor, config: TranslatorConfig) -> nn.Module:
        band_count = self.shapes[domain][0]
        self.autoencoders.append(Generator(band_count, band_count, config, residual=False))
        return self.autoencoders[domain]

    def translate_normalized(
        self, z_scores: Tensor, domain: int, style: Tensor | None = None
    ) -> Tensor:
        """Translate to `domain` with `style`, which defaults to that domain's moving average."""
        maps, skips = self.autoencoders[1 - domain].encode(z_scores)
        styled = apply_adain(maps, self.styles[domain] if style is None else style)
        return self.postprocess_output(
            self.autoencoders[domain].decode(styled, skips), z_scores, domain
        )

    def generate_fakes(self, reals: list[Tensor]) -> list[Tensor]:
        styles = [
            compute_style(autoencoder.encode(real)[0])
            for autoencoder, real in zip(self.autoencoders, reals, strict=True)
        ]
        batch_mean = gather(torch.stack(styles).detach().movedim(2, 0))[0].mean(0)[:, :, None]
        # The first batch initializes the moving average.
        self.styles = self.styles.lerp(batch_mean, 0.05 + 0.95 * (self.styles == 0))
        return [
            self.translate_normalized(reals[1 - domain], domain, styles[domain])
            for domain in (0, 1)
        ]

    def translate_back(self, fakes: list[Tensor], domain: int) -> Tensor:
        style = compute_style(self.autoencoders[1 - domain].encode(fakes[1 - domain])[0])
        return self.translate_normalized(fakes[domain], 1 - domain, style)

    def reconstruct_images(self, real: Tensor, domain: int) -> Tensor:
        reconstruction: Tensor = self.autoencoders[domain](real)
        return reconstruction


def _build_scalers(moments: list[ChannelStatistics]) -> list[Scaler]:
    """Return one scaler per domain, which maps three standard deviations to [-1, 1].

    The loss weights assume that range. Domains with equal band counts use their averaged
    statistics, so that the generators must learn any color shift.
    """
    if moments[0].mean.shape == moments[1].mean.shape:
        mean, std = ((a + b) / 2 for a, b in zip(*moments, strict=True))
        moments = [ChannelStatistics(mean=mean, std=std)] * 2
    return [Scaler(ChannelStatistics(mean, 3 * std)) for mean, std in moments]
