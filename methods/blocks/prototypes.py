"""Class prototypes, which are the mean features of each class."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.tasks.kinds.outputs import Units
from geoshift.tasks.ranks import total


class Prototypes(NamedTuple):
    """Per-class feature sums and counts, which can be added across batches."""

    sums: Tensor  # [classes, D]
    counts: Tensor  # [classes]

    @classmethod
    def from_units(cls, units: Units, classes: Tensor) -> "Prototypes":
        """Sum the valid `units` of all ranks. `classes` is labels [N] or weights [N, classes]."""
        if classes.ndim == 1:
            weights = encode_one_hot(classes, units.valid, units.logits.shape[1])
        else:
            weights = classes * units.valid[:, None]
        return cls(total(weights.T @ units.features), total(weights.sum(0)))

    @classmethod
    def merge(cls, prototypes: Iterable["Prototypes"]) -> "Prototypes":
        sums, counts = (torch.stack(column).sum(0) for column in zip(*prototypes, strict=True))
        return cls(sums=sums, counts=counts)

    @property
    def means(self) -> Tensor:
        """The class means [classes, D], which are zero for an absent class."""
        return self.sums / self.counts.clamp(min=1e-12)[:, None]

    @property
    def present(self) -> Tensor:
        """True for each class that has at least one unit."""
        return self.counts > 0


def compute_prototype_distance(
    source_means: Tensor, target_means: Tensor, class_mask: Tensor
) -> Tensor:
    """Return the mean squared difference, over dimensions and the classes in `class_mask`."""
    distances = (source_means - target_means).square().mean(1)
    return (distances * class_mask).sum() / class_mask.sum().clamp(min=1)


def compute_cosine_similarity(features: Tensor, centroids: Tensor) -> Tensor:
    """Return the similarities [..., K] of `features` [..., D] to `centroids` [K, D]."""
    normalize = torch.nn.functional.normalize
    return normalize(features, dim=-1) @ normalize(centroids, dim=-1).T
