"""Backbones and decoders that the user's code builds."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.imports import call_definition

PROBE_SIZE = 64  # the side of the image that measures a backbone's width, if `size` is unset


def build_user_module(path: str, **arguments: Any) -> nn.Module:
    """Call the function at the import `path`, and check that it returns a module."""
    module = call_definition(path, **arguments)
    if not isinstance(module, nn.Module):
        raise GeoshiftError(f"'{path}' must return an nn.Module, not a {type(module).__name__}.")
    return module


def build_user_backbone(path: str, band_count: int, size: int | None) -> Any:
    """Return the backbone at `path`, with the interface of a timm model without a classifier."""
    model: Any = build_user_module(path, in_channels=band_count)
    config = dict(getattr(model, "pretrained_cfg", {}))
    if hasattr(model, "forward_intermediates") and hasattr(model, "reset_classifier"):
        model.reset_classifier(0)
    else:
        model = _TimmInterface(model, torch.zeros(2, band_count, *[size or PROBE_SIZE] * 2))
    for key in "mean", "std":
        values = config.pop(key, ())
        if len(values) == band_count:
            config[key] = torch.tensor([float(value) for value in values])
    model.pretrained_cfg = config
    return model


class _TimmInterface(nn.Module):
    """Adapts a module that returns vectors, one feature map, or a list or dictionary of maps."""

    def __init__(self, module: nn.Module, example: Tensor) -> None:
        super().__init__()
        self.module = module
        modes = [(layer, layer.training) for layer in module.modules()]
        try:
            with torch.no_grad():
                final_map = self.eval().forward_intermediates(example)[0]
        except RuntimeError as error:
            raise GeoshiftError(
                f"The backbone fails on images of shape {list(example.shape[1:])} ({error}). "
                "Check `bands` and `size`."
            ) from error
        self.head_hidden_size = self.forward_head(final_map).shape[1]
        for layer, is_training in modes:
            layer.training = is_training

    def forward_intermediates(
        self,
        images: Tensor,
        indices: list[int] | None = None,
        stop_early: bool = False,
        intermediates_only: bool = False,
    ) -> Any:
        outputs = self.module(images)
        outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
        outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        if not all(isinstance(output, Tensor) and output.ndim in (2, 4) for output in outputs):
            shapes = [list(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in outputs]
            raise GeoshiftError(
                "A backbone must return vectors [N, D], or feature maps [N, C, H, W] from the "
                f"finest to the coarsest, not {shapes}."
            )
        maps = [output for output in outputs if output.ndim == 4]
        maps = maps if indices is None else [maps[index] for index in indices]
        return maps if intermediates_only else (outputs[-1], maps)

    def forward_head(self, final_map: Tensor, pre_logits: bool = True) -> Tensor:
        return final_map.mean((2, 3)) if final_map.ndim == 4 else final_map

    def prune_intermediate_layers(self, indices: list[int]) -> None:
        """Keep all layers, since the module's structure is unknown."""
