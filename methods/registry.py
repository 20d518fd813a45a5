"""Discovery of methods, from this package's files and from `geoshift.methods` entry points."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from geoshift.methods.base import Method
from geoshift.methods.chains import load_chain
from geoshift.tasks.config.families import Family
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error

ENTRY_POINT_GROUP = "geoshift.methods"


@cache
def _discover_methods() -> dict[str, str | Path | EntryPoint]:
    """Map each method name to its module name, chain file or entry point, without importing it."""
    sources: dict[str, str | Path | EntryPoint] = {
        file.stem.replace("_", "-"): f"{__package__}.{file.parent.name}.{file.stem}"
        for file in Path(__file__).parent.glob("[a-z]*/[a-z]*.py")
        if file.parent.name not in ("blocks", "training")
    }
    for file in Path(__file__).parent.glob("hybrid/[a-z]*.yaml"):
        if sources.setdefault(file.stem.replace("_", "-"), file) is not file:
            raise GeoshiftError(f"{file} has the same name as another method. Rename it.")
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        if sources.setdefault(entry_point.name, entry_point) is not entry_point:
            raise GeoshiftError(
                f"{entry_point.value} registers the name '{entry_point.name}', which is in use."
            )
    return sources


def list_method_names() -> list[str]:
    return sorted(_discover_methods())


def select_methods(
    requested: Sequence[str | type[Method]], families: Sequence[str] = ()
) -> list[type[Method]]:
    """Return the selected method classes in order, without duplicates.

    Args:
        requested: Classes, method names, glob patterns of names, or paths of chain files.
        families: Names of families whose methods are all appended.
    """
    methods = []
    for selector in requested:
        if not isinstance(selector, str):
            methods.append(selector)
        elif selector.lower().endswith((".yaml", ".yml")):
            methods.append(_load_external_chain(Path(selector)))
        elif names := [name for name in list_method_names() if fnmatchcase(name, selector)]:
            methods += map(load_method, names)
        elif selector in list(Family):
            raise GeoshiftError(f"'{selector}' is a family of methods. Use --family {selector}.")
        else:
            raise make_unknown_name_error("method", selector, list_method_names())
    for family in families:
        if family not in list(Family):
            raise make_unknown_name_error("family", family, [member.value for member in Family])
        methods += [
            method
            for method in map(load_method, list_method_names())
            if method.card.family == family
        ]
    return list(dict.fromkeys(methods))


def _load_external_chain(file: Path) -> type[Method]:
    chain = load_chain(file, _load_chain_member)
    if chain.card.name in _discover_methods() and load_method(chain.card.name) is not chain:
        raise GeoshiftError(f"{file}: the name '{chain.card.name}' is in use. Change `name`.")
    return chain


def _load_chain_member(name: str) -> type[Method]:
    if isinstance(_discover_methods().get(name), Path):
        raise GeoshiftError(f"'{name}' is a chain, and chains cannot be nested. List its stages.")
    return load_method(name)


def load_method(name: str) -> type[Method]:
    """Import and return the method class whose card has this `name`."""
    if name not in _discover_methods():
        raise make_unknown_name_error("method", name, _discover_methods())
    source = _discover_methods()[name]
    if isinstance(source, Path):
        candidates: Iterable[Any] = [load_chain(source, _load_chain_member)]
    else:
        candidates = (
            vars(import_module(source)).values() if isinstance(source, str) else [source.load()]
        )
    for candidate in candidates:
        is_method = isinstance(candidate, type) and issubclass(candidate, Method)
        if is_method and "card" in vars(candidate) and candidate.card.name == name:
            method: type[Method] = candidate
            return method
    raise GeoshiftError(f"{source} defines no Method whose `card.name` is '{name}'.")
