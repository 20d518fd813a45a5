"""Access to samples outside the training batches, and passes over a subset of a pool."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from geoshift.methods import Method, Pool, View
from geoshift.methods.blocks.prototypes import Prototypes
from geoshift.methods.pool import to_device
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.kinds.geometry import sample_geometry
from geoshift.tasks.kinds.outputs import Output

# Means over a large pool use the start of its shuffled order, until both counts are reached.
MIN_SUBSET_UNITS, MIN_SUBSET_SAMPLES = 2**18, 256


def get_augmented_view(method: Method, pool: Pool, indices: Ints) -> View:
    """Return the samples at `indices` with the track's augmentation, as in a training batch."""
    rng = np.random.default_rng(torch.randint(2**62, [1]).numpy())
    return pool.get_view(indices, sample_geometry(method.context.track.augment, len(indices), rng))


def get_source_labels(method: Method, indices: Ints, view: View) -> Tensor:
    """Return the source labels at `indices` on the device, warped by the geometry of `view`."""
    labels = to_device(method.source.get_labels(indices), method.source.device)
    return method.kind.move(labels, view.geometry)


def iterate_subset_outputs(method: Method, pool: Pool) -> Iterator[tuple[Ints, View, Output]]:
    """Yield the indices, view and network output of each chunk in the first part of `pool`."""
    unit_count = 0
    for indices in pool.get_chunk_indices():
        if unit_count >= MIN_SUBSET_UNITS and indices[0] >= MIN_SUBSET_SAMPLES:
            return
        output = method.network((view := pool.get_view(indices)).images)
        unit_count += output.valid.numel()
        yield indices, view, output


def compute_source_prototypes(method: Method) -> Prototypes:
    """Return the prototypes of the source classes, over `iterate_subset_outputs`."""
    chunk_prototypes = []
    for indices, view, output in iterate_subset_outputs(method, method.source):
        classes = method.kind.get_unit_labels(output, get_source_labels(method, indices, view))
        chunk_prototypes.append(Prototypes.from_units(output.units, classes))
    return Prototypes.merge(chunk_prototypes)


def count_source_classes(method: Method) -> Tensor:
    """Return label counts [source samples, classes] on the CPU, for kinds with class labels."""
    class_count, counts = method.kind.class_count, []
    for indices in method.source.get_chunk_indices():
        # Adding 1 maps IGNORE to column 0, which is dropped.
        labels = method.source.get_labels(indices).reshape(len(indices), -1).long() + 1
        zeros = torch.zeros(len(indices), class_count + 1)
        counts.append(zeros.scatter_add_(1, labels, torch.ones(labels.shape))[:, 1:])
    return torch.cat(counts)
