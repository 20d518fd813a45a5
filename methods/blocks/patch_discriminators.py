"""PatchGAN discriminators for translated images."""

import torch
from torch import Tensor, nn

from geoshift.tasks import ranks
from geoshift.tasks.config.track import TranslatorConfig
from geoshift.tasks.networks.precision import autocast


def build_patch_layers(
    in_channels: int, config: TranslatorConfig, score_count: int = 1
) -> nn.Sequential:
    """Return strided, spectrally normalized convolutions with `score_count` outputs per patch."""
    layers: list[nn.Module] = []
    for level in range(config.downsamples + 1):
        out_channels = 2 * config.width * 2**level
        layers += [nn.Conv2d(in_channels, out_channels, 3, 2, 1), nn.LeakyReLU(0.2)]
        in_channels = out_channels
    layers.append(nn.Conv2d(in_channels, score_count, 3, padding=1))
    # Without a Lipschitz bound, training diverges at the high learning rates of short budgets.
    for layer in layers[::2]:
        nn.utils.parametrizations.spectral_norm(layer)
    return nn.Sequential(*layers)


class PatchDiscriminator(nn.Module):
    """A least-squares PatchGAN discriminator, trained on current and replayed fake images."""

    def __init__(self, shape: torch.Size, config: TranslatorConfig) -> None:
        super().__init__()
        self.layers = build_patch_layers(shape[0], config)
        self.replay_buffer = ImageReplayBuffer(shape)

    def forward(self, images: Tensor) -> Tensor:
        with autocast(images.device):
            scores: Tensor = self.layers(images.nan_to_num())
        return scores.float()

    def compute_adversarial_loss(self, fake: Tensor) -> Tensor:
        """Return the generator's loss."""
        return torch.square(self(fake) - 1).mean()

    def compute_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """Return the discriminator's loss."""
        real, fake = unify_nodata(real, self.replay_buffer(fake))
        return (self.compute_adversarial_loss(real) + torch.square(self(fake)).mean()) / 2


class WassersteinCritic(PatchDiscriminator):
    """A patch critic with a gradient penalty of weight `penalty` (Gulrajani et al., 2017)."""

    def __init__(self, shape: torch.Size, config: TranslatorConfig, penalty: float) -> None:
        super().__init__(shape, config)
        self.penalty = penalty
        del self.replay_buffer

    def compute_adversarial_loss(self, fake: Tensor) -> Tensor:
        return -torch.mean(self(fake))

    def compute_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        real, fake = (images.nan_to_num() for images in unify_nodata(real, fake))
        mixed = real.lerp(fake, torch.rand_like(real[:, :1, :1, :1])).requires_grad_()
        [gradients] = torch.autograd.grad(self(mixed).sum(), mixed, create_graph=True)
        penalty = torch.mean((gradients.flatten(1).norm(dim=1) - 1).square())
        return (
            self.compute_adversarial_loss(real)
            - self.compute_adversarial_loss(fake)
            + self.penalty * penalty
        )


def unify_nodata(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Set both to NaN where either is NaN, so that no-data does not reveal which is real."""
    return real + 0 * fake, fake + 0 * real


class ImageReplayBuffer(nn.Module):
    """Replaces each fake image with an earlier one, with probability 0.5 once the buffer is full.

    This prevents the discriminator from forgetting the earlier outputs of the generator.
    """

    SIZE = 50
    images: Tensor
    occupied: Tensor

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(self.SIZE, *shape))
        self.register_buffer("occupied", torch.zeros(self.SIZE, dtype=torch.bool))

    def forward(self, fakes: Tensor) -> Tensor:
        fakes, local_rows = ranks.gather(fakes)
        slots = torch.randperm(self.SIZE, device=fakes.device)[: len(fakes)]
        uniform = torch.rand(len(slots), device=fakes.device)
        ranks.broadcast_from_rank_zero([slots, uniform])
        new, old, occupied = fakes[: len(slots)], self.images[slots], self.occupied[slots]
        swap = occupied & (uniform < 0.5)
        self.images[slots] = torch.where((swap | ~occupied).view(-1, 1, 1, 1), new, old)
        self.occupied.index_fill_(0, slots, True)
        replayed = torch.where(swap.view(-1, 1, 1, 1), old, new)
        return torch.cat([replayed, fakes[len(slots) :]])[local_rows]
