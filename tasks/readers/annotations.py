"""Parsers for bounding boxes in the COCO, YOLO, Pascal VOC, DOTA and NWPU VHR-10 formats."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from geoshift.tasks.config.domain import BaseBoxDomain, ClassKey
from geoshift.tasks.core.arrays import IGNORE, Floats
from geoshift.tasks.core.boxes import CROWD, DIFFICULT, REGULAR, compute_box_areas
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.legend import Legend

ANNOTATION_SUFFIXES = {
    "coco": ".json",
    "yolo": ".txt",
    "voc": ".xml",
    "dota": ".txt",
    "nwpu": ".txt",
}
MAX_BYTES = 1_000_000_000
EDGE_TOLERANCE = 1.5  # pixels by which rounding or 1-based coordinates may exceed the image

Shape = tuple[int, int]


class Annotation(NamedTuple):
    """One parsed object, before its class is mapped and its box is validated."""

    location: str  # the file and the line or entry, for error messages
    points: list[float]  # x, y, x, y and so on; the box is their axis-aligned bounding box
    key: ClassKey
    flag: int = REGULAR


class CocoImage(NamedTuple):
    """An image entry of a COCO file. `shape` is (height, width), or None if the file omits it."""

    shape: Shape | None
    annotations: list[Annotation]


def read_annotations(file: Path, format: str, shape: Shape) -> list[Annotation]:
    """Parse the label file of one image of `shape` (height, width), in any format except COCO."""
    with _wrap_parse_errors(file, format):
        content = _read_limited_bytes(file)
        if format == "voc":
            return list(_parse_voc(ElementTree.fromstring(content), file))
        lines = content.decode("utf-8-sig").splitlines()
    annotations = []
    for line_number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith(("imagesource:", "gsd:")):  # DOTA's header
            with _wrap_parse_errors(location := f"{file}, line {line_number}", format):
                points, key, flag = _LINE_PARSERS[format](line, shape)
                annotations.append(Annotation(location, points, key, flag))
    return annotations


def read_coco(file: Path, use_class_names: bool) -> dict[str, CocoImage]:
    """Parse a COCO file into a mapping from `file_name` to the image's annotations.

    Args:
        use_class_names: Whether an annotation's key is its category's name instead of its id.
    """
    with _wrap_parse_errors(file, "coco"):
        content = json.loads(_read_limited_bytes(file))
        keys = {
            category["id"]: str(category["name" if use_class_names else "id"])
            for category in content["categories"]
        }
        names = {image["id"]: image["file_name"].replace("\\", "/") for image in content["images"]}
        if not len(names) == len(set(names.values())) == len(content["images"]):
            raise ValueError("two images have the same `id` or `file_name`")
        images = {
            names[image["id"]]: CocoImage(
                (image["height"], image["width"]) if image.get("width") else None, []
            )
            for image in content["images"]
        }
        entries = list(content["annotations"])
    for entry_number, entry in enumerate(entries, 1):
        with _wrap_parse_errors(location := f"{file}, annotation {entry_number}", "coco"):
            x, y, width, height = map(float, entry["bbox"])
            points = [x, y, x + max(width, 0), y + max(height, 0)]
            key = keys[entry["category_id"]]
            flag = CROWD if int(entry.get("iscrowd") or 0) else REGULAR
            images[names[entry["image_id"]]].annotations.append(
                Annotation(location, points, key, flag)
            )
    return images


def convert_to_boxes(
    annotations: Iterable[Annotation], shape: Shape, domain: BaseBoxDomain, legend: Legend
) -> Floats:
    """Validate and clip the annotations. Objects of ignored classes become background.

    Returns:
        [boxes, 6]: x1, y1, x2 and y2 in pixels, the class and the flag.
    """
    rows, limits = [], np.tile(shape[::-1], 2)
    for location, points, key, flag in annotations:
        if (label := legend.get_label(key, location)) == IGNORE:
            continue
        corners = np.reshape(points, (-1, 2))
        box = np.concatenate([corners.min(0), corners.max(0)])
        clipped_box = box.clip(0, limits)
        area = compute_box_areas(clipped_box)
        # The comparisons are also false for NaN.
        if not (area > 0 and np.abs(box - clipped_box).max() <= EDGE_TOLERANCE):
            if domain.bad_boxes == "refuse" or not np.isfinite(box).all():
                raise GeoshiftError(
                    f"{location}: the box {box.round(1).tolist()} is empty, or outside its image "
                    f"of {shape[1]} x {shape[0]}. Correct it, or set the domain's "
                    "`bad_boxes: clip`."
                )
            legend.notes["boxes were clipped" if area else "empty boxes were dropped"] += 1
        if area:
            rows.append([*clipped_box, label, flag])
    return np.array(rows, float).reshape(-1, 6)


@contextmanager
def _wrap_parse_errors(location: object, format: str) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        SyntaxError,
        RecursionError,
    ) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise GeoshiftError(f"{location} is not in the {format} format ({cause}).") from None


def _read_limited_bytes(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise GeoshiftError(f"{file} is over the limit of {MAX_BYTES:,} bytes.")
    return file.read_bytes()


def _parse_yolo_line(line: str, shape: Shape) -> tuple[list[float], ClassKey, int]:
    key, *values = line.split()
    if len(values) != 4:
        raise ValueError("expected the fields: class, center x, center y, width, height")
    center, size = np.array(values, float).reshape(2, 2) * shape[::-1]
    size = size.clip(min=0)
    return [*(center - size / 2), *(center + size / 2)], key.removesuffix(".0"), REGULAR


def _parse_dota_line(line: str, _: Shape) -> tuple[list[float], ClassKey, int]:
    fields = line.split()
    if len(fields) not in (9, 10):
        raise ValueError("expected the fields: four corners, class, difficulty")
    is_difficult = any(map(int, fields[9:]))
    return list(map(float, fields[:8])), fields[8], DIFFICULT if is_difficult else REGULAR


def _parse_nwpu_line(line: str, _: Shape) -> tuple[list[float], ClassKey, int]:
    fields = re.findall(r"[^\s(),]+", line)
    if len(fields) != 5:
        raise ValueError("expected the fields: (x1,y1),(x2,y2),class")
    return list(map(float, fields[:4])), fields[4], REGULAR


def _parse_voc(root: ElementTree.Element, file: Path) -> Iterator[Annotation]:
    if root.tag != "annotation":
        raise ValueError(f"its root element is <{root.tag}>, not <annotation>")

    def get_text(element: ElementTree.Element, path: str) -> str:
        if not (text := element.findtext(path, "").strip()):
            raise KeyError(path)
        return text

    for entry_number, entry in enumerate(root.findall("object"), 1):
        points = [
            float(get_text(entry, f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")
        ]
        flag = DIFFICULT if entry.findtext("difficult", "").strip() == "1" else REGULAR
        yield Annotation(f"{file}, object {entry_number}", points, get_text(entry, "name"), flag)


_LINE_PARSERS: dict[str, Callable[[str, Shape], tuple[list[float], ClassKey, int]]]
_LINE_PARSERS = {"yolo": _parse_yolo_line, "dota": _parse_dota_line, "nwpu": _parse_nwpu_line}
