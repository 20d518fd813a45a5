"""Snapshots of the whole leaderboard: its current state, and its frozen releases."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal

from geoshift.leaderboard.publishing.card_parser import CardText, apply_card_labels, read_cards
from geoshift.leaderboard.publishing.repository import (
    RESTORE_HINT,
    Checkout,
    EntryFiles,
    load_verified_file,
)
from geoshift.leaderboard.ranking.aggregate import OverallRanking, compute_overall_rankings
from geoshift.leaderboard.ranking.table import Ranking, Table, rank_entries
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error
from geoshift.tasks.core.schema import Schema

ENTRIES_PER_PROCESS = 500  # fewer entries do not justify the cost of starting a process
VERSION_PATTERN = re.compile(r"\d{1,4}(\.\d{1,4}){1,2}", re.ASCII)


class Snapshot(Schema):
    """The computed tables, stored so that later changes to the ranking cannot alter a release."""

    format: Literal[1, 2] = 2
    date: date
    tables: list[Table]
    overall: list[OverallRanking]
    methods: list[CardText]


def rank_published(
    checkout: Checkout, cards: Mapping[str, CardText], task: str | None = None
) -> list[Ranking]:
    """Rank the published entries of every board, or only those of `task`.

    Entries are loaded board by board, so that the statistics of few boards are in memory at once.
    """
    tasks = {board: board.rpartition("/")[0].rpartition("-v")[0] for board in checkout.boards}
    if task is not None and task not in tasks.values():
        raise make_unknown_name_error("published task", task, set(tasks.values()))
    boards = [files for board, files in checkout.boards.items() if task in (None, tasks[board])]
    rank_board = partial(_rank_board, cards=cards)
    if (worker_count := sum(map(len, boards)) // ENTRIES_PER_PROCESS) < 2:
        return list(map(rank_board, boards))
    from joblib import Parallel, cpu_count, delayed

    return list(Parallel(min(worker_count, cpu_count()))(map(delayed(rank_board), boards)))


def _rank_board(board_files: list[EntryFiles], cards: Mapping[str, CardText]) -> Ranking:
    """Rank one board with the labels of `cards`, which may be corrected after publication."""
    entries = [files.read_entry()[1] for files in board_files]
    return rank_entries(
        [
            replace(entry, method=apply_card_labels(entry.method, entry.board.task, cards))
            for entry in entries
        ]
    )


def build_snapshot(checkout: Checkout) -> Snapshot:
    cards = read_cards(checkout)
    rankings = rank_published(checkout, cards)
    return Snapshot(
        date=date.today(),
        tables=[ranking.table for ranking in rankings],
        overall=compute_overall_rankings(rankings),
        methods=list(cards.values()),
    )


def read_releases(checkout: Checkout) -> dict[str, Snapshot]:
    """Return the releases by version, newest first."""
    files: dict[str, Path] = {}
    for file in checkout.list_files(checkout.releases):
        version = file.stem.rpartition("-")[0]
        if not VERSION_PATTERN.fullmatch(version) or files.setdefault(version, file) != file:
            raise GeoshiftError(
                f"{file} has an invalid or duplicate release version '{version}'. {RESTORE_HINT}"
            )
    versions = sorted(files, key=lambda version: list(map(int, version.split("."))), reverse=True)
    return {version: load_verified_file(Snapshot, files[version]) for version in versions}
