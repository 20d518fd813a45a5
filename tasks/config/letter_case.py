"""Normalize the letter case of the keys, keywords and class names in a task file.

Other user-defined names are case-sensitive. The role of each key is derived from the field
annotations of `Task` and its nested models.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from geoshift.tasks.config.task import Task
from geoshift.tasks.config.track import CHECKPOINT_SUFFIXES
from geoshift.tasks.core.patterns import fold_case
from geoshift.tasks.core.schema import ClassName, LetterCase, Schema


@dataclass
class _KeysByRole:
    """The field names of the task schema, grouped by the type of their values."""

    keywords: set[str] = field(default_factory=set)  # a case-insensitive string
    class_collections: set[str] = field(default_factory=set)  # a list of, or a dict by, class names
    class_list_maps: set[str] = field(default_factory=set)  # a dict of lists of class names
    model_maps: set[str] = field(default_factory=set)  # a dict of models by user-defined name
    verbatim_maps: set[str] = field(default_factory=set)  # a dict with case-sensitive keys


def normalize_letter_case(content: Any) -> Any:
    """Lowercase the keys and keywords of a parsed task file, and unify its class names.

    Each class name is converted to its spelling in the task's `classes`. Invalid content is passed
    through for validation to report.
    """
    if not isinstance(content, dict):
        return content
    roles = _classify_schema_keys()
    classes = next((value for key, value in content.items() if str(key).lower() == "classes"), None)
    names = [name for name in classes if isinstance(name, str)] if isinstance(classes, list) else []
    spellings = {fold_case(name): name for name in names}

    def normalize_class_name(name: Any) -> Any:
        if isinstance(name, str) and name not in names:
            return spellings.get(fold_case(name), name)
        return name

    def normalize_node(node: Any, key: Any, parent_key: Any) -> Any:
        # A domain or a track may be named like a field, such as `labels`.
        is_user_name = parent_key in roles.model_maps
        has_class_names = not is_user_name and (
            key in roles.class_collections or parent_key in roles.class_list_maps
        )
        if isinstance(node, str):
            # Python identifiers, import paths, hub names and file names are case-sensitive.
            is_verbatim = (
                parent_key == "torchgeo"
                or re.search(r"_Weights\.|[:/]", node)
                or node.lower().endswith(CHECKPOINT_SUFFIXES)
            )
            return node.lower() if key in roles.keywords and not is_verbatim else node
        if isinstance(node, list):
            return list(map(normalize_class_name, node)) if has_class_names else node
        if not isinstance(node, dict) or (key in roles.verbatim_maps and not is_user_name):
            return node
        child_keys = list(map(normalize_class_name if has_class_names else _lowercase_key, node))
        if len(set(child_keys)) < len(child_keys):
            return node  # two keys differ only in case, and validation reports the invalid one
        children = zip(child_keys, node.values(), strict=True)
        if has_class_names:
            return dict(children)
        return {
            child_key: normalize_node(child, child_key, None if is_user_name else key)
            for child_key, child in children
        }

    return normalize_node(content, None, None)


def _lowercase_key(key: Any) -> Any:
    return key.lower() if isinstance(key, str) else key


@cache
def _classify_schema_keys() -> _KeysByRole:
    """Assign roles to the field names of `Task` and of all models nested in it."""
    roles = _KeysByRole()
    pending: list[type[Schema]] = [Task]
    while pending:
        for key, field_info in pending.pop().model_fields.items():
            models = list(_iterate_models(field_info.annotation))
            pending += models
            if LetterCase.KEYWORD in field_info.metadata:
                roles.keywords.add(key)
            for annotation in _iterate_union_members(field_info.annotation):
                origin, arguments = get_origin(annotation), get_args(annotation)
                if origin is Literal and any(isinstance(value, str) for value in arguments):
                    roles.keywords.add(key)
                elif origin in (list, dict) and arguments[0] == ClassName:
                    roles.class_collections.add(key)
                elif origin is dict and arguments[1] == list[ClassName]:
                    roles.class_list_maps.add(key)
                elif origin is dict and models:
                    roles.model_maps.add(key)
                elif origin is dict and arguments[0] is str:
                    roles.verbatim_maps.add(key)
    return roles


def _iterate_union_members(annotation: Any) -> Iterator[Any]:
    """Yield the alternatives of `annotation`, without their `Annotated` metadata."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _iterate_union_members(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _iterate_union_members(member)
    else:
        yield annotation


def _iterate_models(annotation: Any) -> Iterator[type[Schema]]:
    """Yield the models that occur in `annotation`, at any depth of its type arguments."""
    if isinstance(annotation, type) and issubclass(annotation, Schema):
        yield annotation
    for argument in get_args(annotation):
        yield from _iterate_models(argument)
