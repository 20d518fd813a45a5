"""Tent: fully test-time adaptation by entropy minimization."""

from dataclasses import replace

import torch
from torch import Tensor

from geoshift.methods import Card, Family, Method, Need, Stage, option
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.training.optimization import build_optimizer
from geoshift.tasks.config.track import OptimizerConfig
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.kinds.outputs import Prediction


class Tent(Method):
    """Minimize entropy at test time through BatchNorm's affine parameters and batch statistics."""

    card = Card(
        name="tent",
        paper="Wang et al., 2021, ICLR",
        family=Family.TEST_TIME,
        needs={Need.PROBABILITIES, Need.TEST_IMAGES},
        settings={"closed", "source-free", "test-time"},
        departures="It uses Nesterov momentum and the track's batch size. On a frozen track, the "
        "only BatchNorm layer is in the bottleneck.",
    )
    traits = replace(Method.traits, uses_target=False)

    class Options(Method.Options):
        lr: float = option(2.5e-4, search=(1e-5, 1e-2), gt=0)

    options: Options

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        return [Stage(SourceOnly), Stage(cls, options, share=0)]

    def fit_predictor(self) -> None:
        affine_parameters = [
            parameter
            for layer in self.get_batch_norms()
            for parameter in layer.train().parameters()
            if parameter.requires_grad  # the track may have frozen the backbone
        ]
        if not affine_parameters:
            raise GeoshiftError(
                "tent adapts BatchNorm, and this network has no trainable layer of it."
            )
        self.network.requires_grad_(False)
        for parameter in affine_parameters:
            parameter.requires_grad_()
        self.online_optimizer = build_optimizer(
            OptimizerConfig(name="sgd", lr=self.options.lr), affine_parameters
        )

    def predict(self, images: Tensor) -> Prediction:
        with torch.enable_grad():
            output = self.network(images)
            output.units.mean(entropy(output.units.logits)).backward()
        self.online_optimizer.step()
        self.online_optimizer.zero_grad()
        return self.kind.predict(output)
