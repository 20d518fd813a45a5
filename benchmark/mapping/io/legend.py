"""The legend of a map: the pixel value, name and color of each class."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

from PIL import ImageColor
from pydantic import Field

from geoshift.benchmark.mapping.io.csv_files import read_csv
from geoshift.tasks.config import lcz
from geoshift.tasks.config.domain import ClassKey
from geoshift.tasks.core.colours import generate_distinct_colors
from geoshift.tasks.core.errors import GeoshiftError, suggest_name, validate_model
from geoshift.tasks.core.patterns import fold_case
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.core.text import replace_unprintable

MAX_VALUE = 65_534
VALUE_COLUMNS = ("value", "id", "code", "classid")
NAME_COLUMNS = ("name", "class", "classname", "label")


class LegendEntry(Schema):
    """One class of a map. The fields are JSON keys of a saved model."""

    value: int = Field(ge=0, le=MAX_VALUE)
    name: str = Field(min_length=1, max_length=500)
    colour: str = Field(pattern=r"^#[0-9a-f]{6}$")


def normalize_label(label: str) -> ClassKey:
    """Return a key for `label` that ignores case, spacing and number formatting."""
    text = fold_case(normalize("NFKC", replace_unprintable(label))).strip()
    integer_match = re.fullmatch(r"(\d{1,18})([.,]0*)?(e\+?0+)?", text)
    return (
        int(integer_match[1]) if integer_match else re.sub(r"[\s_-]+", " ", text).removesuffix(".")
    )


def format_hex_color(channels: Iterable[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*channels)


def build_legend_entry(
    index: int, value: int, name: str | None, color: str | None = None
) -> LegendEntry:
    """Build a validated entry. `color` defaults to the palette color at `index`."""
    color = color or format_hex_color(generate_distinct_colors([index])[0])
    content = {
        "value": value,
        "name": replace_unprintable(name or "").strip() or str(value),
        "colour": color,
    }
    return validate_model(LegendEntry, content, f"The class '{str(name or value)[:40]}'")


def load_legend(name: str | Path) -> list[LegendEntry]:
    """Load the `lcz` legend, or a CSV file with values, names and optional colors."""
    if fold_case(str(name)) == "lcz":
        return [
            build_legend_entry(0, lcz.NUMBERS[class_name], class_name, color)
            for class_name, color in lcz.COLORS.items()
        ]
    if not (file := Path(name)).is_file():
        raise GeoshiftError(f"--legend takes `lcz` or a CSV file, and {file} does not exist.")

    def is_header(cells: list[str]) -> bool:
        return all(set(names) & set(cells) for names in (VALUE_COLUMNS, NAME_COLUMNS))

    legend: list[LegendEntry] = []
    for line, row in read_csv(file, is_header, "the columns value and name").items():
        value, class_name, color = (
            next((row[column] for column in columns if column in row), "")
            for columns in (VALUE_COLUMNS, NAME_COLUMNS, ("colour", "color"))
        )
        try:
            if not isinstance(number := normalize_label(value), int):
                raise ValueError(f"the value '{value}' is not an integer")
            if find_legend_entry(legend, number) or find_legend_entry(
                legend, normalize_label(class_name)
            ):
                raise ValueError(f"the value {number} or the name '{class_name}' is listed twice")
            color = color and format_hex_color(ImageColor.getrgb(color))
            legend.append(build_legend_entry(len(legend), number, class_name, color))
        except (ValueError, GeoshiftError) as error:
            raise GeoshiftError(f"{file}, line {line}: {error}.") from None
    return legend


def find_legend_entry(legend: Iterable[LegendEntry], key: ClassKey) -> LegendEntry | None:
    """Return the entry whose value or normalized name equals `key`, if any."""
    return next(
        (entry for entry in legend if key in (entry.value, normalize_label(entry.name))), None
    )


def resolve_legend_entries(
    labels: Sequence[str], known_entries: Sequence[LegendEntry], strict: bool, file_name: object
) -> list[LegendEntry]:
    """Return the legend entry of each label.

    A label that is not in `known_entries` gets a new entry, or raises `GeoshiftError` if `strict`.
    """
    legend, keys = list(known_entries), list(map(normalize_label, labels))
    used_values = {entry.value for entry in legend} | {key for key in keys if isinstance(key, int)}
    free_values = (value for value in range(1, MAX_VALUE) if value not in used_values)
    entries = []
    for label, key in zip(labels, keys, strict=True):
        if (entry := find_legend_entry(legend, key)) is None:
            if strict:
                hint = suggest_name(label, [known.name for known in known_entries])
                raise GeoshiftError(
                    f"{file_name} has the class '{label}', not in the legend. {hint}"
                )
            is_valid_value = isinstance(key, int) and key <= MAX_VALUE
            legend.append(
                entry := build_legend_entry(
                    len(legend), int(key) if is_valid_value else next(free_values), label
                )
            )
        entries.append(entry)
    return entries
