"""Tests of the findings page and of the stored post hoc analyses."""

import json

import published_results
import pytest
from synthetic_records import make_entry_records

import geoshift
from geoshift.leaderboard.findings.hindsight import (
    DEFAULTS_SELECTOR,
    CheckpointGain,
    Hindsight,
    SearchRegret,
    read_hindsight,
)
from geoshift.leaderboard.findings.page import render_findings
from geoshift.leaderboard.publishing.repository import Checkout

BOARD = "toy-v1.finetune"


def make_tables(simulated=False, **correct_counts):
    families = {"a": "adversarial", "b": "adversarial", "g": "generative"}
    families |= {"h": "hybrid", "s": "self-training"}
    board = {"track": "finetune", "simulated": simulated}
    return geoshift.tabulate(
        record
        for name, counts in {
            "source-only": (50, 50),
            "target-only": (95, 95),
            **correct_counts,
        }.items()
        for record in make_entry_records(
            name, *counts, board=board, method={"family": families.get(name, "baseline")}
        )
    )


def test_page_statistics_match_the_tables():
    checkpoint_gains = [
        CheckpointGain(board=BOARD, method=name, runs=6, added=added)
        for name, added in (("b", 6), ("s", 2))
    ]
    searches = [
        SearchRegret(
            board=BOARD, method=name, runs=runs, regrets={"circular": regret, DEFAULTS_SELECTOR: 3}
        )
        for name, runs, regret in (("a", 1, 8), ("b", 3, 0))
    ]
    correct_counts = {"a": (80, 70), "b": (60, 30), "g": (51, 49), "h": (50, 60), "s": (20, 30)}
    page = render_findings(
        make_tables(**correct_counts),
        Hindsight(checkpoints=checkpoint_gains, searches=searches),
        None,
    )
    for expected in (
        "2 of 5 (40%) of cases. Both are clear in: **1 of 5 (20%)**",
        "| A direction of an entry | 3 of 10 (30%) | 4 of 10 (40%) |",
        "| An entry, in at least one direction | 2 of 5 (40%) | 3 of 5 (60%) |",
        "| An entry's mean | 1 of 5 (20%) | 2 of 5 (40%) |",
        "| 50.0 |  | +0.0 (1) | +10.0 (2) | -25.0 (1) | +5.0 (1) | a +25.0 [",
        "| toy finetune | 2 | 4.0 | 6.0 | 1 of 2 (50%) |",
        "| circular | 2.0 | 2.0 |",
        "A hybrid leads them | 0 of 1 | disagree |",
        "beats the defaults | 1 of 1 | agree |",
        "that family gains | 0 of 0 | do not say |",
    ):
        assert expected in page
    page = render_findings(make_tables(**correct_counts | {"h": (90, 90)}), Hindsight(), None)
    assert "A hybrid leads them | 1 of 1 | agree |" in page


def test_simulated_shifts_are_excluded():
    with pytest.raises(geoshift.GeoshiftError, match="on a real shift"):
        render_findings(make_tables(simulated=True, a=(80, 70)), Hindsight(), None)


def test_hindsight_is_stored_from_real_runs(cubes, tmp_path):
    clone, output_directory = (
        published_results.create_empty_checkout(tmp_path / "clone"),
        tmp_path / "runs",
    )
    published_results.publish_records(
        clone,
        published_results.make_board_records("source-only", 50)
        + published_results.make_board_records("dann", 60),
    )
    bench_options = {"task": cubes, "track": "frozen", "out": output_directory, "quiet": True}
    geoshift.bench(methods=["source-only", "dann"], **bench_options)
    geoshift.findings(runs=output_directory, checkout=clone)
    curves = [
        json.loads(file.read_text())["scores"]
        for file in output_directory.glob("*/*/dann-*/*/analysis.json")
    ]
    added = sum(max(curve.values()) - curve["1.0"] for curve in curves) / 6

    bench_options["out"] = tmp_path / "searches"
    geoshift.bench(methods=["sa"], search=2, split="dev", seeds=[0], **bench_options)
    assert "| bnm |" in geoshift.findings(runs=bench_options["out"], checkout=clone)
    hindsight = read_hindsight(Checkout(clone))
    assert [(summary.method, summary.runs) for summary in hindsight.searches] == [("sa", 2)]
    assert [summary.method for summary in hindsight.checkpoints] == ["dann", "source-only"]
    assert hindsight.checkpoints[0].added == pytest.approx(added, abs=1e-4)
