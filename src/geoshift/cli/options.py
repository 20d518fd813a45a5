"""Options that several commands use."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from geoshift.tasks.core.errors import GeoshiftError

REDIRECTED_WIDTH = 200  # characters

DataDirectory = Annotated[Path | None, Option(help="The data directory. Default: GEOSHIFT_DATA.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", help="option=value, method.option=value or track.key=value. Repeatable."),
]


def parse_settings(assignments: list[str] | None) -> dict[str, str | None]:
    """Parse `key=value` strings. `null` becomes None, and pydantic converts other values later."""
    return {key: _parse_value(text) for key, text in _split("--set", assignments).items()}


def parse_grid(assignments: list[str] | None) -> dict[str, list[str | None]]:
    """Parse `key=value,value` strings, with values as in `parse_settings`."""
    return {
        key: [_parse_value(value.strip()) for value in text.split(",") if value.strip()]
        for key, text in _split("--grid", assignments).items()
    }


def get_output_width() -> int:
    """Return the terminal's width, or a width that few tables exceed if stdout is redirected."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else REDIRECTED_WIDTH


def _parse_value(text: str) -> str | None:
    return None if text == "null" else text


def _split(option_name: str, assignments: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments or ():
        key, separator, value = (part.strip() for part in assignment.partition("="))
        if not (key and separator):
            raise GeoshiftError(f"{option_name} takes key=value, not '{assignment}'.")
        if key in values:
            raise GeoshiftError(
                f"{option_name} has '{key}' twice. To run both in a sweep, write "
                f"--grid {key}={values[key]},{value}."
            )
        values[key] = value
    return values
