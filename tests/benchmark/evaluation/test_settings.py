"""Tests of the data that each setting provides, and that forbidden data affects no prediction."""

from dataclasses import replace

import dense_tasks
import device_syncs
import golden
import numpy as np
import pytest
import setting_fixtures
import synthetic_tasks
import torch
from sklearn.metrics import recall_score, roc_auc_score

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.evaluation.rejection import predict_with_rejection
from geoshift.benchmark.training.inference import predict_pool
from geoshift.leaderboard.record import Record
from geoshift.methods import Card, Family, Method, Pool, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.training.sequence import StageSequence
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.scoring import OpenSetStatistics


def run_and_read_predictions(task, output_directory, methods):
    """Return each method's probabilities and novelty scores, sorted by file name."""
    records = geoshift.bench(
        task=task,
        methods=methods,
        out=output_directory,
        **setting_fixtures.get_southward_selection(task),
    )
    assert [(record.method.name, record.cause) for record in records if record.status != "ok"] == []
    predictions = {}
    for file in output_directory.rglob("predictions.npz"):
        with np.load(file) as arrays:
            values = np.column_stack(
                [arrays[key] for key in ("probabilities", "novelty") if key in arrays]
            )
            order = np.argsort([name.rpartition("/")[2] for name in arrays["names"]])
        predictions[file.parts[-3].rpartition("-")[0]] = values[order]
    return predictions


def list_label_free_methods(setting):
    """Return source-only and the methods of `setting`, except target-only."""
    return [
        name
        for name in dict.fromkeys(["source-only", *setting_fixtures.list_setting_methods(setting)])
        if name != "target-only"
    ]


def plan_single_run(task, method="source-only", direction=None):
    """Return the run of seed 0 and its stores. By default the target is `south`."""
    selection = (
        {"directions": [direction]}
        if direction
        else {"directions": setting_fixtures.get_southward_selection(task)["directions"]}
    )
    [run] = geoshift.plan(
        task=task, methods=[method], track="finetune", seeds=[0], **selection
    ).runs
    return run, BoardDataCache(None).get_board_data(run).get_run_stores(run, synthetic_tasks.CPU)


def build_task_inputs(task, direction=None):
    return build_training_inputs(*plan_single_run(task, direction=direction), synthetic_tasks.CPU)


def train_and_predict(name, inputs, pool):
    predictions = predict_pool(synthetic_tasks.train_method(name, inputs), pool, 0)
    return torch.cat([prediction.values for prediction in predictions])


@pytest.mark.contract
@pytest.mark.parametrize("setting", setting_fixtures.SETTING_NAMES)
def test_methods_run_differ_never_wait_and_are_blind_to_target_labels(
    setting, tmp_path, monkeypatch
):
    task = setting_fixtures.write_setting_task(tmp_path / "task", setting)
    syncing_methods = device_syncs.track_syncing_methods(monkeypatch)
    before = run_and_read_predictions(task, tmp_path / "before", list_label_free_methods(setting))
    assert len({values.tobytes() for values in before.values()}) == len(
        list_label_free_methods(setting)
    )
    assert len(before) > 1 or synthetic_tasks.selected_method in synthetic_tasks.CONTROL_METHODS
    assert syncing_methods == set()
    for name, values in before.items():
        # Non-smooth losses and hard cluster assignments amplify rounding errors.
        is_sensitive = name in ("standardgan", "daugnet", "amean", "tsan")
        golden.assert_matches(
            name, "classification", setting, values[:8, 0], 1e-2 if is_sensitive else 5e-4
        )

    # Images of private classes are included in the permutation if they are in the target pool.
    monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "other"))
    files = [
        file
        for file in sorted(task.parent.glob("south/*/*"))
        if setting != "partial" or file.parent.name in synthetic_tasks.CLASSES
    ]
    directories = np.random.default_rng(0).permutation([file.parent for file in files])
    for file, directory in zip(files, directories, strict=True):
        file.rename(directory / file.name)
    after = run_and_read_predictions(task, tmp_path / "after", list_label_free_methods(setting))
    assert [name for name in before if not np.array_equal(before[name], after[name])] == []


@pytest.mark.contract
@pytest.mark.parametrize(("setting", "forbidden_domain"), [("open", "north"), ("partial", "south")])
def test_the_private_images_of_the_wrong_side_change_nothing(setting, forbidden_domain, tmp_path):
    run, stores = plan_single_run(
        task := setting_fixtures.write_setting_task(tmp_path / "task", setting)
    )
    store, names = stores[forbidden_domain], list_label_free_methods(setting)
    private_mask = store.samples.labels >= 3
    assert private_mask.sum() >= 16

    def read_corrupted(rows):
        return np.where(private_mask[rows, None, None, None], np.nan, store.read(rows))

    clean_inputs, corrupted_inputs = (
        build_training_inputs(run, stores | overrides, synthetic_tasks.CPU)
        for overrides in ({}, {forbidden_domain: replace(store, read=read_corrupted, key="other")})
    )
    for name in names:
        assert torch.equal(
            train_and_predict(name, clean_inputs, clean_inputs.target),
            train_and_predict(name, corrupted_inputs, corrupted_inputs.target),
        ), name
    assert geoshift.check_data(task, sheet=tmp_path / "sheet.png").classes[-1][0] == "private %"


