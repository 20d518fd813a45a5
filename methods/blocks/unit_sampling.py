"""Subsampling of units for losses that are too expensive to compute on all of a dense output."""

from typing import NamedTuple

import torch
from torch import Tensor

from geoshift.methods import Batch
from geoshift.tasks import ranks
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.base import Kind
from geoshift.tasks.kinds.outputs import Output, Units

MAX_PAIRWISE_UNITS = 256  # per domain, for losses over pairs of units
MAX_DISCRIMINATOR_UNITS = 1024  # per domain, for wide discriminators


class SampledUnits(NamedTuple):
    """Units gathered from all ranks, with their true classes, or else their predicted classes."""

    features: Tensor
    logits: Tensor
    valid: Tensor
    classes: Tensor

    @property
    def weights(self) -> Tensor:
        """Uniform weights over the valid units, which sum to 1."""
        return normalize_columns(self.valid)

    @property
    def one_hot(self) -> Tensor:
        """The classes as [units, classes]. The row of an invalid unit is zero."""
        return encode_one_hot(self.classes, self.valid, self.logits.shape[1])


def normalize_columns(weights: Tensor) -> Tensor:
    """Scale each column of `weights` to sum to 1. A column of zeros is unchanged."""
    return weights / weights.sum(0).clamp(min=1e-12)


def encode_one_hot(classes: Tensor, valid: Tensor, class_count: int) -> Tensor:
    """Return a matrix [units, class_count]. The row of an invalid or ignored unit is zero."""
    return (classes[:, None] == torch.arange(class_count, device=classes.device)) * valid[:, None]


def subsample_units(units: Units, max_count: int = MAX_DISCRIMINATOR_UNITS) -> Units:
    """Return this rank's part of a random sample of at most `max_count` units."""
    indices = sample_unit_indices(units.valid, max_count)
    return Units(*(column[indices] for column in units))


def sample_unit_indices(valid: Tensor, max_count: int) -> Tensor | slice:
    """Return this rank's part of `max_count` indices, sampled with replacement.

    If the rank has no more units than that, return a slice of all of them.
    """
    local_count = ranks.count_local_rows(max_count)
    return (
        torch.randint(len(valid), [local_count], device=valid.device)
        if len(valid) > local_count
        else slice(None)
    )


def sample_units(units: Units, classes: Tensor | None = None) -> SampledUnits:
    """Gather up to `MAX_PAIRWISE_UNITS` from all ranks. `classes` defaults to the predictions."""
    indices = sample_unit_indices(units.valid, MAX_PAIRWISE_UNITS)
    features, logits, valid = (column[indices] for column in units)
    classes = logits.argmax(1) if classes is None else classes[indices]
    valid = valid * (classes != IGNORE)
    return SampledUnits(
        features=ranks.gather(features)[0],
        logits=ranks.gather(logits)[0],
        valid=ranks.gather(valid)[0],
        classes=ranks.gather(classes)[0],
    )


def sample_domains(
    kind: Kind, source: Output, target: Output, batch: Batch
) -> tuple[SampledUnits, SampledUnits]:
    """Sample source units with their true classes, and target units with their predicted ones."""
    return (
        sample_units(source.units, kind.get_unit_labels(source, batch.labels)),
        sample_units(target.units),
    )
