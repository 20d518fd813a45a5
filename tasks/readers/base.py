"""The reader protocol, and the sample table that every reader returns."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.core.arrays import Floats, Ints

AppendArray = Callable[[NDArray[Any]], None]  # appends to a stored array along its first axis


@dataclass(frozen=True)
class Samples:
    """The metadata of a domain, with one row per sample.

    Attributes:
        fingerprint: A hash of the files' content and labels, independent of their paths.
        names: A relative path, the text that a pattern captured, or "row,column".
        labels: The class index. For a scene it is 0, or IGNORE if the scene has nothing to score.
        groups: The group index. Splits and confidence intervals treat a group as one unit.
        splits: Indices into SPLITS.
        notes: Messages about data that was ignored, clipped or dropped as the task declares.
        corners: The top-left corner of each patch, if the pixels are a single scene.
        mixed: Whether each patch contains a pixel of a private class.
        extents: For each scene: the offset of its first pixel, its row stride, height and width.
        counts: For each scene: the number of pixels or boxes of each class.
        boxes: The boxes of all scenes, concatenated in order.
        box_ends: For each scene: the end index of its rows in `boxes`.
    """

    fingerprint: str
    names: NDArray[Any]
    labels: Ints
    groups: Ints
    splits: Ints
    notes: NDArray[Any]
    corners: Ints | None = None
    mixed: NDArray[np.bool_] | None = None
    extents: Ints | None = None
    counts: Ints | None = None
    boxes: Floats | None = None
    box_ends: Ints | None = None

    def hash_splits(self) -> str:
        """Hash each sample's split, group and class. File names can determine the first two."""
        columns = np.stack([self.splits, self.groups, self.labels]).astype("<i8")
        return hashlib.sha256(columns.tobytes()).hexdigest()


class Reader(Protocol):
    """Decodes one domain. `files` lists every file that the result depends on."""

    files: list[Path]

    def read(
        self, size: int | None, append_pixels: AppendArray, append_labels: AppendArray
    ) -> Samples:
        """Decode the domain, and return the metadata of its samples.

        Args:
            size: The height and width that classification images are resized to.
            append_pixels: Receives the pixels, with bands last and NaN for no-data.
            append_labels: Receives the per-pixel labels, if the kind has any.
        """
