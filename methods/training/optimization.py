"""Optimizers and learning-rate schedules from a track."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from math import cos, pi
from typing import Any

import torch
from torch import nn

from geoshift.tasks.config.track import OptimizerConfig


class CombinedOptimizer(torch.optim.Optimizer):
    """Several optimizers as the single one that Lightning's automatic optimization accepts."""

    def __init__(self, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        super().__init__([group for member in optimizers for group in member.param_groups], {})
        self.members = optimizers
        for member in optimizers:
            self.state.update(member.state)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss, groups = closure() if closure else None, iter(self.param_groups)
        for member in self.members:
            # `load_state_dict` replaces the groups and the state.
            member.param_groups = list(islice(groups, len(member.param_groups)))
            member.state = self.state
            member.step()
        return loss


def build_method_optimizer(
    module: nn.Module,
    default_config: OptimizerConfig | None,
    separate_modules: Sequence[tuple[nn.Module, OptimizerConfig]],
    encoder: nn.Module | None,
    fused: bool,
) -> torch.optim.Optimizer:
    """Return the optimizer of the trainable parameters of `module`.

    Args:
        default_config: Applies to all parameters outside `separate_modules`.
        separate_modules: Submodules that have a separate optimizer, with its configuration.
        encoder: The submodule whose learning rate is scaled by `encoder_lr_factor`.
        fused: Whether to use fused kernels, with which a gradient scaler cannot clip.
    """
    groups = [
        ([p for p in submodule.parameters() if p.requires_grad], config)
        for submodule, config in separate_modules
    ]
    separate = {parameter for parameters, _ in groups for parameter in parameters}
    if remaining := [p for p in module.parameters() if p.requires_grad and p not in separate]:
        assert default_config
        groups.insert(0, (remaining, default_config))
    encoder_parameters = [] if encoder is None else list(encoder.parameters())
    optimizers = [
        build_optimizer(config, parameters, encoder_parameters, fused)
        for parameters, config in groups
        if parameters
    ]
    return optimizers[0] if len(optimizers) == 1 else CombinedOptimizer(optimizers)


def build_optimizer(
    config: OptimizerConfig,
    parameters: Iterable[nn.Parameter],
    encoder_parameters: Iterable[nn.Parameter] = (),
    fused: bool = True,
) -> torch.optim.Optimizer:
    """Return an AdamW or SGD optimizer of `parameters`.

    The learning rate of those in `encoder_parameters` is scaled by `config.encoder_lr_factor`.
    """
    encoder_set = set(encoder_parameters)
    parameters_by_lr: dict[float, list[nn.Parameter]] = {}
    for parameter in parameters:
        lr = config.lr * (config.encoder_lr_factor if parameter in encoder_set else 1)
        parameters_by_lr.setdefault(lr, []).append(parameter)
    schedule = {"schedule": config.schedule, "warm_up": config.warm_up}
    groups = [
        {"params": group, "lr": lr, "peak": lr, **schedule}
        for lr, group in parameters_by_lr.items()
    ]
    momentum, decay = config.momentum, config.weight_decay
    if config.name == "adamw":
        return torch.optim.AdamW(groups, betas=(momentum, 0.999), weight_decay=decay, fused=fused)
    sgd = torch.optim.SGD(
        groups, momentum=momentum, nesterov=momentum > 0, weight_decay=decay, fused=fused
    )
    # Fused SGD fails if parameters get their first gradient at different steps, as phases allow.
    for parameter in chain(*parameters_by_lr.values()):
        sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


def set_learning_rate(optimizer: torch.optim.Optimizer, progress: float) -> None:
    """Set the scheduled learning rate at `progress`, the completed fraction of the budget.

    The schedule is stateless, so it continues across stages. An optimizer that `build_optimizer`
    did not create has none.
    """
    factors = {
        "constant": 1.0,
        "cosine": (1 + cos(pi * progress)) / 2,
        "linear": min(2 * (1 - progress), 1.0),
    }
    for group in optimizer.param_groups:
        if "peak" in group:
            factor = factors[group["schedule"]]
            if progress < group["warm_up"]:
                factor *= 0.01 + 0.99 * progress / group["warm_up"]
            group["lr"] = group["peak"] * factor
