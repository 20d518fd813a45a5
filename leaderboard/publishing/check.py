"""Validate the published results, and report the rank changes that a branch causes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from geoshift.leaderboard.publishing.card_parser import CardText, read_cards
from geoshift.leaderboard.publishing.release import read_releases
from geoshift.leaderboard.publishing.repository import RESTORE_HINT, Checkout, EntryFiles
from geoshift.leaderboard.publishing.source_tree import SourceTree
from geoshift.leaderboard.publishing.validation import (
    find_baseline_problems,
    find_board_problems,
    find_code_problems,
    find_commit_problems,
    find_entry_problems,
)
from geoshift.leaderboard.ranking.entry import Entry
from geoshift.leaderboard.ranking.table import Row, rank_entries
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.text import escape_markdown, format_markdown_table

MAX_LISTED_PROBLEMS = 50
MAX_LISTED_RANK_CHANGES = 500


@dataclass
class CheckReport:
    """The result of `check_published_results`. The check passes if `problems` is empty."""

    entry_count: int = 0
    run_count: int = 0
    problems: list[str] = field(default_factory=list)
    # Each item holds the board, the method, the score, the previous rank and the new rank.
    rank_changes: list[list[str]] = field(default_factory=list)

    def to_markdown(self) -> str:
        """Return a summary that lists the problems or, if there are none, the rank changes."""
        parts = [f"Recomputed {self.run_count:,} runs of {self.entry_count:,} entries.\n"]
        if self.problems:
            listed_problems = self.problems[:MAX_LISTED_PROBLEMS]
            lines = [f"- {escape_markdown(problem)}\n" for problem in listed_problems]
            parts += [f"**Problems: {len(self.problems):,}**\n", "".join(lines)]
        elif self.rank_changes:
            header = ["board", "method", "score", "rank before", "rank after"]
            rows = self.rank_changes[:MAX_LISTED_RANK_CHANGES]
            parts.append(format_markdown_table([header, *rows], [0, 1]))
        return "\n".join(parts)


def check_published_results(
    checkout: Checkout, base: str | None = None, outsider: bool = False, head: str | None = None
) -> CheckReport:
    """Check all published results, and the entries that are new since `base` more strictly.

    Args:
        outsider: Whether to reject new reruns and releases, which only maintainers may add.
        head: The git revision whose code new entries must have run. None is the checkout's files.
    """
    report = CheckReport()
    try:
        new_files, modified_files = checkout.list_changed_files(base)
        report.problems += [
            f"{file} was edited or removed. {RESTORE_HINT}" for file in sorted(modified_files)
        ]
        maintainer_files = [
            file
            for file in sorted(new_files)
            if file.parent == checkout.releases or ".rerun-" in file.name
        ]
        for file in maintainer_files if outsider else ():
            report.problems.append(f"{file} is for a maintainer to add. Remove it.")
        cards, tree = read_cards(checkout), SourceTree(checkout, head)
        for board_files in checkout.boards.values():
            _check_board(board_files, cards, tree, new_files, report)
        entry_ids = {files.id for board_files in checkout.boards.values() for files in board_files}
        for version, release in read_releases(checkout).items():
            for missing_id in sorted(
                {row.entry for table in release.tables for row in table.rows} - entry_ids
            ):
                report.problems.append(
                    f"Release {version} lists {missing_id}, whose file is missing. {RESTORE_HINT}"
                )
    except GeoshiftError as error:
        report.problems.append(str(error))
    return report


def _check_board(
    board_files: list[EntryFiles],
    cards: dict[str, CardText],
    tree: SourceTree,
    new_files: set[Path],
    report: CheckReport,
) -> None:
    """Add one board's counts, problems and rank changes to `report`."""
    problems, initial_problem_count = report.problems, len(report.problems)
    loaded_entries: list[tuple[tuple[object, ...], EntryFiles, Entry]] = []
    for files in board_files:
        try:
            submission, entry = files.read_entry()
        except GeoshiftError as error:
            problems.append(str(error))
            continue
        report.entry_count += 1
        report.run_count += len(submission.runs)
        is_new = files.file in new_files
        loaded_entries.append(((is_new, entry.metadata.order), files, entry))
        # A new entry is validated even if it is retracted, so a retraction cannot bypass the check.
        if is_new or not entry.metadata.retracted:
            entry_problems = find_entry_problems(submission, entry, cards, is_new)
            problems += [f"{files.id}: {problem}" for problem in entry_problems]
        if is_new:
            provenance_problems = [
                *find_code_problems(submission, cards, tree),
                *find_commit_problems(submission),
            ]
            problems += [f"{files.id}: {problem}" for problem in provenance_problems]
    entries = [entry for *_, entry in sorted(loaded_entries, key=lambda item: item[0])]
    active_entries = [entry for entry in entries if not entry.metadata.retracted]
    problems += [
        f"{entry.metadata.id}: {problem}" for entry, problem in find_board_problems(active_entries)
    ]
    for _, files, entry in loaded_entries:
        if files.file in new_files and not entry.metadata.retracted:
            baseline_problems = find_baseline_problems(entry, active_entries)
            problems += [f"{files.id}: {problem}" for problem in baseline_problems]

    has_new_files = any(
        {files.file, *files.reruns, *files.retractions} & new_files for files in board_files
    )
    if has_new_files and len(problems) == initial_problem_count:
        base_entries = [
            _get_entry_at_base(files, entry, new_files) for _, files, entry in loaded_entries
        ]
        report.rank_changes += _list_rank_changes(list(filter(None, base_entries)), entries)


def _get_entry_at_base(files: EntryFiles, entry: Entry, new_files: set[Path]) -> Entry | None:
    """Return `entry` without its new reruns and retractions, or None if it is itself new."""
    if files.file in new_files:
        return None
    base_files = replace(
        files,
        reruns=[file for file in files.reruns if file not in new_files],
        retractions=[file for file in files.retractions if file not in new_files],
    )
    return entry if base_files == files else base_files.read_entry()[1]


def _list_rank_changes(base_entries: list[Entry], entries: list[Entry]) -> list[list[str]]:
    def format_rank(row: Row | None) -> str:
        return "new" if row is None else str(row.rank or f"none ({'; '.join(row.unranked)})")

    base_rows = (
        {row.entry: row for row in rank_entries(base_entries).table.rows} if base_entries else {}
    )
    table = rank_entries(entries).table
    return [
        [
            table.name,
            row.method,
            f"{row.score or 0:.1f}",
            format_rank(base_rows.get(row.entry)),
            format_rank(row),
        ]
        for row in table.rows
        if format_rank(base_rows.get(row.entry)) != format_rank(row)
    ]
