"""Tests of loading, validating and hashing task files."""

import json
from pathlib import Path

import pytest
import synthetic_tasks

from geoshift import GeoshiftError
from geoshift.benchmark.data.domain_store import open_store
from geoshift.tasks.config.letter_case import normalize_letter_case
from geoshift.tasks.config.loader import list_task_names, load_suite, load_task
from geoshift.tasks.config.task import Board
from geoshift.tasks.core.hashing import compute_digest

HASHES = json.loads((Path(__file__).parents[1] / "boards.json").read_text())


@pytest.mark.parametrize("name", list_task_names())
def test_board_hash_changes_only_with_the_task_version(name):
    """After incrementing a version, add its hashes to boards.json. Never edit an existing line."""
    task = load_task(name)
    assert task.name == name
    for track in task.tracks:
        assert HASHES.get(f"{name} v{task.version} {track}") == Board(task, track).hash


@pytest.mark.parametrize("name", ["indian-pines", "indian-pines-resensed"])
def test_samples_change_only_with_the_task_version(name):
    task = load_task(name)
    domains = [open_store(task, domain, None, None).samples for domain in task.domains]
    actual = compute_digest(
        [
            [samples.fingerprint, samples.names.tolist(), samples.splits.tolist()]
            for samples in domains
        ]
    )
    assert HASHES.get(f"{name} v{task.version} samples") == actual


@pytest.mark.parametrize(
    ("edit", "changes_hash"),
    [
        (lambda task: task["classes"].reverse(), True),
        (lambda task: task.update(bands=["blue", "green", "red"]), True),
        (lambda task: task.update(split={"seed": 1}), True),
        (lambda task: task.update(metric="kappa"), True),
        (lambda task: task["tracks"]["frozen"].update(batch=9), True),
        (lambda task: task["tracks"]["finetune"].update(batch=9), False),
        (lambda task: task.update(description="new", metric="accuracy"), False),
        (lambda task: task["domains"]["north"].update(path="elsewhere", credit="us"), False),
    ],
)
def test_board_hash_covers_only_keys_that_affect_scores(edit, changes_hash, scenes):
    before = Board(load_task(scenes), "frozen").hash
    assert (
        Board(load_task(synthetic_tasks.edit_yaml(scenes, edit)), "frozen").hash != before
    ) == changes_hash


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda task: task["domains"].pop("south"), "cannot be reversed"),
        (
            lambda task: task["domains"]["south"].update(classes={"crop": "crop"}),
            "cannot be reversed",
        ),
        (lambda task: task.update(directions=["north->south"]), "unknown key 'directions'"),
        (lambda task: task.update(seeds=[0, 1]), "at least 3"),
        (lambda task: task.update(seeds=[0, 1, 1]), "listed twice"),
        (lambda task: task.update(name="../up"), "name: "),
        (lambda task: task.update(split={"train": 0.9}), "add up to 1"),
        (lambda task: task.update(patch=3), "cubes"),
        (lambda task: task["tracks"]["frozen"].update(itertions=3), "Did you mean 'iterations'"),
        (lambda task: task["tracks"]["frozen"].update(pretrained=True), "pin the weights"),
        (lambda task: task["tracks"]["frozen"].pop("size"), "`size` is needed"),
    ],
)
def test_invalid_tasks_are_rejected(edit, message, scenes):
    with pytest.raises(GeoshiftError, match=f"task.yaml: .*{message}"):
        load_task(synthetic_tasks.edit_yaml(scenes, edit))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nversion: 1\nname: b", "line 3: 'name' is set twice"),
        ("name: [", "not valid YAML"),
        ("name: !!python/name:os.getcwd", "not valid YAML"),
        ("name: &loop [*loop]", "over 20 levels"),
        ("[" * 5000, "YAML|levels"),
        ("#" * 1_000_001, "over the limit"),
        ("", "valid dictionary"),
    ],
    ids=range(7),
)
def test_invalid_yaml_is_rejected(text, message, tmp_path):
    (tmp_path / "task.yaml").write_text(text)
    with pytest.raises(GeoshiftError, match=message):
        load_task(tmp_path / "task.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_load_the_same_task(encoding, scenes):
    expected = load_task(scenes)
    scenes.write_text(scenes.read_text(), encoding, newline="\r\n")
    assert load_task(scenes) == expected


def test_suite_resolves_task_paths_relative_to_its_file(scenes):
    file = scenes.with_name("suite.yaml")
    file.write_text("name: custom\nversion: 1\ntasks: [{task: ./task.yaml}]")
    assert load_task(load_suite(file).tasks[0].task).name == "toy"


def test_letter_case_is_ignored_except_in_user_defined_names(cubes):
    expected, text = load_task(cubes), cubes.read_text()
    for word in "kind", "classification", "cube", "north:", "sgd", "spectra\n", "  crop:", "mode":
        assert word in text
        text = text.replace(word, word.upper())
    cubes.write_text(text)
    assert load_task(cubes) == expected
    cubes.write_text(text.replace("- crop", "- Crop"))
    assert load_task(cubes).classes[0] == "Crop"


def test_letter_case_of_a_value_depends_on_its_field_type():
    content = {
        "Classes": ["Crop"],
        "Rare": ["CROP"],
        "Subsets": {"Green": ["crop"]},
        "Domains": {
            "Labels": {
                "Path": "North",
                "Classes": {"crop": "Farmland"},
                "Private": {"Lake": 3},
                "Torchgeo": {"Name": "EuroSAT"},
            }
        },
        "Tracks": {"Main": {"Backbone": "BIC", "Optimizer": {"Name": "SGD"}}},
    }
    assert normalize_letter_case(content) == {
        "classes": ["Crop"],
        "rare": ["Crop"],
        "subsets": {"green": ["Crop"]},
        "domains": {
            "labels": {
                "path": "North",
                "classes": {"Crop": "Farmland"},
                "private": {"Lake": 3},
                "torchgeo": {"name": "EuroSAT"},
            }
        },
        "tracks": {"main": {"backbone": "bic", "optimizer": {"name": "sgd"}}},
    }
