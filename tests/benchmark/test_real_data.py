"""System tests on the extracts of real datasets under `GEOSHIFT_DATA`."""

import numpy as np
import pytest
import synthetic_tasks
import torch
from scipy.stats import wasserstein_distance

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.data.domain_store import open_store
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.methods import Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.tasks.config.loader import load_suite, load_task

pytestmark = pytest.mark.system
SCENES_SELECTION = {"task": "scenes-small", "split": "dev", "seeds": [0], "quiet": True}


def test_scenes_small_loads_all_samples_with_duplicates_in_one_split(real_data):
    task = load_task("scenes-small")
    aid, ucmerced = (open_store(task, name, 64, real_data).samples for name in task.domains)
    assert (len(aid.labels), len(ucmerced.labels)) == (1200, 840)
    assert (
        len(set(ucmerced.groups))
        == len(set(zip(ucmerced.groups, ucmerced.splits, strict=True)))
        == 839
    )


@pytest.mark.parametrize("track", ["frozen", "finetune"])
def test_scenes_small_learns_on_a_short_budget(track, real_data, tmp_path):
    short_budget = {"track.backbone": "resnet18.a1_in1k", "track.size": 64, "track.iterations": 60}
    [record] = geoshift.bench(
        **SCENES_SELECTION,
        track=track,
        methods=["target-only"],
        directions=["aid->ucmerced"],
        settings=short_budget,
        data=real_data,
        out=tmp_path,
    )
    assert record.score > 60  # the chance level is 8%


@pytest.mark.slow
def test_track_translator_shifts_color_and_preserves_content(real_data):
    [run] = geoshift.plan(
        task="scenes-small", methods=["cyclegan"], directions=["aid->ucmerced"], seeds=[0]
    ).runs
    stores = {name: open_store(run.board.task, name, 64, real_data) for name in run.direction}
    inputs = build_training_inputs(run, stores, synthetic_tasks.CPU)
    translator = train_stages(run.method.stages(run.options)[:1], inputs, TrainingHistory())
    images, target_mean = inputs.source.take(np.arange(300)), inputs.target.moments.mean
    with torch.no_grad():
        translated = translator.translate(images)
    before, after = ((batch.mean((0, 2, 3)) - target_mean).norm() for batch in (images, translated))
    assert after < 0.6 * before
    assert np.corrcoef(images.flatten(), translated.flatten())[0, 1] > 0.9


@pytest.mark.slow
def test_adaptation_improves_both_directions_of_scenes_small(real_data, tmp_path):
    records = geoshift.bench(
        **SCENES_SELECTION,
        track="finetune",
        methods=["source-only", "mcc"],
        data=real_data,
        out=tmp_path,
    )
    mcc, source_only = geoshift.tabulate(records)[0].rows
    assert (mcc.method, mcc.negative_transfer) == ("mcc", [])
    assert source_only.score >= 40
    assert mcc.gain >= 5


SMALL_TASKS = [item.task for item in load_suite("small").tasks]
# These tasks read the files of another task, so they are marked slow.
TASKS_WITH_SHARED_FILES = {
    f"scenes-{setting}-small"
    for setting in (
        "partial",
        "universal",
        "multi-target",
        "generalization",
        "source-free",
        "test-time",
    )
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in TASKS_WITH_SHARED_FILES else [])
        for name in SMALL_TASKS
    ],
)
def test_small_task_passes_data_check(name, real_data):
    assert geoshift.check_data(name, real_data).problems == []


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cyclegan", "colormapgan"])
def test_translator_approaches_target_colors_and_preserves_building_edges(method, real_data):
    plan = geoshift.plan(task="buildings-small", methods=[method], seeds=[0], split="dev")
    data_cache, indices = BoardDataCache(real_data), np.arange(500)
    for run in plan.runs:
        inputs = build_training_inputs(
            run,
            data_cache.get_board_data(run).get_run_stores(run, synthetic_tasks.CPU),
            synthetic_tasks.CPU,
        )
        stages = [
            run.method.build_translation_stage(run.options, False),
            Stage(SourceOnly, share=0),
        ]
        source, target = (pool.take(indices) for pool in (inputs.source, inputs.target))
        translated = (
            train_stages(stages, inputs, TrainingHistory())
            .eval()
            .requires_grad_(False)
            .translator(source)
        )
        before, after = (compute_color_distance(images, target) for images in (source, translated))
        correlation = compute_edge_correlation(
            source, translated, inputs.source.get_labels(indices)
        )
        print(
            f"{method} {run.direction}: distance {before:.3f} to {after:.3f}, "
            f"edges {correlation:.2f}"
        )
        assert after < 0.6 * before
        assert correlation > 0.8


def compute_color_distance(first_images, second_images):
    """Return the Wasserstein distance between two batches' pixel values, averaged over bands."""
    bands = [
        [band[~band.isnan()][::17] for band in images.movedim(1, 0)]
        for images in (first_images, second_images)
    ]
    return np.mean(list(map(wasserstein_distance, *bands)))


def compute_edge_correlation(source, translated, masks):
    """Return the correlation of the two batches' brightness gradients at building boundaries."""
    boundary_mask = masks.diff() != 0
    gradients = torch.stack(
        [images.mean(1).diff()[boundary_mask] for images in (source, translated)]
    )
    return gradients[:, ~gradients[0].isnan()].corrcoef()[0, 1]
