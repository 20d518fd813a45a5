"""Download the data that has a checksum, and give manual instructions for the rest."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from geoshift.tasks.config.domain import ArrayDomain, BaseDomain, Download, TorchgeoDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import GeoshiftError, MissingDataError
from geoshift.tasks.readers import open_reader
from geoshift.tasks.readers.torchgeo_sets import build_torchgeo_datasets

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")


def get_missing_reason(task: Task, name: str, root: Path | None) -> str | None:
    """Return why the files of the domain `name` cannot be listed, or None. No file is decoded."""
    domain = task.domains[name]
    try:
        open_reader(task, name, root)
        if isinstance(domain, TorchgeoDomain):
            build_torchgeo_datasets(domain.torchgeo, domain.find_directory(root))
    except GeoshiftError as error:
        return str(error)
    return None


def fetch_task_data(task: Task, root: Path | None, log_message: Callable[[str], None]) -> None:
    """Download the missing domains of `task` into the data directory `root`.

    Raises:
        MissingDataError: With instructions for each domain that is still missing afterwards.
    """
    manual_steps = []
    for name, domain in task.domains.items():
        directory = _get_download_directory(domain, root)
        torchgeo_spec = domain.torchgeo if domain.torchgeo and domain.torchgeo.download else None
        if (domain.downloads or torchgeo_spec) and get_missing_reason(task, name, root):
            log_message(f"{name}: {domain.credit} {domain.terms}")
            for download in domain.downloads:
                log_message(f"{name}: getting {download.url}")
                _download_file(download, directory)
            if torchgeo_spec:
                log_message(f"{name}: getting {torchgeo_spec.name} through torchgeo")
                build_torchgeo_datasets(torchgeo_spec, directory, download=True)
        if reason := get_missing_reason(task, name, root):
            status = f" Now: {reason}" if directory.exists() else ""
            instructions = domain.get or "The task file does not say where it comes from."
            manual_steps.append(
                f"{name} belongs in {directory}. {instructions} {domain.terms}".strip() + status
            )
        else:
            log_message(f"{name}: ready in {directory}")
    if manual_steps:
        raise MissingDataError("\n- ".join([f"{task.name} needs steps by hand:", *manual_steps]))


def _get_download_directory(domain: BaseDomain, root: Path | None) -> Path:
    path = domain.resolve_path(domain.path, root)
    is_file = isinstance(domain, ArrayDomain) and not getattr(domain, "files", None)
    return path.parent if is_file else path


def _download_file(download: Download, directory: Path) -> None:
    import pooch

    file = directory / download.file
    algorithm, _, expected_hash = download.checksum.partition(":")
    # pooch would overwrite an existing file with another checksum.
    if file.exists() and pooch.file_hash(str(file), algorithm) != expected_hash:
        raise GeoshiftError(f"{file} does not match its checksum. Move it away, and fetch again.")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(download.url, download.checksum, download.file, directory)
    except ValueError:
        raise GeoshiftError(
            f"{download.url} does not match its checksum, so it was not kept. Try again, and if it "
            "still differs, its owner has changed the file."
        ) from None
    except OSError as error:
        raise GeoshiftError(
            f"{download.url} cannot be downloaded ({error}). Try again, or save it as {file}."
        ) from None
    if file.name.lower().endswith(ARCHIVE_SUFFIXES):
        _unpack_archive(file)


def _unpack_archive(file: Path) -> None:
    """Extract `file` into its directory. Each member appears atomically and overwrites no file."""
    with TemporaryDirectory(prefix=".", dir=file.parent) as temporary_directory:
        options = {} if file.suffix.lower() == ".zip" else {"filter": "data"}
        try:
            shutil.unpack_archive(file, temporary_directory, **options)  # type: ignore[arg-type]
        except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise GeoshiftError(f"{file} cannot be unpacked ({error}).") from None
        for member in [path for path in Path(temporary_directory).rglob("*") if path.is_file()]:
            if not (destination := file.parent / member.relative_to(temporary_directory)).exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                member.rename(destination)
