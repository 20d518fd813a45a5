"""Compare validators by their regret: the score that their selected trial loses to the best."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from geoshift.leaderboard.findings.hindsight import SearchRegret


def compute_regret_by_board(searches: Sequence[SearchRegret]) -> dict[str, dict[str, float]]:
    """Return the mean regret over all runs, by validator and then by board."""
    run_regrets: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for search in searches:
        for validator, regret in search.regrets.items():
            run_regrets[validator][search.board] += [regret] * search.runs
    return {
        validator: {board: fmean(regrets) for board, regrets in regrets_by_board.items()}
        for validator, regrets_by_board in run_regrets.items()
    }


def build_regret_cells(searches: Sequence[SearchRegret]) -> list[list[str]]:
    """Return a header and one row for each validator, in ascending order of mean regret."""
    run_counts: dict[str, int] = defaultdict(int)
    for search in searches:
        run_counts[search.board] += search.runs
    mean_regrets = sorted(
        compute_regret_by_board(searches).items(), key=lambda item: fmean(item[1].values())
    )
    rows = [
        [
            validator,
            f"{fmean(regrets.values()):.1f}" if len(regrets) == len(run_counts) else "-",
            *(f"{regrets[board]:.1f}" if board in regrets else "-" for board in run_counts),
        ]
        for validator, regrets in mean_regrets
    ]
    return [
        ["validator", "mean", *(f"{board} ({count} runs)" for board, count in run_counts.items())],
        *rows,
    ]
