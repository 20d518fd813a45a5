"""Publish the output files of a command together, after all of them are complete."""

import shutil
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from geoshift.benchmark.runtime.atomic_io import add_path_to_errors
from geoshift.benchmark.runtime.signals import defer_interrupts, interrupt_on_signals
from geoshift.tasks.core.errors import GeoshiftError

TIFF_SUFFIXES = {".tif", ".tiff"}


class OutputTransaction:
    """Stages output files in a temporary directory until `publish` moves them.

    An existing file is replaced only if `overwrite` is set, and an input is never replaced.
    """

    def __init__(self, staging_directory: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
        self.staging_directory = staging_directory
        self.overwrite = overwrite
        self.staged_paths = dict[Path, Path]()
        self.inputs = {path.resolve() for path in inputs}
        self.files: list[Path] = []  # set by `publish`

    def stage(self, file: Path) -> Path:
        """Return the temporary path that will be published as `file`.

        Call this before expensive work, so that an invalid destination fails early.
        """
        self._check_writable(file)
        return self.staged_paths.setdefault(
            file, self.staging_directory / f"{len(self.staged_paths)}{file.suffix}"
        )

    def _check_writable(self, file: Path) -> None:
        if file.resolve() in self.inputs:
            raise GeoshiftError(f"{file} is an input, and cannot be written. Give another --out.")
        if file.is_dir():
            raise GeoshiftError(f"{file} is a directory. Give another --out.")
        if (file.exists() or file.is_symlink()) and not self.overwrite:
            raise GeoshiftError(f"{file} exists. Give another --out, or --overwrite.")
        if not (parent := next(filter(Path.exists, file.absolute().parents))).is_dir():
            raise GeoshiftError(f"{parent} is a file, so {file} cannot be written.")

    def publish(self) -> None:
        """Move the staged files to their destinations, deferring signals during the renames."""
        written = {
            file: staged_path
            for file, staged_path in self.staged_paths.items()
            if staged_path.exists()
        }
        partial_paths = {file: file.with_name(f".{uuid4().hex}.partial") for file in written}
        try:
            for file, staged_path in written.items():
                self._check_writable(file)
                file.parent.mkdir(parents=True, exist_ok=True)
                with add_path_to_errors(file):
                    shutil.move(staged_path, partial_paths[file])
            with defer_interrupts():
                for file in written:
                    partial_paths[file].replace(file)
                for file in self.staged_paths.keys() - written.keys() if self.overwrite else ():
                    # An old file that was not rewritten belongs to the replaced output.
                    file.unlink(missing_ok=True)
        finally:
            for partial_path in partial_paths.values():
                partial_path.unlink(missing_ok=True)
        self.files = list(written)


@contextmanager
def open_output_transaction(overwrite: bool, inputs: Iterable[Path]) -> Iterator[OutputTransaction]:
    """Yield a transaction, and publish its files if the block exits without an exception."""
    with (
        interrupt_on_signals(signal.SIGINT, signal.SIGTERM),
        TemporaryDirectory("-geoshift") as staging_directory,
    ):
        yield (outputs := OutputTransaction(Path(staging_directory), overwrite, inputs))
        outputs.publish()


def check_suffix(output_path: Path, suffixes: set[str], output_description: str) -> None:
    if output_path.suffix.lower() not in suffixes:
        raise GeoshiftError(
            f"The output is {output_description}, so --out must end in {min(suffixes)}, got "
            f"'{output_path}'."
        )


def get_sibling_path(output_path: Path, suffix: str) -> Path:
    """Return the sibling of `output_path` with `suffix`, such as `map.html` for `map.tif`."""
    stem = (
        output_path.stem
        if output_path.suffix.lower() in {*TIFF_SUFFIXES, ".csv"}
        else output_path.resolve().name
    )
    return (
        output_path.parent if output_path.name not in ("", "..") else output_path.resolve().parent
    ) / f"{stem}{suffix}"
