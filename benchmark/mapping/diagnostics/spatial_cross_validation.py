"""Spatial block cross-validation on the source.

A random split would overestimate the accuracy, because neighboring pixels are correlated.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geoshift.benchmark.mapping.datasets.scene_sampler import PixelSamples
from geoshift.tasks.core.arrays import IGNORE, Floats, Ints

FOLD_COUNT, BLOCKS_PER_SIDE = 4, 8  # blocks along the longer side of the labeled area
BUFFER_FRACTION = 0.2  # buffer width as a fraction of the block size


def iterate_spatial_folds(
    coordinates: Ints,
) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """Yield the train and test masks of each fold, separated by a spatial buffer."""
    block_size = max(np.ptp(coordinates, axis=0).max() + 1, BLOCKS_PER_SIDE) / BLOCKS_PER_SIDE
    row, column = ((coordinates - coordinates.min(0)) // block_size).T
    for fold in range(FOLD_COUNT):
        if (test_mask := (2 * row + column) % FOLD_COUNT == fold).any():
            distances = KDTree(coordinates[test_mask]).query(
                coordinates, p=np.inf, distance_upper_bound=block_size
            )[0]
            yield distances > max(BUFFER_FRACTION * block_size, 1), test_mask


def predict_out_of_fold(
    labeled: PixelSamples, fit: Callable[[PixelSamples], Callable[[Floats], Ints]]
) -> Ints:
    """Predict each pixel with a classifier that was trained on the other folds.

    Args:
        fit: Trains on samples, and returns a function from vectors to class indices.

    Returns:
        A class index for each pixel, or IGNORE if its class is absent from the training folds.
    """
    predicted = np.full(len(labeled.labels), IGNORE)
    for train_mask, test_mask in iterate_spatial_folds(labeled.coordinates):
        train_classes = np.unique(labeled.labels[train_mask])
        test_mask = test_mask & np.isin(labeled.labels, train_classes)
        if len(train_classes) > 1 and test_mask.any():
            predicted[test_mask] = fit(labeled.select(train_mask))(labeled.values[test_mask])
    return predicted
