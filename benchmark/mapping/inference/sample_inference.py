"""Classify individual samples: the pixels of a scene, the patches of a cube, or images."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geoshift.benchmark.mapping.inference.threads import map_in_threads
from geoshift.benchmark.mapping.io.cog_writer import create_class_map
from geoshift.benchmark.mapping.io.csv_files import write_csv
from geoshift.benchmark.mapping.io.grids import RasterGrid, Window
from geoshift.benchmark.mapping.io.output_transaction import OutputTransaction
from geoshift.benchmark.mapping.io.scene import Scene, WindowData
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.models.exported_model import ExportedModel
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.tasks.core.arrays import IGNORE

CPU_CHUNK_PIXELS = 8192  # small enough for the student's activations to fit in the CPU cache
MAX_CHUNK_VALUES = 2**21  # values in one chunk of images or patches

Array = NDArray[Any]


def get_chunk_size(device: torch.device) -> int:
    return CPU_CHUNK_PIXELS * (1 if device.type == "cpu" else 128)


@torch.no_grad()
def classify_chunks(
    model: ExportedModel, chunks: Iterator[Array], device: torch.device
) -> list[Array]:
    """Return the class indices, confidence and novelty mask for channels-last `chunks`."""
    tensors = (torch.from_numpy(chunk).to(device).float().movedim(-1, 1) for chunk in chunks)
    columns = zip(*map(model.classify, tensors), strict=True)
    return [torch.cat(column).cpu().numpy() for column in columns]


def _scatter_to_grid(valid: Array, columns: list[Array]) -> list[Array]:
    """Scatter per-sample `columns` to the `valid` pixels of 2D arrays."""
    if valid.all():
        return [column.reshape(valid.shape) for column in columns]
    grids = [np.full(valid.shape, fill) for fill in (IGNORE, np.float32(0), False)]
    for grid, column in zip(grids, columns, strict=False):
        grid[valid] = column
    return grids


def map_scene(
    model: ExportedModel,
    scene: Scene,
    output_path: Path,
    outputs: OutputTransaction,
    device: torch.device,
    reporter: ConsoleReporter,
) -> MapSummary:
    """Classify each valid pixel of `scene`, and write the map to `output_path`."""
    summary, chunk_pixels = MapSummary(len(model.spec.legend)), get_chunk_size(device)

    def classify_window(data: WindowData) -> tuple[Window, Array, Array, Array]:
        window, pixels, valid, edge = data
        flat = pixels.reshape(len(pixels), -1)
        flat = flat if valid.all() else flat.compress(valid.ravel(), axis=1)
        chunks = (
            flat[:, start : start + chunk_pixels].T
            for start in range(0, flat.shape[1], chunk_pixels)
        )
        labels, confidence, novel_mask = _scatter_to_grid(
            valid, classify_chunks(model, chunks, device)
        )
        labels[edge & novel_mask] = IGNORE  # probably mixed with adjacent fill
        return window, labels, confidence, novel_mask

    with create_class_map(
        output_path, scene.grid, model.spec.legend, outputs, summary
    ) as write_window:
        windows = map(scene.read, reporter.track_progress(scene.get_windows(), "Mapping"))
        with closing(map_in_threads(classify_window, windows, device)) as results:
            for result in results:
                write_window(*result)
    return summary


def map_patches(
    model: ExportedModel,
    patches: Array,
    valid: Array,
    grid: RasterGrid,
    output_path: Path,
    outputs: OutputTransaction,
    device: torch.device,
    reporter: ConsoleReporter,
) -> MapSummary:
    """Classify the `valid` patches of a cube, and write the map to `output_path`.

    Args:
        patches: Array of shape [rows, columns, size, size, bands].
    """
    coordinates, summary = np.argwhere(valid), MapSummary(len(model.spec.legend))
    batches = np.array_split(
        coordinates, len(coordinates) * patches[0, 0].size // MAX_CHUNK_VALUES + 1
    )
    chunks = (patches[tuple(batch.T)] for batch in reporter.track_progress(batches, "Mapping"))
    with create_class_map(output_path, grid, model.spec.legend, outputs, summary) as write_window:
        full_window = slice(0, valid.shape[0]), slice(0, valid.shape[1])
        write_window(full_window, *_scatter_to_grid(valid, classify_chunks(model, chunks, device)))
    return summary


def write_class_table(
    model: ExportedModel,
    names: Array,
    read_samples: Any,
    name_column: str,
    file: Path,
    device: torch.device,
    reporter: ConsoleReporter,
) -> MapSummary:
    """Write a CSV `file` with the class and confidence of each sample, sorted by name.

    Args:
        read_samples: Returns the samples at an array of indices into `names`.
    """
    order, summary = np.argsort(names), MapSummary(len(model.spec.legend))
    batches = np.array_split(
        order, min(len(order) * read_samples(order[:1]).size // MAX_CHUNK_VALUES + 1, len(order))
    )
    labels, confidence, novel_mask = classify_chunks(
        model, map(read_samples, reporter.track_progress(batches, "Classifying")), device
    )
    summary.add(labels, confidence, novel_mask)
    classes = (model.spec.legend[label].name for label in labels)
    rounded_confidence = (round(value, 3) for value in confidence.tolist())
    write_csv(
        file,
        [name_column, "class", "confidence"],
        zip(names[order].tolist(), classes, rounded_confidence, strict=True),
    )
    return summary
