"""DCTN: deep cocktail network for multi-source adaptation."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.discriminators import DiscriminatorList, forward_frozen
from geoshift.methods.blocks.multi_source import MultiHeadMethod
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.tasks.kinds.outputs import Prediction


class DCTN(MultiHeadMethod):
    """A discriminator and a head for each source, weighted by its similarity to the target."""

    card = Card(
        name="dctn",
        paper="Xu et al., 2018, CVPR, as in the authors' code",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source"},
        departures="The code alternates alignment with training on stored pseudo-labels. Here "
        "each step after the warm-up does both, on fresh labels, and a source's weight is a "
        "moving average of its discriminator's loss.",
    )
    confusion: Tensor

    class Options(Method.Options):
        warm_up: float = option(0.25, search=(0.1, 0.5), le=1)
        weight: float = option(1.0, search=(0.1, 3))
        pseudo: float = option(1.0, search=(0.1, 1))
        threshold: float = option(0.9, search=(0.6, 0.99), le=1)

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.discriminators = DiscriminatorList(
            [network.feature_dim] * self.source_count, network.feature_dim
        )
        self.register_buffer("confusion", torch.full([self.source_count], 0.5))

    def get_source_weights(self) -> Tensor:
        return self.confusion + 1e-6

    def guess(self, view: View) -> Guess:
        return select_confident(self.predict(view.images), self.options.threshold)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        target_units, losses_by_source, confusion_losses = target.units, [], []
        for discriminator, source_units in zip(
            self.discriminators.members, self.split_by_source(source.units, batch), strict=True
        ):
            domain_logits = discriminator.compute_logits(
                source_units, target_units, reversal_strength=0
            )
            losses_by_source.append(
                source_units.mean(domain_logits[0].square())
                + target_units.mean((domain_logits[1] - 1).square())
            )
            domain_terms = [
                units.mean((forward_frozen(discriminator, units.features) - 0.5).square())
                for units in (source_units, target_units)
            ]
            confusion_losses.append((domain_terms[0] + domain_terms[1]) / 2)
        discriminator_losses, adapting = (
            torch.stack(losses_by_source),
            self.progress >= self.options.warm_up,
        )
        is_hardest = (
            torch.arange(self.source_count, device=discriminator_losses.device)
            == discriminator_losses.argmax()
        )
        self.last_discriminator_losses = discriminator_losses.detach()
        pseudo_labels = select_confident(
            Prediction(self.predict_probabilities(target.features)), self.options.threshold
        )
        return {
            "task": self.compute_supervised_loss(source, batch),
            "critics": discriminator_losses.mean(),
            "domain": (1.0 if adapting else 0.0)
            * self.options.weight
            * torch.stack(confusion_losses)
            @ is_hardest.float(),
            "pseudo": (1.0 if adapting else 0.0)
            * self.options.pseudo
            * self.compute_head_pseudo_label_loss(target, pseudo_labels),
        }

    def after_step(self) -> None:
        # The horizon is one of the 8 rounds of the authors' code.
        self.confusion.lerp_(self.last_discriminator_losses, min(8 / self.context.budget, 1))
