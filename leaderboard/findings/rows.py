"""Select and classify the table rows that the findings are computed from."""

from geoshift.leaderboard.ranking.entry import BASELINE
from geoshift.leaderboard.ranking.table import SCORE_EPSILON, Row, Table


def get_adapted_rows(table: Table, *families: str) -> list[Row]:
    """Return the ranked rows that are compared with the baseline, best first.

    If `families` is not empty, only the rows of those families are returned.
    """
    rows = [row for row in table.rows if row.rank and row.gains and row.method != BASELINE]
    return [row for row in rows if not families or row.family in families]


def get_gain(row: Row) -> float:
    return row.gain or 0.0


def has_significant_gain(row: Row) -> bool:
    return bool(row.gain_interval and row.gain_interval[0] > 0)


def has_significant_loss(row: Row) -> bool:
    return bool(row.gain_interval and row.gain_interval[1] < 0)


def find_reversals(row: Row) -> list[bool]:
    """Return, for each pair of opposite directions, whether one gains and the other loses."""
    return [
        max(pair) > SCORE_EPSILON and min(pair) < -SCORE_EPSILON
        for pair in _pair_directions(row.gains)
    ]


def find_significant_reversals(row: Row) -> list[bool]:
    """Like `find_reversals`, but the 95% intervals of both directions must exclude zero."""
    return [
        max(low for low, _ in pair) > SCORE_EPSILON
        and min(high for _, high in pair) < -SCORE_EPSILON
        for pair in _pair_directions(row.gain_intervals or {})
    ]


def _pair_directions[Value](values: dict[str, Value]) -> list[tuple[Value, Value]]:
    """Pair the value of each direction with that of its reverse, once for each pair of domains."""
    by_pair = {tuple(name.split("->")): value for name, value in values.items()}
    return [
        (by_pair[source, target], by_pair[target, source])
        for source, target in by_pair
        if source < target and (target, source) in by_pair
    ]
