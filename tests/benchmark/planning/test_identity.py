"""A finished run is reused exactly when nothing that affects its score has changed."""

import importlib
import shutil
import sys
import time

import numpy as np
import pytest
import synthetic_tasks
import torch

import geoshift
from geoshift import GeoshiftError

METHODS_SOURCE = '''
from geoshift.methods import Card, Family
from geoshift.methods.adversarial.dann import DANN

class First(DANN):
    """Scale the losses."""
    card = Card(name="first", paper="none", family=Family.HYBRID)

    def losses(self, batch):
        from user_helper import SCALE
        return {name: SCALE * loss for name, loss in super().losses(batch).items()}

class Second(DANN):
    card = Card(name="second", paper="none", family=Family.HYBRID)
'''
BACKBONE_SOURCE = """
import timm
from timm.models import register_model

@register_model
def user_net(pretrained=False, **options):
    return timm.create_model("test_resnet", num_classes=0, act_layer="relu")
"""


@pytest.fixture
def count_new_runs(cubes, tmp_path, capsys):
    """Run a sweep, and return the number of runs that it had to execute."""

    def count_new_runs(*methods, **arguments):
        defaults = {"task": cubes, "track": "frozen", "directions": ["north->south"], "seeds": [0]}
        geoshift.bench(out=tmp_path / "runs", methods=methods, **defaults | arguments)
        return int(capsys.readouterr().err.partition(" to do.")[0].rpartition(" ")[2])

    return count_new_runs


def load_rows(directory):
    return [row for table in geoshift.load_tables(directory / "runs") for row in table.rows]


def test_only_an_edit_to_the_code_of_a_method_reruns_it(import_source, count_new_runs):
    import_source("user_helper", "SCALE = 1")
    for source, expected_counts in [
        (METHODS_SOURCE, [1, 1]),
        (METHODS_SOURCE.replace("Scale the losses.", "Other text.") + "# a comment\n", [0, 0]),
        (METHODS_SOURCE.replace('paper="none"', 'paper="A paper", departures="Some."'), [0, 0]),
        (METHODS_SOURCE + "    constant = 10\n", [0, 1]),
        (METHODS_SOURCE.replace("SCALE * loss", "SCALE * loss * 2"), [1, 0]),
    ]:
        module = import_source("user_methods", source)
        assert [count_new_runs(module.First), count_new_runs(module.Second)] == expected_counts


def test_an_edit_to_an_imported_module_reruns_a_method(import_source, count_new_runs, tmp_path):
    method, scores = import_source("user_methods", METHODS_SOURCE).First, []
    for scale, expected_count in (1, 1), (0, 1), (1, 0):
        import_source("user_helper", f"SCALE = {scale}")
        del sys.modules["user_helper"]  # the method imports it in its first step
        assert count_new_runs(method) == expected_count
        [row] = load_rows(tmp_path)
        scores.append(row.directions)
    assert scores[0] == scores[2] != scores[1]


@pytest.mark.parametrize("has_previous_sweep", [False, True])
def test_code_that_was_edited_and_not_reloaded_is_rejected(
    has_previous_sweep, import_source, count_new_runs, tmp_path
):
    method = import_source("user_methods", METHODS_SOURCE).Second
    if has_previous_sweep:
        count_new_runs(method)
    time.sleep(0.05)  # the resolution of file times
    (tmp_path / "user_methods.py").write_text(METHODS_SOURCE + "    constant = 10\n")
    with pytest.raises(GeoshiftError, match=r"user_methods\.py was edited after Python imported"):
        count_new_runs(method)
    importlib.reload(sys.modules["user_methods"])
    with pytest.raises(GeoshiftError, match="was reloaded after this Second was defined"):
        count_new_runs(method)


@pytest.mark.filterwarnings("ignore:Overwriting user_net")
@pytest.mark.parametrize("track", ["frozen", "finetune"])
def test_an_edit_to_a_registered_backbone_reruns(
    track, scenes, import_source, count_new_runs, tmp_path
):
    synthetic_tasks.edit_yaml(
        scenes, lambda task: task["tracks"][track].update(backbone="user_net")
    )
    for activation in "relu", "gelu":
        import_source("user_backbone", BACKBONE_SOURCE.replace("relu", activation))
        assert count_new_runs("source-only", task=scenes, track=track) == 1
    first, second = (np.load(file)["probabilities"] for file in tmp_path.rglob("predictions.npz"))
    assert not np.array_equal(first, second)  # so no cache was reused either


