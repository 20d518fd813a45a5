"""Default colors for classes that have no color in their legend."""

import colorsys
from collections.abc import Iterable

import numpy as np

from geoshift.tasks.core.arrays import Ints


def generate_distinct_colors(class_indices: Iterable[int]) -> Ints:
    """Return RGB colors from 0 to 255, with shape [classes, 3].

    The hue advances by the golden angle, so that consecutive classes are easy to distinguish.
    """
    # The hues nearly repeat after eight classes, so later cycles lower the value or the saturation.
    hsv_colors = [
        ((0.618 * index + 0.12) % 1, *[(0.9, 1), (0.9, 0.55), (0.35, 1)][index // 8 % 3])
        for index in class_indices
    ]
    return np.array(255 * np.array([colorsys.hsv_to_rgb(*hsv) for hsv in hsv_colors]), int)
