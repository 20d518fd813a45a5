"""Tests that target labels never reach a method, and that the seed determines the record."""

import dense_tasks
import method_matrix
import numpy as np
import pytest
import synthetic_tasks
import torch
from PIL import Image
from sklearn.metrics import accuracy_score

import geoshift
from geoshift.benchmark.data.domain_store import open_store
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.methods import Card, Family, Need
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.registry import load_method
from geoshift.tasks.kinds.outputs import Prediction

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
METHODS_BY_SCOPE = {
    "quick": sorted(
        {*method_matrix.ALL_KIND_METHODS, "adabn", "cbst", "coral", "spl"} - {"triada"}
    ),
    "all": synthetic_tasks.list_methods_for_kind("classification"),
}


def permute_class_directories(task):
    files = sorted((task.parent / "south").rglob("*.png"))
    directories = np.random.default_rng(0).permutation([file.parent for file in files])
    for file, directory in zip(files, directories, strict=True):
        file.rename(directory / file.name)


def permute_label_map(task):
    file = task.parent / "south_gt.npy"
    np.save(file, np.random.default_rng(0).permuted(np.load(file)))  # including unlabeled pixels


@pytest.fixture
def audit_label_leakage(tmp_path, monkeypatch):
    def run_audit(task, permute, **selection):
        """Run `selection` before and after `permute` shuffles the target labels.

        Returns:
            The names of the methods that ran, and the (track, method) pairs whose predictions
            changed.
        """
        predictions = []
        for name in ("before", "after"):
            monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / f"cache-{name}"))
            geoshift.bench(task=task, out=tmp_path / name, **SINGLE_RUN, **selection)
            predictions.append(synthetic_tasks.read_predictions(tmp_path / name))
            permute(task)
        before, after = predictions
        assert before.keys() == after.keys()
        return {name for _, name in before}, {
            key for key in before if not np.array_equal(before[key], after[key])
        }

    return run_audit


@pytest.mark.parametrize("scope", method_matrix.SCOPES)
@pytest.mark.parametrize(
    ("task", "permute"),
    [
        pytest.param(
            "scenes", permute_class_directories, marks=pytest.mark.contract(kind="classification")
        ),
        ("cubes", permute_label_map),
    ],
)
def test_permuted_target_labels_change_only_target_only(
    task, permute, scope, audit_label_leakage, request
):
    executed_methods, changed_runs = audit_label_leakage(
        request.getfixturevalue(task), permute, methods=METHODS_BY_SCOPE[scope]
    )
    assert all(
        Need.SCENES in load_method(name).card.needs
        for name in set(METHODS_BY_SCOPE[scope]) - executed_methods
    )
    assert changed_runs == {("frozen", "target-only"), ("finetune", "target-only")}


class LabelLeakingMethod(SourceOnly):
    """Reads each test image's label from disk, identifying its file by the mean color."""

    card = Card(name="cheat", paper="none", family=Family.BASELINE)
    target_directory = None

    def predict(self, images):
        files = sorted(self.target_directory.rglob("*.png"))
        mean_colors = torch.tensor(
            np.array([np.mean(Image.open(file), (0, 1)) / 255 for file in files])
        )
        nearest_indices = torch.cdist(images.mean((2, 3)), mean_colors.float()).argmin(1)
        class_names = [files[index].parent.name for index in nearest_indices]
        labels = [synthetic_tasks.CLASSES.index(name) for name in class_names]
        return Prediction(torch.eye(3)[labels])


def test_detection_samples_the_same_tiles_as_source_and_as_target(tmp_path):
    inputs = dense_tasks.build_dense_inputs(tmp_path, "detection", size=16)
    has_box = (inputs.source.get_labels()[..., 4] >= 0).any(1)
    assert len(inputs.source) == len(inputs.target) / 2  # the target has all three splits
    assert has_box.float().mean() < 0.7
    filtered = dense_tasks.build_dense_inputs(
        tmp_path, "detection", size=16, tiles={"background": 0}
    )
    assert len(filtered.source) <= has_box.sum()


def test_audit_detects_injected_label_leak(scenes, audit_label_leakage, monkeypatch):
    monkeypatch.setattr(LabelLeakingMethod, "target_directory", scenes.parent / "south")
    _, changed_runs = audit_label_leakage(
        scenes, permute_class_directories, methods=["dann", LabelLeakingMethod], track="finetune"
    )
    assert changed_runs == {("finetune", "cheat")}


