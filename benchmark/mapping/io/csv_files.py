"""Read and write CSV files in the dialects that spreadsheet applications use."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from io import StringIO
from itertools import islice
from pathlib import Path

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import fold_case
from geoshift.tasks.core.text import escape_spreadsheet_cell

MAX_BYTES = 200_000_000
MAX_TITLE_ROWS = 20  # rows that are searched for the header

CsvRow = dict[str, str]


def normalize_column_name(name: str) -> str:
    """Normalize `name` so that `Class ID` equals `class_id`, and drop a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", fold_case(name))


def read_csv(
    file: Path, is_header: Callable[[list[str]], bool], expected_columns: str
) -> dict[int, CsvRow]:
    """Return the non-empty rows by line number, detecting the delimiter and the header row.

    Args:
        is_header: Tests whether a row of normalized cells is the header.
        expected_columns: Description of the required columns, for the error message.
    """
    if file.stat().st_size > MAX_BYTES:
        raise GeoshiftError(f"{file} exceeds the limit of {MAX_BYTES:,} bytes.")
    try:
        text = file.read_text("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
            headers = (
                [normalize_column_name(cell) for cell in row]
                for row in islice(reader, MAX_TITLE_ROWS)
            )
            if header := next(filter(is_header, headers), None):
                return _parse_rows(file, header, ((reader.line_num, cells) for cells in reader))
    except UnicodeError:
        raise GeoshiftError(f"{file} is not UTF-8 text. Save it as `CSV UTF-8`.") from None
    except csv.Error as error:
        raise GeoshiftError(f"{file} cannot be read as CSV ({error}).") from None
    raise GeoshiftError(f"{file} needs a header row with {expected_columns}.")


def _parse_rows(
    file: Path, header: list[str], lines: Iterable[tuple[int, list[str]]]
) -> dict[int, CsvRow]:
    if duplicates := [name for name in header if name and header.count(name) > 1]:
        raise GeoshiftError(f"{file} has two columns called '{duplicates[0]}'. Rename one.")
    rows = {}
    for line, cells in lines:
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise GeoshiftError(
                f"{file}, line {line} has more cells than the header. Quote any cell that contains "
                "the delimiter, such as a number with a decimal comma."
            )
        if any(cells) and list(map(normalize_column_name, cells)) != header:
            cells += [""] * len(header)
            rows[line] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    if not rows:
        raise GeoshiftError(f"{file} has no row below its header.")
    return rows


def write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a UTF-8 CSV file, escaping cells that a spreadsheet would evaluate as formulas."""
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(map(escape_spreadsheet_cell, row) for row in rows)