@pytest.mark.parametrize(
    ("setting", "expected_from_north", "expected_from_south"),
    [("open", (3, 80), (3, 64)), ("partial", (4, 48), (5, 48)), ("universal", (4, 80), (5, 64))],
)
def test_private_classes_follow_source_and_target_roles(
    setting, expected_from_north, expected_from_south, tmp_path
):
    """A method receives only the source's classes. Each pair is (class count, target size)."""
    task = setting_fixtures.write_setting_task(tmp_path, setting)
    for direction, expected in (
        ("north->south", expected_from_north),
        ("south->north", expected_from_south),
    ):
        inputs = build_task_inputs(task, direction)
        assert (inputs.kind.class_count, len(inputs.target)) == expected
        assert inputs.source.get_labels().unique().tolist() == list(range(expected[0]))


def test_source_patches_exclude_pixels_of_unknown_class(cubes):
    def make_water_private(task):
        task.update(setting="open", pool="classes", classes=["crop", "forest"], split={"block": 8})
        for domain in task["domains"].values():
            domain["private"] = {"water": domain["classes"].pop("water")}

    cube, labels = (np.load(cubes.parent / name) for name in ("north.npy", "north_gt.npy"))
    np.save(cubes.parent / "north.npy", np.where(labels[..., None] == 3, 99, cube))
    inputs = build_training_inputs(
        *plan_single_run(synthetic_tasks.edit_yaml(cubes, make_water_private)), synthetic_tasks.CPU
    )
    assert inputs.source.numpy().max() < 99
    assert inputs.source.get_labels().unique().tolist() == [0, 1]


def test_sources_are_pooled_and_may_provide_different_classes(tmp_path):
    task = setting_fixtures.write_setting_task(tmp_path / "task", "multi-source")
    assert list(map(str, load_task(task).directions)) == [
        "others->north",
        "others->south",
        "others->west",
    ]
    synthetic_tasks.edit_yaml(
        task, lambda content: content["domains"]["north"].update(as_source=["crop", "forest"])
    )
    inputs = build_task_inputs(task)
    brightness, labels = inputs.source.numpy().mean((1, 2, 3)), inputs.source.get_labels().numpy()
    assert [set(labels[inputs.domains == source_id]) for source_id in (0, 1)] == [{0, 1}, {0, 1, 2}]
    assert brightness[inputs.domains == 0].min() > brightness[inputs.domains == 1].max()
    assert len(build_task_inputs(task, "others->north").target) == 48
    run_and_read_predictions(
        task, tmp_path / "runs", ["dann", "mb-net", "dctn", "mcsn", "mme-fusion", "amda"]
    )
    synthetic_tasks.edit_yaml(
        task, lambda content: content["domains"]["west"].update(as_source=["crop"])
    )
    with pytest.raises(geoshift.GeoshiftError, match=r"no source of 'south' gives \['water'\]"):
        load_task(task)


def test_classes_excluded_from_a_source_do_not_affect_predictions(tmp_path):
    task = setting_fixtures.write_setting_task(tmp_path / "task", "multi-source")
    synthetic_tasks.edit_yaml(
        task, lambda content: content["domains"]["north"].update(as_source=["crop", "forest"])
    )
    run, _ = plan_single_run(task)
    board_data = BoardDataCache(None).get_board_data(run)
    clean_inputs = build_training_inputs(
        run, board_data.get_run_stores(run, synthetic_tasks.CPU), synthetic_tasks.CPU
    )
    store = board_data.pixel_stores["north"]
    keep_mask = np.where(store.samples.labels == 2, 0, 1).astype("f2")[:, None, None, None]
    board_data.pixel_stores["north"] = replace(
        store, read=lambda rows: store.read(rows) * keep_mask[rows], key="other"
    )
    corrupted_inputs = build_training_inputs(
        run, board_data.get_run_stores(run, synthetic_tasks.CPU), synthetic_tasks.CPU
    )
    assert torch.equal(
        train_and_predict("mcsn", clean_inputs, clean_inputs.target),
        train_and_predict("mcsn", corrupted_inputs, clean_inputs.target),
    )


