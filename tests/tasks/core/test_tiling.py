"""Tests of sliding windows, and of merging per-window predictions."""

import numpy as np
import pytest
import torch

from geoshift.benchmark.data.tiles import BoxTileReader, TileReader, list_windows
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.tiling import Grid
from geoshift.tasks.kinds.detection import merge_windows


@pytest.mark.parametrize("seed", range(20))
def test_blending_windows_reconstructs_the_scene(seed):
    rng = np.random.default_rng(seed)
    scene = rng.random((*rng.integers(1, 70, 2), 2), np.float32)
    grid = Grid(int(rng.integers(8, 30)), float(rng.choice([0, 0.25, 0.75])))
    windows = list_windows([scene], [0], grid)
    tiles = iter(TileReader([scene], windows, grid.size)(np.arange(len(windows))))
    rows, strips = zip(*grid.blend_windows(tiles, scene.shape), strict=True)
    np.testing.assert_allclose(np.concatenate(strips), scene, atol=1e-5)
    assert [row_slice.stop - row_slice.start for row_slice in rows] == [
        len(strip) for strip in strips
    ]
    assert next(tiles, None) is None
    assert (
        np.diff(grid.compute_starts(len(scene))) <= np.ceil(grid.size * (1 - grid.overlap))
    ).all()


def test_blending_leaves_no_seam():
    constant_windows = iter([np.zeros((16, 16, 1), np.float32), np.ones((16, 16, 1), np.float32)])
    [(_, strip)] = Grid(16, 0.5).blend_windows(constant_windows, (16, 24))
    assert 0 < np.diff(strip[0, :, 0]).max() < 0.12


@pytest.mark.parametrize("seed", range(5))
def test_merging_windows_reports_each_object_once_and_untruncated(seed):
    """The mock detector is exact, and also reports boxes that a window's edge truncates."""
    rng, grid = np.random.default_rng(seed), Grid(64, 0.25)
    origins = Grid(15, 0).compute_origins((300, 300)) + rng.uniform(0, 3, (400, 2))
    truth = np.column_stack([origins, origins + rng.uniform(4, 12, (400, 2)), np.zeros((400, 2))])
    windows, window_outputs = list_windows([np.empty((300, 300))], [0], grid), []
    for labels in torch.from_numpy(BoxTileReader([truth], windows, 64)(np.arange(len(windows)))):
        confidence = (labels[:, 4:] != IGNORE).float()
        window_outputs.append(
            (
                torch.cat([1 - confidence, confidence], 1),
                labels[:, None, :4].clamp(0, 1).repeat(1, 2, 1),
            )
        )
    detections = merge_windows(iter(window_outputs), grid, (300, 300))
    assert len(detections) == 400
    assert np.abs(detections[:, None, :4] - truth[:, :4]).max(2).min(0).max() < 1e-3
