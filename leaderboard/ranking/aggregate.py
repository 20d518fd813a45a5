"""Rankings across boards, one for each kind, setting and track."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from geoshift.leaderboard.ranking.bootstrap import compute_interval
from geoshift.leaderboard.ranking.entry import BASELINE
from geoshift.leaderboard.ranking.table import SCORE_EPSILON, Ranking
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.schema import Name


@dataclass(frozen=True)
class OverallRow:
    """The result of one method across the boards of an `OverallRanking`."""

    method: Name
    family: str
    rank: int | None
    gain: float | None  # the mean normalized gain over all boards
    gain_interval: tuple[float, float] | None
    boards: dict[str, float]  # the normalized gain on each board where the method is ranked
    lacks: list[str]  # the boards where the method is not ranked


@dataclass(frozen=True)
class OverallRanking:
    """The ranking of methods across all boards with the same kind, setting and track."""

    kind: str
    setting: str
    track: str
    boards: list[str]
    rows: list[OverallRow]


def normalize_gains(gains: Floats, baseline_score: float, metric: str) -> Floats:
    """Convert `gains` to the percentage of the baseline's error that they remove.

    The result is at least -100, which corresponds to twice the baseline's error.
    """
    if metric == "psnr":  # the error is the mean squared error
        return np.asarray(100 * (1 - 10 ** (-gains.clip(-4, 100) / 10)).clip(min=-1))
    return np.asarray(100 * (gains / max(100 - baseline_score, SCORE_EPSILON)).clip(-1, 1))


def compute_overall_rankings(rankings: Iterable[Ranking]) -> list[OverallRanking]:
    """Aggregate the latest version of each board that compares a method with the baseline.

    Inconclusive boards, and those with a simulated shift, are excluded.
    """
    latest_rankings: dict[tuple[str, str], Ranking] = {}
    for ranking in sorted(rankings, key=lambda ranking: ranking.table.board.version):
        if len(ranking.draws) > 1 and BASELINE in ranking.draws:
            latest_rankings[ranking.table.board.task, ranking.table.board.track] = ranking
    groups: dict[tuple[str, str, str], list[Ranking]] = {}
    for _, ranking in sorted(latest_rankings.items()):
        if not ((board := ranking.table.board).simulated or ranking.table.is_inconclusive):
            groups.setdefault((board.kind, board.setting, board.track), []).append(ranking)
    return [
        OverallRanking(
            kind=kind,
            setting=setting,
            track=track,
            boards=[ranking.table.name for ranking in group],
            rows=_rank_methods(group),
        )
        for (kind, setting, track), group in sorted(groups.items())
    ]


def _rank_methods(group: list[Ranking]) -> list[OverallRow]:
    """Rank the methods of `group` by their mean normalized gain.

    Only a method that is ranked on every board gets a rank, so omitting a board is no advantage.
    """
    # By method and board: the point estimate, followed by its bootstrap draws.
    normalized_gains: dict[str, dict[str, Floats]] = {}
    families = {}
    for ranking in group:
        table = ranking.table
        rows = {row.method: row for row in table.rows if row.rank}
        for name, draws in ranking.draws.items():
            gains = np.concatenate([[rows[name].gain or 0.0], draws])
            baseline_score = (rows[name].score or 0.0) - gains[0]  # in this row's environment
            percentages = normalize_gains(gains, baseline_score, table.board.metric)
            normalized_gains.setdefault(name, {})[table.name] = percentages
            families[name] = rows[name].family
    overall_rows = []
    for name, board_gains in normalized_gains.items():
        missing_boards = [
            ranking.table.name for ranking in group if ranking.table.name not in board_gains
        ]
        mean_gains = np.mean(list(board_gains.values()), axis=0)
        overall_rows.append(
            OverallRow(
                method=name,
                family=families[name],
                rank=None,
                gain=None if missing_boards else float(mean_gains[0]),
                gain_interval=None if missing_boards else compute_interval(mean_gains[1:]),
                boards={board: float(values[0]) for board, values in board_gains.items()},
                lacks=missing_boards,
            )
        )
    overall_rows.sort(key=lambda row: (len(row.lacks), -(row.gain or 0), row.method))
    means = [row.gain for row in overall_rows if row.gain is not None]
    ranks = [1 + sum(other > mean + SCORE_EPSILON for other in means) for mean in means]
    ranked_rows = [replace(row, rank=rank) for row, rank in zip(overall_rows, ranks, strict=False)]
    return ranked_rows + overall_rows[len(ranked_rows) :]