def test_one_model_trains_on_pooled_targets_and_is_scored_on_each(tmp_path, monkeypatch):
    task = setting_fixtures.write_setting_task(tmp_path / "task", "multi-target")
    target_sizes, training_step = [], Method.training_step
    monkeypatch.setattr(
        Method,
        "training_step",
        lambda self, batch, batch_idx: (
            target_sizes.append(len(self.target)) or training_step(self, batch, batch_idx)
        ),
    )
    records = geoshift.bench(
        task=task, methods=["dann"], seeds=[0], out=tmp_path / "runs", quiet=True
    )
    assert (len(records), target_sizes) == (6, [96] * 3 * 6)
    assert build_task_inputs(task).domains is None
    [row] = geoshift.tabulate(records)[0].rows
    assert row.worst == min(record.score for record in records)


@pytest.mark.contract
@pytest.mark.parametrize("setting", ["generalization", "test-time"])
def test_no_target_image_reaches_training(setting, tmp_path):
    inputs = build_task_inputs(setting_fixtures.write_setting_task(tmp_path, setting))
    corrupted_inputs = replace(
        inputs, target=synthetic_tasks.make_pool(np.full((9, 8, 8, 3), np.nan)), target_key="other"
    )
    for name in list_label_free_methods(setting):
        expected = train_and_predict(name, inputs, inputs.target)
        assert torch.equal(expected, train_and_predict(name, corrupted_inputs, inputs.target)), name
        if setting == "test-time":  # later samples of the stream must not affect earlier ones
            assert torch.equal(
                expected[:16],
                train_and_predict(name, corrupted_inputs, inputs.target.select_first(16)),
            ), name
        else:  # no other evaluated image may affect a prediction
            subset_predictions = train_and_predict(
                name, corrupted_inputs, inputs.target.select_subset(np.array([47, 20]))
            )
            torch.testing.assert_close(subset_predictions, expected[[47, 20]])


@pytest.mark.contract
@pytest.mark.parametrize("setting", ["source-free", "test-time"])
def test_no_source_image_is_read_after_the_warm_up(setting, tmp_path, monkeypatch):
    inputs = build_task_inputs(setting_fixtures.write_setting_task(tmp_path, setting))
    build_method, stage_count = StageSequence.build_stage, 0

    def count_and_build_method(*args, **kwargs):
        nonlocal stage_count
        stage_count += 1
        return build_method(*args, **kwargs)

    images = np.moveaxis(inputs.source.numpy(), 1, -1).astype("f4")
    source = Pool(
        lambda rows: images[rows] * (np.nan if stage_count > 1 else 1),
        len(images),
        synthetic_tasks.CPU,
    )
    corrupted_inputs = replace(
        inputs,
        source=source.with_labels(inputs.source.get_labels().numpy().__getitem__),
        source_key="other",
    )
    monkeypatch.setattr(StageSequence, "build_stage", count_and_build_method)
    for name in list_label_free_methods(setting):
        expected, stage_count = train_and_predict(name, inputs, inputs.target), 0
        assert torch.equal(train_and_predict(name, corrupted_inputs, inputs.target), expected), name


class ForbiddenAccessMethod(SourceOnly):
    """Reads the pool named by `role` in its second stage. Tests set that attribute."""

    card = Card(
        name="peek",
        paper="none",
        family=Family.BASELINE,
        settings=set(setting_fixtures.SETTING_NAMES),
    )
    traits = replace(SourceOnly.traits, uses_target=True)

    @classmethod
    def stages(cls, options):
        return [Stage(SourceOnly), Stage(cls, share=0)]

    def prepare(self):
        pool = self.target if self.role == "target" else self.source
        pool.take(np.arange(2))


@pytest.mark.parametrize(
    ("setting", "role"),
    [
        ("generalization", "target"),
        ("test-time", "target"),
        ("test-time", "source"),
        ("source-free", "source"),
    ],
)
def test_method_that_reads_forbidden_data_fails(setting, role, tmp_path, monkeypatch):
    monkeypatch.setattr(ForbiddenAccessMethod, "role", role, raising=False)
    task = setting_fixtures.write_setting_task(tmp_path / "task", setting)
    [record] = geoshift.bench(
        task=task,
        methods=[ForbiddenAccessMethod],
        out=tmp_path / "runs",
        **setting_fixtures.get_southward_selection(task),
    )
    assert (record.status, role in record.cause) == ("failed", True)
    with pytest.raises(geoshift.GeoshiftError, match=f"does not serve the {setting} setting"):
        geoshift.plan(task=task, methods=["dann"])


