"""A figure with a row for each sample: its image, its truth, and each run's prediction."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.visualization.drawing import (
    Array,
    convert_to_rgb,
    draw_scene_cells,
    get_class_colors,
)
from geoshift.benchmark.visualization.figures import MAX_LABELS, STYLE, render_figure
from geoshift.benchmark.visualization.page import Picture
from geoshift.benchmark.visualization.prediction_sheet import (
    load_class_predictions,
    load_scene_prediction,
)
from geoshift.tasks.config.task import Task

SCENE_COUNT, CHIP_COUNT = 4, 6  # the rows of a figure
CELL_INCHES = 1.6
PRIVATE_CLASS_COLORS = (90, 90, 90), (0, 0, 0)
CORRECT_COLOR, WRONG_COLOR, MAP_BACKGROUND = "black", "firebrick", 255


class _Text(NamedTuple):
    content: str
    color: str = CORRECT_COLOR


def plot_comparison(task: Task, store: DomainStore, files: Mapping[str, Path]) -> Picture | None:
    """Draw the samples that the first of `files` scores first. Rows of a table have no picture.

    Args:
        store: The target domain.
        files: The saved predictions of each run, by column title.
    """
    if task.patch and store.samples.corners is None:
        return None
    colors = np.vstack([get_class_colors(task).reshape(-1, 3), PRIVATE_CLASS_COLORS])
    draw_rows = _draw_scenes if task.dense else _draw_maps if task.patch else _draw_chips
    rows = draw_rows(task, store, list(files.values()), colors)
    titles = [*(date or "image" for date in task.dates), "truth", *files]
    row_inches = CELL_INCHES * (1.5 if task.patch else 1 if task.dense else 0.6)
    with rc_context(STYLE):
        size = max(CELL_INCHES, row_inches) * len(titles), row_inches * len(rows) + 1
        figure = Figure(size, layout="constrained")
        grid = figure.subplots(len(rows), len(titles), squeeze=False)
        for axes, cell in zip(grid.flat, (cell for row in rows for cell in row), strict=True):
            if isinstance(cell, _Text):
                axes.text(
                    0.5, 0.5, fill(cell.content, 20), color=cell.color, ha="center", va="center"
                )
            else:
                axes.imshow(cell, interpolation="none")
            axes.set_axis_off()
        for axes, title in zip(grid[0], titles, strict=True):
            axes.set_title(fill(title, 24))
        if (task.dense or task.patch) and 0 < len(task.scored_classes) <= MAX_LABELS:
            handles = [Patch(color=color / 255) for color in colors[: len(task.scored_classes)]]
            names = [f" {name}" for name in task.scored_classes]  # a leading _ would hide a name
            figure.legend(handles, names, loc="outside lower center", ncols=5, frameon=False)
    return render_figure("Images, their truth and each method's prediction", figure)


def _index_names(names: Array) -> dict[str, int]:
    return {str(name): index for index, name in enumerate(names)}


def _draw_scenes(
    task: Task, store: DomainStore, files: list[Path], colors: Array
) -> list[list[Any]]:
    rows, store_rows = [], _index_names(store.samples.names)
    with np.load(files[0]) as saved:
        names = saved["names"][:SCENE_COUNT].tolist()
    for name in names:
        annotations = {"truth": store.labels[store_rows[name]]}
        annotations |= {str(file): load_scene_prediction(task, file, name) for file in files}
        cells = draw_scene_cells(task, store.scenes[store_rows[name]], name, annotations, colors)
        rows.append([np.asarray(image) for image, _ in cells])
    return rows


def _load_classes(task: Task, files: list[Path]) -> tuple[list[str], Array, list[Array]]:
    """Return the names and true classes in the first file, and every file's predictions of them."""
    names, truth, _, _ = load_class_predictions(files[0], len(task.classes))
    predictions = []
    for file in files:
        file_names, _, predicted, _ = load_class_predictions(file, len(task.classes))
        indices = _index_names(file_names)
        predictions.append(predicted[[indices[name] for name in names.tolist()]])
    return names.tolist(), truth, predictions


def _draw_chips(
    task: Task, store: DomainStore, files: list[Path], colors: Array
) -> list[list[Any]]:
    names, truth, predictions = _load_classes(task, files)
    store_rows, classes = _index_names(store.samples.names), task.scored_classes
    images = store.read(np.array([store_rows[name] for name in names[:CHIP_COUNT]]))
    return [
        [
            convert_to_rgb(image, task.band_names),
            _Text(classes[truth[index]]),
            *(
                _Text(classes[p[index]], CORRECT_COLOR if p[index] == truth[index] else WRONG_COLOR)
                for p in predictions
            ),
        ]
        for index, image in enumerate(images)
    ]


def _draw_maps(task: Task, store: DomainStore, files: list[Path], colors: Array) -> list[list[Any]]:
    """Draw one row of maps. The image shows every sample, and the others the scored pixels."""
    assert task.patch
    assert store.samples.corners is not None
    names, truth, predictions = _load_classes(task, files)
    corners, store_rows = store.samples.corners, _index_names(store.samples.names)
    corners = corners - corners.min(0)

    def paint_pixels(coordinates: Array, pixel_colors: Array) -> Array:
        image = np.full((*corners.max(0) + 1, 3), MAP_BACKGROUND, np.uint8)
        image[coordinates[:, 0], coordinates[:, 1]] = pixel_colors
        return image

    center, chunks = (
        task.patch // 2,
        np.array_split(np.arange(len(corners)), len(corners) // 4096 + 1),
    )
    spectra = np.concatenate([store.read(chunk)[:, center, center] for chunk in chunks])
    bands = task.band_names if len(task.band_names) == spectra.shape[1] else [""] * spectra.shape[1]
    scored = corners[[store_rows[name] for name in names]]
    maps = [paint_pixels(scored, colors[classes]) for classes in (truth, *predictions)]
    return [[paint_pixels(corners, convert_to_rgb(spectra, bands)), *maps]]
