"""Write predictions in the output format of each task kind."""

from pathlib import Path

import numpy as np
import torch

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.mapping.datasets.unlabelled import (
    build_unlabeled_store,
    find_images,
    get_valid_center_mask,
    open_patches,
)
from geoshift.benchmark.mapping.inference.sample_inference import map_patches, write_class_table
from geoshift.benchmark.mapping.inference.sliding_window import BOX_COLUMNS, SlidingWindowPredictor
from geoshift.benchmark.mapping.io.cog_writer import reserve_map_paths
from geoshift.benchmark.mapping.io.csv_files import write_csv
from geoshift.benchmark.mapping.io.grids import RasterGrid
from geoshift.benchmark.mapping.io.output_transaction import (
    TIFF_SUFFIXES,
    OutputTransaction,
    check_suffix,
)
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.models.exported_model import ExportedModel
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.tasks.config.domain import CubeDomain, Domain, TableDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import fold_case


class PredictionWriter:
    """Writes the predictions for a target domain as a table, class maps or restored images.

    Construct it before training: it stages the output paths, so a conflict fails early.
    """

    def __init__(
        self,
        task: Task,
        domain: Domain,
        root: Path | None,
        output_path: Path,
        outputs: OutputTransaction,
    ) -> None:
        self.task = task
        self.domain = domain
        self.root = root
        self.output_path = output_path
        self.outputs = outputs
        self.items = (
            [] if isinstance(domain, CubeDomain | TableDomain) else find_images(task, domain, root)
        )
        outputs.inputs |= {file.resolve() for item in self.items for file in item.files}
        outputs.inputs.add(domain.find_existing_path(domain.path, root).resolve())
        self.raster_paths: list[Path] = []
        if isinstance(domain, CubeDomain):
            reserve_map_paths(output_path, outputs)
        elif task.label_type in ("class", "boxes"):
            check_suffix(output_path, {".csv"}, "a table")
            outputs.stage(output_path)
        else:
            self.raster_paths = self._get_raster_paths()
            for file in self.raster_paths:
                if task.label_type == "image":
                    outputs.stage(file)
                else:
                    reserve_map_paths(file, outputs)

    def _get_raster_paths(self) -> list[Path]:
        if self.output_path.suffix.lower() in TIFF_SUFFIXES:
            if self.items[1:]:
                raise GeoshiftError(
                    f"The target has {len(self.items):,} images. Give a directory as --out."
                )
            return [self.output_path]
        names = [Path(item.name) for item in self.items]
        has_common_root = len({name.parts[0] for name in names}) == 1 and names[0].parts[1:]
        # Drop a top-level directory that all images have in common, such as `images/`.
        names = [Path(*name.parts[1:]) if has_common_root else name for name in names]
        if len({fold_case(str(name.with_suffix(""))) for name in names}) == len(names):
            names = [name.with_suffix("") for name in names]
        return [self.output_path / f"{name}.tif" for name in names]

    def write(
        self,
        model: ExportedModel,
        device: torch.device,
        reporter: ConsoleReporter,
        store: DomainStore | None = None,
    ) -> MapSummary:
        """Apply `model` to the domain, and write the outputs.

        Args:
            store: The target's images or feature vectors, if they were already read.
        """
        task, domain, outputs = self.task, self.domain, self.outputs
        if isinstance(domain, CubeDomain | TableDomain):
            layer, patches = open_patches(task, domain, self.root)
            valid = get_valid_center_mask(patches)
            if isinstance(domain, CubeDomain):
                grid = RasterGrid.from_raster(layer)
                return map_patches(
                    model, patches, valid, grid, self.output_path, outputs, device, reporter
                )
            rows, staged_path = np.flatnonzero(valid), outputs.stage(self.output_path)
            return write_class_table(
                model,
                rows,
                lambda indices: patches[rows[indices], 0],
                "row",
                staged_path,
                device,
                reporter,
            )
        if not task.dense:
            store = store or build_unlabeled_store(task, domain, model.spec.track.size, self.root)
            staged_path = outputs.stage(self.output_path)
            return write_class_table(
                model, store.samples.names, store.read, "file", staged_path, device, reporter
            )

        summary, has_multiple_items = MapSummary(len(task.classes)), bool(self.items[1:])
        items = reporter.track_progress(self.items, "Mapping") if has_multiple_items else self.items
        predictors = (
            SlidingWindowPredictor(
                model, item, domain, device, summary, None if has_multiple_items else reporter
            )
            for item in items
        )
        if task.label_type == "boxes":
            write_csv(
                outputs.stage(self.output_path),
                BOX_COLUMNS,
                (row for predictor in predictors for row in predictor.detect_boxes()),
            )
            return summary
        for predictor, file in zip(predictors, self.raster_paths, strict=True):
            if task.label_type == "image":
                predictor.write_restored_image(file, outputs)
            else:
                predictor.write_class_map(file, outputs)
        return summary
