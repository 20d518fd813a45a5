"""The mapping from the ids, names and colors in a domain's files to the task's classes."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.config import lcz
from geoshift.tasks.config.domain import BaseDomain, ClassKey
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import fold_case


class Legend:
    """Maps a domain's class keys to class indices, and applies its `ignore` and `others` options.

    Attributes:
        keys: The class index, or IGNORE, of each key as the task file spells it.
        notes: The number of occurrences of each irregularity that was handled as the task declares.
    """

    def __init__(self, task: Task, domain: BaseDomain) -> None:
        self.others = domain.others
        self.notes = Counter[str]()
        mapping = (domain.classes or _get_default_keys(task, domain)) | domain.private
        self.keys: dict[ClassKey, int] = {}
        self._labels: dict[ClassKey, int] = {}  # by normalized key
        class_names = task.get_domain_classes(domain)
        for label, name in [*enumerate(class_names), (IGNORE, "ignore")]:
            keys = domain.ignore if label == IGNORE else mapping[name]
            for key in keys if isinstance(keys, list) else [keys]:
                if self._labels.setdefault(_normalize_key(key), label) != label:
                    previous = class_names[self._labels[_normalize_key(key)]]
                    raise GeoshiftError(f"The task maps '{key}' to both '{previous}' and '{name}'.")
                self.keys[key] = label
        self.uses_names = any(isinstance(key, str) for key in self._labels)
        self.uses_colors = any(map(_is_color, self._labels))

    def get_label(self, key: ClassKey, location: object) -> int:
        """Return the class index, or IGNORE, of a name or id. `location` is for error messages."""
        if _normalize_key(key) in self._labels:
            return self._labels[_normalize_key(key)]
        if self.others != "ignore":
            raise self._make_unknown_key_error(f"the class '{key}'", location)
        self.notes[f"labels of the class '{key}' were ignored"] += 1
        return IGNORE

    def decode(self, values: NDArray[Any], location: object, nodata: float | None) -> NDArray[Any]:
        """Convert an array of ids, or of colors packed as 0xRRGGBB, to class indices."""
        table: dict[float, int] = {} if nodata is None or np.isnan(nodata) else {nodata: IGNORE}
        for key, label in self._labels.items():
            if _is_color(key) if self.uses_colors else isinstance(key, int):
                table[key if isinstance(key, int) else int(key[1:], 16)] = label
        if not table:
            raise GeoshiftError(f"{location} holds ids or colours, and `classes` gives only names.")
        known_values, labels = np.array(sorted(table.items())).T
        indices = np.searchsorted(known_values, values).clip(max=len(known_values) - 1)
        is_unknown = known_values[indices] != values
        decoded = labels.astype(np.int16)[indices]
        if nodata is not None and np.isnan(nodata):
            decoded[np.isnan(values)] = IGNORE
            is_unknown &= ~np.isnan(values)
        if is_unknown.any():
            unknown_values, inverse = np.unique(values[is_unknown], return_inverse=True)
            if self.others == "refuse":
                value = unknown_values[0]
                description = f"colour #{value:06x}" if self.uses_colors else f"value {value:g}"
                raise self._make_unknown_key_error(f"the {description}", location)
            self.notes[f"pixels outside the legend met `others: {self.others}`"] += len(inverse)
            if self.others == "nearest":
                decoded[is_unknown] = labels[self._find_nearest(unknown_values, known_values)][
                    inverse
                ]
            else:
                decoded[is_unknown] = IGNORE
        return np.asarray(decoded)

    def format_notes(self) -> NDArray[Any]:
        """Return one line for each note with a nonzero count, as an array of strings."""
        lines = [f"{count:,} {note}" for note, count in sorted(self.notes.items()) if count]
        return np.array(lines, str)

    def _find_nearest(self, values: NDArray[Any], known_values: NDArray[Any]) -> NDArray[Any]:
        """Return the index of each value's nearest known value, in RGB space for colors."""
        queries, references = values[:, None].astype(float), known_values[:, None].astype(float)
        if self.uses_colors:
            queries, references = (
                packed // [2**16, 2**8, 1] % 256 for packed in (queries, references)
            )
        return np.asarray(np.linalg.norm(queries[:, None] - references, axis=-1).argmin(1))

    def _make_unknown_key_error(self, description: str, location: object) -> GeoshiftError:
        return GeoshiftError(
            f"{location} holds {description}, which is outside the legend. Add it to the domain's "
            "`classes` or `ignore`, or set `others`."
        )


def _get_default_keys(task: Task, domain: BaseDomain) -> dict[str, ClassKey | list[ClassKey]]:
    """Return the keys of a domain that declares no `classes`.

    Masks, YOLO files and torch datasets number the classes from 0, or from 1 for the boxes of a
    dataset. Patch tasks use the numbers of the local climate zones. Other formats use class names.
    """
    reader = getattr(domain, "reader", None)
    if task.kind == "change":
        return dict(zip(task.classes, (0, [1, 255]), strict=True))
    if reader in ("masks", "dataset") or getattr(domain, "format", None) == "yolo":
        first = int(reader == "dataset" and task.label_type == "boxes")
        return {name: index for index, name in enumerate(task.classes, first)}
    return {name: lcz.NUMBERS[name] if task.patch else name for name in task.classes}


def _normalize_key(key: ClassKey) -> ClassKey:
    if isinstance(key, int):
        return key
    return int(key) if key.strip().isdecimal() else fold_case(key.strip())


def _is_color(key: ClassKey) -> bool:
    return isinstance(key, str) and bool(re.fullmatch("#[0-9a-f]{6}", key))
