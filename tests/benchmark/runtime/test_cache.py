"""Pruning and invalidation of the disk cache."""

import os
import time

import pytest
import synthetic_tasks
import timm
import torch

import geoshift
from geoshift.benchmark.runtime import cache
from geoshift.tasks.networks import backbones

SINGLE_RUN = {
    "directions": ["north->south"],
    "seeds": [0],
    "methods": ["source-only"],
    "quiet": True,
}


def count_entries():
    return {part["part"]: part["entries"] for part in geoshift.cache_usage()}


def test_prune_keeps_recent_and_locked_entries_and_unrelated_files(cubes, tmp_path):
    geoshift.bench(task=cubes, out=tmp_path / "runs", **SINGLE_RUN)
    assert count_entries() == {"stores": 3, "features": 2, "stages": 2, "checkpoints": 0}
    assert geoshift.prune_cache() == 0
    (unrelated_file := cache.get_cache_directory("stores") / "notes.txt").write_text("unrelated")
    for path in cache.get_cache_root().glob("*/*"):
        os.utime(path, (time.time() - 40 * cache.SECONDS_PER_DAY,) * 2)
    geoshift.bench(task=cubes, track="finetune", out=tmp_path / "second", **SINGLE_RUN)
    with cache.get_lock("features", next(cache.get_cache_directory("features").glob("*.npy")).stem):
        assert geoshift.prune_cache() > 0
    assert count_entries() == {"stores": 3, "features": 1, "stages": 1, "checkpoints": 0}
    size = sum(part["bytes"] for part in geoshift.cache_usage())
    assert (geoshift.prune_cache(0), set(count_entries().values()), unrelated_file.exists()) == (
        size,
        {0},
        True,
    )


@pytest.mark.parametrize("track", ["frozen", "finetune"])
def test_different_weights_under_one_tag_miss_the_cache(track, scenes, tmp_path, monkeypatch):
    def run_with_weights(name, seed):
        def create_seeded_model(*_, **options):
            torch.manual_seed(seed)
            return create_model("test_resnet", **options)

        monkeypatch.setattr(timm, "create_model", create_seeded_model)
        settings = {"track.backbone": "test_resnet.r160_in1k", "track.pretrained": True}
        geoshift.bench(
            task=scenes, track=track, settings=settings, out=tmp_path / name, **SINGLE_RUN
        )
        predictions = synthetic_tasks.read_predictions(tmp_path / name)[track, "source-only"]
        return predictions.tolist(), count_entries()["stages"]

    create_model = timm.create_model
    monkeypatch.setattr(
        backbones, "_load_pretrained_cached", backbones._load_pretrained_cached.__wrapped__
    )
    first = run_with_weights("first", 0)
    assert run_with_weights("same", 0) == first
    assert run_with_weights("other", 1)[0] != first[0]
