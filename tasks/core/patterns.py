"""File name patterns.

`{id}` captures part of a name, `*` and `**/` match without capturing, and `{B1,B2}` expands to one
pattern for each alternative.
"""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

MAX_WILDCARDS = 6
_TOKEN = re.compile(r"(\{[a-z]\w*\}|\*\*/|\*)")


def fold_case(name: str) -> str:
    """Normalize `name` for comparison, ignoring letter case and the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()


def expand_patterns(patterns: str | list[str]) -> list[str]:
    """Expand `{a,b}` alternatives, and return one pattern for each file of an image."""
    if isinstance(patterns, list):
        return [expanded for pattern in patterns for expanded in expand_patterns(pattern)]
    if not (alternatives := re.search(r"\{([^{}]*,[^{}]*)\}", patterns)):
        return [patterns]
    prefix, suffix = patterns[: alternatives.start()], patterns[alternatives.end() :]
    return [prefix + item.strip() + suffix for item in alternatives[1].split(",")]


def list_capture_names(pattern: str) -> list[str]:
    """Return the distinct names of the `{name}` captures in `pattern`, in order."""
    return list(dict.fromkeys(token[1:-1] for token in _TOKEN.findall(pattern) if "{" in token))


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to a case-insensitive regular expression with a group per capture."""
    parts, captured_names = [], set()
    for index, part in enumerate(_TOKEN.split(unicodedata.normalize("NFC", pattern))):
        if index % 2 == 0:
            parts.append(re.escape(part))
        elif "*" in part:
            parts.append("[^/]*" if part == "*" else "(?:[^/]+/)*")
        else:
            name = part[1:-1]
            parts.append(f"(?P={name})" if name in captured_names else f"(?P<{name}>[^/]+?)")
            captured_names.add(name)
    return re.compile("".join(parts), re.IGNORECASE)


def _validate_pattern(pattern: str) -> str:
    if (wildcard_count := len(_TOKEN.findall(pattern))) > MAX_WILDCARDS:
        raise ValueError(f"a pattern has {MAX_WILDCARDS} wildcards at most, got {wildcard_count}")
    return pattern.replace("\\", "/").removeprefix("./").rstrip("/")


Pattern = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_validate_pattern)]
Patterns = Pattern | Annotated[list[Pattern], Field(min_length=1)]
