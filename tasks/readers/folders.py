"""Indexing of images that are paired by name with masks, boxes or clear images."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from geoshift.tasks.config.domain import BoxDomain, ChangeDomain, MaskDomain, PairDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import expand_patterns, fold_case
from geoshift.tasks.readers.annotations import (
    ANNOTATION_SUFFIXES,
    CocoImage,
    convert_to_boxes,
    read_annotations,
    read_coco,
)
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.items import Item, ItemSource, OpenedItem, select_names
from geoshift.tasks.readers.layers import Layer
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.listing import RASTER_SUFFIXES, FileIndex
from geoshift.tasks.readers.masks import VECTOR_SUFFIXES, merge_masks, open_mask, rasterize_geojson
from geoshift.tasks.readers.rasters import open_raster

PairedDomain = MaskDomain | ChangeDomain | PairDomain | BoxDomain
FilesByPattern = dict[str, dict[str, Path]]  # keyed by pattern, then by sample name


def index_paired_files(
    task: Task, domain: PairedDomain, legend: Legend, directory: Path
) -> ItemSource:
    """Pair the image and label files of a domain, and check that no required file is missing."""
    file_index = FileIndex(directory)
    dates = [domain.before, domain.after] if isinstance(domain, ChangeDomain) else [domain.images]
    image_files = {
        pattern: file_index.find_files(pattern)
        for date in dates
        for pattern in expand_patterns(date)
    }
    if not any(image_files.values()):
        raise GeoshiftError(f"No image in {directory} matches '{next(iter(image_files))}'.")
    is_coco = isinstance(domain, BoxDomain) and domain.format == "coco"
    label_files = {} if is_coco else _find_labels(domain, file_index)
    coco_files = [
        file
        for pattern in expand_patterns(str(domain.labels))
        for file in file_index.match_files(pattern, {".json"})
        if is_coco
    ]
    labels_are_optional = isinstance(domain, BoxDomain) and domain.missing_labels == "empty"
    all_files = {**label_files, **image_files}
    names = select_names(sorted(set().union(*all_files.values())), domain, directory)
    for pattern, files in (image_files if labels_are_optional else all_files).items():
        if (missing_name := next((name for name in names if name not in files), None)) is not None:
            unpaired_file = next(
                matches[missing_name] for matches in all_files.values() if missing_name in matches
            )
            raise GeoshiftError(
                f"{unpaired_file} has no partner that matches '{pattern}'. Restore it."
            )

    def build_item(name: str, read_label: Callable[[Layer], Layer | Floats]) -> Item:
        files = [
            [image_files[pattern][name] for pattern in expand_patterns(date)] for date in dates
        ]

        def open_item() -> OpenedItem:
            layers = [open_image(list(map(open_raster, date)), task, domain) for date in files]
            return OpenedItem(layers, read_label(layers[0]))

        return Item(name, [file for date in files for file in date], open_item)

    def list_items() -> list[Item]:
        if isinstance(domain, BoxDomain) and is_coco:
            entries = _match_coco_entries(
                coco_files, next(iter(image_files.values())), names, domain, legend, directory
            )
            return [
                build_item(name, partial(_convert_coco_boxes, entries.get(name), domain, legend))
                for name in names
            ]
        labels_by_name = {
            name: [matches[name] for matches in label_files.values() if name in matches]
            for name in names
        }
        return [
            build_item(name, partial(_read_label, labels_by_name[name], task, domain, legend))
            for name in names
        ]

    matched_files = [file for matches in all_files.values() for file in matches.values()]
    return ItemSource(directory, [*matched_files, *coco_files, *file_index.headers], list_items)


def _find_labels(domain: PairedDomain, file_index: FileIndex) -> FilesByPattern:
    if isinstance(domain, BoxDomain):
        files = file_index.find_files(domain.labels, {ANNOTATION_SUFFIXES[domain.format]})
        # Annotation tools write the class list into the directory of YOLO label files.
        return {
            domain.labels: {
                name: file for name, file in files.items() if file.name != "classes.txt"
            }
        }
    patterns = list(domain.labels.values()) if isinstance(domain.labels, dict) else domain.labels
    return {
        pattern: file_index.find_files(pattern, RASTER_SUFFIXES | VECTOR_SUFFIXES)
        for pattern in expand_patterns(patterns)
    }


def _read_label(
    files: list[Path], task: Task, domain: PairedDomain, legend: Legend, image: Layer
) -> Layer | Floats:
    """Return the boxes, the clear image or the mask of `image`, depending on the domain type."""
    if isinstance(domain, BoxDomain):
        if not files:
            legend.notes["images have no label file, and count as empty"] += 1
        annotations = read_annotations(files[0], domain.format, image.shape) if files else []
        return convert_to_boxes(annotations, image.shape, domain, legend)
    if isinstance(domain, PairDomain):
        return open_image(list(map(open_raster, files)), task, domain)
    rasters = [
        rasterize_geojson(file, image)
        if file.suffix.lower() in VECTOR_SUFFIXES
        else open_raster(file, ndim=2)
        for file in files
    ]
    if isinstance(domain.labels, dict):
        return merge_masks(dict(zip(map(task.classes.index, domain.labels), rasters, strict=True)))
    return open_mask(rasters[0], legend)


def _match_coco_entries(
    coco_files: list[Path],
    image_files: dict[str, Path],
    selected_names: list[str],
    domain: BoxDomain,
    legend: Legend,
    directory: Path,
) -> dict[str, CocoImage]:
    """Map sample names to COCO entries.

    A `file_name` matches an image if it is a suffix of the image's path or, failing that, if both
    have the same base name.
    """
    if not coco_files:
        raise GeoshiftError(f"No COCO file in {directory} matches '{domain.labels}'.")
    names_by_suffix: dict[str, list[str]] = {}
    for name, file in image_files.items():
        parts = fold_case(file.relative_to(directory).as_posix()).split("/")
        for start in range(len(parts)):
            names_by_suffix.setdefault("/".join(parts[start:]), []).append(name)
    entries, selected = dict[str, CocoImage](), set(selected_names)
    for file in coco_files:
        for file_name, entry in read_coco(file, legend.uses_names).items():
            path = fold_case(file_name)
            matches = names_by_suffix.get(path) or names_by_suffix.get(path.rpartition("/")[2], [])
            matches = [name for name in matches if name in selected] or matches
            if len(matches) != 1 or entries.setdefault(matches[0], entry) is not entry:
                reason = "is not unique" if matches else "is missing"
                raise GeoshiftError(f"{file} lists the image '{file_name}', which {reason}.")
    return entries


def _convert_coco_boxes(
    entry: CocoImage | None, domain: BoxDomain, legend: Legend, image: Layer
) -> Floats:
    if entry is None:
        if domain.missing_labels == "refuse":
            raise GeoshiftError(f"{image.name} is not listed in '{domain.labels}'.")
        legend.notes["images are not listed, and count as empty"] += 1
        entry = CocoImage(None, [])
    if entry.shape not in (None, image.shape):
        raise GeoshiftError(
            f"{image.name} has {image.shape} rows and columns, and '{domain.labels}' gives it "
            f"{entry.shape}. Its boxes were drawn on another copy."
        )
    return convert_to_boxes(entry.annotations, image.shape, domain, legend)
