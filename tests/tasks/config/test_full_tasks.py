"""Tests of the `full` suite on generated files, which need none of the real datasets."""

import shutil

import dataset_layouts
import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
import timm
from torchvision.models._api import WeightsEnum

import geoshift
from geoshift.benchmark.data.domain_store import find_split_problems, load_store, open_store
from geoshift.tasks.config.loader import TASK_DIRECTORY, load_suite, load_task
from geoshift.tasks.networks import backbones, torchgeo_weights
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.rasters import load_array
from geoshift.tasks.readers.torchgeo_sets import build_torchgeo_datasets

FULL_TASKS = [item.task for item in load_suite("full").tasks]
COMPLETE_COUNTS = {38, 33}  # the tile counts of Potsdam and Vaihingen, which are generated in full
SINGLE_SEED = {"seeds": [0], "quiet": True}


def write_generated_task(name, directory, get_overrides=None):
    """Copy the task file without its image counts, and generate its data.

    `get_overrides` maps a track to the keys to override in it.
    """

    def edit_content(content):
        for domain in content["domains"].values():
            if domain.get("count") not in COMPLETE_COUNTS:
                domain.pop("count", None)
        for track in content["tracks"].values():
            track.update(get_overrides(track) if get_overrides else {})

    file = synthetic_tasks.edit_yaml(
        directory / shutil.copy(TASK_DIRECTORY / f"{name}.yaml", directory), edit_content
    )
    return file, dataset_layouts.write_dataset(name, directory / "data")


def get_small_track_overrides(track):
    overrides = {"iterations": 2, "batch": 2, "width": 8, "bottleneck": 8, "tiles": {}}
    if "size" in track:
        overrides |= synthetic_tasks.TINY_RESNET | {"dilated": False}
    return overrides | (
        {"stride": 8, "detector": dense_tasks.DETECTOR} if "decoder" in track else {}
    )


# The variants of `scenes` read the same files, and their twelve directions make them slow.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name.startswith("scenes-") else [])
        for name in FULL_TASKS
    ],
)
@pytest.mark.system
def test_a_full_task_runs_in_every_direction(name, tmp_path):
    file, data = write_generated_task(name, tmp_path, get_small_track_overrides)
    task = load_task(file)
    assert geoshift.missing_data(task, data) == {}
    method = {"generalization": "mixstyle", "open": "soda2" if task.patch else "osbp"}.get(
        task.setting, "dann"
    )
    tracks = list(task.tracks) if task.setting == "closed" else ["finetune"]
    selection = {
        "methods": [method],
        "track": None if len(tracks) > 1 else tracks[0],
        **SINGLE_SEED,
    }
    records = geoshift.bench(task=file, data=data, out=tmp_path / "runs", **selection)
    assert [record.cause for record in records if record.status != "ok"] == []
    assert len(records) == len(task.directions) * len(tracks)
    assert geoshift.check_data(file, data, tmp_path / "sheet.png").problems == []

    for domain in task.domains.values():
        assert domain.credit
        assert domain.terms
        assert domain.get
        if domain.torchgeo:  # torchgeo must accept the same files, whatever the reader
            for dataset in build_torchgeo_datasets(
                domain.torchgeo, domain.find_directory(data)
            ).values():
                assert dataset[len(dataset) - 1]["image"].ndim >= 3


@pytest.mark.slow
@pytest.mark.parametrize("name", FULL_TASKS)
def test_a_full_task_trains_one_step_with_its_configured_networks(name, tmp_path, monkeypatch):
    """Use the full-size networks, with random weights instead of downloaded weights."""
    create_model = timm.create_model

    def create_random_state_dict(weights, **_):
        bands = len(torchgeo_weights._get_bands_and_scale(weights)[0])
        return create_model(torchgeo_weights.get_architecture(weights), in_chans=bands).state_dict()

    monkeypatch.setattr(WeightsEnum, "get_state_dict", create_random_state_dict)
    monkeypatch.setattr(
        timm, "create_model", lambda name, *_, **kwargs: create_model(name, **kwargs)
    )
    monkeypatch.setattr(
        backbones, "_load_pretrained_cached", backbones._load_pretrained_cached.__wrapped__
    )
    file, data = write_generated_task(name, tmp_path, lambda _: {"iterations": 1, "batch": 2})
    records = geoshift.bench(
        task=file,
        data=data,
        methods=["source-only"],
        directions=[str(load_task(file).directions[0])],
        split="dev",
        out=tmp_path / "runs",
        **SINGLE_SEED,
    )
    assert {(record.status, record.cause) for record in records} == {("ok", None)}


