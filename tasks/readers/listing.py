"""Lookup of a domain's files by pattern. Files are paired by the text that the patterns capture."""

import os
import unicodedata
from collections.abc import Set
from pathlib import Path, PurePosixPath

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import compile_pattern, fold_case, list_capture_names
from geoshift.tasks.readers.rasters import ARRAY_SUFFIXES, IMAGE_SUFFIXES

ENVI = "an ENVI file"  # a pseudo-suffix: ENVI files are recognized by their .hdr sidecar file
RASTER_SUFFIXES = IMAGE_SUFFIXES | ARRAY_SUFFIXES | {ENVI}
SINGLE_SCENE_NAME = "scene"  # the sample name for a pattern without captures
_SIDECAR_SUFFIXES = (".hdr", ".sta", ".xml", ".ovr", ".enp", ".txt", ".prj")


def list_files(directory: Path) -> dict[str, Path]:
    """Return all non-hidden files below `directory`, keyed by NFC-normalized relative path."""
    files = {}
    for parent, subdirectories, names in os.walk(directory, onerror=_raise_error, followlinks=True):
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if not name.startswith((".", "__MACOSX"))
            # A symbolic link to an ancestor would form a cycle.
            and not Path(parent).resolve().is_relative_to(Path(parent, name).resolve())
        ]
        prefix = "/".join(Path(parent).relative_to(directory).parts)
        for name in sorted(names):
            if not name.startswith("."):
                relative_path = f"{prefix}/{name}" if prefix else name
                files[unicodedata.normalize("NFC", relative_path)] = Path(parent, name)
    return files


def _raise_error(error: OSError) -> None:
    raise error


class FileIndex:
    """The files below one directory, listed once and searched by pattern."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.files = directory, list_files(directory)
        headers = {
            fold_case(name)[:-4]: file
            for name, file in self.files.items()
            if fold_case(name).endswith(".hdr")
        }
        self.headers, self._header_stems = list(headers.values()), set(headers)
        self._subdirectories = {fold_case(name.rpartition("/")[0]) for name in self.files}
        self._capture_names: list[str] | None = None

    def find_files(self, pattern: str, suffixes: Set[str] = RASTER_SUFFIXES) -> dict[str, Path]:
        """Return the files that match `pattern`, keyed by sample name.

        The pattern may omit the suffix, and a directory name matches the files in that directory.
        All patterns that match a file must have the same capture names.
        """
        pattern = f"{pattern}/{{id}}" if fold_case(pattern) in self._subdirectories else pattern
        capture_names = list_capture_names(pattern)
        if not (matches := self.match_files(pattern, suffixes)):
            return {}
        if self._capture_names is None:
            self._capture_names = capture_names
        if set(capture_names) != set(self._capture_names):
            raise GeoshiftError(
                f"In {self.directory}, '{pattern}' captures {capture_names}, and the images' "
                f"pattern {self._capture_names}. Files are paired by these, so they must be the "
                "same."
            )
        files: dict[str, Path] = {}
        for file, captures in matches.items():
            name = "/".join(captures[capture_name] for capture_name in self._capture_names)
            name = fold_case(name) or SINGLE_SCENE_NAME
            if files.setdefault(name, file) != file:
                raise GeoshiftError(
                    f"{files[name]} and {file} both match '{pattern}' as '{name}'. Remove one, or "
                    "distinguish them with a capture such as {id}."
                )
        return files

    def match_files(self, pattern: str, suffixes: Set[str]) -> dict[Path, dict[str, str]]:
        """Return the captures of each file that matches `pattern` and has one of `suffixes`."""
        regex, matches = compile_pattern(pattern), {}
        for name, file in self.files.items():
            suffix = PurePosixPath(name).suffix
            stem = name.removesuffix(suffix)
            is_supported = suffix.lower() in suffixes or (
                ENVI in suffixes and self._is_envi(name, stem)
            )
            if is_supported and (match := regex.fullmatch(stem) or regex.fullmatch(name)):
                matches[file] = match.groupdict()
        return matches

    def _is_envi(self, name: str, stem: str) -> bool:
        has_header = fold_case(name) in self._header_stems or fold_case(stem) in self._header_stems
        return has_header and not fold_case(name).endswith(_SIDECAR_SUFFIXES)
