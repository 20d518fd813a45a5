"""Reuse of results and stages, error handling and the outputs of a sweep."""

import getpass
import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import synthetic_tasks
from PIL import Image

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.runtime.atomic_io import open_atomic
from geoshift.benchmark.training import stage_runner
from geoshift.methods import Card, Family
from geoshift.methods.baselines.source_only import SourceOnly


@pytest.fixture
def bench(cubes, tmp_path):
    def run_bench(*methods, **selection):
        defaults = {"task": cubes, "track": "frozen", "directions": ["north->south"], "seeds": [0]}
        return geoshift.bench(out=tmp_path / "runs", methods=methods, **defaults | selection)

    return run_bench


@pytest.fixture
def trained_stages(monkeypatch):
    """A list that receives the class name of each stage that is trained."""
    names, fit_stage = [], stage_runner.fit_stage

    def record_and_fit(method, *args):
        names.append(type(method).__name__)
        fit_stage(method, *args)

    monkeypatch.setattr(stage_runner, "fit_stage", record_and_fit)
    return names


class FaultySourceOnly(SourceOnly):
    card = Card(name="faulty", paper="none", family=Family.BASELINE)
    traits = replace(SourceOnly.traits, reusable=False)
    fault = None

    def losses(self, batch):
        losses = super().losses(batch)
        return self.fault(losses) if self.fault and self.iteration == 2 else losses


def test_a_second_sweep_trains_nothing(bench, trained_stages, capsys):
    first = bench("dann", "mcc")
    assert "about 0:00:0" in capsys.readouterr().err
    assert bench("dann", "mcc") == first
    assert trained_stages == ["DANN", "MCC"]


def test_a_shared_stage_is_trained_once_and_charged_to_all(bench, trained_stages):
    baseline, *others = bench("adabn", "standardize", "tent", "source-only")
    assert trained_stages == ["SourceOnly"]
    assert all(record.cost.seconds > 0.5 * baseline.cost.seconds for record in others)
    bench("cyclegan", "jprnet", track="finetune")
    assert trained_stages[1:] == ["TranslationStage", "SourceOnly", "JointDANN"]


def test_other_options_seeds_and_data_miss_the_stage_cache(bench, trained_stages, cubes):
    bench("cbst")
    bench("cbst", settings={"rounds": 2})
    assert trained_stages.count("SourceOnly") == 1
    bench("cbst", settings={"warm_up": 0.3})
    bench("cbst", seeds=[1])
    np.save(cubes.parent / "north.npy", 2 * np.load(cubes.parent / "north.npy"))
    bench("cbst")
    assert trained_stages.count("SourceOnly") == 4


def test_a_replaced_image_creates_a_separate_board(scenes, bench, tmp_path):
    [first] = bench("source-only", task=scenes)
    Image.new("RGB", (20, 20)).save(scenes.parent / "south" / "crop" / "crop0.png")
    [second] = bench("source-only", task=scenes)
    assert first.board.data != second.board.data
    assert len(geoshift.load_tables(tmp_path / "runs")) == 2


def test_a_failed_run_is_recorded_and_retried(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(
        FaultySourceOnly, "fault", lambda self, losses: (tmp_path / "my notes").read_text()
    )
    failed, successful = bench(FaultySourceOnly, "dann")
    assert (failed.status, failed.score, successful.status) == ("failed", None, "ok")
    assert failed.cause == "FileNotFoundError: [Errno 2] No such file or directory: <path>"
    assert "Traceback" in next(tmp_path.rglob("error.txt")).read_text()
    monkeypatch.setattr(FaultySourceOnly, "fault", None)
    assert bench(FaultySourceOnly)[0].status == "ok"
    assert not list(tmp_path.rglob("error.txt"))


def test_a_diverged_run_is_a_final_result(bench, trained_stages, monkeypatch):
    monkeypatch.setattr(
        FaultySourceOnly, "fault", lambda self, losses: {"injected": losses["task"] * float("nan")}
    )
    [record] = bench(FaultySourceOnly)
    assert (record.status, record.cause) == (
        "diverged",
        "the loss 'injected' was nan at iteration 3",
    )
    assert len(set(record.statistics.predicted)) == 1
    assert bench(FaultySourceOnly) == [record]
    assert trained_stages == ["FaultySourceOnly"]


def test_ctrl_c_keeps_finished_runs(bench, trained_stages, monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(
        FaultySourceOnly, "fault", lambda self, losses: signal.default_int_handler(2, None)
    )
    with pytest.raises(KeyboardInterrupt):
        bench("dann", FaultySourceOnly)
    assert signal.getsignal(signal.SIGINT) is handler
    monkeypatch.setattr(FaultySourceOnly, "fault", None)
    bench("dann", FaultySourceOnly)
    assert trained_stages == ["DANN", "FaultySourceOnly", "FaultySourceOnly"]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def write_and_fail():
        with open_atomic(tmp_path / "file") as stream:
            stream.write(b"new")
            raise OSError("disk full")

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_and_fail()
    assert (os.listdir(tmp_path), (tmp_path / "file").read_text()) == (["file"], "old")  # noqa: PTH208


def test_a_changed_track_is_off_protocol(bench, tmp_path):
    [record] = bench("dann", settings={"track.iterations": "6"})
    assert record.track_changes == {}
    bench("dann", settings={"track.optimizer.lr": "1e-3"}, seeds=[], directions=[])
    row = geoshift.load_tables(tmp_path / "runs")[0].rows[0]
    assert (row.rank, row.unranked) == (None, ["off-protocol (track.optimizer.lr=0.001)"])


def test_a_changed_task_needs_a_new_version(bench, cubes, tmp_path):
    bench("dann")
    synthetic_tasks.edit_yaml(cubes, lambda task: task.update(metric="kappa"))
    with pytest.raises(GeoshiftError, match="still at version 1"):
        bench("dann")
    synthetic_tasks.edit_yaml(cubes, lambda task: task.update(version=2))
    bench("dann")
    assert [table.board.version for table in geoshift.load_tables(tmp_path / "runs")] == [1, 2]


def test_the_run_directory_has_an_anonymous_record_and_an_analysis(bench, tmp_path):
    [record] = bench("dann", settings={"track.iterations": 10})
    text = next(tmp_path.rglob("record.json")).read_text()
    assert str(tmp_path) not in text
    assert getpass.getuser() not in text
    assert record.cost.peak_memory_mb > 0
    assert record.method.options == {"weight": 1.0}
    analysis = json.loads(next(tmp_path.rglob("analysis.json")).read_text())
    assert list(analysis["scores"]) == ["0.2", "0.4", "0.6", "0.8", "1.0"]
    assert analysis["scores"]["1.0"] == record.score
    assert len(analysis["losses"]["stage1/domain"]) == 10


def test_the_plan_reports_why_a_method_cannot_run():
    plan = geoshift.plan(task="indian-pines", methods=["coral", "target-only"], seeds=[0, 0])
    assert [str(run) for run in plan.runs] == [
        "indian-pines frozen coral west->east seed 0",
        "indian-pines frozen coral east->west seed 0",
        "indian-pines svm coral west->east seed 0",
        "indian-pines svm coral east->west seed 0",
    ]
    assert "coral cannot run on indian-pines finetune: it needs frozen" in plan.skipped[1]
    assert len(plan.skipped) == 4
