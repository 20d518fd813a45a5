"""Domain discriminators and their losses. A positive logit predicts the source domain."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.config.track import Track
from geoshift.tasks.kinds.outputs import Units
from geoshift.tasks.networks.precision import autocast

MAX_LOSS_UNITS = 4096


def reverse_gradient(features: Tensor, strength: float | Tensor) -> Tensor:
    """Return `features` unchanged, with their gradient multiplied by `-strength`."""
    return features.detach() - strength * (features - features.detach())


def forward_frozen(module: nn.Module, inputs: Tensor) -> Tensor:
    """Call `module` so that gradients reach `inputs` but not its parameters."""
    weights = {name: value.detach() for name, value in module.named_parameters()}
    outputs: Tensor = functional_call(module, weights, (inputs,))
    return outputs


def get_discriminator_width(feature_dim: int) -> int:
    return min(4 * feature_dim, 1024)


class DomainDiscriminator(nn.Module):
    """An MLP that classifies the domain of each unit independently.

    It has two hidden layers, of width 1024 for the usual `feature_dim` of 256.
    """

    def __init__(self, feature_dim: int, hidden_dim: int | None = None, outputs: int = 1) -> None:
        super().__init__()
        hidden_dim = hidden_dim or get_discriminator_width(feature_dim)
        self.layers = nn.Sequential(
            nn.Linear(feature_dim, hidden_dim),
            nn.ReLU(inplace=True),
            nn.Linear(hidden_dim, hidden_dim),
            nn.ReLU(inplace=True),
            nn.Linear(hidden_dim, outputs),
        )

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits.squeeze(-1)

    def compute_logits(
        self, source: Units, target: Units, reversal_strength: float | Tensor
    ) -> list[Tensor]:
        """Return the source logits and the target logits, behind a gradient reversal layer."""
        features = reverse_gradient(
            torch.cat([source.features, target.features]), reversal_strength
        )
        return list(self(features).split([len(source.features), len(target.features)]))

    def compute_loss(
        self, source: Units, target: Units, reversal_strength: float | Tensor
    ) -> Tensor:
        """Return the domain cross-entropy. This module minimizes it, the features maximize it.

        It is estimated from at most `MAX_LOSS_UNITS` random units of each domain.
        """
        source, target = (subsample_units(units, MAX_LOSS_UNITS) for units in (source, target))
        return compute_domain_loss(
            source, target, *self.compute_logits(source, target, reversal_strength)
        )

    def compute_adversarial_loss(self, target: Units) -> Tensor:
        """Return the loss with inverted domain labels, which trains only the features."""
        return target.mean(F.softplus(-forward_frozen(self, target.features)))


def compute_domain_error_rate(
    source: Units, target: Units, source_logits: Tensor, target_logits: Tensor
) -> Tensor:
    """Return the fraction of misclassified units, averaged over the two domains."""
    return (
        source.mean((source_logits <= 0).float()) + target.mean((target_logits > 0).float())
    ) / 2


def compute_domain_loss(
    source: Units, target: Units, source_logits: Tensor, target_logits: Tensor
) -> Tensor:
    """Return the binary cross-entropy of the valid units, averaged over the two domains."""
    return (source.mean(F.softplus(-source_logits)) + target.mean(F.softplus(target_logits))) / 2


class DiscriminatorList(nn.Module):
    """One discriminator for each of `feature_dims`, such as one per class or per network level."""

    def __init__(self, feature_dims: list[int], hidden_dim: int | None = None) -> None:
        super().__init__()
        # The plain list keeps the element type, and the `ModuleList` registers the parameters.
        self.members = [DomainDiscriminator(dim, hidden_dim) for dim in feature_dims]
        self.registered_members = nn.ModuleList(self.members)


def scale_by_class(units: Units, probabilities: Tensor) -> list[Units]:
    """For each class, scale the features by its column of `probabilities` (Pei et al., 2018)."""
    return [
        units._replace(features=units.features * column[:, None])
        for column in probabilities.detach().T
    ]


class OutputDiscriminator(nn.Module):
    """A fully convolutional discriminator of dense outputs (Tsai et al., 2018).

    Its width and depth scale with the track's width and tile size.
    """

    def __init__(self, channels: int, track: Track, least_squares: bool = False) -> None:
        super().__init__()
        self.least_squares = least_squares
        width = min(max(track.width // 4, 8), 64)
        depth = min(track.build_grid().size.bit_length() - 1, 5)
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([channels, *(width * 2**n for n in range(depth - 1)), 1]):
            layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2)]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, values: Tensor) -> Tensor:
        """Map [N, rows, columns, channels] to downsampled logits [N, 1, rows', columns']."""
        with autocast(values.device):
            logits: Tensor = self.layers(values.movedim(-1, 1))
        return logits.float()

    def compute_adversarial_loss(self, target: Tensor) -> Tensor:
        """Return the loss with inverted domain labels, which trains only the task network."""
        return self._compute_label_loss(forward_frozen(self, target), is_source=True)

    def compute_loss(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the domain loss, which trains only the discriminator."""
        source_loss = self._compute_label_loss(self(source.detach()), is_source=True)
        return (source_loss + self._compute_label_loss(self(target.detach()), is_source=False)) / 2

    def _compute_label_loss(self, logits: Tensor, is_source: bool) -> Tensor:
        if self.least_squares:
            return (logits - float(is_source)).square().mean()
        return F.softplus(-logits if is_source else logits).mean()