def test_a_missing_potsdam_tile_is_reported(tmp_path):
    data = dataset_layouts.write_dataset("potsdam-rgb-vaihingen", tmp_path)
    for file in list(data.rglob("top_potsdam_3_10_*")):
        file.unlink()
    missing = geoshift.missing_data("potsdam-rgb-vaihingen", data)
    assert list(missing) == ["potsdam"]
    assert "has 37 of the domain's images, and the task file counts 38" in missing["potsdam"]


def test_both_spacenet_sensors_have_the_same_splits_and_masks(tmp_path):
    file, data = write_generated_task("spacenet-6", tmp_path)
    stores = [open_store(load_task(file), name, None, data) for name in ("optical", "sar")]
    optical, sar = (
        dict(zip(store.samples.names, store.samples.splits, strict=True)) for store in stores
    )
    assert optical == sar
    assert {int((mask == 1).sum()) for store in stores for mask in store.labels} == {14 * 14}


def test_real_hyrank_label_maps_split_as_the_task_file_documents(real_data, tmp_path):
    data, task = dataset_layouts.write_dataset("hyrank", tmp_path / "data"), load_task("hyrank")
    task = task.model_copy(update={"bands": 2})
    for name, domain in task.domains.items():
        mask = real_data / "hsi-mat-samples" / domain.labels.rpartition("/")[2]
        shutil.copyfile(mask, data / domain.labels)
        shape = {"dioni": (250, 1376, 2), "loukia": (249, 945, 2)}[name]
        dataset_layouts.savemat(data / domain.path, {"ori_data": np.ones(shape)})
        store = open_store(task, name, None, data)
        assert find_split_problems(store, task, name) == []
        absent = np.flatnonzero(store.count_classes("test", 12) == 0)
        expected = ["mineral-extraction"] if name == "loukia" else []
        assert [task.classes[index] for index in absent] == expected


# Published pixel counts of each scene: the shared classes, then the private classes.
REAL_CLASS_COUNTS = {
    ("pavia-open", "university", "paviaU_gt.mat"): [
        3064, 6631, 3682, 1330, 947, 18649, 5029, 2099, 1345,
    ],
    ("pavia-open", "centre", "paviaC_gt.mat"): [7598, 9248, 2685, 7287, 2863, 3090, 6584, 42826],
    ("hyrank-open", "dioni", "Dioni_gt_out68.mat"): [
        1262, 204, 614, 150, 1768, 361, 6374, 492, 398, 5035, 1754, 1612,
    ],
    ("hyrank-open", "loukia", "Loukia_gt_out68.mat"): [
        206, 54, 426, 79, 1107, 422, 2361, 453, 421, 2996, 399, 1393,
    ],
}  # fmt: skip


@pytest.mark.parametrize(("name", "domain_name", "file"), REAL_CLASS_COUNTS)
def test_open_set_class_ids_match_the_real_label_maps(name, domain_name, file, real_data, tmp_path):
    task, label_file = load_task(name), real_data / "hsi-mat-samples" / file
    domain, ids = task.domains[domain_name], load_array(label_file, None, 2)
    classes = Legend(task, domain).decode(ids, label_file, None)
    assert np.bincount(classes[classes >= 0]).tolist() == REAL_CLASS_COUNTS[name, domain_name, file]

    np.save(tmp_path / "cube.npy", np.ones((*ids.shape, 1), np.uint8))
    domain = domain.model_copy(
        update={"path": str(tmp_path / "cube.npy"), "labels": str(label_file), "bands": 1}
    )
    task = task.model_copy(update={"bands": 1, "domains": {domain_name: domain}})
    assert find_split_problems(load_store(task, domain_name, None, None), task, domain_name) == []
