"""Read untrusted, versioned JSON files."""

from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import from_json

from geoshift.tasks.core.errors import GeoshiftError, validate_model

MAX_BYTES = 50_000_000  # the parser itself limits the nesting depth to 200


def read_normalized_bytes(file: Path) -> bytes:
    """Read `file`, removing a UTF-8 byte order mark and converting CRLF line endings to LF."""
    if file.stat().st_size > MAX_BYTES:
        raise GeoshiftError(f"{file} is over the limit of {MAX_BYTES:,} bytes.")
    return file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def load_versioned_json[Model: BaseModel](
    model: type[Model],
    file: Path,
    version_key: str,
    recovery_hint: str,
    raw_content: bytes | None = None,
) -> Model:
    """Parse `file` and validate it as `model`.

    Args:
        version_key: The field of `model` that holds the format version.
        recovery_hint: A sentence that is appended to the error message if the file is invalid.
        raw_content: The content of `file`, if the caller has already read it.
    """
    try:
        content: Any = from_json(
            read_normalized_bytes(file) if raw_content is None else raw_content
        )
    except ValueError as error:
        raise GeoshiftError(f"{file} is damaged ({error}). {recovery_hint}") from None
    version = content.get(version_key) if isinstance(content, dict) else None
    if isinstance(version, int) and version > max(
        get_args(model.model_fields[version_key].annotation)
    ):
        raise GeoshiftError(f"{file} has {version_key} {version}. Upgrade geoshift to read it.")
    try:
        return validate_model(model, content, str(file))
    except GeoshiftError as error:
        raise GeoshiftError(f"{error}. {recovery_hint}") from None
