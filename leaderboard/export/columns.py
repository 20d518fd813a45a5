"""The title, columns and footnotes of a board, which all text formats share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from geoshift.leaderboard.ranking.entry import BASELINE, SMOKE_TEST
from geoshift.leaderboard.ranking.table import SCORE_EPSILON, Row, Table
from geoshift.tasks.config.loader import get_small_task_names
from geoshift.tasks.config.task import Direction
from geoshift.tasks.core.text import replace_unprintable
from geoshift.tasks.scoring.base import get_metric_unit

KEY_COLUMN_COUNT = 2  # the rank and the method, which each part of a split table repeats
COLUMN_GAP = 2  # characters
# What the score of one class is, by the board's metric. With any other metric it is the recall.
CLASS_MEASURES = {
    **dict.fromkeys(("miou", "iou"), "IoU"),
    **dict.fromkeys(("mean-f1", "f1"), "F1"),
    "map50": "AP50",
    "map": "AP50:95",
}


class Column(NamedTuple):
    """One column of a board.

    Attributes:
        cells: The text of each row.
        scores: The number in each cell, if the column holds scores.
    """

    header: str
    cells: list[str]
    scores: Sequence[float | None] = ()

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.header, *self.cells]))


def format_board_title(table: Table) -> str:
    """Return a one-line title with the board's name, metric, split, caveats and data hash."""
    board = table.board
    caveats = []
    if board.task in get_small_task_names():
        caveats.append("small")
    if board.simulated:
        caveats.append("simulated shift")
    if table.split == "dev":
        caveats.append("never ranked")
    if all(SMOKE_TEST in row.unranked for row in table.rows):
        caveats.append(SMOKE_TEST)
    metric_text = f"{board.metric} ({get_metric_unit(board.metric)}) on {table.split}"
    details = [metric_text, *caveats, board.access, f"data {board.data[:8]}"]
    return f"{board.task} v{board.version}, {board.track}: {', '.join(details)}"


def format_class_title(table: Table, direction: str) -> str:
    """Return the title of the class scores, which names what they measure."""
    board = table.board
    measure = CLASS_MEASURES.get(board.metric, "recall")
    return f"{board.task} v{board.version}, {board.track}, {direction}: {measure} (%) of each class"


def _format_label(row: Row) -> str:
    settings = row.variant or row.options
    return f"{row.method} ({settings})" if settings else row.method


def _format_number(value: float | None, format_spec: str = ".1f") -> str:
    return "-" if value is None else f"{value:{format_spec}}"


def format_gain(row: Row) -> str:
    """Return the gain of `row` with its 95% interval, which is omitted if both bounds are 0."""
    bounds = row.gain_interval
    interval_text = " [{:+z.1f}, {:+z.1f}]".format(*bounds) if bounds and any(bounds) else ""
    return _format_number(row.gain, "+z.1f") + interval_text


def _get_transfer_mark(row: Row, direction: str) -> str:
    if direction in row.negative_transfer:
        return " !"
    return " ?" if row.gains.get(direction, 0) < -SCORE_EPSILON else ""


def _format_direction_score(row: Row, direction: str) -> str:
    score_text = _format_number(row.directions.get(direction))
    spread_text = f" ± {row.spreads[direction]:.1f}" if direction in row.spreads else ""
    return score_text + spread_text + _get_transfer_mark(row, direction)


def _format_rank(row: Row) -> str:
    return _format_number(row.rank, "d") + ("" if row.tie in (None, row.rank) else f" ~{row.tie}")


def _format_method(row: Row) -> str:
    summary_mark = " *" if row.fidelity == "from-summary" else ""
    return _format_label(row) + summary_mark + (" †" if row.tuned else "")


def _format_evidence(row: Row) -> str:
    return row.evidence + ("" if row.tolerance is None else f" ±{row.tolerance:.1f}")


def _build_text_column(table: Table, header: str, format_cell: Callable[[Row], str]) -> Column:
    return Column(header, [replace_unprintable(format_cell(row)) for row in table.rows])


def _build_score_column(header: str, scores: list[float | None]) -> Column:
    cells = [_format_number(score, "z.1f") for score in scores]
    return Column(replace_unprintable(header), cells, scores)


def list_directions(table: Table) -> list[str]:
    return [str(Direction(*pair)) for pair in table.board.directions]


