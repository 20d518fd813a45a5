"""Exceptions for errors that the user can fix, and helpers that format their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError


class GeoshiftError(Exception):
    """The input is invalid. The message names the file, the cause and the fix."""


class MissingDataError(GeoshiftError):
    """A domain's files are not where its task expects them."""


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name`, or lists `valid_names`."""
    names = sorted(valid_names)
    if matches := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."


def make_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> GeoshiftError:
    """Build the error for an unknown `name` of a `category` such as "task" or "method"."""
    return GeoshiftError(f"Unknown {category} '{name}'. {suggest_name(name, valid_names)}")


def validate_model[Model: BaseModel](model: type[Model], content: Any, location: str) -> Model:
    """Validate `content` as an instance of `model`.

    Raises:
        GeoshiftError: With `location` as its prefix, followed by the first five validation errors.
    """
    try:
        return model.model_validate(content)
    except ValidationError as error:
        messages = []
        for detail in error.errors()[:5]:
            key = ".".join(map(str, detail["loc"]))
            text = detail["msg"].removeprefix("Value error, ")
            messages.append(f"{key}: {text}" if key else text)
        raise GeoshiftError(f"{location}: {'; '.join(messages)}") from None
