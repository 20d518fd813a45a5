"""Tests of overall rankings, ties, parsed method cards and quoted tables."""

import numpy as np
import pytest
from published_results import CARDS, make_board_records
from scipy import stats

import geoshift
from geoshift.leaderboard.export.formats import render
from geoshift.leaderboard.ranking import bootstrap
from geoshift.leaderboard.ranking.aggregate import compute_overall_rankings, normalize_gains
from geoshift.leaderboard.ranking.entry import group_entries
from geoshift.leaderboard.ranking.table import rank_entries, tabulate
from geoshift.leaderboard.site.quotes import read_quoted_tables


def compute_overall_rows(scores):
    records = [
        record
        for task, board_scores in scores.items()
        for name, correct_count in board_scores.items()
        for record in make_board_records(name, correct_count, task=task)
    ]
    [group] = compute_overall_rankings(map(rank_entries, group_entries(records)))
    return {row.method: row for row in group.rows}


def test_a_board_on_which_all_entries_tie_counts_in_no_overall_ranking():
    rows = compute_overall_rows(
        {
            "mstar-small": {"source-only": 80, "dann": 90},
            "houston-small": {"source-only": 20, "dann": 21},
        }
    )
    assert list(rows["dann"].boards) == ["mstar-small-v1.frozen"]


@pytest.mark.parametrize(("correct_count", "is_inconclusive"), [(21, True), (40, False)])
def test_a_board_states_its_resolution(correct_count, is_inconclusive):
    scores = {"source-only": 20, "auto": 20, "dann": correct_count}
    [table] = tabulate(r for item in scores.items() for r in make_board_records(*item))
    low, high = next(row.gain_interval for row in table.rows if row.method == "dann")
    assert (table.resolution, table.is_inconclusive) == ((high - low) / 2, is_inconclusive)
    text = render([table])
    assert f"a gain under about {table.resolution:.1f} points" in text
    assert ("inconclusive" in text) == is_inconclusive


def test_gains_are_fractions_of_the_baseline_error():
    rows = compute_overall_rows(
        {
            "mstar-small": {"source-only": 80, "dann": 90, "mcc": 10},
            "houston-small": {"source-only": 20, "dann": 20, "mcc": 100},
            "indian-pines-resensed": {"source-only": 20, "mcc": 99},  # simulated
            "coffee": {"source-only": 20},  # has only the baseline
        }
    )
    assert {name: (row.rank, row.gain) for name, row in rows.items()} == {
        "dann": (1, pytest.approx(25)),
        "mcc": (2, pytest.approx(0)),
        "source-only": (2, 0),
    }
    low, high = rows["dann"].gain_interval
    assert (high - low) / 2 == pytest.approx(1.96 * 100 * np.sqrt(0.09 / 200) / 0.2 / 2, rel=0.2)
    assert normalize_gains(np.array([3.0103, -9]), 20, "psnr") == pytest.approx(
        [50, -100], abs=1e-3
    )


def test_method_that_omits_a_board_has_no_overall_rank():
    easy_board_scores = {"source-only": 50, "dann": 60, "mcc": 99}
    rows = compute_overall_rows(
        {"mstar-small": easy_board_scores, "houston-small": {"source-only": 50, "dann": 10}}
    )
    assert (rows["dann"].rank, rows["mcc"].rank, rows["mcc"].gain) == (2, None, None)
    assert rows["mcc"].lacks == ["houston-small-v1.frozen"]


def test_ties_follow_a_paired_test():
    """A difference of 1 sample in 100 is not significant, and a difference of 10 is."""
    scores = {"mcc": 71, "dann": 70, "cbst": 60, "tent": 59, "source-only": 40}
    [table] = geoshift.tabulate(
        record
        for name, correct_count in scores.items()
        for record in make_board_records(name, correct_count)
    )
    assert [(row.rank, row.tie) for row in table.rows] == [
        *[(1, None), (2, 1), (3, None), (4, 3), (5, None)]
    ]
    assert "2 ~1  dann" in geoshift.render([table])
    frame = geoshift.to_frame([table]).set_index("method")
    assert frame.loc["dann", ["score", "17-degrees->15-degrees gain"]].tolist() == [70, 30]


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 4, 50])
def test_t_quantiles_match_scipy(degrees_of_freedom):
    bounds = bootstrap.compute_interval(bootstrap._compute_t_quantiles(degrees_of_freedom))
    assert bounds == pytest.approx(stats.t.interval(0.95, degrees_of_freedom), rel=0.005)


def test_cards_read_from_source_equal_the_imported_ones():
    keys = "summary", "paper", "family", "fidelity", "revision", "departures", "needs", "kinds"
    imported_cards = {card["name"]: [card[key] for key in keys] for card in geoshift.list_methods()}
    assert {
        name: [getattr(card, key) for key in keys] for name, card in CARDS.items()
    } == imported_cards


def test_quoted_rows_without_the_reverse_are_marked():
    isprs, *office = read_quoted_tables()
    two_way_methods = [
        row.method
        for row, is_one_way in zip(isprs.rows, isprs.one_way, strict=True)
        if not is_one_way
    ]
    assert two_way_methods == [
        "CycleGAN",
        "CyCADA",
        "CLAN",
        "CsDA [118]",
        "CBST",
        *["Target Only"] * 2,
    ]
    assert [any(table.one_way) for table in office] == [False, False]