def build_board_columns(table: Table) -> list[Column]:
    """Return all columns of `table`, the key columns first."""
    rows, extra_metrics = table.rows, [*table.board.also, *table.board.subsets]
    columns = [
        _build_text_column(table, "rank", _format_rank),
        _build_text_column(table, "method", _format_method),
        _build_score_column("score", [row.score for row in rows]),
        *(
            Column(
                direction,
                [_format_direction_score(row, direction) for row in rows],
                [row.directions.get(direction) for row in rows],
            )
            for direction in list_directions(table)
        ),
        _build_score_column("worst", [row.worst for row in rows]),
        _build_text_column(table, "gain [95%]", format_gain),
        _build_text_column(table, "gap %", lambda row: _format_number(row.gap_closed, "z.0f")),
        *(
            _build_score_column(name, [row.also.get(name) for row in rows])
            for name in extra_metrics
        ),
        _build_text_column(table, "s/run", lambda row: _format_number(row.seconds)),
    ]
    if any(row.entry for row in rows):
        columns.append(_build_text_column(table, "evidence", _format_evidence))
    return columns


def build_class_columns(table: Table, direction: str) -> list[Column]:
    """Return the key columns, and a column for each class that is scored in `direction`."""
    columns = [
        _build_text_column(table, "rank", _format_rank),
        _build_text_column(table, "method", _format_method),
    ]
    for name in table.board.classes:
        scores = [row.per_class.get(name, {}).get(direction) for row in table.rows]
        if any(score is not None for score in scores):
            columns.append(_build_score_column(name, scores))
    return columns


def split_columns(
    columns: list[Column], max_width: int, get_width: Callable[[Column], int] | None = None
) -> list[list[Column]]:
    """Split `columns` into parts of at most `max_width` characters, each with the key columns.

    If there are several parts, the columns of directions come last. A part has at least one
    column besides the keys, whatever its width.
    """

    def measure(part: list[Column]) -> int:
        widths = (get_width(column) if get_width else column.width for column in part)
        return sum(widths) + COLUMN_GAP * (len(part) - 1)

    if measure(columns) <= max_width:
        return [columns]
    keys = columns[:KEY_COLUMN_COUNT]
    parts: list[list[Column]] = []
    for column in sorted(columns[KEY_COLUMN_COUNT:], key=lambda column: "->" in column.header):
        if parts and measure([*parts[-1], column]) <= max_width:
            parts[-1].append(column)
        else:
            parts.append([*keys, column])
    return parts


def to_cells(columns: Sequence[Column]) -> list[list[str]]:
    """Transpose `columns` into rows of text, with the header as the first row."""
    return [list(row) for row in zip(*([c.header, *c.cells] for c in columns), strict=True)]


def build_legend(table: Table) -> list[str]:
    """State the resolution of `table`, and explain each mark that occurs in it."""
    notes = []
    if table.resolution is not None:
        unit = "dB" if table.board.metric == "psnr" else "points"
        notes.append(
            f"resolution: a gain under about {table.resolution:.1f} {unit} is within noise"
        )
    if table.is_inconclusive:
        notes.append("inconclusive: all entries tie, so this board counts in no overall ranking")
    if any(row.tie not in (None, row.rank) for row in table.rows):
        notes.append("~ a paired test cannot separate it from this rank")
    if any(row.negative_transfer for row in table.rows):
        criterion = "below" if table.rows[0].is_format_1 else "its 95% interval is below"
        notes.append(f"! negative transfer: {criterion} source-only in this direction")
    if any(
        _get_transfer_mark(row, direction) == " ?" for row in table.rows for direction in row.gains
    ):
        notes.append("? below source-only in this direction, but within noise")
    if any(row.fidelity == "from-summary" for row in table.rows):
        notes.append("* built from a summary of its paper")
    if any(row.tuned for row in table.rows):
        notes.append("† its defaults were tuned on this task's dev split")
    if any(row.tolerance is not None for row in table.rows):
        notes.append("± after the evidence: the largest difference that the rerun would tolerate")
    return notes


def build_board_notes(table: Table) -> list[str]:
    """Return the footnotes of `table`: the legend of its marks, then the notes on each row."""
    notes = build_legend(table)
    has_baseline = any(row.method == BASELINE and row.gain is not None for row in table.rows)
    for row in table.rows:
        if has_baseline and row.gain is None and set(row.unranked) <= {"dev split"}:
            notes.append(
                f"{_format_label(row)} has no gain: {BASELINE} has not run on {row.environment}"
            )
        if reasons := [
            reason for reason in row.unranked if reason not in ("dev split", SMOKE_TEST)
        ]:
            notes.append(f"{_format_label(row)} has no rank: {'; '.join(reasons)}")
        notes += [f"{_format_label(row)}: {incident}" for incident in row.incidents]
    return [replace_unprintable(note) for note in notes]
