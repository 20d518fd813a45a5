"""Test logging to Weights & Biases in offline mode."""

import json
import subprocess
import sys

import dense_tasks
import pytest
import wandb

import geoshift

SINGLE_DIRECTION = {"directions": ["north->south"], "seeds": [0], "quiet": True}


@pytest.fixture
def logged_runs(tmp_path, monkeypatch):
    """A dictionary that receives the rows and metadata of each real offline run, by its id."""
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in "CACHE", "CONFIG", "DATA", "ARTIFACT":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    runs, log, finish = {}, wandb.Run.log, wandb.Run.finish

    def record_row(run, row):
        runs.setdefault(run.id, {"rows": []})["rows"].append(row)
        log(run, row)

    def record_metadata(run, **options):
        runs[run.id] |= {"group": run.group, "method": run.job_type, "config": dict(run.config)}
        runs[run.id]["score"] = run.summary.get("score")
        finish(run, **options)

    monkeypatch.setattr(wandb.Run, "log", record_row)
    monkeypatch.setattr(wandb.Run, "finish", record_metadata)
    yield runs
    wandb.teardown()


def test_each_run_is_logged_with_its_losses_scores_and_samples(logged_runs, scenes, tmp_path):
    output_directory, settings = tmp_path / "runs", {"track.iterations": 110}
    records = geoshift.bench(
        task=scenes,
        track="frozen",
        methods=["cbst", "dann"],
        settings=settings,
        wandb="test-project",
        out=output_directory,
        **SINGLE_DIRECTION,
    )
    *runs, boards_run = logged_runs.values()
    assert len(list(output_directory.glob("wandb/offline-run-*/*.wandb"))) == 3
    for run, record in zip(runs, records, strict=True):
        name = record.method.name
        assert (run["group"], run["method"], run["score"]) == ("toy-v1 frozen", name, record.score)
        analysis = json.loads(next(output_directory.rglob(f"{name}-*/*/analysis.json")).read_text())
        for key, curve in [
            *analysis["losses"].items(),
            ("watch", list(analysis["scores"].values())),
        ]:
            assert [row[key] for row in run["rows"] if key in row] == curve
        samples = run["rows"][-1]["predictions"].data
        assert 100 * sum(row[1] == row[2] for row in samples) / len(samples) == pytest.approx(
            record.score
        )
    assert {row[4] for row in boards_run["rows"][0]["boards"].data} == {"cbst", "dann"}


@pytest.mark.parametrize(
    "kind",
    [
        "detection",
        *(
            pytest.param(kind, marks=pytest.mark.slow)
            for kind in ("segmentation", "change", "dehazing")
        ),
    ],
)
def test_a_dense_run_logs_an_image(kind, logged_runs, tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", kind)
    geoshift.bench(
        task=task, methods=["source-only"], wandb="test-project", out=tmp_path, **SINGLE_DIRECTION
    )
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/images/*.png"))) == 1


@pytest.mark.system
def test_without_the_option_nothing_is_logged_or_sent(cubes, tmp_path):
    script = (
        "import sys\n"
        "sys.addaudithook(lambda event, _: event == 'socket.connect' and print('connected'))\n"
        "import geoshift\n"
        f"geoshift.bench(task={str(cubes)!r}, methods=['dann'], seeds=[0])\n"
        "print('done')"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert (output, list(tmp_path.rglob("wandb"))) == ("done\n", [])
