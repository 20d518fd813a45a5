"""Gaussian kernels and the maximum mean discrepancy (MMD)."""

import torch
from torch import Tensor

from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns


def compute_squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """Return the squared Euclidean distances [..., N, M] between the rows of `x` and `y`.

    `torch.cdist` takes a square root, whose gradient is infinite on the diagonal.
    """
    norms = x.square().sum(-1)[..., None] + y.square().sum(-1)[..., None, :]
    return (norms - 2 * x @ y.mT).clamp(min=0)


def compute_gaussian_kernels(squared_distances: Tensor, bandwidth: Tensor) -> Tensor:
    """Stack five kernels on a new first axis, for 1/4, 1/2, 1, 2 and 4 times `bandwidth`."""
    widest = (-squared_distances / (4 * bandwidth.detach().clamp(min=1e-8))).exp()
    kernels = [widest]
    while len(kernels) < 5:  # halving a bandwidth squares its kernel
        kernels.insert(0, kernels[0].square())
    return torch.stack(kernels)


def compute_domain_kernels(
    source: SampledUnits, target: SampledUnits, layer: str = "features"
) -> Tensor:
    """Return Gaussian kernels [5, N, N] over the source units followed by the target units.

    The bandwidth is the mean squared distance between distinct valid units.

    Args:
        layer: The field to compare, "features" or "logits".
    """
    values = torch.cat([getattr(source, layer), getattr(target, layer)])
    valid = torch.cat([source.valid, target.valid])
    distances = compute_squared_distances(values, values)
    pair_count = (valid.sum() * (valid.sum() - 1)).clamp(min=1)
    return compute_gaussian_kernels(distances, valid @ distances @ valid / pair_count)


def compute_mmd(kernel: Tensor, source_valid: Tensor, target_valid: Tensor) -> Tensor:
    """Return the unbiased estimate of MMD^2, or 0 if a domain has fewer than two valid units."""
    domain_masks = torch.block_diag(source_valid[:, None], target_valid[:, None])
    sums, counts = domain_masks.T @ kernel @ domain_masks, domain_masks.sum(0)
    within = (sums.diagonal() - kernel.diagonal() @ domain_masks) / (counts * (counts - 1)).clamp(
        min=1
    )
    between = sums[0, 1] / counts.prod().clamp(min=1)
    return torch.where(counts.amin() > 1, within.sum() - 2 * between, 0)


def compute_weighted_mmd(kernel: Tensor, source_weights: Tensor, target_weights: Tensor) -> Tensor:
    """Return the squared distance between the weighted kernel means, per column of the weights."""
    signed = torch.cat([normalize_columns(source_weights), -normalize_columns(target_weights)])
    return (signed * (kernel @ signed)).sum(0)
