"""Implements Wasserstein distance guided representation learning (WDGRL)."""

import torch
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, Phase, option
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_units
from geoshift.tasks.config.track import OptimizerConfig
from geoshift.tasks.kinds.outputs import Output


class WDGRL(Method):
    """Minimize the features' Wasserstein distance, estimated by a gradient-penalized critic."""

    card = Card(
        name="wdgrl",
        paper="Shen et al., 2018, AAAI, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES},
        departures="The authors set the weight for each data set, from 0.00045 to 1. The weight "
        "and the critic's learning rate are those for Office-Caltech, with five critic steps as "
        "on their other data sets.",
    )

    class Options(Method.Options):
        weight: float = option(0.1, search=(0.001, 1))
        penalty: float = option(10.0, search=(1, 20))
        critic_steps: int = option(5, search=(1, 10), ge=1)
        critic_lr: float = option(0.001, search=(0.0001, 0.003), gt=0)

    options: Options

    def build(self, network: Network) -> None:
        self.critic = nn.Sequential(
            nn.Linear(network.feature_dim, 100), nn.ReLU(), nn.Linear(100, 1)
        )
        self._forward_cache: list[tuple[Output, SampledUnits, SampledUnits]] = []

    def apart(self) -> list[tuple[nn.Module, OptimizerConfig]]:
        return [
            (
                self.critic,
                OptimizerConfig(name="adamw", lr=self.options.critic_lr, schedule="constant"),
            )
        ]

    def phases(self) -> list[Phase]:
        critic_phase = Phase(self.compute_critic_losses, [self.critic])
        critic_phases = [critic_phase] * self.options.critic_steps
        return [*critic_phases, Phase(self.losses, [self.network])]

    def compute_critic_losses(self, batch: Batch) -> Losses:
        """Return the critic's objective on detached features, with its gradient penalty."""
        # The network changes only in the last phase, so all phases reuse one forward pass.
        if not self._forward_cache:
            source, target = self.forward_domains(batch)
            self._forward_cache.append(
                (source, sample_units(source.units), sample_units(target.units))
            )
        source_units, target_units = (
            units._replace(features=units.features.detach()) for units in self._forward_cache[0][1:]
        )
        return {
            "critic": -self.estimate_distance(source_units, target_units),
            "penalty": self.options.penalty
            * compute_gradient_penalty(self.critic, source_units, target_units),
        }

    def losses(self, batch: Batch) -> Losses:
        source, source_units, target_units = self._forward_cache.pop()
        return {
            "task": self.kind.loss(source, batch.labels),
            "wasserstein": self.options.weight * self.estimate_distance(source_units, target_units),
        }

    def estimate_distance(self, source: SampledUnits, target: SampledUnits) -> Tensor:
        """Return the critic's mean score on `source` minus its mean score on `target`."""
        source_score, target_score = (
            units.weights @ self.critic(units.features)[:, 0] for units in (source, target)
        )
        return torch.sub(source_score, target_score)


def compute_gradient_penalty(
    critic: nn.Module, source: SampledUnits, target: SampledUnits
) -> Tensor:
    """Return the mean squared deviation of the critic's gradient norm from 1.

    It is evaluated at the units of both domains, and at a random interpolation of each pair.
    """
    interpolated = source.features.lerp(target.features, torch.rand_like(source.features[:, :1]))
    points = torch.cat([source.features, target.features, interpolated]).requires_grad_()
    [gradients] = torch.autograd.grad(critic(points).sum(), points, create_graph=True)
    valid = torch.cat([source.valid, target.valid, source.valid * target.valid])
    return torch.dot(normalize_columns(valid), (gradients.norm(dim=1) - 1).square())