def build_inputs_and_stores(task, method="dann"):
    [run] = geoshift.plan(
        task=task, track="finetune", methods=[method], directions=["north->south"], seeds=[0]
    ).runs
    stores = {
        name: open_store(run.board.task, name, run.track.size, None) for name in run.direction
    }
    return build_training_inputs(run, stores, synthetic_tasks.CPU), stores


def has_same_images(pool, store, *splits):
    """Return whether `pool` has exactly the images of `splits`, compared by their pixel sums."""
    actual_sums = pool.numpy().sum((1, 2, 3))
    expected_sums = store.read(store.get_rows(*splits)).sum((1, 2, 3), float)
    return len(actual_sums) == len(expected_sums) and np.allclose(
        np.sort(actual_sums), np.sort(expected_sums)
    )


def test_pools_contain_declared_splits(scenes):
    inputs, stores = build_inputs_and_stores(scenes)
    assert has_same_images(inputs.source, stores["north"], "train")
    assert has_same_images(inputs.target, stores["south"], "train", "dev", "test")
    assert has_same_images(
        build_inputs_and_stores(scenes, "target-only")[0].source, stores["south"], "train"
    )
    inputs, _ = build_inputs_and_stores(
        synthetic_tasks.edit_yaml(scenes, lambda task: task.update(transductive=False))
    )
    assert has_same_images(inputs.target, stores["south"], "train")


def test_cube_target_pool_is_limited_to_labeled_pixels_only_if_configured(cubes):
    inputs, stores = build_inputs_and_stores(cubes)
    labeled_count = (stores["south"].samples.labels >= 0).sum()
    assert len(inputs.target) > labeled_count
    assert inputs.source.get_labels().min() == 0
    inputs, _ = build_inputs_and_stores(
        synthetic_tasks.edit_yaml(cubes, lambda task: task.update(pool="classes"))
    )
    assert len(inputs.target) == labeled_count


def test_source_pixels_are_capped_per_class(cubes):
    inputs, _ = build_inputs_and_stores(
        synthetic_tasks.edit_yaml(cubes, lambda task: task.update(source_per_class=5))
    )
    assert inputs.source.get_labels().bincount().tolist() == [5, 5, 5]


def test_source_only_receives_no_target_pool(scenes):
    model = synthetic_tasks.train_method("source-only", build_inputs_and_stores(scenes)[0])
    assert model.context.target is None


@pytest.mark.parametrize("scope", method_matrix.SCOPES)
def test_same_seed_produces_same_record(scope, scenes, tmp_path, monkeypatch):
    def run_methods(name, methods, seed=0):
        monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / f"cache-{name}"))
        torch.manual_seed(len(name))  # the caller's RNG state must not affect the results
        sweep_records = geoshift.bench(
            task=scenes, out=tmp_path / name, methods=methods, **SINGLE_RUN | {"seeds": [seed]}
        )
        return {
            (record.board.track, record.method.name): record.model_dump(exclude={"cost"})
            for record in sweep_records
        }

    # Reversing the order changes which runs load a stage from the cache.
    assert run_methods("first", METHODS_BY_SCOPE[scope]) == run_methods(
        "second", METHODS_BY_SCOPE[scope][::-1]
    )
    first, second = (
        synthetic_tasks.read_predictions(tmp_path / "first"),
        synthetic_tasks.read_predictions(tmp_path / "second"),
    )
    assert all(np.array_equal(first[key], second[key]) for key in first)
    run_methods("other", ["dann"], seed=1)
    assert not np.allclose(
        synthetic_tasks.read_predictions(tmp_path / "other")["finetune", "dann"],
        first["finetune", "dann"],
    )


def test_score_matches_scikit_learn_on_saved_predictions(scenes, tmp_path):
    [record] = geoshift.bench(
        task=scenes, out=tmp_path, methods=["mcc"], track="finetune", **SINGLE_RUN
    )
    arrays = np.load(next(tmp_path.rglob("predictions.npz")))
    labels = [synthetic_tasks.CLASSES.index(name.partition("/")[0]) for name in arrays["names"]]
    assert record.score == pytest.approx(
        100 * accuracy_score(labels, arrays["probabilities"].argmax(1))
    )
