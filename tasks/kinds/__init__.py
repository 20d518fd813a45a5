"""Task kinds, which hold all logic that depends on the shape of the labels and predictions.

Importing this module does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from geoshift.tasks.kinds.base import Kind


def load_kind(name: str) -> "type[Kind]":
    """Import the submodule `name` and return its class of the same name, capitalized."""
    kind_class: type[Kind] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    return kind_class
