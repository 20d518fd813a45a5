"""Generate a working method and its test, as the starting point of a submission."""

from keyword import iskeyword
from pathlib import Path
from string import Template

from pydantic import RootModel

from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.tasks.config.families import Family
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model
from geoshift.tasks.core.schema import Name

FAMILY_DIRECTORIES = {family.value: family.name.lower() for family in Family} | {
    "baseline": "baselines"
}
# The classes that the method template imports, and the keyword `None`.
RESERVED_CLASS_NAMES = ("Batch", "Card", "Family", "Losses", "Method", "Need", "None")


def create_method_files(checkout: Checkout, name: str, family: str) -> list[Path]:
    """Write a method called `name` and its test from the templates, and return both paths."""
    validate_model(RootModel[Name], name, f"The name '{name}' must be lower case with hyphens")
    module_name, class_name = name.replace("-", "_"), name.title().replace("-", "")
    if not name[0].isalpha() or iskeyword(module_name):
        raise GeoshiftError(
            f"'{name}' cannot be a module's name. Start with a letter, and avoid Python keywords."
        )
    if family not in FAMILY_DIRECTORIES:
        raise make_unknown_name_error("family", family, FAMILY_DIRECTORIES)
    method_file = checkout.root / "methods" / FAMILY_DIRECTORIES[family] / f"{module_name}.py"
    test_file = checkout.root / "tests" / "methods" / f"test_{module_name}.py"
    existing_files = list(checkout.root.glob(f"methods/*/{module_name}.py"))
    if test_file.exists():
        existing_files.append(test_file)
    if existing_files:
        raise GeoshiftError(f"{existing_files[0]} exists. Choose another name.")
    if class_name in RESERVED_CLASS_NAMES:
        class_name += "Method"
    values = {"name": name, "class_name": class_name, "family": family.upper().replace("-", "_")}
    for file, template in (method_file, "method.txt"), (test_file, "test.txt"):
        text = (Path(__file__).parent / "templates" / template).read_text()
        file.write_text(Template(text).substitute(values))
    return [method_file, test_file]
