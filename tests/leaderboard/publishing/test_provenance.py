"""A score cannot be published with code that differs from the code that produced it."""

import json

import pytest
from scratch_clone import ScratchClone

pytestmark = pytest.mark.system

METHOD_FILE = "methods/self_training/my_idea.py"
BENCH_COMMAND = (
    "geoshift bench --task indian-pines --track frozen --devices cpu --method source-only"
)
SUBMIT_COMMAND = "geoshift leaderboard submit runs"


@pytest.fixture
def clone(tmp_path):
    clone = ScratchClone(tmp_path)
    clone.run_module("geoshift new method my-idea")
    return clone


def load_rows(clone, options=""):
    rows = json.loads(clone.run_module(f"geoshift leaderboard show --format json {options}"))
    return {row["method"]: row for row in rows}


def list_entries(clone, method):
    return sorted(clone.root.glob(f"leaderboard/results/*/*/{method}-r*.json"))


def test_editing_a_default_counts_as_tuning_on_test(clone):
    clone.run_module(f"{BENCH_COMMAND} --method my-idea")
    clone.replace_text(METHOD_FILE, "option(0.1,", "option(0.5,")
    clone.commit_all()
    assert "weight=0.1 as the default" in clone.run_module(SUBMIT_COMMAND, exit_code=1)
    clone.replace_text(METHOD_FILE, "revision=1", "revision=2")  # as the golden test requires
    clone.commit_all()
    clone.run_module(f"{BENCH_COMMAND} --method my-idea")
    assert "2 sets of options were tried on the test split" in clone.run_module(
        SUBMIT_COMMAND, exit_code=1
    )
    assert list_entries(clone, "my-idea") == []


def test_runs_of_an_edited_harness_are_neither_reused_nor_published(clone):
    edit = "tasks/networks/descriptors.py", "// 2].clone()", "// 2].clone().log1p()"
    clone.commit_all()
    clone.replace_text(*edit)
    clone.run_module(BENCH_COMMAND)
    edited_score = load_rows(clone, "--runs runs")["source-only"]["score"]
    assert "is not committed" in clone.run_module(SUBMIT_COMMAND, exit_code=1)
    clone.run_git("restore", edit[0])
    assert "it ran with other code" in clone.run_module(SUBMIT_COMMAND, exit_code=1)
    clone.run_module(BENCH_COMMAND)
    clone.run_module(SUBMIT_COMMAND)
    score = load_rows(clone)["source-only"]["score"]
    assert score == load_rows(clone, "--runs runs")["source-only"]["score"] != edited_score


def test_an_entry_names_a_commit_that_holds_its_code(clone):
    clone.run_module(f"{BENCH_COMMAND} --method my-idea")
    assert "my-idea-r1: its code is not committed" in clone.run_module(SUBMIT_COMMAND, exit_code=1)
    record = json.loads(next(clone.root.glob("runs/*/*/my-idea-*/*/record.json")).read_text())
    assert record["environment"]["commit"].endswith("-dirty")

    loss_edit = "self.options.weight * ", "2 * self.options.weight * "
    clone.replace_text(METHOD_FILE, *loss_edit)
    clone.commit_all()
    assert f"it ran with other code than {METHOD_FILE}" in clone.run_module(
        SUBMIT_COMMAND, exit_code=1
    )

    clone.replace_text(METHOD_FILE, *reversed(loss_edit))
    clone.replace_text(METHOD_FILE, "Lower the entropy", "Reduce the entropy")
    clone.replace_text(METHOD_FILE, 'paper="none"', 'paper="Grandvalet and Bengio, 2004"')
    clone.commit_all()
    clone.run_module(SUBMIT_COMMAND)
    [file] = list_entries(clone, "my-idea")
    entry, commit = json.loads(file.read_text()), clone.run_git("rev-parse", "HEAD")
    assert [environment["commit"] for environment in entry["environments"]] == [commit]
    assert entry["method"]["fidelity"] == "from-paper"
    clone.run_module("geoshift leaderboard check")

    clone.replace_text(METHOD_FILE, *loss_edit)
    assert "it ran with other code" in clone.run_module("geoshift leaderboard check", exit_code=1)
    clone.run_module(f"geoshift leaderboard check --head {commit}")
    assert "differs from the last commit" in clone.run_module(
        f"geoshift leaderboard verify {file}", exit_code=1
    )


def test_a_rerun_has_the_precision_and_thread_count_of_its_entry(clone):
    clone.commit_all()
    clone.environment |= {"GEOSHIFT_PRECISION": "bf16", "OMP_NUM_THREADS": "1"}
    clone.run_module(BENCH_COMMAND)
    [file] = clone.run_module(SUBMIT_COMMAND).split()
    clone.environment |= {"GEOSHIFT_PRECISION": "fp32", "OMP_NUM_THREADS": "2"}
    for _ in range(2):
        assert clone.run_module(f"geoshift leaderboard verify {file}").count("+0.00") == 2
    rerun = json.loads(next(clone.root.rglob("*.rerun-*")).read_text())
    assert rerun["environment"]["precision"] == "bf16"
    assert rerun["environment"]["hardware"].endswith(" 1 threads")
    assert len(list(clone.root.glob("runs/.reruns/**/record.json"))) == 12
