"""Hash Python modules with their transitive imports, without executing them.

Comments, docstrings, formatting and the descriptive keys of a method's card do not affect a hash,
and neither does the Python version that parses the source.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from itertools import accumulate
from typing import Any, NamedTuple

from geoshift.tasks.core.hashing import compute_digest

# A method's hash follows no other import of geoshift. The harness hash covers those.
METHOD_PACKAGES = ("geoshift.methods", "geoshift.tasks")
HARNESS_MODULES = (
    "geoshift.benchmark.evaluation.run_evaluator",
    "geoshift.benchmark.data.board_data",
)
# It runs after a run is scored, and imports the registry, whose methods have their own hashes.
UNHASHED_MODULES = frozenset(["geoshift.benchmark.evaluation.saved_weights"])
DESCRIPTIVE_CARD_KEYS = {"paper", "departures", "fidelity", "tuned_on"}


class Statement(NamedTuple):
    """A top-level statement of a module."""

    hash: str
    bound_names: frozenset[str]
    used_names: frozenset[str]
    defines_method: bool  # a class with a card


@dataclass(frozen=True, eq=False)
class ParsedModule:
    """The hashed top-level statements of a module, and the names that it imports."""

    statements: tuple[Statement, ...]
    imports: frozenset[str]  # absolute names; `from a import b` gives both `a` and `a.b`


FindModule = Callable[[str], ParsedModule | None]


def get_harness_modules(kind: str) -> list[str]:
    """Return the modules whose imports read, train and score every run of one task kind."""
    return [*HARNESS_MODULES, f"geoshift.tasks.kinds.{kind}"]


@cache
def parse_module(source: bytes, package: str) -> ParsedModule:
    """Parse `source`, and resolve its relative imports against `package`."""
    statements, imports = [], set[str]()
    for statement in ast.parse(source).body:
        if _is_docstring(statement) or _is_type_checking_block(statement):
            continue
        nodes: list[ast.AST] = []
        statement_hash = compute_digest(_serialize(statement, nodes))
        imports.update(name for node in nodes for name in _iterate_imports(node, package))
        used_names = frozenset(filter(None, map(_get_identifier, nodes)))
        defines_method = isinstance(statement, ast.ClassDef) and bool(find_card_call(statement))
        bound_names = _get_bound_names(statement, nodes)
        statements.append(Statement(statement_hash, bound_names, used_names, defines_method))
    return ParsedModule(tuple(statements), frozenset(imports))


def collect_modules(
    root_names: Iterable[str], find_module: FindModule, packages: tuple[str, ...] = ("geoshift",)
) -> dict[str, ParsedModule]:
    """Return the modules `root_names` and their transitive imports, by name.

    Args:
        find_module: Returns None for a name that is not a module, or is not to be hashed.
        packages: The subpackages of geoshift into which imports are followed.
    """
    modules: dict[str, ParsedModule] = {}
    prefixes = tuple(f"{package}." for package in packages)
    pending, visited = list(root_names), set(UNHASHED_MODULES)
    roots = set(pending)
    while pending:
        for name in accumulate(pending.pop().split("."), "{}.{}".format):
            if name in visited:
                continue
            visited.add(name)
            in_scope = name in roots or f"{name}.".startswith(prefixes)
            if (in_scope or name.partition(".")[0] != "geoshift") and (module := find_module(name)):
                modules[name] = module
                pending += module.imports
    return modules


def hash_modules(modules: Iterable[ParsedModule], class_names: Iterable[str] = ()) -> str:
    """Hash `modules`, excluding the method classes that `class_names` do not refer to.

    Two methods in one file thus have independent hashes. Module names are omitted, because a
    worker process renames `__main__`.
    """
    modules = list(modules)
    references: dict[str, set[str]] = {}
    for statement in (statement for module in modules for statement in module.statements):
        for name in statement.bound_names:
            references.setdefault(name, set()).update(statement.used_names)
    reachable, pending = set[str](), list(class_names)
    while pending:
        if (name := pending.pop()) not in reachable:
            reachable.add(name)
            pending += references.get(name, ())
    hashes = (
        [s.hash for s in module.statements if not s.defines_method or s.bound_names & reachable]
        for module in modules
    )
    return compute_digest(sorted(filter(None, hashes)))


def find_card_call(class_node: ast.ClassDef) -> ast.Call | None:
    """Return the call in `card = Card(...)`, if the class body has that assignment."""
    for node in class_node.body:
        match node:
            case ast.Assign(targets=[ast.Name(id="card")], value=ast.Call() as call):
                return call
    return None


def _serialize(value: Any, nodes: list[ast.AST]) -> Any:
    """Convert a syntax tree to JSON values, and append each of its nodes to `nodes`.

    Empty fields are omitted, since each Python version adds some.
    """
    if isinstance(value, list):
        return [_serialize(item, nodes) for item in value if not _is_docstring(item)]
    if not isinstance(value, ast.AST):
        return value
    if isinstance(value, ast.Constant):
        return ascii(value.value)
    nodes.append(value)
    if isinstance(value, ast.JoinedStr):  # Python 3.12 pads a format specification with ""
        value.values = [part for part in value.values if getattr(part, "value", None) != ""]
    if isinstance(value, ast.ClassDef) and (card := find_card_call(value)):
        card.keywords = [k for k in card.keywords if k.arg not in DESCRIPTIVE_CARD_KEYS]
    fields = {
        name: serialized
        for name, field in ast.iter_fields(value)
        if name != "ctx" and (serialized := _serialize(field, nodes))
    }
    return [type(value).__name__, fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


def _is_type_checking_block(node: ast.stmt) -> bool:
    return (
        isinstance(node, ast.If)
        and _get_identifier(node.test) == "TYPE_CHECKING"
        and not node.orelse
    )


def _get_identifier(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name, asname=str()):
            return name
    return None


def _get_bound_names(statement: ast.stmt, nodes: list[ast.AST]) -> frozenset[str]:
    """Return the names whose values `statement` may define or modify."""
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return frozenset([name])
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return frozenset(alias.asname for alias in aliases if alias.asname)
    names = set()
    for node in nodes:
        match node:
            case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                names.add(name)
            case ast.Attribute(value=ast.Name(id=name), ctx=ast.Store()):
                names.add(name)
    return frozenset(names)


def _iterate_imports(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level) if package or not level:
            parent = resolve_name("." * level + (module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in aliases))
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            if _get_identifier(function) == "import_module" and not name.startswith("."):
                yield name
