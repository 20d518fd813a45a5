"""Render boards as LaTeX floats that fit an A4 page."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from geoshift.leaderboard.export.columns import (
    KEY_COLUMN_COUNT,
    Column,
    build_board_columns,
    build_class_columns,
    build_legend,
    format_board_title,
    format_class_title,
    list_directions,
    split_columns,
)
from geoshift.leaderboard.ranking.entry import CEILING
from geoshift.leaderboard.ranking.table import Table
from geoshift.tasks.core.text import replace_unprintable

PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}"
# A float of this size needs little scaling to fit the text block of `article` on A4 paper.
MAX_WIDTH, MAX_ROWS = 116, 40  # characters, and table rows
MAX_PENDING_FLOATS = 16  # LaTeX refuses more than 18 on old installations
OMITTED_COLUMNS = {"worst", "gap %", "s/run", "evidence"}
LOWER_IS_BETTER = {"sam"}

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "…": r"\ldots{}",
    }
)


def render_latex(tables: Sequence[Table], per_class: bool) -> str:
    """Return the floats of `tables`. A board that exceeds a page continues in further floats."""
    floats: list[str] = []
    for table in tables:
        label = f"tab:{table.name}{'.dev' if table.split == 'dev' else ''}"
        columns = [c for c in build_board_columns(table) if c.header not in OMITTED_COLUMNS]
        main_columns = [c for c in columns if c.header not in table.board.also]
        if len(_split_columns(columns)) > len(_split_columns(main_columns)):
            columns = main_columns  # the other metrics are not worth a float of their own
        title, notes = format_board_title(table), _build_notes(table)
        floats += _iterate_floats(table, columns, title, label, notes)
        for direction in list_directions(table) if per_class else ():
            if (columns := build_class_columns(table, direction))[KEY_COLUMN_COUNT:]:
                class_label = f"{label}.{direction.replace('->', '-to-')}"
                title = format_class_title(table, direction)
                floats += _iterate_floats(table, columns, title, class_label, [])
    for index in range(MAX_PENDING_FLOATS, len(floats), MAX_PENDING_FLOATS):
        floats[index] = f"\\clearpage\n{floats[index]}"
    return "\n".join([PREAMBLE, *floats])


def _build_notes(table: Table) -> list[str]:
    notes = ["± is the standard deviation over seeds", "bold is the best in its column"]
    notes += [note for note in build_legend(table) if "evidence" not in note]
    if methods := dict.fromkeys(row.method for row in table.rows if row.incidents):
        notes.append(f"some runs diverged, failed or collapsed for {', '.join(methods)}")
    return notes


def _split_columns(columns: list[Column]) -> list[list[Column]]:
    def get_width(column: Column) -> int:
        return max(map(len, [*column.header.split("->"), *column.cells]))

    return split_columns(columns, MAX_WIDTH, get_width)


def _iterate_floats(
    table: Table, columns: list[Column], title: str, label: str, notes: list[str]
) -> Iterator[str]:
    """Yield a float for each block of rows and columns. Only the first has the plain `label`."""
    first = 0 if any(row.rank for row in table.rows) else 1  # the column of ranks may be empty
    parts = [
        [(_format_header(table, column), _format_cells(table, column)) for column in part[first:]]
        for part in _split_columns(columns)
    ]
    blocks = product(parts, range(0, len(table.rows), MAX_ROWS))
    for index, (part, start) in enumerate(blocks):
        caption = _escape(f"{title} (continued)" if index else title)
        rows = zip(*(cells[start : start + MAX_ROWS] for _, cells in part), strict=True)
        lines = [
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}.{index + 1}}}" if index else rf"\label{{{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{('l' * (KEY_COLUMN_COUNT - first)).ljust(len(part), 'r')}}}",
            r"\toprule",
            " & ".join(header for header, _ in part) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if notes:
            lines.append(rf"\par\smallskip\raggedright\scriptsize {_escape('; '.join(notes))}.\par")
        yield "\n".join([*lines, r"\end{table}", ""])


def _is_lower_better(table: Table, column: Column) -> bool:
    is_extra_metric = column.header in table.board.also
    return (column.header if is_extra_metric else table.board.metric) in LOWER_IS_BETTER


def _format_header(table: Table, column: Column) -> str:
    if column.header in list_directions(table):
        source, target = column.header.split("->")
        return rf"\shortstack[r]{{{source}\\$\rightarrow$\,{target}}}"
    if column.header == "score" or column.header in table.board.also:
        name = table.board.metric if column.header == "score" else column.header
        arrow = r"\downarrow" if _is_lower_better(table, column) else r"\uparrow"
        return rf"{_escape(name)}\,${arrow}$"
    return _escape(column.header)


def _format_cells(table: Table, column: Column) -> list[str]:
    """Escape the cells of `column`, and set its best score in bold.

    The ranked rows compete or, where none is ranked, all but the ceiling.
    """
    has_ranks = any(row.rank for row in table.rows)
    scores = {
        index: round(score, 1)
        for index, (row, score) in enumerate(zip(table.rows, column.scores, strict=False))
        if score is not None and (row.rank if has_ranks else row.method != CEILING)
    }
    select_best = min if _is_lower_better(table, column) else max
    # Where all rows tie, none stands out.
    best_score = select_best(scores.values()) if len(set(scores.values())) > 1 else None
    cells = []
    for index, cell in enumerate(column.cells):
        text = "--" if cell == "-" else re.sub(r"(?<![\w=-])-(?=\d)", "$-$", _escape(cell))
        if index in scores and scores[index] == best_score:
            text = re.sub(r"^\S+", lambda match: rf"\textbf{{{match[0]}}}", text)
        cells.append(text)
    return cells


def _escape(text: str) -> str:
    parts = replace_unprintable(text).split("->")
    return r"$\rightarrow$".join(part.translate(_ESCAPES) for part in parts)
