"""Render the findings as a Markdown page."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from string import Template

from geoshift.leaderboard.export.columns import format_gain
from geoshift.leaderboard.findings.claims import DEEP_FAMILIES, build_claim_cells
from geoshift.leaderboard.findings.hindsight import CheckpointGain, Hindsight
from geoshift.leaderboard.findings.regret import build_regret_cells
from geoshift.leaderboard.findings.rows import (
    find_reversals,
    find_significant_reversals,
    get_adapted_rows,
    get_gain,
    has_significant_gain,
    has_significant_loss,
)
from geoshift.leaderboard.ranking.entry import BASELINE
from geoshift.leaderboard.ranking.table import SCORE_EPSILON, Table
from geoshift.tasks.config.loader import list_task_names, load_task
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.text import escape_markdown, format_markdown_table

COMPARED_FAMILIES = "classical", *DEEP_FAMILIES


def render_findings(
    published_tables: Sequence[Table], hindsight: Hindsight, release: str | None
) -> str:
    """Fill the template `page.txt` with statistics of the boards that have a real shift.

    Args:
        release: The version that `published_tables` come from, or None for the current results.
    """
    tables = [
        table for table in published_tables if get_adapted_rows(table) and not table.board.simulated
    ]
    if not (rows := [row for table in tables for row in get_adapted_rows(table)]):
        raise GeoshiftError("No method is ranked beside source-only on a real shift yet.")
    closed_set_tables = [table for table in tables if table.board.setting == "closed"]
    direction_is_negative = [gain < -SCORE_EPSILON for row in rows for gain in row.gains.values()]

    def format_significant_fraction(flags: Sequence[bool]) -> str:
        """Format `flags`, unless the release has format 1, which lacks per-direction intervals."""
        return "not recorded" if rows[0].is_format_1 else _format_fraction(flags)

    return Template(Path(__file__).with_name("page.txt").read_text("utf-8")).substitute(
        source=f"release {escape_markdown(release)}" if release else "the published results",
        option=f" --release {release}" if release else "",
        entries=len(rows),
        methods=len({row.method for row in rows}),
        boards=len(tables),
        reversed=_format_fraction(
            [is_reversal for row in rows for is_reversal in find_reversals(row)]
        ),
        clearly_reversed=format_significant_fraction(
            [is_reversal for row in rows for is_reversal in find_significant_reversals(row)]
        ),
        negative_directions=_format_fraction(direction_is_negative),
        clear_directions=format_significant_fraction(
            [direction in row.negative_transfer for row in rows for direction in row.gains]
        ),
        negative_somewhere=_format_fraction(
            [min(row.gains.values()) < -SCORE_EPSILON for row in rows]
        ),
        clear_somewhere=format_significant_fraction([bool(row.negative_transfer) for row in rows]),
        negative_mean=_format_fraction([get_gain(row) < -SCORE_EPSILON for row in rows]),
        clear_losses=_format_fraction(list(map(has_significant_loss, rows))),
        clear_gains=_format_fraction(list(map(has_significant_gain, rows))),
        families=_render_table(
            _build_family_cells(closed_set_tables), [0, 1, len(COMPARED_FAMILIES) + 3]
        ),
        settings=_render_table(
            _build_setting_cells([table for table in tables if table not in closed_set_tables]),
            [0, 3],
        ),
        checkpoints=_render_table(
            _build_checkpoint_cells(closed_set_tables, hindsight.checkpoints), [0]
        ),
        validators=_render_table(build_regret_cells(hindsight.searches), [0]),
        claims=_render_table(build_claim_cells(closed_set_tables, hindsight.searches), [0, 1, 3]),
    )


def _render_table(cells: list[list[str]], text_columns: list[int]) -> str:
    return (
        format_markdown_table(cells, text_columns)
        if cells[1:]
        else "No such runs are published yet.\n"
    )


def _format_fraction(flags: Sequence[bool]) -> str:
    return f"{sum(flags):,} of {len(flags):,}" + (f" ({fmean(flags):.0%})" if flags else "")


def _format_board_name(table: Table) -> str:
    return f"{table.board.task} {table.board.track}"


def _format_baseline_score(table: Table) -> str:
    return f"{next(row.score for row in table.rows if row.rank and row.method == BASELINE):.1f}"


def _format_best_entry(table: Table) -> str:
    row = get_adapted_rows(table)[0]
    return f"{row.method} {format_gain(row)}"


def _build_family_cells(tables: Sequence[Table]) -> list[list[str]]:
    def format_median_gain(table: Table, family: str) -> str:
        gains = list(map(get_gain, get_adapted_rows(table, family)))
        return f"{median(gains):+z.1f} ({len(gains)})" if gains else ""

    def describe_shift(task: str) -> str:
        return load_task(task).description if task in list_task_names() else ""

    return [
        ["board", "shift", BASELINE, *COMPARED_FAMILIES, "best entry"],
        *(
            [
                _format_board_name(table),
                describe_shift(table.board.task),
                _format_baseline_score(table),
                *(format_median_gain(table, family) for family in COMPARED_FAMILIES),
                _format_best_entry(table),
            ]
            for table in tables
        ),
    ]


def _build_setting_cells(tables: Sequence[Table]) -> list[list[str]]:
    return [
        ["board", BASELINE, "entries that gain clearly", "best entry"],
        *(
            [
                _format_board_name(table),
                _format_baseline_score(table),
                _format_fraction(list(map(has_significant_gain, get_adapted_rows(table)))),
                _format_best_entry(table),
            ]
            for table in tables
        ),
    ]


def _build_checkpoint_cells(
    tables: Sequence[Table], checkpoint_gains: Sequence[CheckpointGain]
) -> list[list[str]]:
    cells = [["board", "entries", "mean added", "most added", "losses that would pass for gains"]]
    for table in tables:
        added_by_method = {
            summary.method: summary.added
            for summary in checkpoint_gains
            if summary.board == table.name
        }
        if rows := [row for row in get_adapted_rows(table) if row.method in added_by_method]:
            added_scores = [added_by_method[row.method] for row in rows]
            becomes_gain = [
                get_gain(row) + added_by_method[row.method] > 0
                for row in rows
                if get_gain(row) < -SCORE_EPSILON
            ]
            statistics_cells = (
                f"{fmean(added_scores):.1f}",
                f"{max(added_scores):.1f}",
                _format_fraction(becomes_gain),
            )
            cells.append([_format_board_name(table), str(len(rows)), *statistics_cells])
    return cells
