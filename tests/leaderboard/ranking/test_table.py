"""Tests of the rules that turn records into ranked rows."""

import numpy as np
import pytest
from synthetic_records import DIRECTIONS, make_entry_records, make_record

from geoshift import GeoshiftError, render, tabulate

BASELINE_RECORDS = make_entry_records("source-only", 50, 40)


def get_rows(records):
    [table] = tabulate(records)
    return {row.method: row for row in table.rows}


def test_complete_board_has_ranks_scores_and_gains():
    rows = get_rows(
        [
            *BASELINE_RECORDS,
            *make_entry_records("good", 70, 50),
            *make_entry_records("one-way", 80, 30),
            *make_entry_records("target-only", 100, 90),
        ]
    )
    assert {name: row.rank for name, row in rows.items()} == {
        "good": 1,
        "one-way": 2,
        "source-only": 3,
        "target-only": None,
    }
    good_row = rows["good"]
    assert (good_row.score, good_row.worst, good_row.gain, good_row.gap_closed) == pytest.approx(
        (60, 50, 15, 30)
    )
    assert good_row.directions == pytest.approx({"a->b": 70, "b->a": 50})
    assert (good_row.negative_transfer, rows["one-way"].negative_transfer) == ([], ["b->a"])


@pytest.mark.parametrize(
    ("run_slice", "note"),
    [
        (slice(3), "missing b->a"),
        (slice(5), "missing b->a seed 2"),
        (slice(2, 6), "missing a->b seeds 0, 1"),
    ],
)
@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json"])
def test_incomplete_entry_is_unranked_and_lists_missing_runs(run_slice, note, format):
    records = [*BASELINE_RECORDS, *make_entry_records("partial", 99, 99)[run_slice]]
    assert (get_rows(records)["partial"].rank, get_rows(records)["source-only"].rank) == (None, 1)
    assert get_rows(records)["partial"].unranked == [note]
    assert note in render(tabulate(records), format)


def test_one_direction_gives_no_overall_score():
    row = get_rows([*BASELINE_RECORDS, *make_entry_records("partial", 99, 99)[:3]])["partial"]
    assert (row.score, row.gain, row.worst) == (None, None, None)


def test_extra_seed_neither_completes_an_entry_nor_changes_its_score():
    extra_seed_record = make_record("mine", 100, DIRECTIONS[1], seed=7)
    assert (
        get_rows([*make_entry_records("mine", 50, 50)[:5], extra_seed_record])["mine"].rank is None
    )
    assert get_rows([*make_entry_records("mine", 50, 50), extra_seed_record])["mine"].score == 50


def test_options_cannot_be_mixed_across_directions():
    tuned_records = make_entry_records(
        "mine", 90, 90, method={"options": {"weight": 2}, "changed": ["weight"]}
    )
    [table] = tabulate([*make_entry_records("mine", 50, 50)[:3], *tuned_records[3:]])
    assert [(row.rank, row.options) for row in table.rows] == [(None, ""), (None, "weight=2")]


def test_failed_run_is_missing_and_diverged_run_is_scored():
    last_run_fields = {"direction": DIRECTIONS[1], "seed": 2, "cause": "why"}
    failed_record = make_record(
        "mine", 0, status="failed", score=None, statistics=None, **last_run_fields
    )
    assert get_rows([*make_entry_records("mine", 80, 80)[:5], failed_record])["mine"].rank is None
    row = get_rows(
        [
            *make_entry_records("mine", 80, 80)[:5],
            make_record("mine", 20, status="diverged", **last_run_fields),
        ]
    )["mine"]
    assert (row.rank, row.score, row.incidents) == (1, 70, ["b->a seed 2 diverged (why)"])
    assert row.spreads["b->a"] == pytest.approx(np.std([80, 80, 20], ddof=1))


def test_dev_split_has_a_separate_unranked_table():
    dev, test = tabulate(
        [*BASELINE_RECORDS, *make_entry_records("source-only", 90, 90, split="dev")]
    )
    assert [(table.split, table.rows[0].rank) for table in (dev, test)] == [
        ("dev", None),
        ("test", 1),
    ]


def test_a_revision_supersedes_older_ones():
    [table] = tabulate(
        [
            *make_entry_records("mine", 90, 90),
            *make_entry_records("mine", 60, 60, method={"revision": 2}),
        ]
    )
    assert [(row.revision, row.rank) for row in table.rows] == [(2, 1), (1, None)]


def test_an_unfinished_revision_supersedes_nothing():
    [table] = tabulate(
        [
            *BASELINE_RECORDS,
            *make_entry_records("mine", 60, 60),
            make_record("source-only", 1, method={"revision": 2}),
        ]
    )
    assert [(row.rank, row.gain) for row in table.rows] == [(1, 15), (2, 0), (None, None)]


