"""Masks for pasting regions of one image onto another."""

import torch
from torch import Tensor

from geoshift.tasks.core.arrays import IGNORE


def sample_class_mask(labels: Tensor, class_count: int) -> Tensor:
    """Return a mask of a random half of each image's classes, rounded up (Olsson et al., 2021)."""
    indices = labels.flatten(1).long() - IGNORE  # maps IGNORE to column 0
    present = indices.new_zeros(len(indices), class_count + 1).scatter_(1, indices, 1).bool()
    present[:, 0] = False
    order = torch.rand(present.shape, device=labels.device).masked_fill(~present, 2).argsort(1)
    selected = 2 * order.argsort(1) < present.sum(1, keepdim=True)
    return selected.gather(1, indices).view(labels.shape)
