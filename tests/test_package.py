"""Tests of packaging, import isolation, static checks and the speed benchmarks."""

import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest
from synthetic_records import make_entry_records

from geoshift.benchmark.speed import rasters, segmentation

ROOT = Path(__file__).parents[1]
PACKAGES = "benchmark", "leaderboard", "methods", "tasks"


def run_command(*command, **kwargs):
    result = subprocess.run(command, capture_output=True, text=True, **kwargs)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_a_clone_named_geoshift_does_not_shadow_the_package(tmp_path):
    (tmp_path / "geoshift" / "tasks").mkdir(parents=True)
    script = "import geoshift; print(geoshift.list_tasks()[0]['name'])"
    assert run_command(sys.executable, "-c", script, cwd=tmp_path).stdout == "botswana\n"


def test_tasks_and_the_leaderboard_need_no_torch(tmp_path):
    for index, record in enumerate(make_entry_records("source-only", 50, 40)):
        (tmp_path / str(index)).mkdir()
        (tmp_path / str(index) / "record.json").write_text(record.model_dump_json())
    script = (
        "import sys, geoshift as g, geoshift.cli.app; g.list_tasks(); "
        "g.render(g.load_tables('.')); print('torch' in sys.modules)"
    )
    assert run_command(sys.executable, "-c", script, cwd=tmp_path).stdout == "False\n"


@pytest.fixture(scope="module")
def source_copy(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source") / "checkout"
    shutil.copytree(
        ROOT,
        copy,
        ignore=shutil.ignore_patterns(".*", "build", "runs", "__pycache__", "*.egg-info"),
    )
    return copy


@pytest.fixture(scope="module")
def wheel(source_copy):
    run_command(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source_copy)
    return next(source_copy.glob("dist/*.whl"))


def test_the_wheel_contains_all_package_files(wheel):
    files = [(file, ROOT) for package in PACKAGES for file in (ROOT / package).rglob("*")]
    files += [(file, ROOT / "src" / "geoshift") for file in (ROOT / "src" / "geoshift").rglob("*")]
    expected = {
        f"geoshift/{file.relative_to(base).as_posix()}"
        for file, base in files
        if file.suffix
        in (".py", ".yaml", ".typed", ".txt", ".html", ".css", ".js", ".json", ".svg")
        and not file.is_relative_to(ROOT / "benchmark" / "speed")
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    } == expected


@pytest.fixture
def run_installed(wheel, tmp_path):
    """A function that runs the installed wheel's `geoshift` command outside the checkout."""
    run_command(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", wheel
    )
    # -S disables the editable install's hook, so that only the wheel can supply geoshift.
    path = os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "GEOSHIFT_DATA": ""}
    command = sys.executable, "-S", tmp_path / "site" / "bin" / "geoshift"
    return partial(run_command, *command, cwd=tmp_path, env=environment)


def test_the_wheel_builds_the_site_and_rejects_publishing(run_installed, tmp_path):
    run_installed("leaderboard", "build", "--out", "pages")
    assert "source-only" in (tmp_path / "pages" / "data" / "latest.js").read_text()
    with pytest.raises(AssertionError, match="is no clone of geoshift"):
        run_installed("leaderboard", "release", "9.9")


@pytest.mark.parametrize(
    "selection",
    [["--method", "source-only", "--track", "frozen"], pytest.param([], marks=pytest.mark.slow)],
    ids=["baseline", "all-methods"],
)
@pytest.mark.system
def test_the_demo_runs_from_the_wheel_outside_the_checkout(selection, run_installed):
    assert "west->east" in run_installed("bench", "--suite", "demo", *selection).stdout
    assert " 0 to do" in run_installed("bench", "--suite", "demo", *selection).stderr
    rows = json.loads(run_installed("leaderboard", "show", "--runs=runs", "--format=json").stdout)
    assert all(row["rank"] or row["method"] == "target-only" for row in rows)


def test_the_import_contracts_catch_training_that_imports_labels(source_copy, tmp_path):
    modified_copy = shutil.copytree(
        source_copy, tmp_path / "modified", ignore=shutil.ignore_patterns("build")
    )
    forbidden_import = "import geoshift.benchmark.data.domain_store\n"
    (modified_copy / "benchmark" / "training" / "injected.py").write_text(forbidden_import)
    run_command("make", "build/typing/geoshift", cwd=modified_copy)
    command = Path(sys.executable).with_name("lint-imports"), "--no-cache"
    with pytest.raises(AssertionError, match="what holds target labels BROKEN"):
        run_command(*command, cwd=modified_copy, env=os.environ | {"PYTHONPATH": "build/typing"})


@pytest.mark.slow
def test_mypy_checks_all_four_packages(source_copy, tmp_path):
    modified_copy = shutil.copytree(
        source_copy, tmp_path / "modified", ignore=shutil.ignore_patterns("build")
    )
    for package in PACKAGES:
        (modified_copy / package / "injected.py").write_text("number: int = 'text'\n")
    run_command("make", "build/typing/geoshift", cwd=modified_copy)
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "-p", "geoshift"],
        cwd=modified_copy,
        capture_output=True,
        text=True,
    )
    assert "Found 4 errors in 4 files" in result.stdout


@pytest.mark.slow
def test_the_speed_benchmark_runs_without_data():
    environment = {key: value for key, value in os.environ.items() if key != "GEOSHIFT_DATA"}
    command = (
        "-m",
        "geoshift.benchmark.speed",
        "one-run",
        "--iterations=3",
        "--times=1",
        "--repeats=1",
    )
    stdout = run_command(sys.executable, *command, env=environment).stdout
    assert "synthetic images" in stdout
    assert "plain loop" in stdout


@pytest.mark.slow
def test_a_large_scene_takes_under_two_gigabytes_beyond_the_model():
    small, large = map(segmentation.time_scene_scoring, (rasters.SMALL_SCENE_SIZE, 6000))
    assert 0 < large.peak_mb - small.peak_mb < 2000
