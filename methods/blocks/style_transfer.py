"""Multi-domain style transfer with one autoencoder and an AdaIN style code per domain."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Losses, Method, Phase
from geoshift.methods.blocks.generators import Generator, apply_adain, compute_style
from geoshift.methods.blocks.multi_source import MultiSourceMethod
from geoshift.methods.blocks.patch_discriminators import build_patch_layers
from geoshift.methods.blocks.translation_losses import compute_edge_loss, compute_l1_loss
from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.tasks.config.track import TranslatorConfig
from geoshift.tasks.networks.encoders import ChannelStatistics, Scaler
from geoshift.tasks.ranks import total


class StyleTransferNetwork(nn.Module):
    """An autoencoder of z-scores, with style codes and a discriminator.

    The domains are indexed as the sources in order, followed by the target.
    """

    codes: Tensor  # [domains, 2 (mean and standard deviation), channels of all levels]

    def __init__(
        self,
        moments: ChannelStatistics,
        domain_count: int,
        config: TranslatorConfig,
        learns_codes: bool,
    ) -> None:
        super().__init__()
        band_count, self.scaler = len(moments.mean), Scaler(moments)
        self.widths = [config.width * 2**level for level in range(config.downsamples + 1)]
        self.register_buffer("codes", torch.rand(domain_count, 2, sum(self.widths)))
        self.autoencoder = Generator(band_count, band_count, config, residual=False)
        # One linear style encoder per domain, on the channel statistics of the shallowest map.
        self.style_encoders = (
            nn.Linear(2 * config.width, self.codes.numel()) if learns_codes else None
        )
        score_count = domain_count + 1 if learns_codes else domain_count
        self.discriminator = build_patch_layers(band_count, config, score_count)

    def forward(self, images: Tensor, codes: Tensor) -> Tensor:
        """Apply one style code to each image. Inputs and outputs are unnormalized."""
        z_scores = self.scaler(images)
        return self.scaler.inverse_transform(
            self.decode_with_style(self.encode_content(z_scores), codes, z_scores)
        )

    def encode_content(self, z_scores: Tensor) -> list[Tensor]:
        """Return the encoder's maps, from the shallowest to the deepest."""
        latent, skips = self.autoencoder.encode(z_scores)
        return [*skips, latent]

    def decode_with_style(self, content: list[Tensor], codes: Tensor, z_scores: Tensor) -> Tensor:
        """Decode `content` in the style of `codes`, with the no-data pixels of `z_scores`.

        AdaIN is also applied to the skip connections, which would otherwise leak the input style.
        """
        styles = codes.movedim(1, 0)[..., None, None].split(self.widths, 2)
        *skips, latent = (
            apply_adain(maps, style) for maps, style in zip(content, styles, strict=True)
        )
        return torch.where(
            z_scores[:, :1].isnan(), torch.nan, self.autoencoder.decode(latent, skips)
        )

    def compute_style_codes(self, content: list[Tensor], domains: Tensor) -> Tensor:
        """Return each image's style code [N, 2, channels]. `domains` is one-hot, [N, domains]."""
        if self.style_encoders is None:
            return torch.einsum("nd,dpc->npc", domains, self.codes)
        all_codes = self.style_encoders(
            compute_style(content[0]).movedim(0, 1).flatten(1)
        ).unflatten(1, self.codes.shape)
        codes = torch.einsum("nd,ndpc->npc", domains, all_codes)
        return torch.stack([codes[:, 0], F.softplus(codes[:, 1])], 1)


class StyleTransferStage(MultiSourceMethod):
    """Trains a `StyleTransferNetwork`. Its codes are learned if `encodes`, and otherwise random."""

    traits = replace(MultiSourceMethod.traits, trains_network=False)
    translator: StyleTransferNetwork

    class Options(Method.Options):
        encodes: bool = False
        cycle: float = 10
        identity: float = 10
        edges: float = 0

    options: Options

    def prepare(self) -> None:
        super().prepare()
        config = self.context.track.translator
        assert config
        self.translator = StyleTransferNetwork(
            self.source.moments, self.source_count + 1, config, self.options.encodes
        )

    def phases(self) -> list[Phase]:
        translator = self.translator
        generator_modules = [
            module for module in translator.children() if module is not translator.discriminator
        ]
        return [
            Phase(self.losses, generator_modules),
            Phase(self.compute_discriminator_losses, [translator.discriminator]),
        ]

    def losses(self, batch: Batch) -> Losses:
        translator, options, domain_count = self.translator, self.options, self.source_count + 1
        real = translator.scaler(torch.cat([batch.source.images, batch.target.images]))
        real_ids = F.pad(
            self.source_ids[batch.source.index],
            (0, len(batch.target.index)),
            value=self.source_count,
        )
        # Each image is translated to a random other domain.
        fake_ids = (real_ids + torch.randint_like(real_ids, 1, domain_count)) % domain_count
        real_domains, fake_domains = (
            encode_one_hot(ids, real.new_ones(len(real)), domain_count)
            for ids in (real_ids, fake_ids)
        )
        content = translator.encode_content(real)
        codes = translator.compute_style_codes(content, real_domains)
        fake = translator.decode_with_style(
            content, torch.tensordot(fake_domains, translator.codes, 1), real
        )
        self.last_batch = real, fake.detach(), codes.detach(), real_domains, fake_domains
        return {
            "adversarial": self._compute_gan_loss(fake, fake_domains, 1, classify=True),
            "cycle": options.cycle
            * compute_l1_loss(
                translator.decode_with_style(translator.encode_content(fake), codes, real), real
            ),
            "identity": options.identity
            * compute_l1_loss(translator.decode_with_style(content, codes, real), real),
            "edges": options.edges * compute_edge_loss(fake, real),
        }

    def compute_discriminator_losses(self, batch: Batch) -> Losses:
        """Return the discriminator's loss on the images of the last call of `losses`."""
        real, fake, _, real_domains, fake_domains = self.last_batch
        real_loss = self._compute_gan_loss(real, real_domains, 1, classify=True)
        fake_loss = self._compute_gan_loss(fake, fake_domains, 0)
        return {"critic": (real_loss + fake_loss) / 2}

    def after_step(self) -> None:
        if self.options.encodes:  # a domain's code is the moving average of its images' codes
            *_, codes, domains, _ = self.last_batch
            sums, counts = (
                total(torch.tensordot(domains.T, codes, 1)),
                total(domains.sum(0))[:, None, None],
            )
            self.translator.codes.lerp_(sums / counts.clamp(min=1), 0.05 * (counts > 0))

    def translate(self, images: Tensor) -> Tensor:
        return apply_mean_style(self.translator, images)

    def _compute_gan_loss(
        self, images: Tensor, domains: Tensor, label: float, classify: bool = False
    ) -> Tensor:
        """Return the least-squares loss of the discriminator's scores against `label`.

        Without `encodes`, each domain has a separate output. With it, all domains use output 0,
        and `classify` adds the cross-entropy of the other outputs as a domain classifier.
        """
        scores: Tensor = self.translator.discriminator(images.nan_to_num())
        if not self.options.encodes:
            return ((scores - label).square().mean((2, 3)) * domains).sum(1).mean()
        domain_loss = F.cross_entropy(scores[:, 1:].mean((2, 3)), domains)
        return (scores[:, 0] - label).square().mean() + (1 if classify else 0) * domain_loss


def apply_mean_style(translator: StyleTransferNetwork, images: Tensor) -> Tensor:
    """Translate `images` with the mean style code of all domains."""
    return translator.forward(images, translator.codes.mean(0).expand(len(images), -1, -1))
