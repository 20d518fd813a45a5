"""A translator is trained once, and each run saves a sheet of its translations."""

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
from PIL import Image

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.methods.blocks.translation import TranslationStage


def test_one_translator_serves_both_directions_and_several_methods(scenes, tmp_path, monkeypatch):
    steps, losses = [], TranslationStage.losses
    monkeypatch.setattr(TranslationStage, "losses", lambda *args: steps.append(1) or losses(*args))
    options = {"task": scenes, "track": "finetune", "seeds": [0], "quiet": True}
    geoshift.bench(methods=["cyclegan", "jprnet"], out=tmp_path / "a", **options)
    geoshift.bench(methods=["cyclegan"], settings={"warm_up": 0.5}, out=tmp_path / "b", **options)
    assert len(steps) == synthetic_tasks.TRANSLATOR["iterations"]
    geoshift.bench(methods=["cyclegan"], settings={"cycle": 5}, out=tmp_path / "c", **options)
    assert len(steps) == 2 * synthetic_tasks.TRANSLATOR["iterations"]


def test_a_shared_translator_maps_source_to_target_in_each_direction(scenes):
    settings = {"track.translator.iterations": 80, "track.size": 16}
    plan = geoshift.plan(
        task=scenes, track="finetune", methods=["colormapgan"], seeds=[0], settings=settings
    )
    for run in plan.runs:
        inputs = build_training_inputs(
            run,
            BoardDataCache(None).get_board_data(run).get_run_stores(run, synthetic_tasks.CPU),
            synthetic_tasks.CPU,
        )
        translated_pool = synthetic_tasks.train_method(run.method, inputs).source
        source, translated, target = (
            pool.numpy().mean() for pool in (inputs.source, translated_pool, inputs.target)
        )
        assert abs(translated - target) < 0.5 * abs(source - target)


@pytest.mark.parametrize(("kind", "date_count"), [("segmentation", 1), ("change", 2)])
def test_a_run_that_changes_images_saves_a_sheet(kind, date_count, tmp_path):
    expected_rows = {"histogram-matching": 3, "fda": 3, "gray-world": 4, "inverse-da": 3}
    task = dense_tasks.write_dense_task(tmp_path / "task", kind, with_nodata=True)
    options = {"seeds": [0], "quiet": True}
    geoshift.bench(
        task=task,
        methods=[*expected_rows, "dann"],
        directions=["north->south"],
        out=tmp_path,
        **options,
    )
    sheets = {
        file.parts[-3].rpartition("-")[0]: Image.open(file)
        for file in tmp_path.rglob("translations.png")
    }
    assert {
        name: sheet.height // (194 * date_count) for name, sheet in sheets.items()
    } == expected_rows
    source, translated, target = (
        np.median(np.array(sheets["histogram-matching"])[top + 22 : top + 198])
        for top in np.arange(3) * (18 + 194 * date_count)
    )
    assert abs(translated - target) < abs(translated - source)
