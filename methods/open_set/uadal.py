"""UADAL: unknown-aware domain adversarial learning."""

from math import log

import numpy as np
import torch
from scipy.stats import beta
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.discriminators import DomainDiscriminator, forward_frozen
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.open_set import OpenSetMethod, compute_unknown_loss
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.kinds.outputs import Output, Prediction


def compute_unknown_posterior(entropies: Floats) -> Floats:
    """Fit two Beta components to `entropies` in [0, 1] by moments.

    Returns:
        The posterior probability of the component with the higher mean, for each sample.
    """
    values = entropies.clip(1e-4, 1 - 1e-4)[:, None]
    alphas, betas, priors = np.array([1.0, 2]), np.array([2.0, 1]), np.full(2, 0.5)
    for _ in range(11):
        responsibilities = normalize(
            (priors * beta.pdf(values, alphas, betas)).clip(min=1e-12), "l1"
        )
        weights, priors = normalize(responsibilities, "l1", axis=0), responsibilities.mean(0)
        mean = (weights * values).sum(0)
        concentration = (
            mean * (1 - mean) / (weights * (values - mean) ** 2).sum(0).clip(min=1e-8) - 1
        )
        alphas, betas = (
            mean * concentration.clip(min=1e-3),
            (1 - mean) * concentration.clip(min=1e-3),
        )
    return np.asarray(responsibilities[:, mean.argmax()])


class UADAL(RoundBasedMethod, OpenSetMethod, WarmStartMethod):
    """A three-way discriminator aligns the known target with the source, and repels the unknown."""

    card = Card(
        name="uadal",
        paper="Jang et al., 2022, NeurIPS, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open"},
        departures="The strong view adds noise to the z-scores, which suits vectors too, in place "
        "of RandAugment. There are four rounds, not ten, to suit short budgets. Labels are not "
        "smoothed, source batches are not balanced by class, no gradient is clipped, and the "
        "discriminator is updated with the network.",
    )
    unknown_posterior: Tensor

    class Options(Method.Options):
        warm_up: float = option(0.25, search=(0.1, 0.5), lt=1)
        rounds: int = option(4, search=(1, 10), ge=1)
        weight: float = option(0.5, search=(0.05, 1))
        unknown: float = option(0.2, search=(0.05, 1))
        pseudo: float = option(0.5, search=(0, 1))
        threshold: float = option(0.85, search=(0.6, 0.95), le=1)
        noise: float = option(0.3, search=(0, 1))

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.closed_set_head = nn.Linear(network.feature_dim, network.output_count)
        self.discriminator = DomainDiscriminator(network.feature_dim, outputs=3)
        self.register_buffer("unknown_posterior", torch.zeros(len(self.target)))

    def refresh(self, round_: int) -> None:
        head = self.closed_set_head if round_ else self.network.head
        entropies = torch.cat(
            [
                entropy(head(self.network(images).features))
                for images in self.target.iterate_chunks()
            ]
        )
        normalized_entropies = entropies.cpu().double().numpy() / log(self.kind.class_count)
        self.unknown_posterior.copy_(
            torch.from_numpy(compute_unknown_posterior(normalized_entropies))
        )
        self.closed_set_head.reset_parameters()

    def losses(self, batch: Batch) -> Losses:
        options, ramp = self.options, compute_sigmoid_ramp(self.stage_progress)
        images = batch.source.images, batch.target.images
        outputs = self.forward_joint(
            *images, apply_strong_augmentation(self.network, images[1], noise=options.noise)
        )
        source, target, strong = (output.with_head(self.compute_logits) for output in outputs)
        unknown_posterior = self.unknown_posterior[batch.target.index]
        features = torch.cat([source.features, target.features])
        source_loss, known_loss, unknown_loss = self._compute_domain_losses(
            self.discriminator(features.detach()), source, target, unknown_posterior
        )
        adversarial_losses = self._compute_domain_losses(
            forward_frozen(self.discriminator, features), source, target, unknown_posterior
        )
        pseudo_labels = select_confident(Prediction(target.logits.softmax(1)), options.threshold)
        return {
            "task": self.kind.loss(source, batch.labels),
            "judge": self.kind.loss(source.with_head(self.closed_set_head), batch.labels),
            "critic": (source_loss + known_loss + unknown_loss) / 2,
            "domain": options.weight
            * ramp
            * (adversarial_losses[2] - adversarial_losses[0] - adversarial_losses[1]),
            "unknown": options.unknown
            * ramp
            * compute_unknown_loss(strong.units, unknown_posterior),
            "pseudo": options.pseudo * self.kind.loss(strong, pseudo_labels.classes),
        }

    def _compute_domain_losses(
        self, logits: Tensor, source: Output, target: Output, unknown_posterior: Tensor
    ) -> list[Tensor]:
        """Return the cross-entropies of the source, the known target and the unknown target."""
        source_losses, target_losses = (-logits.log_softmax(1)).split(
            [len(source.valid), len(unknown_posterior)]
        )
        weighted_losses = (
            (1 - unknown_posterior) * target_losses[:, 1],
            unknown_posterior * target_losses[:, 2],
        )
        return [source.units.mean(source_losses[:, 0]), *map(target.units.mean, weighted_losses)]
