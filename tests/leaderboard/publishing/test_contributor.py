"""End-to-end test of a contributor's workflow, with real runs in a temporary clone."""

import json
import os

import pytest
from published_results import commit_all, forge_file
from scratch_clone import ScratchClone


@pytest.mark.system
def test_new_method_is_benchmarked_published_and_shown_on_the_site(tmp_path, browser):
    clone = ScratchClone(tmp_path)
    root, run_module = clone.root, clone.run_module
    created_files = run_module("geoshift new method my-idea").split()
    assert created_files[0] == str(root / "methods" / "self_training" / "my_idea.py")
    run_module(f"ruff check {' '.join(created_files)}")
    run_module(f"ruff format --check {' '.join(created_files)}")
    run_module(f"pytest {created_files[1]}")
    commit_all(root)
    run_module(
        "geoshift bench --task indian-pines --track frozen --method source-only --method my-idea"
    )
    _, entry_file = run_module("geoshift leaderboard submit runs --author Contributor").split()
    assert os.stat(entry_file).st_size < 20_000  # noqa: PTH116
    commit_all(root)
    assert "| indian-pines-v1.frozen | my-idea |" in run_module("geoshift leaderboard check")
    assert run_module(f"geoshift leaderboard verify {entry_file}").count("+0.00") == 2

    published_rows, local_rows = (
        {
            row["method"]: row
            for row in json.loads(run_module(f"geoshift leaderboard show {options}"))
        }
        for options in ("--format json", "--format json --runs runs")
    )
    assert published_rows["my-idea"]["gain_interval"] == local_rows["my-idea"]["gain_interval"]
    run_module("geoshift leaderboard build")
    browser.open_page(root / "site" / "boards" / "indian-pines-v1.frozen.html")
    row = browser.read_rows("ranked")["my-idea"]
    assert row["score"] == f"{local_rows['my-idea']['score']:.1f}"
    assert "".join(row["evidence"].split()) == "reruntolerance2.0"
    browser.follow_link("my-idea")
    assert "--task indian-pines --track frozen --method my-idea" in browser.read_main_text()

    # A self-consistent forged entry passes the check, but fails the rerun.
    def set_perfect_scores(content):
        for run in content["runs"]:
            run["statistics"]["predicted"], run["score"] = run["statistics"]["truth"], 100.0

    next(root.rglob("*.rerun-*")).unlink()
    forged_file = forge_file(root / entry_file, set_perfect_scores)
    run_module("geoshift leaderboard check")
    run_module(f"geoshift leaderboard verify {forged_file}", exit_code=1)
    assert "a rerun gave other scores" in run_module("geoshift leaderboard show")
