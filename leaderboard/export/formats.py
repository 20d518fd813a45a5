"""Render leaderboard tables as plain text, JSON, CSV, Markdown or LaTeX."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any, Literal, get_args

from pydantic_core import to_json

from geoshift.leaderboard.export.columns import (
    KEY_COLUMN_COUNT,
    Column,
    build_board_columns,
    build_board_notes,
    build_class_columns,
    format_board_title,
    format_class_title,
    list_directions,
    split_columns,
    to_cells,
)
from geoshift.leaderboard.export.latex import render_latex
from geoshift.leaderboard.ranking.table import Row, Table
from geoshift.tasks.core.errors import make_unknown_name_error
from geoshift.tasks.core.text import (
    escape_markdown,
    escape_spreadsheet_cell,
    format_markdown_table,
    format_plain_table,
    replace_unprintable,
)

Format = Literal["table", "json", "csv", "markdown", "latex"]


def render(
    tables: Sequence[Table],
    format: Format = "table",
    per_class: bool = False,
    width: int | None = None,
) -> str:
    """Return `tables` as text. JSON and CSV combine the rows of all tables into one list.

    Args:
        per_class: Add the score of each class in each direction. JSON always has those.
        width: The characters in a line of the format `table`. A wider table is split into parts.
    """
    if format not in get_args(Format):
        raise make_unknown_name_error("format", format, get_args(Format))
    rows = [row for table in tables for row in table.rows]
    if format == "json":
        return to_json([row.to_dict() for row in rows], indent=2).decode() + "\n"
    if format == "csv":
        return _render_csv(rows, per_class)
    if format == "latex":
        return render_latex(tables, per_class)
    blocks = []
    for table in tables:
        parts = [(format_board_title(table), build_board_columns(table), build_board_notes(table))]
        for direction in list_directions(table) if per_class else ():
            if (columns := build_class_columns(table, direction))[KEY_COLUMN_COUNT:]:
                parts.append((format_class_title(table, direction), columns, []))
        blocks += [
            _render_terminal(*part, width) if format == "table" else _render_markdown(*part)
            for part in parts
        ]
    return "\n".join(blocks)


def _render_terminal(title: str, columns: list[Column], notes: list[str], width: int | None) -> str:
    parts = split_columns(columns, width) if width else [columns]
    text = "\n".join(format_plain_table(to_cells(part), [1]) for part in parts)
    return f"{title}\n{text}" + "".join(f"{note}\n" for note in notes)


def _render_markdown(title: str, columns: list[Column], notes: list[str]) -> str:
    text = f"**{title}**\n\n{format_markdown_table(to_cells(columns), [1])}"
    note_list = "".join(f"- {escape_markdown(note)}\n" for note in notes)
    return f"{text}\n{note_list}" if notes else text


def flatten_rows(rows: Iterable[Row], per_class: bool = False) -> list[dict[str, Any]]:
    """Convert `rows` to flat dictionaries, with one key for each number of each direction."""
    flat_rows = []
    for row in rows:
        values = {
            key: "; ".join(value) if isinstance(value, list) else value
            for key, value in row.to_dict().items()
        }
        values["gain_low"], values["gain_high"] = row.gain_interval or (None, None)
        values |= row.directions
        values |= {f"also {name}": score for name, score in row.also.items()}
        values |= {f"{name} spread": spread for name, spread in row.spreads.items()}
        values |= {f"{name} gain": gain for name, gain in row.gains.items()}
        for name, bounds in (row.gain_intervals or {}).items():
            values[f"{name} gain low"], values[f"{name} gain high"] = bounds
        for name, scores in row.per_class.items() if per_class else ():
            for direction, score in scores.items():
                values[f"{direction} class {replace_unprintable(name)}"] = score
        nested_fields = {
            "gain_interval",
            "gain_intervals",
            "directions",
            "also",
            "spreads",
            "gains",
        }
        flat_rows.append(
            {
                key: value
                for key, value in values.items()
                if key not in {*nested_fields, "per_class"}
            }
        )
    return flat_rows


def _render_csv(rows: list[Row], per_class: bool) -> str:
    flat_rows = [
        {key: escape_spreadsheet_cell(value) for key, value in values.items()}
        for values in flatten_rows(rows, per_class)
    ]
    columns = list(dict.fromkeys(key for values in flat_rows for key in values))
    buffer = io.StringIO()
    writer = csv.DictWriter(
        buffer, columns or [field.name for field in fields(Row)], lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(flat_rows)
    return buffer.getvalue()
