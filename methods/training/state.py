"""Copy and restore the tensors of a module whose buffers are created during training."""

from collections.abc import Mapping
from typing import Any

from lightning import LightningModule
from torch import Tensor, nn


def copy_state(module: nn.Module) -> dict[str, Tensor]:
    """Return a copy of the `state_dict` of `module`, on the CPU."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in module.state_dict().items()}


def register_missing_buffers(module: LightningModule, state_dict: Mapping[str, Any]) -> None:
    """Register the buffers of `state_dict` that training had created or reshaped."""
    submodules = dict(module.named_modules(remove_duplicate=False))
    for key, tensor in state_dict.items():
        submodule_name, _, name = key.rpartition(".")
        if not isinstance(tensor, Tensor) or (submodule := submodules.get(submodule_name)) is None:
            continue
        current = getattr(submodule, name, None)
        if not isinstance(current, nn.Parameter) and getattr(current, "shape", 0) != tensor.shape:
            submodule.register_buffer(name, tensor.to(module.device, copy=True))


def restore_module(module: LightningModule, state_dict: Mapping[str, Tensor]) -> None:
    register_missing_buffers(module, state_dict)
    module.load_state_dict(state_dict)