def test_open_set_scores_match_scikit_learn(rng):
    labels, novelty = rng.integers(0, 4, 3000), rng.normal(size=3000)
    novelty += labels == 3
    predicted = np.where(novelty > 0.8, 3, np.where(rng.random(3000) < 0.7, labels, 0))
    statistics = OpenSetStatistics.from_novelty(labels, predicted, np.arange(3000) % 7, 4, novelty)
    *known_recalls, unknown_recall = 100 * recall_score(labels, predicted, average=None)
    expected = [
        2 / (1 / np.mean(known_recalls) + 1 / unknown_recall),
        np.mean(known_recalls),
        unknown_recall,
    ]
    assert [statistics.score(metric) for metric in ("hos", "os-star", "unk")] == pytest.approx(
        expected
    )
    assert statistics.score("auroc") == pytest.approx(
        100 * roc_auc_score(labels == 3, novelty), abs=0.25
    )
    first_group_mask = np.arange(3000) % 7 == 0
    assert statistics.score_resamples("auroc", np.eye(7)[:1])[0] == pytest.approx(
        100 * roc_auc_score(labels[first_group_mask] == 3, novelty[first_group_mask]), abs=0.25
    )


@pytest.mark.parametrize("setting", ["universal", "multi-source"])
def test_board_is_ranked_and_records_round_trip(setting, tmp_path):
    task = synthetic_tasks.edit_yaml(
        setting_fixtures.write_setting_task(tmp_path / "task", setting),
        lambda content: content["tracks"]["finetune"].update(iterations=2),
    )
    records = geoshift.bench(
        task=task, methods=["source-only", "adabn"], out=tmp_path / "runs", quiet=True
    )
    assert [Record.model_validate_json(record.model_dump_json()) for record in records] == records
    [table] = geoshift.load_tables(tmp_path / "runs")
    assert all(row.rank and row.gain_interval for row in table.rows)
    if setting == "universal":
        assert table.board.classes[3:] == ["source-private", "unknown"]
        assert list(table.rows[0].also) == ["os-star", "unk", "auroc"]
    assert geoshift.analyze(tmp_path / "runs").exists()


def test_threshold_rejects_five_percent_of_held_out_source(tmp_path):
    source, held_out = np.random.default_rng(0).normal(size=(2, 400, 2))
    inputs = synthetic_tasks.make_training_inputs(source, (source[:, 0] > 0).astype(int), held_out)
    predictions = predict_with_rejection(
        synthetic_tasks.train_method("source-only", inputs), inputs.target, inputs.target, 0
    )
    assert sum(int(prediction.rejected.sum()) for prediction in predictions) == 20


def test_diverged_open_set_run_rejects_nothing(tmp_path):
    task = setting_fixtures.write_setting_task(tmp_path / "task", "open")
    [record] = geoshift.bench(
        task=task,
        methods=["osbp"],
        settings={"track.optimizer.lr": 1e30},
        out=tmp_path / "runs",
        **setting_fixtures.get_southward_selection(task),
    )
    assert (record.status, record.score, record.statistics.score("auroc")) == ("diverged", 0, 50)


@pytest.mark.parametrize("setting", ["multi-source", "multi-target", "source-free", "test-time"])
def test_setting_supports_segmentation(setting, tmp_path):
    def apply_setting(task):
        task.update(setting=setting)
        if setting.startswith("multi"):
            task["domains"]["west"] = task["domains"]["north"]

    task = synthetic_tasks.edit_yaml(
        dense_tasks.write_dense_task(tmp_path / "task", "segmentation", with_nodata=True),
        apply_setting,
    )
    methods = {"multi-source": ["standardgan", "daugnet"], "multi-target": ["cbst"]}.get(
        setting, ["adabn"]
    )
    records = geoshift.bench(
        task=task,
        methods=methods,
        out=tmp_path / "runs",
        **setting_fixtures.get_southward_selection(task),
    )
    assert [(record.status, record.cause) for record in records] == [("ok", None)] * len(methods)


@pytest.mark.parametrize(
    ("setting", "edit_task", "message"),
    [
        ("open", lambda task: task["domains"]["north"].pop("private"), "cannot be reversed"),
        (
            "open",
            lambda task: task.update(setting="closed"),
            "only for open, partial and universal",
        ),
        ("open", lambda task: task.update(metric="accuracy"), "ranked by hos"),
        ("open", lambda task: task["classes"].append("unknown"), "stand for private classes"),
        (
            "open",
            lambda task: task["domains"]["north"].update(private={"crop": "snow"}),
            "are shared",
        ),
        (
            "universal",
            lambda task: task["domains"]["north"].update(private={"sand": "snow"}),
            "known to one source",
        ),
        ("source-free", lambda task: task.update(setting="multi-source"), "three or more"),
        (
            "multi-target",
            lambda task: task["domains"]["west"].update(as_source=["crop"]),
            "several sources",
        ),
    ],
)
def test_invalid_task_is_rejected(setting, edit_task, message, tmp_path):
    with pytest.raises(geoshift.GeoshiftError, match=message):
        load_task(
            synthetic_tasks.edit_yaml(
                setting_fixtures.write_setting_task(tmp_path, setting), edit_task
            )
        )
