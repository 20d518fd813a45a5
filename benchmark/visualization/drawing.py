"""Render pixels and labels as captioned images, and arrange those in rows."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from geoshift.tasks.config import lcz
from geoshift.tasks.config.bands import RGB
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.boxes import REGULAR
from geoshift.tasks.core.colours import generate_distinct_colors

CELL_SIZE, COLUMN_COUNT, LINE_HEIGHT, GAP = 176, 8, 18, 4
NO_DATA_COLOR = (255, 0, 255)
Cell = tuple[Image.Image, str]
Array = NDArray[Any]


def compose_sheet(
    rows: list[tuple[str, list[Cell]]], legend: list[tuple[str, Array]]
) -> Image.Image:
    """Arrange `rows` of (title, cells) below a `legend` of (class name, RGB color)."""
    column_pitch, font = CELL_SIZE + GAP, ImageFont.load_default(13)
    top = LINE_HEIGHT * -(-len(legend) // COLUMN_COUNT) + GAP
    heights = [
        LINE_HEIGHT * (2 if title else 1) + max(image.height for image, _ in cells)
        for title, cells in rows
    ]
    sheet = Image.new("RGB", (COLUMN_COUNT * column_pitch + GAP, top + sum(heights)), "white")
    draw = ImageDraw.Draw(sheet)

    def draw_text(x: int, y: int, text: str, width: int = CELL_SIZE) -> None:
        # The default font has only ASCII glyphs.
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        while font.getlength(text) > width:
            text = "..." + text[4:]
        draw.text((x, y + 1), text, "black", font)

    for index, (name, color) in enumerate(legend):
        x, y = GAP + index % COLUMN_COUNT * column_pitch, GAP + index // COLUMN_COUNT * LINE_HEIGHT
        draw.rectangle((x, y + 2, x + 12, y + 14), tuple(color), "black")
        draw_text(x + LINE_HEIGHT, y, name, CELL_SIZE - LINE_HEIGHT)
    for (title, cells), height in zip(rows, heights, strict=True):
        draw_text(GAP, top, title.upper(), sheet.width)
        x, y = GAP, top + (LINE_HEIGHT if title else 0)
        for image, caption in cells:
            sheet.paste(image, (x, y))
            draw_text(x, y + image.height, caption, max(image.width, CELL_SIZE))
            x += max(image.width, CELL_SIZE) + GAP
        top += height
    return sheet


def get_class_colors(task: Task) -> Array:
    """Return an RGB color for each class of `task`, as [classes, 3]."""
    if task.legend:
        return np.array([ImageColor.getrgb(lcz.COLORS[name]) for name in task.classes])
    return generate_distinct_colors(range(len(task.classes)))


def convert_to_rgb(pixels: Array, bands: list[str], stretch: bool | None = None) -> Array:
    """Convert `pixels` [..., bands] to uint8 RGB [..., 3], with no-data in `NO_DATA_COLOR`.

    Args:
        stretch: Scale each band between its 1st and 99th percentile. None applies `needs_stretch`.
    """
    default_indices = (
        [round(fraction * (len(bands) - 1)) for fraction in (0.75, 0.4, 0.15)]
        if bands[3:]
        else [0] * 3
    )
    band_indices = (
        [bands.index(band) for band in RGB] if set(RGB) <= set(bands) else default_indices
    )
    rgb = pixels[
        ..., [0, 1, 2] if len(bands) == 3 and band_indices == default_indices else band_indices
    ].astype(float)
    nodata_mask = np.isnan(rgb[..., 0])
    if stretch is None:
        stretch = needs_stretch(pixels, bands)
    if stretch and not nodata_mask.all():
        low, high = np.percentile(rgb[~nodata_mask], [1, 99], axis=0)
        rgb = (rgb - low) / np.maximum(high - low, 1e-9)
    return np.where(nodata_mask[..., None], NO_DATA_COLOR, 255 * rgb.clip(0, 1)).astype(np.uint8)


def needs_stretch(pixels: Array, bands: list[str]) -> bool:
    """Whether `pixels` are anything but three bands of ordinary brightness from 0 to 1."""
    return len(bands) != 3 or not 0.15 < np.nan_to_num(pixels).max() <= 1


def resize_to_cell(rgb: Array, side: int = CELL_SIZE) -> Image.Image:
    image = Image.fromarray(rgb.astype(np.uint8))
    scale = side / max(image.size)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)


def overlay_mask(rgb: Array, mask: Array, colors: Array, opacity: float = 0.45) -> Array:
    """Blend the color of each class in `mask` [H, W] into `rgb` [H, W, 3]."""
    tinted = (1 - opacity) * rgb + opacity * colors[mask]
    return np.where((mask != IGNORE)[..., None], tinted, rgb)


def draw_boxes(image: Image.Image, boxes: Array, scale: float, colors: Array) -> Image.Image:
    """Outline `boxes` [N, 6] on `image`, in gray if they are difficult or crowd boxes."""
    draw = ImageDraw.Draw(image)
    for *corners, label, flag in boxes.tolist():
        outline = tuple(colors[int(label)]) if flag == REGULAR else "grey"
        draw.rectangle([scale * corner for corner in corners], outline=outline)
    return image


def draw_scene_cells(
    task: Task, scene: Array, name: str, annotations: dict[str, Array], colors: Array
) -> list[Cell]:
    """Draw each date of `scene`, then each mask, clear image or set of boxes in `annotations`."""
    bands, stride = task.band_names, max(max(scene.shape[:2]) // (2 * CELL_SIZE), 1)
    date_pixels = np.split(scene[::stride, ::stride], scene.shape[2] // len(bands), 2)
    date_images = [convert_to_rgb(pixels, bands) for pixels in date_pixels]
    cells = [(resize_to_cell(date_image), str(name)) for date_image in date_images]
    for caption, annotation in annotations.items():
        if task.label_type == "boxes":
            image = draw_boxes(
                resize_to_cell(date_images[0]), annotation, CELL_SIZE / max(scene.shape[:2]), colors
            )
        elif task.label_type == "image":
            image = resize_to_cell(
                convert_to_rgb(
                    annotation[::stride, ::stride], bands, needs_stretch(date_pixels[0], bands)
                )
            )
        else:
            image = resize_to_cell(
                overlay_mask(date_images[-1], annotation[::stride, ::stride], colors)
            )
        cells.append((image, caption))
    return cells