def test_renaming_files_into_other_splits_changes_the_fingerprint(scenes, tmp_path):
    def set_splits(task):
        for domain in task["domains"].values():
            domain["splits"] = {"test": ["*[0-2].png"], "dev": ["*[34].png"]}

    selection = {
        "task": synthetic_tasks.edit_yaml(scenes, set_splits),
        "track": "frozen",
        "seeds": [0],
    }
    selection |= {"methods": ["source-only"], "out": tmp_path / "runs", "quiet": True}
    original, _ = geoshift.bench(**selection)
    file = scenes.parent / "south" / "crop" / "crop0.png"
    file.rename(file.with_stem("crop99"))
    renamed, _ = geoshift.bench(**selection)
    assert renamed.board.data != original.board.data
    assert sum(renamed.statistics.count) == sum(original.statistics.count) - 1


def test_a_typo_does_not_lose_finished_runs(import_source, count_new_runs, tmp_path):
    import_source("user_helper", "SCALE = 1")
    all_runs = {"seeds": [], "directions": []}
    assert count_new_runs(import_source("user_methods", METHODS_SOURCE).First, **all_runs) == 6
    broken_method = import_source(
        "user_methods", METHODS_SOURCE.replace("SCALE * loss", "SCAEL * loss")
    ).First
    assert count_new_runs(broken_method, split="dev") == 1
    assert [(row.split, row.rank) for row in load_rows(tmp_path)] == [("dev", None), ("test", 1)]
    assert count_new_runs(import_source("user_methods", METHODS_SOURCE).First, **all_runs) == 0


def test_runs_of_two_versions_do_not_complete_one_entry(import_source, count_new_runs, tmp_path):
    count_new_runs(import_source("user_methods", METHODS_SOURCE).Second, seeds=[], directions=[])
    count_new_runs(import_source("user_methods", METHODS_SOURCE + "    constant = 10\n").Second)
    [row] = load_rows(tmp_path)
    assert "seeds 1, 2" in row.unranked[0]


def test_a_different_precision_creates_a_separate_entry(count_new_runs, tmp_path, monkeypatch):
    assert count_new_runs("source-only", seeds=[0, 1], directions=[]) == 4
    monkeypatch.setenv("GEOSHIFT_PRECISION", "bf16")
    assert count_new_runs("source-only", seeds=[], directions=[]) == 6
    [row] = load_rows(tmp_path)
    assert (row.rank, "bf16" in row.environment) == (1, True)


def test_a_short_sweep_has_the_thread_count_of_a_long_one(count_new_runs, tmp_path):
    previous_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert count_new_runs("source-only", devices="auto") == 1
        assert torch.get_num_threads() == 2
        assert " 1 threads" in load_rows(tmp_path)[0].environment
        assert count_new_runs("dann", devices="cpu") == 1
        assert count_new_runs("dann", devices="auto") == 0
    finally:
        torch.set_num_threads(previous_count)


def test_a_source_training_image_in_the_targets_test_split_is_rejected(scenes, count_new_runs):
    def set_splits(task):
        task["domains"]["north"]["splits"] = {"test": ["*[0-2].png"], "dev": ["*[34].png"]}
        task["domains"]["south"]["splits"] = {"test": ["*[5-7].png"], "dev": ["*[34].png"]}

    assert count_new_runs("source-only", task=synthetic_tasks.edit_yaml(scenes, set_splits)) == 1
    shutil.copy(scenes.parent / "north/crop/crop5.png", scenes.parent / "south/crop/crop5.png")
    with pytest.raises(GeoshiftError, match=r"crop5\.png \(north, train\) = .* \(south, test\)"):
        count_new_runs("source-only", task=scenes)


def test_a_shifted_copy_of_a_cube_is_rejected(cubes, count_new_runs):
    for suffix in "", "_gt":
        array = np.load(cubes.with_name(f"north{suffix}.npy"))
        np.save(cubes.with_name(f"south{suffix}.npy"), np.roll(array, 12, axis=0))
    synthetic_tasks.edit_yaml(
        cubes, lambda task: task.update(patch=5, split={"block": 12, "seed": 0})
    )
    with pytest.raises(GeoshiftError, match="samples are in two splits"):
        count_new_runs("source-only")
