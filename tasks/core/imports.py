"""Import paths such as `my_module:build_backbone`, by which a task file names the user's code."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import Field

from geoshift.tasks.core.errors import GeoshiftError

IMPORT_PATH_PATTERN = r"[A-Za-z_][A-Za-z0-9_.]*:[A-Za-z_][A-Za-z0-9_.]*"
ImportPath = Annotated[str, Field(pattern=f"^{IMPORT_PATH_PATTERN}$", max_length=200)]
Definition = Callable[..., Any]

_bindings: ContextVar[Mapping[str, Definition]] = ContextVar("bindings")


def is_import_path(text: str | None) -> bool:
    return bool(text and re.fullmatch(IMPORT_PATH_PATTERN, text))


def add_import_directory(directory: Path) -> None:
    """Let import paths find modules in `directory`, after those that are installed."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


def import_definition(path: str) -> Definition:
    """Import the module of `path`, which runs its code, and return the function or class."""
    if definition := _bindings.get({}).get(path):
        return definition
    try:
        definition = resolve_name(path)
    except Exception as error:  # the module's code may raise any type
        raise GeoshiftError(
            f"'{path}' cannot be imported ({type(error).__name__}: {error}). Its module must be "
            "installed, beside the task file or in the working directory."
        ) from error
    if not (inspect.isfunction(definition) or inspect.isclass(definition)):
        raise GeoshiftError(
            f"'{path}' must be a function or a class, not a {type(definition).__name__}."
        )
    return definition


def call_definition(path: str, **arguments: Any) -> Any:
    """Return the result of calling the function or class at `path` with keyword `arguments`."""
    definition = import_definition(path)
    try:
        inspect.signature(definition).bind(**arguments)
    except TypeError as error:
        raise GeoshiftError(
            f"'{path}' must accept the arguments {', '.join(arguments)} ({error})."
        ) from None
    return definition(**arguments)


@contextmanager
def bind_definitions(definitions: Mapping[str, Definition]) -> Iterator[None]:
    """Resolve these import paths to `definitions` inside the block, without an import."""
    token = _bindings.set(definitions)
    try:
        yield
    finally:
        _bindings.reset(token)
