"""Data parallelism that reproduces the update of a single process on the full batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from geoshift.tasks import ranks


@contextmanager
def split_batch(rank_fraction: float) -> Iterator[None]:
    """Reduce sums and BatchNorm statistics across ranks, if this rank's `rank_fraction` is < 1."""
    with (
        ranks.set_batch_split(rank_fraction < 1),
        _SyncBatchNormMode() if rank_fraction < 1 else nullcontext(),
    ):
        yield


def average_gradients(
    parameters: Sequence[nn.Parameter], losses: Sequence[Tensor], rank_fraction: float
) -> Tensor:
    """Set the gradients on all ranks to those of the full batch, and return its `losses`.

    DistributedDataParallel expects a gradient for every parameter in the graph, but modules
    outside the current phase get none. So the gradients are averaged after the backward pass, in
    a single all-reduce.
    """
    local_losses = torch.stack(list(losses)).detach()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    has_gradient = local_losses.new_tensor([p.grad is not None for p in parameters])
    tensors = [
        local_losses * get_loss_weight(rank_fraction),
        has_gradient,
        *(gradient.flatten() for gradient in gradients),
    ]
    with ranks.set_batch_split(True):
        means = (ranks.total(torch.cat(tensors)) / ranks.process_group.world_size).split(
            list(map(len, tensors))
        )
    for parameter, gradient, mean, used_on_any_rank in zip(
        parameters, gradients, means[2:], means[1].tolist(), strict=True
    ):
        parameter.grad = gradient.copy_(mean.view(gradient.shape)) if used_on_any_rank else None
    return torch.clone(means[0])


def get_loss_weight(rank_fraction: float) -> float:
    """Return this rank's weight in the mean over ranks. It is 1 if the batch divides evenly."""
    return rank_fraction * ranks.process_group.world_size if rank_fraction < 1 else 1.0


class _SyncBatchNormMode(TorchFunctionMode):
    """Makes `F.batch_norm` compute its training statistics over all ranks.

    `nn.SyncBatchNorm` does not support CPUs, and converting to it would drop timm's fused
    activations.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is F.batch_norm and kwargs["training"]:
            return _sync_batch_norm(*args, **kwargs)
        return function(*args, **(kwargs or {}))


def _sync_batch_norm(
    inputs: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    values = inputs.movedim(1, -1).float()
    local_moments = torch.var_mean(values, list(range(values.ndim - 1)), correction=0)
    # In float32, E[x^2] - E[x]^2 suffers from catastrophic cancellation.
    variance, mean = (moment.double() for moment in local_moments)
    raw_moments = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    count, value_sum, square_sum = ranks.total(raw_moments * values[..., 0].numel())
    mean, variance = value_sum / count, square_sum / count - (value_sum / count).square()
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().float(), momentum)
        running_var.lerp_((variance * count / (count - 1)).detach().float(), momentum)
    scale = (variance + eps).rsqrt().float() * (1 if weight is None else weight)
    outputs: Tensor = (values - mean.float()) * scale + (0 if bias is None else bias)
    return outputs.to(inputs.dtype).movedim(-1, 1)
