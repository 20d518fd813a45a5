"""Read the defaults of a method's options from its source, without executing it."""

import ast
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from geoshift.leaderboard.publishing.card_parser import CardText
from geoshift.leaderboard.publishing.source_tree import SourceTree


class _Definition(NamedTuple):
    module_name: str  # the module in which the names of `node` are resolved
    node: ast.AST


def read_defaults(tree: SourceTree, card: CardText) -> dict[str, Any]:
    """Return each option's default, if it is a literal or a name that resolves to one.

    A computed default is omitted. The method's code hash still covers it.
    """
    if card.file.endswith(".yaml") or not (method_class := tree.find_method_class(card)):
        return {}

    @cache
    def get_globals(module_name: str) -> dict[str, _Definition]:
        return _get_bindings(module_name, tree.parse(module_name).body)

    @cache
    def get_members(definition: _Definition | None) -> dict[str, _Definition]:
        if definition is None or not isinstance(definition.node, ast.ClassDef):
            return {}
        members: dict[str, _Definition] = {}
        for base in reversed(definition.node.bases):
            members |= get_members(resolve_definition(_Definition(definition.module_name, base)))
        return members | _get_bindings(definition.module_name, definition.node.body)

    def resolve_definition(definition: _Definition | None) -> _Definition | None:
        """Follow names, attributes, imports and `option(default, ...)` to a class or a value."""
        if definition is None:
            return None
        module_name, node = definition
        match node:
            case ast.Name(id=name):
                return resolve_definition(get_globals(module_name).get(name))
            case ast.Attribute(value=owner, attr=name):
                return resolve_definition(
                    get_members(resolve_definition(_Definition(module_name, owner))).get(name)
                )
            case ast.Call(func=ast.Name(id="option" | "choice" | "Field"), args=[default, *_]):
                return resolve_definition(_Definition(module_name, default))
        return definition

    defaults = {}
    with suppress(RecursionError):  # raised by circular references between names
        options = resolve_definition(get_members(_Definition(*method_class)).get("Options"))
        for name, member in get_members(options).items():
            value = None if name == "model_config" else resolve_definition(member)
            if value and isinstance(value.node, ast.Constant | ast.UnaryOp):
                with suppress(ValueError):
                    defaults[name] = ast.literal_eval(value.node)
    return defaults


def _get_bindings(module_name: str, body: list[ast.stmt]) -> dict[str, _Definition]:
    """Return the definition of each name that a statement of `body` binds."""
    bindings = {}
    for node in body:
        match node:
            case ast.ClassDef(name=name):
                bindings[name] = _Definition(module_name, node)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                bindings[name] = _Definition(module_name, value)
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                bindings[name] = _Definition(module_name, value)
            case ast.ImportFrom(module=str(imported_module), names=aliases, level=0):
                for alias in aliases:
                    definition = _Definition(imported_module, ast.Name(alias.name, ast.Load()))
                    bindings[alias.asname or alias.name] = definition
    return bindings
