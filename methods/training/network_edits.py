"""Undo the changes that a method's `build` makes to the structure of its network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

_REGISTRIES = "_modules", "_parameters", "_forward_hooks", "_forward_pre_hooks"


class NetworkEdits:
    """A log of replaced or added layers, parameters and hooks, and of frozen parameters.

    Outside a sweep, `build` runs again on the same network at each `fit` and each load. Without
    an undo, a head that it wraps would be wrapped again every time.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[dict[Any, Any], Any, Any, Any]] = []  # registry, key, old, new
        self._toggled_parameters: list[tuple[nn.Parameter, bool]] = []

    @contextmanager
    def record_edits(self, network: nn.Module) -> Iterator[None]:
        """Log the edits of the block, and restore the training mode of each layer after it."""
        modes = [(module, module.training) for module in network.modules()]
        registries = [getattr(module, name) for module, _ in modes for name in _REGISTRIES]
        snapshots = [dict(registry) for registry in registries]
        flags = [(parameter, parameter.requires_grad) for parameter in network.parameters()]
        yield
        for registry, snapshot in zip(registries, snapshots, strict=True):
            self._entries += [
                (registry, key, snapshot.get(key), value)
                for key, value in registry.items()
                if value is not snapshot.get(key)
            ]
        self._toggled_parameters += [(p, flag) for p, flag in flags if p.requires_grad != flag]
        for module, is_training in modes:
            module.training = is_training

    def undo_edits(self) -> None:
        """Revert the logged edits, except where the user has replaced their result."""
        while self._entries:
            registry, key, old_value, new_value = self._entries.pop()
            if registry.get(key) is new_value and old_value is None:
                del registry[key]
            elif registry.get(key) is new_value:
                registry[key] = old_value
        while self._toggled_parameters:
            parameter, requires_grad = self._toggled_parameters.pop()
            parameter.requires_grad_(requires_grad)
