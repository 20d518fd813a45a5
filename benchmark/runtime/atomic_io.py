"""Write files atomically, so that a reader never sees a partial file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

# A network file system or the kernel may report these errors once, and succeed on a retry.
TRANSIENT_ERRNOS = errno.EIO, errno.ESTALE, errno.ENOMEM, errno.EMFILE


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Set `filename` to `path` on an `OSError` that has none, such as that of a failed write."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def open_atomic(file: Path) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, and rename it to `file` if the block succeeds."""
    temporary_file = file.with_name(f"{file.name}.{uuid4().hex}.partial")
    try:
        with add_path_to_errors(file), temporary_file.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary_file.replace(file)
    finally:
        temporary_file.unlink(missing_ok=True)


def write_text_atomic(file: Path, text: str) -> None:
    with open_atomic(file) as stream:
        stream.write(text.encode())


def get_disk_usage(path: Path) -> int:
    """Return the size in bytes of a file, or of all files under a directory."""
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
