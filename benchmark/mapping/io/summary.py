"""Statistics of one or more maps, accumulated for the report while they are written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.benchmark.mapping.io.legend import LegendEntry
from geoshift.tasks.core.arrays import IGNORE, Ints


class MapSummary:
    """Per-class prediction counts and confidence sums, with images for the report."""

    def __init__(self, class_count: int) -> None:
        self.counts, self.confidence_sums = np.zeros(class_count, int), np.zeros(class_count)
        self.novel_count = 0
        # Class, confidence and novelty thumbnails of the first map.
        self.thumbnails: list[NDArray[Any]] = []
        self.previews: dict[str, NDArray[Any]] = {}  # RGB images by title

    def add(self, labels: Ints, confidence: NDArray[Any], novel_mask: NDArray[Any]) -> None:
        bins, size = labels.ravel() - IGNORE, len(self.counts) - IGNORE
        self.counts += np.bincount(bins, minlength=size)[-IGNORE:]
        self.confidence_sums += np.bincount(bins, confidence.ravel(), size)[-IGNORE:]
        self.novel_count += int(np.count_nonzero(novel_mask & (labels != IGNORE)))

    def get_warnings(self, legend: Sequence[LegendEntry]) -> list[str]:
        """Return warnings about novel pixels and about empty or single-class results."""
        total, messages = int(self.counts.sum()), []
        if 2000 * self.novel_count > total:  # a smaller fraction would print as 0.0%
            messages.append(
                f"{self.novel_count / total:.1%} of the target is unlike all that was labelled in "
                "the source, and has a confidence under 50%. It may be cloud, or another class."
            )
        if legend and not total:
            messages.append("Nothing was found in the target.")
        if len(legend) > 1 and total > 9 and self.counts.max() == total:
            messages.append(f"The whole target is '{legend[int(self.counts.argmax())].name}'.")
        return messages
