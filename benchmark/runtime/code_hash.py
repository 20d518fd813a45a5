"""Hash the code that this process runs, for the identities of runs and the keys of caches."""

import site
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from time import time
from typing import Any, NamedTuple

from geoshift.benchmark.runtime.import_times import get_import_time
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.source_hash import (
    METHOD_PACKAGES,
    ParsedModule,
    collect_modules,
    get_harness_modules,
    hash_modules,
    parse_module,
)

_LIBRARY_DIRECTORIES = (*site.getsitepackages(), site.getusersitepackages())
# The libraries that the built-in methods import. A run's environment records their versions.
_DEPENDENCIES = {
    *("PIL", "lightning", "numpy", "pydantic", "scipy", "sklearn", "timm", "torch", "torchvision"),
}


class _SourceFile(NamedTuple):
    file: Path
    package: str  # the anchor of the file's relative imports


class _HashedCode(NamedTuple):
    hash: str
    modules: dict[str, ParsedModule]


_hashed_code: dict[object, _HashedCode] = {}
# The source as first read, which is the code that runs, keyed by module name and import time.
_snapshots: dict[tuple[str, float], ParsedModule] = {}


def hash_code(*definitions: Any) -> str:
    """Hash the modules that define the classes or functions `definitions`, and their imports.

    User modules are hashed by their source, and the installed libraries that they import by
    version. For a method in geoshift, the result equals `SourceTree.hash_method`.
    """
    return _get_hashed_code(definitions, _hash_definitions).hash


def hash_harness(kind: str) -> str:
    """Hash the code that reads, trains and scores a run of the task kind `kind`, except methods."""
    return _get_hashed_code(kind, _hash_harness).hash


def clear_hashes() -> None:
    """Clear the cached hashes, since an import that was unresolvable may now have a file."""
    _hashed_code.clear()


def check_unedited(kind: str, definitions: Iterable[Any]) -> None:
    """Raise if a file of the harness or of `definitions` was edited since Python imported it."""
    definitions = list(definitions)
    modules = _get_hashed_code(kind, _hash_harness).modules | _collect_definition_modules(
        definitions
    )
    for name, module in modules.items():
        source = _locate_source(name)
        if source and _parse_file(source).statements != module.statements:
            raise _build_edited_error(source.file)
    for definition in definitions:
        current = vars(sys.modules[definition.__module__]).get(definition.__qualname__, definition)
        if current is not definition and getattr(current, "__name__", "") == definition.__name__:
            raise GeoshiftError(
                f"{definition.__module__} was reloaded after this {definition.__name__} was "
                "defined. Import it again, or restart Python."
            )


def _get_hashed_code[Key](key: Key, compute: Callable[[Key], _HashedCode]) -> _HashedCode:
    """Return `compute(key)`, cached for as long as none of its modules changes."""
    cached = _hashed_code.get(key)
    if not (
        cached and all(_read_module(name) is module for name, module in cached.modules.items())
    ):
        cached = _hashed_code[key] = compute(key)
    return cached


def _hash_definitions(definitions: tuple[Any, ...]) -> _HashedCode:
    classes = [base for item in definitions for base in getattr(item, "__mro__", [item])]
    modules = _collect_definition_modules(definitions)
    source_hash = hash_modules(modules.values(), [base.__name__ for base in classes])
    versions = _get_library_versions(modules)
    return _HashedCode(compute_digest(source_hash, versions) if versions else source_hash, modules)


def _hash_harness(kind: str) -> _HashedCode:
    modules = collect_modules(get_harness_modules(kind), _find_geoshift_module)
    return _HashedCode(hash_modules(modules.values()), modules)


def _collect_definition_modules(definitions: Iterable[Any]) -> dict[str, ParsedModule]:
    root_names, source_packages = set(), {"geoshift"}
    for definition in definitions:
        if not getattr(sys.modules.get(definition.__module__), "__file__", None):
            raise GeoshiftError(
                f"Define {definition.__name__} in a file, so that edits to it can be detected."
            )
        root_names |= {base.__module__ for base in getattr(definition, "__mro__", [definition])}
        source_packages.add(definition.__module__.partition(".")[0])

    def find_module(name: str) -> ParsedModule | None:
        package = name.partition(".")[0]
        return (
            _read_module(name) if package in source_packages or _is_user_package(package) else None
        )

    in_harness = any(name.startswith("geoshift.benchmark") for name in root_names)
    return collect_modules(
        root_names, find_module, ("geoshift",) if in_harness else METHOD_PACKAGES
    )


def _find_geoshift_module(name: str) -> ParsedModule | None:
    return _read_module(name) if name.startswith("geoshift.") else None


def _read_module(name: str) -> ParsedModule | None:
    key = name, get_import_time(name)
    if name in sys.modules and key in _snapshots:
        return _snapshots[key]
    if name == "geoshift" or (source := _locate_source(name)) is None:
        return None
    module = _parse_file(source)
    if name in sys.modules:
        # A modification time in the future is clock skew on a file server, not an edit.
        if key[1] < source.file.stat().st_mtime <= time():
            raise _build_edited_error(source.file)
        _snapshots[key] = module
    return module


def _build_edited_error(file: Path) -> GeoshiftError:
    return GeoshiftError(
        f"{file} was edited after Python imported it, so results would not belong to that code. "
        "Run the command again, or reload the module."
    )


def _parse_file(source: _SourceFile) -> ParsedModule:
    try:
        return parse_module(source.file.read_bytes(), source.package)
    except SyntaxError as error:
        raise GeoshiftError(f"{source.file} is not valid Python: {error}.") from None


def _locate_source(name: str) -> _SourceFile | None:
    """Find a module's source file without importing the module or its parents."""
    file, search_paths = _get_locations(name)
    if not (file and file.endswith(".py")):
        return None
    package = getattr(sys.modules.get(name), "__package__", None)
    return _SourceFile(Path(file), package or (name if search_paths else name.rpartition(".")[0]))


def _get_locations(name: str) -> tuple[str | None, list[str]]:
    """Return a module's file, and for a package the directories of its submodules."""
    if module := sys.modules.get(name):
        return vars(module).get("__file__"), list(vars(module).get("__path__", ()))
    parent, _, leaf = name.rpartition(".")
    if not parent or parent == "geoshift":  # an editable install has a custom finder
        spec = find_spec(name)
    else:
        search_paths = _get_locations(parent)[1]
        spec = PathFinder.find_spec(leaf, search_paths) if search_paths else None
    return (spec.origin, list(spec.submodule_search_locations or ())) if spec else (None, [])


def _is_user_package(name: str) -> bool:
    if name in sys.stdlib_module_names:
        return False
    file, search_paths = _get_locations(name)
    paths = [file] if file else search_paths
    return name not in _DEPENDENCIES and any(not p.startswith(_LIBRARY_DIRECTORIES) for p in paths)


def _get_library_versions(modules: Mapping[str, ParsedModule]) -> dict[str, str]:
    """Return the versions of the installed libraries that modules outside geoshift import."""
    packages = {
        imported.partition(".")[0]
        for name, module in modules.items()
        if not name.startswith("geoshift.")
        for imported in module.imports
    }
    packages -= {"geoshift", *modules, *sys.stdlib_module_names, *_DEPENDENCIES}
    return {package: _get_version(package) for package in packages}


@cache
def _get_version(package: str) -> str:
    return " ".join(sorted({version(name) for name in _get_distributions().get(package, ())}))


_get_distributions = cache(packages_distributions)
