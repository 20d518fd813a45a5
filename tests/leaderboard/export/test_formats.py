"""Tests of the export formats, and of reading stored records and task files."""

import csv
import json
import shutil
import subprocess
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from synthetic_records import make_entry_records, make_record

from geoshift import GeoshiftError, load_tables, render, tabulate
from geoshift.leaderboard.record import load_record
from geoshift.tasks.config.loader import load_task

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
TABLES = tabulate([*make_entry_records("source-only", 50, 40), *make_entry_records("mine", 70, 30)])


def test_json_has_the_fixed_keys():
    row = json.loads(render(TABLES, "json"))[0]
    expected = {
        "task": "toy",
        "track": "frozen",
        "method": "mine",
        "rank": 1,
        "score": 50,
        "gain": 5,
    }
    assert {key: row[key] for key in expected} == expected
    assert row["directions"] == {"a->b": 70, "b->a": 30}


def test_csv_has_a_column_for_each_direction():
    row = next(csv.DictReader(render(TABLES, "csv").splitlines()))
    assert [float(row[key]) for key in ("score", "a->b", "b->a", "a->b spread")] == [50, 70, 30, 0]


@pytest.mark.parametrize(
    ("format", "cells"),
    [
        ("table", "50.0  70.0 ± 0.0  30.0 ± 0.0 !"),
        ("markdown", "| 1 | mine | 50.0 | 70.0 ± 0.0 | 30.0 ± 0.0 ! |"),
        ("latex", r"1 & mine & \textbf{50.0} & \textbf{70.0} $\pm$ 0.0 & 30.0 $\pm$ 0.0 ! &"),
    ],
)
def test_text_formats_show_both_directions_and_flags(format, cells):
    assert cells in render(TABLES, format)
    flagged_records = make_entry_records(
        "mine", 1, 1, board={"simulated": True}, method={"fidelity": "from-summary"}
    )
    assert "simulated shift" in render(tabulate(flagged_records), format)
    assert "built from a summary" in render(tabulate(flagged_records), format)


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "csv"])
def test_per_class_adds_the_score_of_each_class(format):
    correct_mask = np.arange(100) % 2 == 0
    correct_mask[:74] = True  # all samples of the first class, and 74% of the second
    board = {"classes": ["wheat", "water"]}
    tables = tabulate(make_entry_records("mine", correct_mask, 0, board=board))
    for text in "wheat", "water", "74.0":
        assert text in render(tables, format, per_class=True)
        assert text not in render(tables, format)


def make_wide_tables(domain_count, method_count=2):
    directions = list(permutations([f"domain-{index}" for index in range(domain_count)], 2))
    board = {"directions": directions, "classes": ["a_b & 100%", "\\input{x}"]}
    return tabulate(
        make_record(f"method-{index}", 50 + index, direction, board=board)
        for index in range(method_count)
        for direction in directions
    )


def test_a_wide_table_wraps_and_keeps_every_direction():
    tables = make_wide_tables(20)
    text = render(tables, width=100)
    table_lines = [line for line in text.splitlines() if "has no rank" not in line]
    assert max(map(len, table_lines)) <= 100
    assert sum(line.count("->") for line in table_lines) == 380


def test_latex_has_rules_arrows_and_a_label():
    text = render(TABLES, "latex")
    for part in (
        r"\toprule",
        r"accuracy\,$\uparrow$",
        r"$\rightarrow$",
        r"\label{tab:toy-v1.frozen}",
    ):
        assert part in text
    assert r"source-only & 45.0 & 50.0 $\pm$ 0.0 & \textbf{40.0}" in text


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_an_a4_page(tmp_path):
    tables = [*load_tables(), *make_wide_tables(8, 45)]
    body = render(tables, "latex") + render(make_wide_tables(2), "latex", per_class=True)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[a4paper]{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"\n{body}\\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:]
    assert "Overfull" not in result.stdout
    assert "Float too large" not in result.stdout


def test_user_text_is_escaped():
    cause = "[red]<b>|\\input{x}_%\x1b[2J\nnext"
    method = {"options": {"=cmd": 1}, "changed": ["=cmd"]}
    tables = tabulate([make_record("mine", 5, status="diverged", cause=cause, method=method)])
    assert "[red]<b>|\\input{x}_% [2J next" in render(tables, "table")
    assert r"[red]\<b>\|\\input{x}\_%" in render(tables, "markdown")
    assert r"\input" not in render(tables, "latex")
    assert next(csv.DictReader(render(tables, "csv").splitlines()))["options"] == "'=cmd=1"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "is damaged"),
        (lambda text: text.replace('"score":50.0', '"score":90.0'), "the statistics give 50"),
        (
            lambda text: text.replace('"schema_version":2', '"schema_version":99'),
            "Upgrade geoshift",
        ),
        (lambda text: "[" * 100_000, "is damaged"),
    ],
)
def test_invalid_record_is_rejected_with_its_file_name(edit, message, tmp_path):
    (tmp_path / "record.json").write_text(edit(make_record("mine", 50).model_dump_json()))
    with pytest.raises(GeoshiftError, match=f"record.json.*{message}"):
        load_tables(tmp_path)


@pytest.mark.parametrize("name", ["record-1", "record-1-detection", "record-1-dehazing"])
def test_records_of_schema_version_1_load(name):
    """The files in tests/stored are never rewritten."""
    file = STORED_DIRECTORY / f"{name}.json"
    assert load_record(file).model_dump(mode="json", exclude_unset=True) == json.loads(
        file.read_text()
    )


def contains_values(actual, expected):
    if isinstance(expected, dict):
        return all(contains_values(actual[key], value) for key, value in expected.items())
    return actual == expected


def test_task_files_of_format_1_resolve_to_the_same_values():
    """A changed default would change scores without changing any board's hash."""
    resolved = json.loads((STORED_DIRECTORY / "task-1-resolved.json").read_text())
    assert contains_values(
        load_task(STORED_DIRECTORY / "task-1.yaml").model_dump(mode="json"), resolved
    )
