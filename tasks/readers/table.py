"""The reader of spectra or feature vectors that have no spatial coordinates."""

import hashlib
from pathlib import Path

import numpy as np

from geoshift.tasks.config.domain import TableDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.readers.base import AppendArray, Samples
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.rasters import Raster, load_array
from geoshift.tasks.readers.splits import split_groups


class TableReader:
    """Reads an array [samples, bands] and a vector of class ids."""

    def __init__(
        self, task: Task, domain: TableDomain, legend: Legend, data_root: Path | None
    ) -> None:
        self.task, self.domain, self.legend = task, domain, legend
        self.files = [
            domain.find_existing_path(path, data_root) for path in (domain.path, domain.labels)
        ]

    def read(
        self, size: int | None, append_pixels: AppendArray, append_labels: AppendArray
    ) -> Samples:
        value_file, label_file = self.files
        values = load_array(value_file, self.domain.key, 2)
        class_ids = load_array(label_file, self.domain.labels_key, 1)
        if len(values) != len(class_ids):
            raise GeoshiftError(
                f"{value_file} has {len(values)} rows, and {label_file} {len(class_ids)} labels."
            )
        classes = self.legend.decode(class_ids, label_file, None).astype(int)
        raster = Raster.from_array(value_file, values[:, None])
        vectors = open_image([raster], self.task, self.domain).read_all()
        is_in_pool = (classes != IGNORE) | (self.task.pool == "scene")
        keep_mask = ~np.isnan(vectors[:, 0, 0]) & is_in_pool
        append_pixels(vectors[keep_mask, None])
        # Equal rows form a group, so that they are assigned to the same split.
        row_hashes = [hashlib.sha256(row.tobytes()).hexdigest() for row in vectors[keep_mask]]
        unique_hashes, groups = np.unique(row_hashes, return_inverse=True)
        return Samples(
            fingerprint=compute_digest(row_hashes, classes[keep_mask].tolist()),
            names=np.flatnonzero(keep_mask).astype(str),
            labels=classes[keep_mask],
            groups=groups,
            splits=split_groups(unique_hashes.tolist(), self.task.split)[groups],
            notes=self.legend.format_notes(),
        )
