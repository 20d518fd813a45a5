"""The disk cache that sweeps share. Every entry can be recomputed, so any may be removed."""

import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from geoshift.benchmark.runtime.atomic_io import TRANSIENT_ERRNOS, get_disk_usage
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error

CACHE_PARTS = {
    "stores": "decoded images",
    "features": "features of frozen backbones",
    "stages": "trained stages that methods share",
    "checkpoints": "unfinished runs",
}
SECONDS_PER_DAY = 86_400
_ENTRY_NAME_PATTERN = re.compile(r"([0-9a-f]{16})([.-].*)?")  # a cache key and an optional suffix


def get_cache_root() -> Path:
    return Path(os.environ.get("GEOSHIFT_CACHE") or user_cache_path("geoshift")).expanduser()


def get_cache_directory(part: str) -> Path:
    """Return the directory of one of `CACHE_PARTS`, and create it if necessary."""
    directory = get_cache_root() / part
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def get_lock(part: str, key: str) -> FileLock:
    """Return the lock of an entry. The operating system releases it when its holder exits."""
    return FileLock(get_cache_directory(part) / f"{key}.lock")


def read_entry[Content](path: Path, load: Callable[[Path], Content]) -> Content | None:
    """Return `load(path)`, or None if the entry is absent or corrupt.

    A corrupt entry is logged and removed.
    """
    if not path.exists():
        return None
    try:
        content = load(path)
    except Exception as error:  # each format raises different errors for a truncated file
        if (
            isinstance(error, MemoryError | PermissionError)
            or getattr(error, "errno", 0) in TRANSIENT_ERRNOS
        ):
            raise
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:80]
        logging.getLogger("geoshift").warning(f"{path} is damaged ({cause}), and is rebuilt.")
        remove_entry(path)
        return None
    with suppress(OSError):  # the entry may belong to another user
        os.utime(path)  # pruning treats the modification time as the time of last use
    return content


def get_or_create[Content](
    path: Path, load: Callable[[Path], Content], create: Callable[[Path], None]
) -> Content:
    """Load the entry at `path`. If it is missing, one process creates it while the others wait."""
    with get_lock(path.parent.name, path.stem):
        if (content := read_entry(path, load)) is not None:
            return content
        create(path)
        return load(path)


def remove_entry(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def get_usage() -> list[dict[str, Any]]:
    """Return the description, entry count, size in bytes and directory of each cache part."""
    rows = []
    for part, description in CACHE_PARTS.items():
        entries = _list_entries(part)
        size = sum(get_disk_usage(path) for paths in entries.values() for path in paths)
        directory = str(get_cache_root() / part)
        rows.append(
            {
                "part": part,
                "holds": description,
                "entries": len(entries),
                "bytes": size,
                "folder": directory,
            }
        )
    return rows


def prune_entries(days: float, part: str | None) -> int:
    """Remove the unlocked entries that were last used over `days` ago, and return the bytes freed.

    Args:
        part: One of `CACHE_PARTS`, or None for all of them.
    """
    if part is not None and part not in CACHE_PARTS:
        raise make_unknown_name_error("part", part, CACHE_PARTS)
    if not days >= 0:
        raise GeoshiftError(f"--days must be 0 or more, not {days}.")
    freed_bytes = 0
    for name in [part] if part else CACHE_PARTS:
        for key, paths in _list_entries(name).items():
            with suppress(Timeout, FileNotFoundError), get_lock(name, key).acquire(blocking=False):
                if max(path.stat().st_mtime for path in paths) <= time() - days * SECONDS_PER_DAY:
                    for path in paths:
                        freed_bytes += get_disk_usage(path)
                        remove_entry(path)
    return freed_bytes


def _list_entries(part: str) -> dict[str, list[Path]]:
    """Group the paths of a cache part by key, ignoring locks and files of other programs."""
    entries: dict[str, list[Path]] = {}
    for path in (get_cache_root() / part).glob("*"):
        if (match := _ENTRY_NAME_PATTERN.fullmatch(path.name)) and path.suffix != ".lock":
            entries.setdefault(match[1], []).append(path)
    return entries
