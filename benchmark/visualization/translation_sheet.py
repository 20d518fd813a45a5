"""A sheet of source images, their translations, and target images."""

import numpy as np
import torch
from PIL import Image

from geoshift.benchmark.visualization.drawing import (
    COLUMN_COUNT,
    compose_sheet,
    convert_to_rgb,
    needs_stretch,
    resize_to_cell,
)
from geoshift.methods import Method
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.config.task import Task


@torch.no_grad()
def draw_translation_sheet(
    task: Task, inputs: TrainingInputs, method: Method
) -> Image.Image | None:
    """Return the sheet, or None if `method` transforms no image."""
    if inputs.track.mode == "frozen" or not method.source:
        return None
    index = np.arange(min(COLUMN_COUNT, len(inputs.source), len(inputs.target)))
    source, target = inputs.source.take(index), inputs.target.take(index)
    previews = {} if method.source is inputs.source else {"translated": method.source.take(index)}
    previews |= method.eval().previews(method.source.take(index), target)
    if not previews:
        return None
    rows = {
        "source": source,
        **{name: images for name, images in previews.items() if name == "translated"},
        "target": target,
        **previews,
    }
    # [rows, images, dates, height, width, bands], stretched as one so that colors can be compared.
    tiles = torch.stack(list(rows.values())).unflatten(2, (-1, len(task.band_names))).movedim(3, -1)
    stretch = needs_stretch(torch.cat([source, target]).cpu().numpy(), task.band_names)
    rgb = convert_to_rgb(tiles.cpu().numpy(), task.band_names, stretch)
    return compose_sheet(
        [
            (title if date == 0 else "", [(resize_to_cell(image[date]), "") for image in images])
            for title, images in zip(rows, rgb, strict=True)
            for date in range(images.shape[1])
        ],
        [],
    )
