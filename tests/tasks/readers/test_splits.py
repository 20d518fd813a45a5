"""Tests of the assignment of samples to splits, including spatial separation."""

import shutil

import numpy as np
import pytest
import synthetic_tasks
from PIL import Image
from scipy.spatial import KDTree

from geoshift.benchmark.data.domain_store import open_store
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.task import SplitConfig
from geoshift.tasks.readers.splits import (
    NO_SPLIT,
    exclude_split_borders,
    split_blocks,
    split_groups,
    split_polygons,
)


def compute_min_zone_distance(points, zones):
    """Return the minimum Chebyshev distance between two points in different `zones`."""
    return min(
        KDTree(points[zones == zone]).query(points[zones != zone], p=np.inf)[0].min()
        for zone in np.unique(zones)
    )


@pytest.mark.parametrize("seed", range(10))
def test_patches_of_different_splits_never_overlap(seed):
    rng = np.random.default_rng(seed)
    patch_size, config = (
        2 * rng.integers(0, 4) + 1,
        SplitConfig(block=int(rng.integers(8, 14)), seed=seed),
    )
    splits = exclude_split_borders(
        split_blocks(tuple(rng.integers(40, 70, 2)), config)[1], patch_size
    )
    assert (
        compute_min_zone_distance(np.argwhere(splits != NO_SPLIT), splits[splits != NO_SPLIT])
        == patch_size
    )


def test_split_fractions_are_met_and_independent_of_group_order():
    splits = split_groups(range(200), SplitConfig())
    assert np.bincount(splits).tolist() == [100, 40, 60]
    assert split_groups(range(199, -1, -1), SplitConfig()).tolist() == splits[::-1].tolist()
    assert split_groups(range(200), SplitConfig(seed=1)).tolist() != splits.tolist()


@pytest.mark.parametrize("name", ["indian-pines", "indian-pines-resensed"])
def test_demo_splits_and_domains_have_no_common_pixel_or_block(name):
    task = load_task(name)
    points, zones, block_splits = [], [], {}
    for domain_index, domain in enumerate(task.domains):
        samples = open_store(task, domain, None, None).samples
        points += [list(map(int, name.split(","))) for name in samples.names]
        zones += list(3 * domain_index + samples.splits)
        for block, split in zip(samples.groups, samples.splits, strict=True):
            assert block_splits.setdefault(block, split) == split
    assert len(set(zones)) == 6
    assert compute_min_zone_distance(np.array(points), np.array(zones)) >= task.patch


def test_duplicate_images_are_in_the_same_split(scenes):
    for file in list((scenes.parent / "north").rglob("*.png")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
        Image.open(file).save(file.with_suffix(".bmp"))
    store = open_store(load_task(scenes), "north", 8, None)
    train, dev, test = (
        {image.tobytes() for image in store.read(store.get_rows(split))}
        for split in ("train", "dev", "test")
    )
    assert len(store.samples.labels) == 108
    assert len(train) + len(dev) + len(test) == len(train | dev | test) == 36


@pytest.mark.parametrize("seed", range(5))
def test_polygon_is_in_one_split_and_class_is_in_all_splits(seed):
    cells = np.random.default_rng(seed).integers(0, 3, (8, 8))
    labels = np.kron(cells + 1, np.pad(np.ones((3, 3), int), (0, 1))) - 1
    polygons, splits = split_polygons(labels, np.zeros_like(labels), SplitConfig(seed=seed))
    is_labeled = labels >= 0
    assert len(set(zip(polygons[is_labeled], splits[is_labeled], strict=True))) == 64
    for label in range(3):
        fractions = np.bincount(splits[labels == label]) / (labels == label).sum()
        assert fractions == pytest.approx([0.5, 0.2, 0.3], abs=0.08)


def test_north_and_south_halves_have_no_overlapping_patches(cubes):
    def split_into_halves(task):
        task.update(split={"by": "polygon"}, pool="classes")
        domain_options = task["domains"]["north"]
        task["domains"] = {half: {**domain_options, "half": half} for half in ("north", "south")}

    labels = np.kron(np.arange(64).reshape(8, 8) % 3 + 1, np.pad(np.ones((4, 4), int), 1))
    np.save(cubes.parent / "north_gt.npy", labels)
    np.save(cubes.parent / "north.npy", np.ones((48, 48, 10)))
    task, points, zones = load_task(synthetic_tasks.edit_yaml(cubes, split_into_halves)), [], []
    for domain_index, domain in enumerate(task.domains):
        samples = open_store(task, domain, None, None).samples
        points.append(samples.corners)
        zones += list(3 * domain_index + samples.splits)
    assert points[0][:, 0].mean() < 16 < 32 < points[1][:, 0].mean()
    assert compute_min_zone_distance(np.concatenate(points), np.array(zones)) >= task.patch
