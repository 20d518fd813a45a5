"""Geometry of bounding boxes, stored as rows of left, top, right, bottom, class and flag."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Values of the flag. Difficult and crowd boxes are excluded from training, and detecting or missing
# one does not affect a score.
REGULAR, DIFFICULT, CROWD = 0, 1, 2


def compute_box_areas(boxes: NDArray[Any]) -> NDArray[Any]:
    """Return the area of each box. An inverted box has area 0."""
    return np.asarray((boxes[..., 2:4] - boxes[..., :2]).clip(min=0).prod(-1))


def compute_intersection_areas(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return the pairwise intersection areas, with shape [len(first), len(second)]."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:4], second[:, 2:4])
    return np.asarray((bottom_right - top_left).clip(min=0).prod(-1))
