"""Test the claims of the survey papers against the boards.

A claim's test returns whether a board supports the claim, or None if it cannot decide.
"""

from collections.abc import Callable, Sequence

from geoshift.leaderboard.findings.hindsight import DEFAULTS_SELECTOR, SearchRegret
from geoshift.leaderboard.findings.regret import compute_regret_by_board
from geoshift.leaderboard.findings.rows import get_adapted_rows, get_gain, has_significant_gain
from geoshift.leaderboard.ranking.entry import BASELINE, CEILING
from geoshift.leaderboard.ranking.table import Table

DEEP_FAMILIES = "generative", "adversarial", "self-training", "hybrid"
LARGE_SHIFT = 20  # minimum score gap from source-only to target-only, in points


def _make_leader_test(*families: str) -> Callable[[Table], bool | None]:
    """Return a test of whether the best deep method of a board belongs to one of `families`."""

    def evaluate_claim(table: Table) -> bool | None:
        rows = get_adapted_rows(table, *DEEP_FAMILIES)
        is_comparable = table.board.track == "finetune" and {row.family for row in rows} == set(
            DEEP_FAMILIES
        )
        return rows[0].family in families if is_comparable else None

    return evaluate_claim


def _evaluate_self_training_claim(table: Table) -> bool | None:
    rows = get_adapted_rows(table, "self-training")
    return get_gain(rows[0]) > 0 if rows and table.board.kind != "classification" else None


def _evaluate_classical_claim(table: Table) -> bool | None:
    scores = {row.method: row.score or 0.0 for row in table.rows}
    has_large_shift = (
        table.board.ceiling and scores.get(CEILING, 0) - scores[BASELINE] >= LARGE_SHIFT
    )
    rows = get_adapted_rows(table, "classical")
    return not any(map(has_significant_gain, rows)) if rows and has_large_shift else None


CLAIMS = [
    (
        "Generative and hybrid methods mostly do best (Xu et al., 5.1)",
        "One of them leads the four deep families in fine-tuning",
        _make_leader_test("generative", "hybrid"),
    ),
    (
        "One mode of training is not enough, so hybrids are needed (Xu et al., 5.2)",
        "A hybrid leads them",
        _make_leader_test("hybrid"),
    ),
    (
        "Self-training is on the rise, above all in segmentation (Xu et al., 5.2)",
        "On a dense kind, the best of that family gains",
        _evaluate_self_training_claim,
    ),
    (
        "With no target label, classical methods mend only mild shifts (Tuia et al., IV-A)",
        f"Where target-only is {LARGE_SHIFT} points ahead, none of them gains clearly",
        _evaluate_classical_claim,
    ),
]
CIRCULAR_VALIDATION_CLAIM = (
    "Adapting back to the source tells which model to take (Tuia et al., IV-B)",
    "Its choice beats the defaults",
)


def build_claim_cells(tables: Sequence[Table], searches: Sequence[SearchRegret]) -> list[list[str]]:
    """Return a header and one row for each claim, which the majority of the boards decides."""
    regrets = compute_regret_by_board(searches)
    evaluated_claims = [
        (claim, criterion, [evaluate_claim(table) for table in tables])
        for claim, criterion, evaluate_claim in CLAIMS
    ]
    circular_regrets = regrets.get("circular", {}).items()
    evaluated_claims.append(
        (
            *CIRCULAR_VALIDATION_CLAIM,
            [regret < regrets[DEFAULTS_SELECTOR][board] for board, regret in circular_regrets],
        )
    )
    cells = [["claim", "what would bear it out", "boards that do", "our results"]]
    for claim, criterion, outcomes in evaluated_claims:
        support_count, contradiction_count = outcomes.count(True), outcomes.count(False)
        conclusion = (
            "agree"
            if support_count > contradiction_count
            else "disagree"
            if contradiction_count > support_count
            else "do not say"
        )
        cells.append(
            [
                claim,
                criterion,
                f"{support_count} of {support_count + contradiction_count}",
                conclusion,
            ]
        )
    return cells
