"""Implements adversarial discriminative domain adaptation (ADDA)."""

import numpy as np
import torch
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, Phase, option
from geoshift.methods.blocks.discriminators import DiscriminatorList
from geoshift.methods.blocks.staging import WarmStartMethod
from geoshift.methods.blocks.teachers import EvalModeTeacher
from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.config.track import OptimizerConfig
from geoshift.tasks.kinds.outputs import Output, Units


class ADDA(WarmStartMethod):
    """Train a copy of the source encoder adversarially to map the target to source features."""

    card = Card(
        name="adda",
        paper="Tzeng et al., 2017, CVPR, and the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES},
        departures="The discriminator's input is the features under a frozen head, where the "
        "authors' digit code uses the logits. The second stage keeps the track's optimizer, with "
        "the encoder at a fifth of its learning rate as in that code. The encoder receives only "
        "target samples, so BatchNorm adapts as in adabn.",
    )

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.3, 0.9), lt=1)
        rate: float = option(0.2, search=(0.001, 1), gt=0)

    options: Options

    def build(self, network: Network) -> None:
        self.source_model = EvalModeTeacher(network)
        levels = self.extract_levels(self.compute_example_output(), self.source.take(np.arange(1)))
        self.discriminators = DiscriminatorList([units.features.shape[1] for units in levels])

    def apart(self) -> list[tuple[nn.Module, OptimizerConfig]]:
        config = self.context.track.optimizer
        assert config
        return [(self.network, config.model_copy(update={"lr": self.options.rate * config.lr}))]

    def phases(self) -> list[Phase]:
        body_modules = self.network.get_body_modules()
        return [Phase(self.losses, [*body_modules, self.discriminators])]

    def extract_levels(self, output: Output, images: Tensor) -> list[Units]:
        """Return the input units of each discriminator."""
        return [subsample_units(output.units)]

    def losses(self, batch: Batch) -> Losses:
        source_images, target_images = batch.source.images, batch.target.images
        source_levels = self.extract_levels(self.source_model(source_images), source_images)
        target_levels = self.extract_levels(self.network(target_images), target_images)
        discriminator_losses, adversarial_losses = [], []
        for discriminator, source, target in zip(
            self.discriminators.members, source_levels, target_levels, strict=True
        ):
            detached_target = target._replace(features=target.features.detach())
            discriminator_losses.append(discriminator.compute_loss(source, detached_target, 0))
            adversarial_losses.append(discriminator.compute_adversarial_loss(target))
        return {
            "critic": torch.stack(discriminator_losses).sum(),
            "domain": torch.stack(adversarial_losses).mean() / 2,
        }
