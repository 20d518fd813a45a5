"""A contact sheet: samples of each domain's training split, with their labels drawn on."""

import numpy as np
from PIL import Image, ImageDraw

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.data.roles import merge_private_classes
from geoshift.benchmark.visualization.drawing import (
    CELL_SIZE,
    COLUMN_COUNT,
    GAP,
    Array,
    Cell,
    compose_sheet,
    convert_to_rgb,
    draw_scene_cells,
    get_class_colors,
    overlay_mask,
    resize_to_cell,
)
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.readers.splits import SPLITS

SPLIT_COLORS = np.array([(0, 114, 178), (230, 159, 0), (0, 158, 115)])


def draw_contact_sheet(task: Task, stores: dict[str, DomainStore]) -> Image.Image:
    """Draw a sample of each domain in `stores`, with private classes merged into one."""
    if any(domain.private for domain in task.domains.values()):
        stores = {
            name: merge_private_classes(store, len(task.classes), len(task.classes))
            for name, store in stores.items()
        }
        task = task.model_copy(update={"classes": [*task.classes, "private"], "legend": None})
    colors = get_class_colors(task)
    rows: list[tuple[str, list[Cell]]] = []
    for name, store in stores.items():
        if task.dense:
            cell_rows = _draw_scenes(task, store, colors)
        else:
            cell_rows = (
                [_draw_pixels(task, name, store, colors)]
                if task.patch
                else _draw_chips(task, store)
            )
        rows += [(name if index == 0 else "", cells) for index, cells in enumerate(cell_rows)]
    legend = task.classes if task.dense or task.patch else []
    return compose_sheet(rows, list(zip(legend, colors, strict=False)))


def _shuffle_training_rows(store: DomainStore) -> Array:
    return np.random.default_rng(0).permutation(store.get_labeled_rows("train"))


def _draw_chips(task: Task, store: DomainStore) -> list[list[Cell]]:
    """Draw images round-robin over the classes, so that every class is shown."""
    rows = _shuffle_training_rows(store)
    labels = store.samples.labels[rows]
    ranked_rows = [
        (rank, row)
        for label in np.unique(labels)
        for rank, row in enumerate(rows[labels == label][:8])
    ]
    cell_count = COLUMN_COUNT * min(-(-len(task.classes) // COLUMN_COUNT), 8)
    selected_rows = np.array(
        [row for _, row in sorted(ranked_rows, key=lambda pair: pair[0])[:cell_count]], int
    )
    cells = [
        (resize_to_cell(convert_to_rgb(image, task.band_names)), task.classes[label])
        for image, label in zip(
            store.read(selected_rows), store.samples.labels[selected_rows], strict=True
        )
    ]
    return [cells[start : start + COLUMN_COUNT] for start in range(0, len(cells), COLUMN_COUNT)]


def _draw_scenes(task: Task, store: DomainStore, colors: Array) -> list[list[Cell]]:
    names, caption = store.samples.names, "clear" if task.label_type == "image" else "labels"
    columns = [
        draw_scene_cells(task, store.scenes[row], names[row], {caption: store.labels[row]}, colors)
        for row in _shuffle_training_rows(store)[:COLUMN_COUNT]
    ]
    return [list(cells) for cells in zip(*columns, strict=True)]


def _draw_pixels(task: Task, name: str, store: DomainStore, colors: Array) -> list[Cell]:
    """Draw a cube as maps with dark gutters, or a table as the mean vector of each class."""
    samples, side, center = store.samples, 2 * CELL_SIZE + GAP, (task.patch or 1) // 2
    chunks = np.array_split(np.arange(len(samples.names)), len(samples.names) // 1024 + 1)
    vectors = np.concatenate([store.read(rows)[:, center, center].copy() for rows in chunks])
    if samples.corners is None:
        plot = Image.new("RGB", (2 * side, CELL_SIZE), (40, 40, 40))
        present_labels = np.unique(samples.labels[samples.labels != IGNORE])
        means = np.array([vectors[samples.labels == label].mean(0) for label in present_labels])
        heights = (CELL_SIZE - 1) * (1 - (means - means.min()) / max(np.ptp(means), 1e-12))
        for label, curve in zip(present_labels, heights, strict=True):
            points = np.column_stack([np.linspace(0, 2 * side, len(curve)), curve])
            ImageDraw.Draw(plot).line(points.ravel().tolist(), tuple(colors[label]))
        return [(plot, "mean of each class, band by band")]
    coordinates = tuple(samples.corners.T)
    rgb = np.full((*(samples.corners.max(0) + 1), 3), 40)
    labels, splits = np.full((2, *rgb.shape[:2]), IGNORE)
    rgb[coordinates] = convert_to_rgb(
        vectors, task.get_domain_bands(task.domains[name]), stretch=True
    )
    labels[coordinates], splits[coordinates] = samples.labels, samples.splits
    split_legend = zip(SPLITS, ("blue", "orange", "green"), strict=True)
    return [
        (resize_to_cell(rgb, side), "the pool"),
        (resize_to_cell(overlay_mask(rgb // 2 + 64, labels, colors, 1), side), "labels"),
        (
            resize_to_cell(overlay_mask(rgb, splits, SPLIT_COLORS), side),
            ", ".join(map(": ".join, split_legend)),
        ),
    ]
