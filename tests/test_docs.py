"""The manual says what the code does."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import dense_tasks
import numpy as np
import pytest
import scene_fixtures
import synthetic_tasks
import yaml
from typer.main import get_command
from typer.testing import CliRunner

import geoshift
from geoshift.cli.app import app
from geoshift.leaderboard.export.catalogue import render_method_catalog

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# These need a download or a clone to write to. `test_contributor.py` has the clone.
ONLY_PARSED = re.compile(r"data \w+ loveda|new method|my-idea|leaderboard (submit|check|verify)")
ONLY_PLANNED = re.compile(r"--devices 0|--executor|--suite (full|small|release)|-small|loveda")


def find_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def find_commands(block, program):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [
        arguments[arguments.index(program) + 1 :] for arguments in lines if program in arguments
    ]


@for_each_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (path or page.name)
        assert file.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@for_each_page
def test_commands_are_well_formed(page):
    for block in (block for language, block in find_code_blocks(page) if language == "sh"):
        for arguments in find_commands(block, "geoshift"):
            command = get_command(app)
            while hasattr(command, "commands") and arguments:
                command = command.commands[arguments.pop(0)]
            command.make_context(command.name, arguments)
        for arguments in find_commands(block, "make"):
            subprocess.run(["make", "-n", *arguments], cwd=ROOT, check=True, capture_output=True)


def test_the_readme_lists_every_page_and_the_api_page_every_name():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
    text = (ROOT / "docs" / "api.md").read_text()
    assert [
        name for name in geoshift.__all__ if not re.search(rf"`(geoshift\.)?{name}\b", text)
    ] == []


def test_the_method_catalog_matches_the_cards():
    """`make docs` regenerates it."""
    text = (ROOT / "docs" / "methods.md").read_text()
    assert text == render_method_catalog(geoshift.list_methods())
    listed = set(re.findall(r"^\| ([a-z0-9-]+) \|", text, re.MULTILINE)) - {"method"}
    assert listed == {file.stem.replace("_", "-") for file in list_method_files()}


def list_method_files():
    files = [*ROOT.glob("methods/*/[a-z]*.py"), *ROOT.glob("methods/hybrid/*.yaml")]
    return [file for file in files if file.parent.name not in ("blocks", "training")]


def test_the_architecture_page_lists_every_package():
    text = (ROOT / "docs" / "architecture.md").read_text()
    tree = text.split("```")[1]
    for package in "tasks", "leaderboard", "benchmark":
        section = re.search(rf"^{package}/.*\n((?:  .*\n)+)", tree, re.MULTILINE)[1]
        listed = {name for line in section.splitlines() for name in line[:26].split()}
        assert {f"{file.parent.name}/" for file in ROOT.glob(f"{package}/*/__init__.py")} <= listed
        assert all((ROOT / package / name).exists() for name in listed)
    paths = re.findall(r"`([\w/]+\.py)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.fixture
def user_files(tmp_path, monkeypatch):
    """Synthetic files, under the names that the examples use."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GEOSHIFT_DATA", raising=False)
    files = scene_fixtures.write_scene_files(tmp_path)
    for file, name in (files.source, "may"), (files.target, "october"), (files.target, "next-tile"):
        shutil.copy(file, f"{name}.tif")
    synthetic_tasks.write_scenes(tmp_path / "toy")
    shutil.copytree("toy/north", "labelled")
    shutil.copytree("toy/south/crop", "new")
    dense_tasks.write_dense_task(tmp_path, "segmentation")
    for file in tmp_path.glob("*/masks/*.png"):
        dense_tasks.save_raster(file, scene_fixtures.read_bands(file)[0].clip(max=1))
    [(_, roofs), *_] = find_code_blocks(ROOT / "docs" / "task-files.md")
    Path("roofs.yaml").write_text(roofs)


@pytest.mark.docs
@pytest.mark.usefixtures("user_files")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page)], ids=lambda p: p.name
)
def test_the_examples_run(page):
    """In order. Training is cut short, and a sweep that needs GPUs or data sets is only planned."""
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    source, target = rng.normal(size=(2, 90, 40)) + 3 * np.eye(3, 40)[labels]
    namespace = {"source": source, "labels": labels, "target": target + 0.5}
    for language, block in find_code_blocks(page):
        if language == "python":
            Path("example.py").write_text(block)
            exec(compile(block, "example.py", "exec"), namespace)
        elif language == "yaml" and "stages" in yaml.safe_load(block):
            Path("chain.yaml").write_text(block)
            geoshift.bench(
                task="toy/task.yaml", track="finetune", methods=["chain.yaml"], seeds=[0]
            )
        for arguments in find_commands(block, "geoshift") if language == "sh" else ():
            if not ONLY_PARSED.search(line := " ".join(arguments)):
                if arguments[0] == "bench" and ONLY_PLANNED.search(line):
                    arguments.append("--dry-run")
                elif "roofs.yaml" in line and arguments[0] != "data":
                    arguments.append("--set=track.iterations=2")
                elif "points-1.gpkg" in line:
                    points = scene_fixtures.geopandas.read_file("map.points-1.gpkg")
                    points.assign(**{"class": "crop"}).to_file("map.points-1.gpkg", layer="points")
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
