"""Selection of the methods that tests run on each kind. Only `make test-full` runs all pairs."""

import pytest
import synthetic_tasks

from geoshift.methods.registry import load_method

# One method per family and kind, plus `target-only`.
ALL_KIND_METHODS = {
    "source-only",
    "target-only",
    "rhm",
    "dann",
    "mean-teacher",
    "jprnet",
    "triada",
    "tent",
}
SCOPES = ["quick", pytest.param("all", marks=pytest.mark.slow)]


def list_methods_in_scope(kind, scope):
    """Return the methods to test on `kind`.

    In the "quick" scope, a method outside `ALL_KIND_METHODS` runs only on its first supported kind.
    """
    return [
        name
        for name in synthetic_tasks.list_methods_for_kind(kind)
        if scope == "all" or name in ALL_KIND_METHODS or load_method(name).card.kinds[0] == kind
    ]


def applies_to_method(name, parameters):
    """Return whether the contract test case with these `parameters` exercises the method `name`."""
    card = load_method(name).card
    predicates = {
        "name": lambda value: value == name,
        "method": lambda value: value == name,
        "scope": lambda scope: scope == "all",  # a superset of "quick"
        "kind": lambda kind: name in synthetic_tasks.list_methods_for_kind(kind),
        "first_kind_only": lambda enabled: not enabled or parameters["kind"] == card.kinds[0],
        "setting": lambda setting: setting in card.settings,
        "need": lambda need: need in card.needs,
    }
    return all(predicates[key](value) for key, value in parameters.items() if key in predicates)
