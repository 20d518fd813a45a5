"""Collective operations across the ranks of one run. With one process, they are the identity.

While a batch is split (see `set_batch_split`), each rank holds a subset of its rows. A loss that is
a mean over rows needs no collective. A loss that combines rows, such as a covariance, must compute
its sums with `total`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor


@dataclass
class _ProcessGroup:
    rank: int = 0
    world_size: int = 1
    batch_is_split: bool = False


# Separate from torch.distributed's rank: the calling program may have created a process group too.
process_group = _ProcessGroup()


@contextmanager
def set_batch_split(active: bool) -> Iterator[None]:
    """Declare, for the duration of the context, whether batches are split across ranks."""
    previous, process_group.batch_is_split = process_group.batch_is_split, active
    try:
        yield
    finally:
        process_group.batch_is_split = previous


@contextmanager
def use_process_group(rank: int, world_size: int) -> Iterator[None]:
    """Act as `rank` of torch.distributed's default group, for the duration of the context."""
    previous = process_group.rank, process_group.world_size
    process_group.rank, process_group.world_size = rank, world_size
    try:
        yield
    finally:
        process_group.rank, process_group.world_size = previous


def total(values: Tensor) -> Tensor:
    """Sum `values` over the ranks that the batch is split across. The sum is differentiable."""
    summed: Tensor = _AllReduceSum.apply(values) if process_group.batch_is_split else values
    return summed


def gather(rows: Tensor) -> tuple[Tensor, slice]:
    """Concatenate `rows` from all ranks along dimension 0. The result is differentiable.

    Returns:
        The rows of all ranks, and the slice of them that came from this rank.
    """
    if not process_group.batch_is_split:
        return rows, slice(0, len(rows))
    one_hot_rank = torch.eye(process_group.world_size, device=rows.device)[process_group.rank]
    row_counts = total(len(rows) * one_hot_rank).int().tolist()
    rows_before = sum(row_counts[: process_group.rank])
    rows_after = sum(row_counts[process_group.rank + 1 :])
    padded = F.pad(rows, [0, 0] * (rows.ndim - 1) + [rows_before, rows_after])
    return total(padded), slice(rows_before, rows_before + len(rows))


def get_batch_shard() -> tuple[int, int]:
    """Return the number of ranks that the batch is split across, and this rank's index."""
    return (
        (process_group.world_size, process_group.rank) if process_group.batch_is_split else (1, 0)
    )


def count_local_rows(row_count: int) -> int:
    """Return how many of the batch's first `row_count` rows this rank holds (at least one)."""
    return (
        max(len(range(process_group.rank, row_count, process_group.world_size)), 1)
        if process_group.batch_is_split
        else row_count
    )


def broadcast_from_rank_zero(tensors: Iterable[Tensor]) -> None:
    """Overwrite each of `tensors` in place with its value on rank 0."""
    for tensor in tensors if process_group.world_size > 1 else ():
        copy = tensor.detach().contiguous()
        dist.broadcast(copy, 0)
        tensor.detach().copy_(copy)


def broadcast_object[Value](value: Value) -> Value:
    """Return rank 0's `value` on every rank. It must be picklable."""
    objects = [value]
    if process_group.world_size > 1:
        dist.broadcast_object_list(objects, 0)
    return objects[0]


class _AllReduceSum(torch.autograd.Function):
    """An all-reduce sum whose backward pass all-reduces the gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        summed = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(summed)
        return summed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _AllReduceSum.forward(ctx, gradient)
