"""Named images with their labels, and their assignment to groups and splits."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.config.domain import GROUP_BY_GROUND, ImageDomain
from geoshift.tasks.config.task import SplitConfig
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import fold_case
from geoshift.tasks.readers.layers import Layer
from geoshift.tasks.readers.splits import SPLITS, split_groups


class OpenedItem(NamedTuple):
    """One image layer per acquisition date, and the label."""

    dates: list[Layer]
    label: int | Layer | Floats  # a class index, a mask or clear image, or boxes


@dataclass(frozen=True)
class Item:
    """A named sample that is opened on demand."""

    name: str
    files: list[Path]  # the image files; empty if a library reads them
    open: Callable[[], OpenedItem]

    def hash_files(self) -> str:
        """Return the concatenated SHA-256 digests of `files`, or "" if there are none."""
        hashes = []
        for file in self.files:
            with file.open("rb") as stream:
                hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
        return "".join(hashes)


class PixelHasher:
    """An incremental hash of decoded pixels, which is equal for all lossless copies of an image."""

    def __init__(self) -> None:
        self._hash, self._first_pixel, self._has_variation = hashlib.sha256(), b"", False

    def update(self, rows: NDArray[Any]) -> Self:
        """Add a strip [rows, columns, bands] to the hash."""
        content = rows.tobytes()
        self._first_pixel = self._first_pixel or rows[0, 0].tobytes()
        self._has_variation = self._has_variation or (
            content != self._first_pixel * (len(content) // len(self._first_pixel))
        )
        self._hash.update(content)
        return self

    @property
    def hash(self) -> str:
        return self._hash.hexdigest()

    @property
    def duplicate_key(self) -> str | None:
        """The hash, or None for a constant image: two blank tiles do not count as duplicates."""
        return self.hash if self._has_variation else None


class ItemSource(NamedTuple):
    """The files of a domain, and a function that lists its items."""

    directory: Path
    files: list[Path]  # every file that the items depend on
    list_items: Callable[[], list[Item]]


def matches_any_pattern(name: str, patterns: Iterable[str]) -> bool:
    """Return whether `name` matches one of the glob `patterns`, ignoring letter case."""
    return any(fnmatchcase(fold_case(name), fold_case(pattern)) for pattern in patterns)


def select_names(names: Iterable[str], domain: ImageDomain, directory: Path) -> list[str]:
    """Filter `names` by the domain's `only`.

    Raises:
        GeoshiftError: If a pattern in `only` or `splits` matches no name, or `count` is wrong.
    """
    names = [name for name in names if not domain.only or matches_any_pattern(name, domain.only)]
    split_patterns = [pattern for patterns in domain.splits.values() for pattern in patterns]
    for pattern in [*domain.only, *split_patterns]:
        if not any(matches_any_pattern(name, [pattern]) for name in names):
            raise GeoshiftError(f"{directory} lacks '{pattern}', which the task file lists.")
    if domain.count not in (None, len(names)):
        raise GeoshiftError(
            f"{directory} has {len(names):,} of the domain's images, and the task file counts "
            f"{domain.count:,}. Restore or remove files until the two agree."
        )
    return names


def get_declared_group(name: str, image: Layer, domain: ImageDomain) -> str | None:
    """Return the group given by the domain's `group`, or None if a tile spans two grid cells."""
    assert domain.group is not None
    if domain.group == GROUP_BY_GROUND:
        if image.crs is None or not image.crs.is_projected:
            raise GeoshiftError(f"{image.name} has no projected CRS, which `group: ground` needs.")
        corners = np.array([image.transform @ corner for corner in ((0, 0), image.shape[::-1])])
        first_cell, last_cell = (corners // domain.group_span).astype(int).tolist()
        return str(first_cell) if first_cell == last_cell else None
    if not (match := re.search(domain.group, name, re.IGNORECASE)):
        raise GeoshiftError(
            f"The name '{name}' does not match the domain's `group`, '{domain.group}'."
        )
    parts = [fold_case(part or "") for part in match.groups() or [match[0]]]
    return "/".join(
        str(int(part) // domain.group_span) if part.isdecimal() else part for part in parts
    )


def assign_splits(
    names: Sequence[str],
    groups: Sequence[str],
    duplicate_keys: Sequence[str | None],
    domain: ImageDomain,
    config: SplitConfig,
) -> tuple[Ints, Ints]:
    """Return the group index and the split index of each sample.

    Groups that the domain's `splits` does not list are divided among the splits that it omits.
    """
    group_indices = {group: index for index, group in enumerate(dict.fromkeys(groups))}
    sample_groups = np.array([group_indices[group] for group in groups], int)
    splits = np.full(len(group_indices), -1)
    for split, patterns in domain.splits.items():
        for name, index in zip(names, sample_groups, strict=True):
            if matches_any_pattern(name, patterns):
                if splits[index] not in (-1, SPLITS.index(split)):
                    raise GeoshiftError(
                        f"`splits` puts '{name}', or a member of its group, in both "
                        f"{SPLITS[splits[index]]} and {split}."
                    )
                splits[index] = SPLITS.index(split)
    is_listed = splits >= 0
    if unlisted_groups := [group for group, index in group_indices.items() if splits[index] < 0]:
        if not (unlisted_splits := [split for split in SPLITS if split not in domain.splits]):
            name = names[groups.index(unlisted_groups[0])]
            raise GeoshiftError(f"`splits` lists all three splits, and '{name}' is in none.")
        splits[splits < 0] = split_groups(unlisted_groups, config, unlisted_splits)
    sample_groups = _merge_duplicate_groups(sample_groups, duplicate_keys, is_listed)
    return np.unique(sample_groups, return_inverse=True)[1], splits[sample_groups]


def _merge_duplicate_groups(
    sample_groups: Ints, duplicate_keys: Sequence[str | None], is_listed: NDArray[Any]
) -> Ints:
    """Merge groups that contain duplicate images by union-find, unless `splits` lists both."""
    parents, groups_by_key = list(range(len(is_listed))), dict[str, int]()

    def find_root(group: int) -> int:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    for group, key in zip(sample_groups.tolist(), duplicate_keys, strict=True):
        if key is not None:
            roots = find_root(group), find_root(groups_by_key.setdefault(key, group))
            parent, child = sorted(roots, key=lambda root: (not is_listed[root], root))
            parents[child] = child if is_listed[child] else parent
    return np.array([find_root(group) for group in sample_groups.tolist()])
