"""The frozen tracks of segmentation and change, on a tiny transformer with random weights."""

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
import torch
import torch.nn.functional as F

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.data import feature_store
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.runtime.cache import get_cache_directory
from geoshift.methods import Need
from geoshift.methods.registry import load_method
from geoshift.tasks.core.tiling import Grid, blend_cell_windows

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
KINDS = ["segmentation", "change"]
TRACK = {
    **{"mode": "frozen", "backbone": "test_vit", "pretrained": False, "decoder": "light"},
    **{"stride": 6, "size": 24, "width": 8, "iterations": 6, "batch": 4},
    "tiles": {"window": 30},
    "optimizer": {"name": "adamw", "lr": 0.02},
}


def write_frozen_task(directory, kind, **track_keys):
    return synthetic_tasks.edit_yaml(
        dense_tasks.write_dense_task(directory / "task", kind, with_nodata=True),
        lambda content: content.update(tracks={"frozen": TRACK | track_keys}),
    )


def open_source_store(task):
    [run] = geoshift.plan(
        task=task, methods=["source-only"], directions=["north->south"], seeds=[0]
    ).runs
    return (
        BoardDataCache(None).get_board_data(run).get_run_stores(run, synthetic_tasks.CPU)["north"]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_target_only_learns_and_its_saved_model_predicts_each_pixel(kind, tmp_path):
    task, out = write_frozen_task(tmp_path, kind, iterations=150, batch=16), tmp_path / "runs"
    [record] = geoshift.bench(
        task=task, methods=["target-only"], out=out, save_weights=True, **SINGLE_RUN
    )
    assert record.score > record.statistics.compute_trivial_score(record.board.metric) + 10
    [predicted] = synthetic_tasks.read_predictions(out).values()
    assert len(predicted) % (dense_tasks.ROWS * dense_tasks.COLUMNS) == 0

    store = dense_tasks.open_domain_store(task, "south")
    images = torch.from_numpy(np.stack([scene[10:40, 10:40] for scene in store.scenes]))
    model = geoshift.load_model(next(out.rglob("record.json")).parent)
    classes = model(images.float().movedim(-1, 1)).argmax(1).numpy()
    assert np.mean(classes == [labels[10:40, 10:40] for labels in store.labels]) > 0.93


@pytest.mark.contract
@pytest.mark.parametrize("scope", ["quick", pytest.param("all", marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_method_that_needs_no_raw_image_runs(kind, scope, tmp_path):
    task = write_frozen_task(tmp_path, kind)
    methods = [
        name
        for name in synthetic_tasks.list_methods_for_kind(kind)
        if Need.IMAGES not in load_method(name).card.needs
        and (scope == "all" or name in ("standardize", "dann", "cbst", "adaptsegnet"))
    ]
    records = geoshift.bench(task=task, methods=methods, out=tmp_path / "runs", **SINGLE_RUN)
    assert {r.method.name: (r.status, r.cause) for r in records} == dict.fromkeys(
        methods, ("ok", None)
    )


def test_features_are_extracted_once_and_again_after_truncation(tmp_path, monkeypatch):
    task = write_frozen_task(tmp_path, "segmentation", stride=5, size=20)
    expected = np.array(open_source_store(task).scenes)
    assert expected.shape[:3] == (10, 8, 10)
    # The no-data corner is 5 x 9 pixels, which covers one whole cell.
    assert np.argwhere(np.isnan(expected[0]).any(-1)).tolist() == [[0, 0]]
    with monkeypatch.context() as patch:
        patch.setattr(feature_store, "build_feature_extractor", None)
        np.testing.assert_array_equal(open_source_store(task).scenes, expected)
    for file in get_cache_directory("features").glob("*.f16"):
        file.write_bytes(file.read_bytes()[:-4096])
    np.testing.assert_array_equal(open_source_store(task).scenes, expected)


@pytest.mark.parametrize(("cell_size", "scale"), [(2, 1), (11, 3), (100, 2)])
def test_windows_of_cells_blend_to_the_scene_that_torch_upsamples(cell_size, scale):
    outputs = np.random.default_rng(0).random((7 * scale, 5 * scale, 3), np.float32)
    grid, shape = Grid(4, 0.25), (7 * cell_size - 1, 5 * cell_size - 1)
    windows = (
        outputs[top : top + 4 * scale, left : left + 4 * scale]
        for top, left in grid.compute_origins((7, 5)) * scale
    )
    actual = np.full((*shape, 3), np.nan)
    for rows, values in blend_cell_windows(windows, grid, cell_size, shape):
        actual[rows] = values
    maps = torch.from_numpy(outputs).movedim(-1, 0)[None]
    expected = F.interpolate(maps, (shape[0] + 1, shape[1] + 1), mode="bilinear")[0].movedim(0, -1)
    np.testing.assert_allclose(actual, expected[:-1, :-1], atol=1e-5)


def test_a_diverged_run_scores_as_a_constant_prediction(tmp_path):
    task = write_frozen_task(tmp_path, "segmentation", optimizer={"name": "sgd", "lr": 1e30})
    [record] = geoshift.bench(
        task=task, methods=["source-only"], out=tmp_path / "runs", **SINGLE_RUN
    )
    [predicted] = synthetic_tasks.read_predictions(tmp_path / "runs").values()
    assert (record.status, len(np.unique(predicted))) == ("diverged", 1)


@pytest.mark.parametrize(
    ("track_keys", "message"),
    [
        ({"mode": "finetune"}, "the decoder 'light' needs `mode: frozen`"),
        ({"decoder": "unet"}, "the decoder 'unet' needs `mode: finetune`"),
        ({"size": 25}, "must be multiples of 6"),
        ({"size": 12}, "at least 4 times `stride`"),
        ({"norm": "l2"}, "are for feature vectors"),
    ],
)
def test_an_invalid_track_is_refused(track_keys, message, tmp_path):
    with pytest.raises(GeoshiftError, match=message):
        geoshift.plan(task=write_frozen_task(tmp_path, "segmentation", **track_keys))


def test_adapt_refuses_the_track_and_names_the_alternative(tmp_path):
    with pytest.raises(GeoshiftError, match="Maps need a track with `mode: finetune`"):
        geoshift.adapt(task=write_frozen_task(tmp_path, "segmentation"), out=tmp_path / "maps")
