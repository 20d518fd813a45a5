"""Show some of a run's saved predictions beside the ground truth."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.visualization.drawing import (
    COLUMN_COUNT,
    compose_sheet,
    draw_scene_cells,
    get_class_colors,
)
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.boxes import REGULAR

MAX_LISTED_SAMPLES = 32
MIN_BOX_SCORE = 0.5  # boxes that score less are not drawn


def draw_prediction_sheet(task: Task, store: DomainStore, file: Path) -> Image.Image:
    """Draw the first scenes in `file`, of a dense kind. Their order is a seeded shuffle."""
    colors, rows, columns = get_class_colors(task), _index_rows_by_name(store), []
    with np.load(file) as saved:
        names = saved["names"][:COLUMN_COUNT].tolist()
    for name in names:
        row, predicted = rows[name], load_scene_prediction(task, file, name)
        annotations = {"truth": store.labels[row], "predicted": predicted}
        columns.append(draw_scene_cells(task, store.scenes[row], name, annotations, colors))
    cell_rows = [("", list(cells)) for cells in zip(*columns, strict=True)]
    return compose_sheet(cell_rows, list(zip(task.classes, colors, strict=True)))


def load_scene_prediction(task: Task, file: Path, name: str) -> NDArray[Any]:
    """Return the mask, the restored image or the confident boxes of the scene `name`."""
    with np.load(file) as saved:
        predicted: NDArray[Any] = saved[str(saved["names"].tolist().index(name))]
    if task.label_type == "boxes":
        predicted = predicted[predicted[:, 5] > MIN_BOX_SCORE]
        predicted[:, 5] = REGULAR
    return predicted


def build_prediction_table(task: Task, file: Path) -> list[list[Any]]:
    """List the first class predictions in `file`, below a header row."""
    names, truth, predicted, confidence = load_class_predictions(file, len(task.classes))
    classes = task.scored_classes
    table = [
        [
            str(names[index]),
            classes[truth[index]],
            classes[predicted[index]],
            float(confidence[index]),
        ]
        for index in range(min(MAX_LISTED_SAMPLES, len(names)))
    ]
    return [["sample", "truth", "predicted", "confidence"], *table]


def load_class_predictions(file: Path, shared_class_count: int) -> list[NDArray[Any]]:
    """Return the name, true class, predicted class and confidence of each scored sample."""
    with np.load(file) as saved:
        probabilities, labels = saved["probabilities"], saved["labels"]
        predicted = saved.get("predicted", probabilities.argmax(1).clip(max=shared_class_count))
        columns = saved["names"], labels, predicted, probabilities.max(1)
    return [column[labels != IGNORE] for column in columns]


def _index_rows_by_name(store: DomainStore) -> dict[str, int]:
    return {name: row for row, name in enumerate(store.samples.names)}
