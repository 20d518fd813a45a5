"""MixStyle: domain generalization by mixing feature statistics."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.generators import compute_style
from geoshift.tasks.core.errors import GeoshiftError


def mix_styles(maps: Tensor, probability: float, alpha: float) -> Tensor:
    """Interpolate each sample's channel statistics with those of a random other sample.

    Args:
        maps: [N, C, H, W], or [N, tokens, C].
        probability: That the batch is mixed at all.
        alpha: The concentration of the Beta distribution of the mixing weights.
    """
    if maps.ndim == 3:  # a transformer's tokens
        return mix_styles(maps.mT[..., None], probability, alpha)[..., 0].mT
    style = compute_style(maps).detach()
    concentration = style.new_full((len(maps), 1, 1, 1), alpha)
    mixing_weights = torch.distributions.Beta(
        concentration, concentration, validate_args=False
    ).sample()
    mixed_style = style[:, torch.randperm(len(maps), device=maps.device)].lerp(
        style, mixing_weights
    )
    mixed = (maps - style[0]) / style[1] * mixed_style[1] + mixed_style[0]
    return torch.where(torch.rand((), device=maps.device) < probability, mixed.to(maps.dtype), maps)


class MixStyle(Method):
    """Mix the channel statistics of early feature maps between samples, to synthesize styles."""

    card = Card(
        name="mixstyle",
        paper="Zhou et al., 2021, ICLR, as in the authors' code",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS, Need.IMAGES, Need.SCENES},
        settings={"generalization"},
        departures="It acts after the backbone's first two stages, and partners are drawn at "
        "random within each process's part of the batch.",
    )
    traits = replace(Method.traits, uses_target=False)

    class Options(Method.Options):
        chance: float = option(0.5, search=(0.2, 1), le=1)
        alpha: float = option(0.1, search=(0.05, 0.5), gt=0)

    options: Options

    def get_mixed_layers(self) -> list[nn.Module]:
        encoder: Any = self.network.encoder
        if not hasattr(encoder, "model"):
            return [encoder.paths.spatial[0]]
        if not hasattr(encoder.model, "feature_info"):
            raise GeoshiftError("mixstyle needs a timm backbone, whose stages it can locate.")
        names = [stage["module"] for stage in encoder.model.feature_info if stage["reduction"] > 2]
        return [encoder.model.get_submodule(name) for name in names[:2]]

    def losses(self, batch: Batch) -> Losses:
        layout = getattr(getattr(self.network.encoder, "model", None), "output_fmt", None)
        channel_axis = -1 if layout == "NHWC" else 1

        def mix_output(_: nn.Module, __: Any, maps: Tensor) -> Tensor:
            mixed = mix_styles(
                maps.movedim(channel_axis, 1), self.options.chance, self.options.alpha
            )
            return mixed.movedim(1, channel_axis)

        with ExitStack() as hooks:
            for layer in self.get_mixed_layers():
                hooks.enter_context(layer.register_forward_hook(mix_output))
            return {"task": self.kind.loss(self.network(batch.source.images), batch.labels)}
