"""Tests of the `geoshift` command line."""

import json
import re
import subprocess
import sys
import tomllib

import dataset_layouts
import dense_tasks
import pytest
import synthetic_tasks
from published_results import ROOT

from geoshift.cli.app import main
from geoshift.tasks.config.kind_specs import KINDS
from geoshift.tasks.config.loader import load_suite


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """A function that runs `geoshift` and returns its stdout and its exit code or message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GEOSHIFT_DATA", raising=False)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["geoshift", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:  # any other exception would print a traceback
            main()
        return capsys.readouterr().out, exit_info.value.code

    return run_command


def test_version_matches_pyproject_and_citation(run_cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_cli("--version") == (f"geoshift {version}\n", 0)
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("tasks", {"name", "version", "kind", "setting", "domains", "tracks"}),
        ("methods", {"name", "family", "kinds", "settings", "fidelity"}),
    ],
)
def test_listings_print_the_same_items_as_table_and_json(command, keys, run_cli):
    items = json.loads(run_cli(command, "--json")[0])
    table = run_cli(command)[0]
    assert items
    assert all(keys <= item.keys() and item["name"] in table for item in items)


def test_methods_reports_incompatible_tracks(run_cli):
    assert (
        "not finetune: it needs frozen feature vectors"
        in run_cli("methods", "--task", "indian-pines")[0]
    )


def test_bench_prints_the_board_that_show_prints(cubes, run_cli):
    stdout, exit_code = run_cli(
        "bench",
        "--task",
        cubes,
        "--track",
        "frozen",
        "--method",
        "source-only",
        "--method",
        "coral",
    )
    assert (stdout, exit_code) == run_cli("leaderboard", "show", "--runs=runs")
    rows = json.loads(
        run_cli("leaderboard", "show", "--runs=runs", "--task", "toy", "--format", "json")[0]
    )
    assert [row["rank"] is None for row in rows] == [False, False]


def test_the_cache_is_shown_and_pruned(cubes, run_cli):
    run_cli("bench", "--task", cubes, "--track=frozen", "--method=adabn", "--seed=0")
    assert [part["entries"] for part in json.loads(run_cli("cache", "--json")[0])] == [3, 2, 2, 0]
    assert run_cli("cache", "prune") == ("Freed 0 bytes.\n", 0)
    assert run_cli("cache", "prune", "--days=0", "--part=stages")[0].endswith(" kB.\n")
    assert re.search(r"stages +0 +0 bytes", run_cli("cache")[0])


def test_a_dry_run_needs_no_data_and_writes_nothing(run_cli, tmp_path):
    stdout, exit_code = run_cli("bench", "--task", "scenes-small", "--method", "dann", "--dry-run")
    assert (len(stdout.splitlines()), exit_code, list(tmp_path.iterdir())) == (12, 0, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench --task scenes-small", "Set GEOSHIFT_DATA or pass --data"),
        ("bench --task scenes-small --data nowhere", "The data directory nowhere does not exist"),
        (
            "bench --task indian-pines --method dannn",
            "Unknown method 'dannn'. Did you mean 'dann'?",
        ),
        ("bench --task indian-pines --method dann --set wieght=1", "Did you mean 'weight'?"),
        ("bench --task indian-pines --method dann --set weight=high", "weight: Input should be"),
        ("bench --task indian-pines --set track.iteration=1", "Did you mean 'iterations'?"),
        ("bench --task indian-pines --set weight", "key=value"),
        ("bench --task indian-pine", "Did you mean 'indian-pines'?"),
        ("bench --task missing.yaml", "missing.yaml does not exist"),
        ("bench --task indian-pines --track fine", "Unknown track"),
        ("bench --task indian-pines --direction west-", "Unknown direction"),
        ("bench --task indian-pines --method cyclegan", "needs a track with a translator"),
        ("bench --task indian-pines --devices gpu", "--devices takes GPU numbers or `cpu`"),
        ("bench --task indian-pines --devices 0-3", "--devices takes GPU numbers or `cpu`"),
        ("bench --task indian-pines --devices 0", "There is no GPU 0"),
        ("bench --task indian-pines --devices cpu,0", "mixes CPUs and GPUs"),
        ("bench --task indian-pines --devices-per-run 2", "must divide"),
        ("bench --task indian-pines --slurm partition=gpu", "need --executor slurm"),
        ("bench --task indian-pines --checkpoint-every -1", "0 or more"),
        ("bench --task indian-pines --wandb team/project", "a project's name"),
        ("bench --task indian-pines --search 1", "greater than or equal to 2"),
        ("bench --task indian-pines --search 4 --validator entropi", "Did you mean 'entropy'?"),
        ("bench --task indian-pines --validator entropy", "needs --search"),
        ("bench --task loveda --search 4 --validator circular", "cannot validate on loveda"),
        ("bench --task indian-pines-active --search 4", "oracle's budget"),
        ("bench --task indian-pines --track svm --method dann", "needs a network to train"),
        ("bench --task indian-pines --set track.classifier=knn", "Input should be '1-nn'"),
        ("analyze nowhere", "holds no records"),
        ("study coffee", "Set GEOSHIFT_DATA"),
        ("cache prune --part stage", "Did you mean 'stages'?"),
        ("cache prune --days -1", "0 or more"),
        ("bench", "either --suite or --task"),
        ("leaderboard show --runs runs", "holds no records"),
        ("leaderboard show --release 9.9", "Unknown release"),
        ("leaderboard show --task nowhere", "Unknown published task"),
        ("leaderboard build --checkout .", "is no clone of geoshift"),
        ("leaderboard verify ../../secret", "Unknown entry"),
        ("leaderboard release ../1.0", "A version is like"),
        ("new method ../up", "lower case with hyphens"),
        ("new method dann", "dann.py exists"),
        ("new method class", "cannot be a module's name"),
    ],
)
def test_invalid_arguments_give_a_single_line_error(arguments, message, run_cli):
    stdout, error = run_cli(*arguments.split())
    assert stdout == ""
    assert message in error
    assert "\n" not in error


def test_a_corrupt_image_gives_one_line_from_a_real_process(scenes, tmp_path):
    (scenes.parent / "south" / "water" / "water3.png").write_text("not an image")
    command = [sys.executable, "-m", "geoshift", "bench", "--task", scenes, "--method", "dann"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert "water3.png cannot be read as an image" in line


def test_a_dry_run_of_the_full_suite_lists_its_missing_data(tmp_path, monkeypatch, capsys):
    dataset_layouts.write_dataset("pavia", tmp_path)
    command = ["geoshift", "bench", "--suite", "full", "--dry-run", "--data", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", command)
    with pytest.raises(SystemExit, match="0"):
        main()
    runs, stderr = capsys.readouterr()
    tasks = {item.task for item in load_suite("full").tasks}
    assert {line.split()[0] for line in runs.splitlines()} == tasks
    assert {line.split()[0] for line in stderr.splitlines() if " lacks " in line} == tasks - {
        "pavia"
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_task_runs_once_its_directories_contain_data(kind, run_cli, tmp_path):
    assert run_cli("new", "task", "custom", "--kind", kind) == ("custom.yaml\n", 0)
    assert "custom.yaml exists" in run_cli("new", "task", "custom")[1]
    if kind == "classification":
        data_directory = synthetic_tasks.write_scenes(tmp_path / "generated").parent
    else:
        data_directory = dense_tasks.write_dense_task(tmp_path / "generated", kind).parent
    for generated_name, template_name in ("north", "first"), ("south", "second"):
        (data_directory / generated_name).rename(tmp_path / template_name)
        if kind == "dehazing":
            (tmp_path / template_name / "images").rename(tmp_path / template_name / "hazy")
    file = tmp_path / "custom.yaml"
    text = file.read_text().replace("building: 1}", "building: [1, 2]}")
    file.write_text(text.replace("# classes: {ship: [0, 3]}", "classes: {ship: [0, 1]}"))

    stdout, exit_code = run_cli("data", "check", "./custom.yaml")
    assert (exit_code, "second" in stdout) == (0, True)
    assert (tmp_path / "runs" / "custom-sheet.png").exists()
    fast_settings = "backbone=test_resnet", "pretrained=false", "iterations=2", "batch=2"
    settings = [f"--set=track.{setting}" for setting in fast_settings]
    stdout, exit_code = run_cli(
        "bench", "--task=./custom.yaml", "--method=dann", "--seed=0", *settings
    )
    assert (exit_code, "first->second" in stdout) == (0, True)
