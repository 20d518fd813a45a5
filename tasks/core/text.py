"""Format untrusted text for terminals, Markdown and spreadsheets."""

import re
from collections.abc import Sequence
from itertools import starmap

from rich.cells import cell_len


def format_plain_table(
    cells: Sequence[Sequence[str]], text_columns: Sequence[int] | None = None
) -> str:
    """Format `cells` as aligned columns, with the first row as the header.

    Args:
        text_columns: Indices of the left-aligned columns. The rest are right-aligned. If None, all
            columns are left-aligned.
    """
    # `rich.table` would add about a seventh to the run time of `leaderboard show`.
    rows = [list(map(replace_unprintable, row)) for row in cells]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad_cell(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return cell + padding if text_columns is None or column in text_columns else padding + cell

    header, *body = ("  ".join(starmap(pad_cell, enumerate(row))).rstrip() for row in rows)
    return "\n".join([header, "─" * (sum(widths) + 2 * len(widths) - 2), *body, ""])


def replace_unprintable(text: str) -> str:
    """Replace line breaks and other unprintable characters in `text` with spaces."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    """Escape `text` so that it renders no markup, link, image or mention."""
    return re.sub(
        r"([\\`*_|<&$~@]|\](?=[(\[:])|(?<=\w):(?=//)|(?<=www)\.)",
        r"\\\1",
        replace_unprintable(text),
    )


def format_markdown_table(cells: Sequence[Sequence[str]], text_columns: Sequence[int]) -> str:
    """Format `cells` as an escaped Markdown table, with `text_columns` left-aligned."""
    delimiter_row = [
        ":---" if column in text_columns else "---:" for column in range(len(cells[0]))
    ]
    header, *body = (list(map(escape_markdown, row)) for row in cells)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, delimiter_row, *body])


def escape_spreadsheet_cell(value: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str):
        return re.sub(r"^(?=\s*[=+@-])", "'", replace_unprintable(value))
    return value
