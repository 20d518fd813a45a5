"""Indexing of images whose class is given by their directory or by a line in a label file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from geoshift.tasks.config.domain import ClassFoldersDomain, ClassListDomain, ImageDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError, suggest_name
from geoshift.tasks.core.patterns import expand_patterns, fold_case
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.items import Item, ItemSource, OpenedItem, select_names
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.listing import FileIndex, list_files
from geoshift.tasks.readers.rasters import IMAGE_SUFFIXES, PHOENIX_SUFFIXES, open_raster


def index_class_directories(
    task: Task, domain: ClassFoldersDomain, legend: Legend, directory: Path
) -> ItemSource:
    """Index a domain that has one subdirectory of images per class."""
    suffixes = PHOENIX_SUFFIXES if domain.format == "phoenix" else IMAGE_SUFFIXES
    labeled_files: dict[str, tuple[Path, int]] = {}
    for key, label in legend.keys.items():
        if label == IGNORE:
            continue
        class_directory = _find_class_directory(directory, str(key))
        files = [
            file for file in list_files(class_directory).values() if file.suffix.lower() in suffixes
        ]
        if not files:
            raise GeoshiftError(f"{class_directory} holds no file of the format '{domain.format}'.")
        labeled_files |= {file.relative_to(directory).as_posix(): (file, label) for file in files}
    used_names = {name.partition("/")[0] for name in labeled_files}
    unused = [path for path in directory.iterdir() if path.is_dir() and path.name not in used_names]
    legend.notes["folders are of no class of the task"] = len(unused)
    items = []
    for name in select_names(labeled_files, domain, directory):
        file, label = labeled_files[name]
        items.append(_build_item(name, [file], partial(int, label), task, domain))
    return ItemSource(directory, [item.files[0] for item in items], lambda: items)


def index_class_lists(
    task: Task, domain: ClassListDomain, legend: Legend, directory: Path
) -> ItemSource:
    """Index a domain whose labels are lines of the form `class.name` in text files."""
    file_index = FileIndex(directory)
    band_files = [file_index.find_files(pattern) for pattern in expand_patterns(domain.images)]
    label_files = list(file_index.match_files(domain.labels, {".txt"}))

    def list_items() -> list[Item]:
        labels = _read_label_lists(label_files)
        items = []
        for name in select_names(sorted(set(labels).union(*band_files)), domain, directory):
            if name not in labels:
                raise GeoshiftError(
                    f"In {directory}, no line of '{domain.labels}' labels '{name}'."
                )
            key, location = labels[name]
            if any(name not in band for band in band_files):
                raise GeoshiftError(f"{location} lists '{name}', and its image is missing.")
            get_label = partial(legend.get_label, key, location)
            files = [band[name] for band in band_files]
            items.append(_build_item(name, files, get_label, task, domain))
        return items

    image_files = [file for band in band_files for file in band.values()]
    return ItemSource(directory, [*label_files, *image_files], list_items)


def _build_item(
    name: str, files: list[Path], get_label: Callable[[], int], task: Task, domain: ImageDomain
) -> Item:
    def open_item() -> OpenedItem:
        return OpenedItem([open_image(list(map(open_raster, files)), task, domain)], get_label())

    return Item(name, files, open_item)


def _find_class_directory(directory: Path, relative_path: str) -> Path:
    """Resolve `relative_path` below `directory`, ignoring letter case."""
    for name in relative_path.split("/"):
        children = sorted(child for child in directory.iterdir() if child.is_dir())
        matches = [child for child in children if fold_case(child.name) == fold_case(name)]
        if not matches:
            hint = suggest_name(name, (child.name for child in children))
            raise GeoshiftError(f"{directory} has no class directory '{name}'. {hint}")
        if len(matches) > 1:
            raise GeoshiftError(f"{matches[0]} and {matches[1]} both match '{name}'. Merge them.")
        directory = matches[0]
    return directory


def _read_label_lists(files: list[Path]) -> dict[str, tuple[str, str]]:
    """Map each image name to its class key and the location of the line that defines it."""
    labels: dict[str, tuple[str, str]] = {}
    for file in files:
        try:
            lines = file.read_text("utf-8-sig").splitlines()
        except UnicodeError:
            raise GeoshiftError(f"{file} is not UTF-8 text. Convert it to UTF-8.") from None
        for line_number, line in enumerate(lines, 1):
            key, _, name = fold_case(line.strip()).partition(".")
            location = f"{file}, line {line_number}"
            if key and not name:
                raise GeoshiftError(f"{location} is not of the form class.name.")
            if key and labels.setdefault(name, (key, location))[0] != key:
                raise GeoshiftError(f"{location} and {labels[name][1]} give '{name}' two classes.")
    return labels
