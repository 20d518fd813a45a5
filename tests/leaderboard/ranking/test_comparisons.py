"""Gains, flags, ties and rerun evidence are reported only where the runs support them."""

import json
from datetime import date

import numpy as np
import pytest
from published_results import (
    ROOT,
    commit_all,
    create_empty_checkout,
    make_board_records,
    publish_records,
    run_git,
)
from synthetic_records import DIRECTIONS, ENVIRONMENT, make_entry_records, make_record

import geoshift
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.submission import Rerun
from geoshift.tasks.core.hashing import compute_digest

OTHER_MACHINE = {"hardware": "another CPU"}


def get_rows(records):
    [table] = geoshift.tabulate(records)
    return {row.method: row for row in table.rows}


def build_entry(name, correct_counts, **fields):
    return [
        make_record(name, correct_count, direction, seed, **fields)
        for direction in DIRECTIONS
        for seed, correct_count in enumerate(correct_counts)
    ]


@pytest.fixture
def root(tmp_path):
    root = create_empty_checkout(tmp_path / "clone")
    publish_records(root, make_board_records("source-only", 50))
    commit_all(root)
    run_git(root, "switch", "--create", "mine")
    return root


def load_published_rows(root):
    return geoshift.load_tables(checkout=root)[0].rows


def test_a_baseline_from_another_environment_gives_no_gain():
    records = make_entry_records("source-only", 50, 50)
    records += make_entry_records("mine", 40, 40, environment=ENVIRONMENT | OTHER_MACHINE)
    row = get_rows(records)["mine"]
    assert (row.rank, row.gain, row.negative_transfer) == (2, None, [])
    assert "mine has no gain: source-only has not run on another CPU" in geoshift.render(
        geoshift.tabulate(records)
    )


def test_an_entry_that_mixes_precisions_has_no_rank():
    mixed_records = make_entry_records("mine", 60, 60)[:5]
    mixed_records += make_entry_records(
        "mine", 60, 60, environment=ENVIRONMENT | {"precision": "bf16"}
    )[5:]
    assert get_rows(mixed_records)["mine"].unranked == ["its runs come from several environments"]


def test_submission_includes_the_baseline_of_its_environment(root, tmp_path):
    method_runs = make_board_records("dann", 45, environment=OTHER_MACHINE)
    with pytest.raises(AssertionError, match="no source-only from its environment"):
        publish_records(root, method_runs)
    baseline_runs = make_board_records("source-only", 45, environment=OTHER_MACHINE)
    assert publish_records(root, baseline_runs) == []  # no entry needs it
    assert len(publish_records(root, baseline_runs + method_runs)) == 2
    assert (
        len(
            publish_records(
                root, baseline_runs + make_board_records("mcc", 65, environment=OTHER_MACHINE)
            )
        )
        == 1
    )
    assert geoshift.check_results(checkout=root).problems == []
    assert [(row.method, row.rank, row.gain) for row in load_published_rows(root)] == [
        ("mcc", 1, 20),
        ("source-only", 2, 0),
        ("dann", 3, 0),
        ("source-only", None, 0),
    ]


def test_different_splits_of_the_same_files_are_rejected(root):
    other_splits = {"fingerprints": ("2" * 16, "1" * 16)}
    with pytest.raises(AssertionError, match="its data fingerprint is 2222"):
        publish_records(
            root,
            make_board_records("source-only", 50, **other_splits)
            + make_board_records("dann", 60, **other_splits),
        )


def test_a_loss_within_noise_is_not_negative_transfer():
    records = [
        *build_entry("source-only", [50, 50, 50]),
        *build_entry("noisy", [40, 52, 55]),
        *build_entry("harmful", [30, 31, 29]),
    ]
    rows = get_rows(records)
    assert (rows["noisy"].gain, rows["noisy"].negative_transfer) == (pytest.approx(-1), [])
    assert rows["harmful"].negative_transfer == ["a->b", "b->a"]
    lines = geoshift.render(geoshift.tabulate(records)).splitlines()
    assert [(line.count("?"), line.count("!")) for line in lines[3:6]] == [(0, 0), (2, 0), (0, 2)]


def check_ties(rows):
    """Assert that the gain interval of each row that is tied with the baseline contains zero."""
    ranked_rows = [row for row in rows if row.rank]
    baseline = next((row for row in ranked_rows if row.method == "source-only"), None)
    for row in ranked_rows if baseline else ():
        if row.gain_interval and (row.tie or row.rank) == (baseline.tie or baseline.rank):
            low, high = row.gain_interval
            assert low <= 0 <= high, (row.task, row.method)


@pytest.mark.parametrize("seed", range(30))
def test_row_with_a_significant_gain_is_not_tied_with_the_baseline(seed):
    rng = np.random.default_rng(seed)
    records = [
        run
        for name in ["source-only", *"abcdef"]
        for run in build_entry(name, rng.integers(45, 55) + rng.integers(0, rng.integers(1, 9), 3))
    ]
    check_ties(get_rows(records).values())


@pytest.fixture(scope="module")
def published_rows():
    return [table.rows for table in geoshift.load_tables(checkout=ROOT)]


def test_no_published_tie_contradicts_its_interval(published_rows):
    for rows in published_rows:
        check_ties(rows)


def test_auto_is_labeled_and_its_fallback_is_not_negative_transfer(published_rows):
    rows = {
        (row.task, row.track): row
        for rows in published_rows
        for row in rows
        if row.method == "auto"
    }
    assert {row.fidelity for row in rows.values()} == {"no-paper"}
    assert rows["indian-pines-resensed", "frozen"].negative_transfer == []
    assert rows["indian-pines", "frozen"].negative_transfer == []
    assert (rows["coffee", "frozen"].tuned, rows["office-caltech", "frozen"].tuned) == (True, False)
    assert "auto †" in geoshift.render(geoshift.load_tables(task="coffee", checkout=ROOT))


@pytest.mark.parametrize(
    ("published_scores", "rerun_scores", "evidence"),
    [
        ([30, 50, 70], [30, 50, 70], "rerun"),
        ([30, 50, 70], [31, 51, 71.5], "rerun"),
        ([42, 62, 82], [30, 50, 70], "rerun differs"),
        ([62, 62, 62], [40, 50, 60], "inconclusive"),
        ([51, 51, 51], [38, 45, 50.5], "inconclusive"),
        ([50, 50, 50], [45, 50, 55], "inconclusive"),
        ([20, 70, 99], [50, 50, 50], "rerun differs"),
    ],
)
def test_a_rerun_must_show_agreement(published_scores, rerun_scores, evidence, root):
    records = [
        run
        for seed, correct_count in enumerate(published_scores)
        for run in make_board_records("dann", correct_count)[seed::3]
    ]
    [file] = publish_records(root, records)
    scores = {str(run.direction): rerun_scores for run in records}
    rerun = Rerun(date=date.today(), environment=records[0].environment, scores=scores)
    Checkout(root).add_file(file.with_suffix(".rerun"), rerun)
    [row] = [row for row in load_published_rows(root) if row.method == "dann"]
    assert (row.evidence, row.rank is None) == (evidence, evidence == "rerun differs")
    assert f"{evidence} ±{row.tolerance:.1f}" in geoshift.render(
        geoshift.load_tables(checkout=root)
    )


def test_the_tables_of_release_1_0_never_change():
    expected = json.loads((ROOT / "tests" / "stored" / "release-1.0-hashes.json").read_text())
    tables = geoshift.load_tables(release="1.0", checkout=ROOT)
    assert {name: compute_digest(geoshift.render(tables, name)) for name in expected} == expected