def test_a_gain_needs_the_baseline_on_all_the_same_seeds():
    assert (
        get_rows([*BASELINE_RECORDS[::3], *make_entry_records("mine", 60, 60)])["mine"].gain is None
    )


def test_options_cannot_be_selected_on_the_test_split():
    first, second = (
        make_entry_records(
            "mine", 70 + weight, 70, method={"options": {"w": weight}, "changed": ["w"]}
        )
        for weight in (1, 2)
    )
    assert get_rows(first)["mine"].rank == 1
    [table] = tabulate([*first, *second, *make_entry_records("mine", 60, 60)])
    assert [(row.options, row.rank) for row in table.rows] == [
        ("", 1),
        ("w=2", None),
        ("w=1", None),
    ]


def test_off_protocol_runs_are_not_compared_with_the_boards_baseline():
    row = get_rows(
        [*BASELINE_RECORDS, *make_entry_records("mine", 90, 90, track_changes={"iterations": 9000})]
    )["mine"]
    assert (row.rank, row.gain) == (None, None)


def test_equal_scores_have_the_same_rank():
    assert [
        row.rank
        for row in get_rows(
            [*BASELINE_RECORDS, *make_entry_records("x", 60, 70), *make_entry_records("y", 70, 60)]
        ).values()
    ] == [1, 1, 3]


def test_conflicting_copies_of_a_run_are_rejected():
    assert get_rows([*BASELINE_RECORDS, *BASELINE_RECORDS])["source-only"].rank == 1
    with pytest.raises(GeoshiftError, match="two different results"):
        tabulate([*BASELINE_RECORDS, make_record("source-only", 99)])


def test_no_gap_is_shown_when_the_ceiling_is_within_noise():
    assert (
        get_rows(
            [
                *BASELINE_RECORDS,
                *make_entry_records("mine", 60, 50),
                *make_entry_records("target-only", 51, 40),
            ]
        )["mine"].gap_closed
        is None
    )


def test_the_interval_over_groups_is_the_paired_binomial_one():
    low, high = get_rows([*BASELINE_RECORDS, *make_entry_records("mine", 70, 60)])[
        "mine"
    ].gain_interval
    half_width = 100 * 1.96 * np.sqrt(0.2 * 0.8 / 200)
    assert (low, high) == pytest.approx((20 - half_width, 20 + half_width), abs=0.8)


def test_the_interval_widens_with_the_spread_over_seeds():
    """4.30 is the 95% critical value of Student's t with 2 degrees of freedom."""
    noisy_records = [
        make_record("mine", correct_count + offset, direction, seed)
        for direction, correct_count in zip(DIRECTIONS, (70, 60), strict=True)
        for seed, offset in enumerate((-20, 0, 20))
    ]
    low, high = get_rows([*BASELINE_RECORDS, *noisy_records])["mine"].gain_interval
    assert (high - low) / 2 == pytest.approx(4.30 * 20 / np.sqrt(3), rel=0.15)


def test_a_board_whose_ceiling_is_near_trivial_is_a_smoke_test():
    """A constant prediction scores 50."""
    nontrivial_rows, trivial_rows = (
        get_rows([*BASELINE_RECORDS, *make_entry_records("target-only", 90, correct_count)])
        for correct_count in (56, 54)
    )
    assert nontrivial_rows["source-only"].rank == 1
    assert trivial_rows["source-only"].rank is None
    assert "smoke test" in trivial_rows["source-only"].unranked[0]


def test_no_gap_is_measured_to_an_inflated_ceiling():
    scores = {"source-only": 50, "mine": 70, "target-only": 90}
    valid_rows, inflated_rows = (
        get_rows(
            [
                record
                for name, score in scores.items()
                for record in make_entry_records(name, score, score, board={"ceiling": ceiling})
            ]
        )
        for ceiling in (True, False)
    )
    assert (valid_rows["mine"].gap_closed, inflated_rows["mine"].gap_closed) == (
        pytest.approx(50),
        None,
    )
    assert "inflated" in inflated_rows["target-only"].unranked[0]


def test_other_metrics_and_subsets_are_reported():
    board = {"also": ["kappa"], "subsets": {"even": [0]}}
    correct_mask = (np.arange(100) % 2 == 0) | (np.arange(100) < 40)  # all of x, and 40% of y
    row = get_rows(make_entry_records("source-only", correct_mask, correct_mask, board=board))[
        "source-only"
    ]
    assert row.also == pytest.approx({"kappa": 40, "even": 100})
    assert row.per_class["y"] == pytest.approx({"a->b": 40, "b->a": 40})
