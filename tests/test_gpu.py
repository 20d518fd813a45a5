"""Tests that need a GPU. GPU kernels are nondeterministic, so comparisons use tolerances."""

import dense_tasks
import numpy as np
import pytest
import scene_fixtures
import synthetic_tasks
import torch
import torch_datasets
from fault_injection import FaultInjectingDANN

import geoshift

GPU_COUNT = torch.cuda.device_count()
SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPU_COUNT, reason="needs a GPU")]
requires_two_gpus = pytest.mark.skipif(GPU_COUNT < 2, reason="needs two GPUs")


@pytest.mark.parametrize("precision", ["fp32", ""])
@pytest.mark.parametrize("kind", ["classification", *dense_tasks.KINDS])
def test_every_method_runs(kind, precision, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("GEOSHIFT_PRECISION", precision)
    task = (
        scenes
        if kind == "classification"
        else dense_tasks.write_dense_task(tmp_path / "task", kind, with_nodata=True)
    )
    records = geoshift.bench(task=task, devices=0, out=tmp_path / "runs", **SINGLE_RUN)
    assert [(record.method.name, record.cause) for record in records if record.status != "ok"] == []
    assert {record.environment.hardware for record in records} == {torch.cuda.get_device_name(0)}


@pytest.mark.parametrize(
    "execution_options",
    [
        {"devices": "0"},
        {"devices": "0,0"},
        pytest.param({}, marks=requires_two_gpus),
        pytest.param({"devices": "0,1", "devices_per_run": 2}, marks=requires_two_gpus),
    ],
)
def test_gpus_agree_with_the_cpu(execution_options, cubes, tmp_path):
    selection = {"task": cubes, "methods": ["adabn", "dann", "deep-coral", "mcc"], **SINGLE_RUN}
    geoshift.bench(devices="cpu", out=tmp_path / "cpu", **selection)
    geoshift.bench(out=tmp_path / "gpu", **execution_options, **selection)
    actual, expected = (
        synthetic_tasks.read_predictions(tmp_path / name) for name in ("gpu", "cpu")
    )
    assert actual.keys() == expected.keys()
    assert all(np.abs(actual[key] - expected[key]).mean() < 0.02 for key in actual)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("classification", name) for name in ("cbst", "fcan", "wdgrl", "tent", "soda2", "m3sda")),
        *((kind, "mean-teacher") for kind in dense_tasks.KINDS),
    ],
)
def test_a_stock_trainer_fits_on_a_gpu_and_its_checkpoint_loads_on_a_cpu(
    kind, name, precision, tmp_path
):
    method, data = torch_datasets.create_method(name, kind), torch_datasets.create_data(kind, 2)
    options = {"accelerator": "cuda", "devices": 1, "precision": precision}
    trainer = torch_datasets.create_trainer(max_steps=8, gradient_clip_val=1, **options)
    trainer.fit(method, data)
    [expected] = trainer.test(method, data, verbose=False)
    trainer.save_checkpoint(file := tmp_path / "last.ckpt")
    loaded = type(method).load_from_checkpoint(file, map_location="cpu")
    [actual] = torch_datasets.create_trainer().test(loaded, data, verbose=False)
    assert np.isfinite([*actual.values(), *expected.values()]).all()
    if precision == "32-true":
        assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("fault", ["SIGKILL", "memory"])
def test_a_gpu_worker_resumes_after_a_fault(fault, cubes, tmp_path, event_log):
    selection = {"task": cubes, "track": "finetune", "methods": [FaultInjectingDANN], **SINGLE_RUN}
    settings = {"fault": fault}
    geoshift.bench(
        settings=settings, devices="0,0", checkpoint_every=0, out=tmp_path / "faulted", **selection
    )
    assert (event_log().count("step 0"), event_log().count("step 3")) == (1, 2)
    geoshift.bench(devices=0, out=tmp_path / "reference", **selection)
    [actual], [expected] = (
        synthetic_tasks.read_predictions(tmp_path / name).values()
        for name in ("faulted", "reference")
    )
    assert np.abs(actual - expected).mean() < 0.01


@pytest.mark.parametrize("method", ["auto", "dann", "coral"])
def test_gpu_and_cpu_maps_of_a_scene_agree(method, tmp_path):
    files, gpu_map = scene_fixtures.write_raster_files(tmp_path), tmp_path / "map.tif"
    geoshift.adapt(files.source, files.raster, files.target, out=gpu_map, method=method, device=0)
    model, cpu_map = tmp_path / "map.model.safetensors", tmp_path / "cpu-map.tif"
    geoshift.predict(model, files.target, out=cpu_map, device="cpu")
    assert (
        np.mean(scene_fixtures.read_bands(gpu_map)[0] == scene_fixtures.read_bands(cpu_map)[0])
        > 0.99
    )


@pytest.mark.parametrize("kind", dense_tasks.KINDS)
def test_a_dense_model_saved_on_a_gpu_runs_on_a_cpu(kind, tmp_path):
    task = dense_tasks.write_dense_task(tmp_path, kind)
    name = "boxes.csv" if kind == "detection" else "maps"
    gpu_files = geoshift.adapt(task=task, out=tmp_path / f"gpu-{name}", device=0).files
    [model] = [file for file in gpu_files if file.suffix == ".safetensors"]
    cpu_result = geoshift.predict(
        model, tmp_path / "south", out=tmp_path / f"cpu-{name}", device="cpu"
    )
    assert cpu_result.files[0].exists()
    for file in (tmp_path / "gpu-maps").glob("*.tif"):
        actual, expected = (
            scene_fixtures.read_bands(path)[0] for path in (file, tmp_path / "cpu-maps" / file.name)
        )
        assert np.mean(np.abs(actual.astype(int) - expected) <= (kind == "dehazing")) > 0.98
