"""Find and name the bands of a scene, and pair them with the bands of another scene."""

import re
from itertools import takewhile
from pathlib import Path

from geoshift.tasks.core.errors import GeoshiftError, suggest_name
from geoshift.tasks.core.patterns import fold_case
from geoshift.tasks.readers.listing import ENVI, FileIndex
from geoshift.tasks.readers.rasters import GDAL_DRIVERS

_BAND_NUMBER_PATTERN = re.compile(
    r"(?<![a-z0-9])b(?:and)?[ _-]?0*(\d+a?)(?![a-z0-9])", re.IGNORECASE
)
_NON_BAND_PATTERN = re.compile(r"(?<![a-z])(b?qa|scl|f?mask|clouds?|labels?|gt|thumb)(?![a-z])")


def find_band_files(directory: Path) -> tuple[dict[str, Path], list[Path]]:
    """Return the band files of `directory` by band name, and its other raster files.

    The bands are sorted by band number.
    """
    files = list(FileIndex(directory).match_files("**/*", {*GDAL_DRIVERS, ENVI}))
    files = [file for file in files if file.parent == directory] or files
    bands = [file for file in files if not _NON_BAND_PATTERN.search(fold_case(file.stem))]
    if numbered := [file for file in bands if _BAND_NUMBER_PATTERN.search(file.stem)]:
        bands = numbered
        names = [f"B{_BAND_NUMBER_PATTERN.findall(file.stem)[-1].upper()}" for file in numbered]
    else:
        names = _strip_common_affixes([file.stem for file in bands])
    if not bands:
        raise GeoshiftError(f"{directory} contains no GeoTIFF, JPEG 2000 or ENVI band file.")
    files_by_name: dict[str, Path] = {}
    for name, file in sorted(
        zip(names, bands, strict=True), key=lambda pair: _get_natural_sort_key(pair[0])
    ):
        if files_by_name.setdefault(name, file) != file:
            raise GeoshiftError(
                f"{files_by_name[name]} and {file} are both band {name}. Remove one."
            )
    return files_by_name, [file for file in files if file not in bands]


def _strip_common_affixes(stems: list[str]) -> list[str]:
    """Remove the leading and trailing tokens that all `stems` have in common."""
    tokenized = [re.split(r"[ _.-]", stem) for stem in stems]
    token_columns = (
        zip(*(tokens[::step] for tokens in tokenized), strict=False) for step in (1, -1)
    )
    prefix_length, suffix_length = (
        len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        for columns in token_columns
    )
    return [
        "_".join(tokens[prefix_length : len(tokens) - suffix_length] or tokens[-1:])
        for tokens in tokenized
    ]


def _get_natural_sort_key(name: str) -> list[str]:
    return [
        part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", fold_case(name))
    ]


def _normalize_band_name(name: str) -> str:
    """Normalize `name` so that `B02`, `b2` and `Band 2` compare equal."""
    match = _BAND_NUMBER_PATTERN.fullmatch(name.strip())
    return fold_case(f"b{match[1]}" if match else name.strip())


def pair_bands(
    source_names: list[str],
    target_names: list[str],
    band_map: str | None,
    scene_names: tuple[str, str],
) -> list[tuple[int, int]]:
    """Pair bands by `band_map` if it is set, otherwise by name, otherwise by position.

    A band without a name is referred to by its 1-based number.

    Args:
        band_map: Comma-separated `source=target` items, as in `--band-map`.
        scene_names: Names of the source and the target, for error messages.

    Returns:
        Pairs of (source index, target index), sorted by source index.
    """
    if band_map:
        items = [item.partition("=") for item in band_map.split(",") if item.strip()]
        pairs = [
            (
                _find_band_index(source_name, source_names, scene_names[0]),
                _find_band_index(target_name or source_name, target_names, scene_names[1]),
            )
            for source_name, _, target_name in items
        ]
        if not pairs or len({source_index for source_index, _ in pairs}) < len(pairs):
            raise GeoshiftError(
                f"--band-map must list each band of {scene_names[0]} once at most, got "
                f"'{band_map}'."
            )
        return sorted(pairs)
    target_indices = {_normalize_band_name(name): index for index, name in enumerate(target_names)}
    matches = [
        (index, target_indices[_normalize_band_name(name)])
        for index, name in enumerate(source_names)
        if _normalize_band_name(name) in target_indices
    ]
    if len(matches) == len(source_names) == len(target_names):
        return matches
    if len(source_names) == len(target_names) and all(
        source_index == target_index for source_index, target_index in matches
    ):
        return [(index, index) for index in range(len(source_names))]
    common_names = [
        source_names[source_index]
        for source_index, _ in matches
        if not source_names[source_index].isdecimal()
    ]
    example = (
        ",".join(common_names)
        or f"{source_names[0]}={target_names[0]},{source_names[-1]}={target_names[-1]}"
    )
    raise GeoshiftError(
        f"{scene_names[0]} has {_format_band_list(source_names)}, and {scene_names[1]} has "
        f"{_format_band_list(target_names)}. Specify the band pairs, as in --band-map {example}."
    )


def _format_band_list(names: list[str]) -> str:
    ellipsis = ", ..." if len(names) > 14 else ""
    return f"{len(names)} bands ({', '.join(names[:14])}{ellipsis})"


def _find_band_index(name: str, names: list[str], scene_name: str) -> int:
    if _normalize_band_name(name) in (keys := list(map(_normalize_band_name, names))):
        return keys.index(_normalize_band_name(name))
    if name.strip().isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise GeoshiftError(
        f"--band-map: {scene_name} has no band '{name.strip()}'. {suggest_name(name, names)}"
    )
