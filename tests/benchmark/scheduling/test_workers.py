"""Test several workers and sweeps that share a queue, a cache and an output directory."""

import subprocess
import sys

import pytest
import synthetic_tasks
import torch
from fault_injection import LoggingSourceOnly, StageReusingMethod

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.evaluation.run_directory import RunDirectory
from geoshift.benchmark.runtime import devices
from geoshift.benchmark.scheduling import cores, local_executor
from geoshift.benchmark.scheduling.job_queue import JobQueue
from geoshift.benchmark.scheduling.worker import Job

pytestmark = pytest.mark.usefixtures("_single_thread")


@pytest.mark.system
def test_two_workers_match_the_results_of_one(cubes, tmp_path, monkeypatch, event_log):
    selection = {
        "task": cubes,
        "methods": [StageReusingMethod, LoggingSourceOnly, "cbst", "mcd"],
        "quiet": True,
    }
    geoshift.bench(out=tmp_path / "two", devices="cpu,cpu", **selection)
    # The stage is trained once per track, source and seed, in two long-lived processes.
    assert (len(event_log()), len(set(event_log()))) == (12, 2)
    monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "other-cache"))
    geoshift.bench(out=tmp_path / "one", **selection)
    assert len(event_log()) == 24
    assert synthetic_tasks.read_results(tmp_path / "two") == synthetic_tasks.read_results(
        tmp_path / "one"
    )


def test_a_source_is_trained_once_for_all_its_targets(cubes, tmp_path, event_log):
    synthetic_tasks.edit_yaml(
        cubes, lambda task: task["domains"].update(east=task["domains"]["south"])
    )
    directions = ["north->south", "north->east"]
    geoshift.bench(
        task=cubes, track="frozen", methods=[LoggingSourceOnly], directions=directions, out=tmp_path
    )
    assert len(event_log()) == 3
    assert (
        len({analysis for _, _, analysis in synthetic_tasks.read_results(tmp_path).values()}) == 3
    )


@pytest.mark.system
def test_two_sweeps_share_the_work(cubes, tmp_path, event_log):
    script = (
        "import geoshift, pathlib, time, os\n"
        "from fault_injection import FaultInjectingDANN\n"
        "pathlib.Path(f'ready-{os.getpid()}').touch()\n"
        "while len(list(pathlib.Path().glob('ready-*'))) < 2: time.sleep(0.01)\n"
        f"task, methods = {str(cubes)!r}, [FaultInjectingDANN]\n"
        "records = geoshift.bench(task=task, track='frozen', methods=methods)\n"
        "print(len(records), {record.status for record in records})"
    )
    command, pipe = [sys.executable, "-c", script], subprocess.PIPE
    sweeps = [subprocess.Popen(command, cwd=tmp_path, stdout=pipe, text=True) for _ in range(2)]
    assert [sweep.communicate()[0] for sweep in sweeps] == ["6 {'ok'}\n"] * 2
    assert event_log().count("step 0") == 6


def build_jobs(output_directory, **selection):
    return [
        Job(run, RunDirectory(output_directory, run, synthetic_tasks.IDENTITY))
        for run in geoshift.plan(**selection).runs
    ]


def test_the_queue_skips_runs_that_would_wait_for_a_stage(cubes, tmp_path):
    selection = {"task": cubes, "track": "frozen", "directions": ["north->south"], "seeds": [0]}
    baseline, adabn, tent, dann = build_jobs(
        tmp_path, methods=["source-only", "adabn", "tent", "dann"], **selection
    )
    queue = JobQueue([baseline, adabn, tent, dann])
    assert [queue.take_job(), queue.take_job()] == [baseline, dann]
    queue.finish_job(baseline)
    assert [queue.take_job(), queue.take_job(), queue.take_job()] == [adabn, tent, None]


def test_the_longest_runs_start_first(cubes, tmp_path, monkeypatch):
    def get_job_order(*methods):
        def capture_order(jobs):
            raise StopIteration([job.run.method.card.name for job in jobs])

        with monkeypatch.context() as patch:
            patch.setattr(local_executor, "JobQueue", capture_order)
            with pytest.raises(StopIteration) as raised:
                geoshift.bench(methods=methods, seeds=[1], devices="cpu,cpu", **selection)
        return raised.value.value

    selection = {
        "task": cubes,
        "track": "finetune",
        "directions": ["north->south"],
        "out": tmp_path,
    }
    assert get_job_order("source-only", "dann", "mcd") == ["dann", "mcd", "source-only"]
    for method, seconds in ("source-only", 9), ("dann", 1), ("mcd", 5):
        [record] = geoshift.bench(methods=[method], seeds=[0], **selection)
        timed_record = record.model_copy(
            update={"cost": record.cost.model_copy(update={"seconds": seconds})}
        )
        next(tmp_path.rglob(f"{method}-*/*/record.json")).write_text(timed_record.model_dump_json())
    assert get_job_order("dann", "mcd", "source-only") == ["source-only", "mcd", "dann"]

    del selection["out"]
    plan = geoshift.plan(methods=["source-only", "adabn", "dann"], **selection)
    estimate = geoshift.estimate(plan, tmp_path)
    assert (estimate.finished, estimate.estimated, estimate.unknown) == (2, 7, 0)
    # adabn has no record, so it costs the board's mean, and only where it shares no stage.
    assert estimate.seconds == 2 * 9 + 2 * 1 + 5
    assert estimate.bytes > 7 * len(timed_record.model_dump_json())
    assert geoshift.estimate(plan, tmp_path / "empty").unknown == 9


@pytest.mark.parametrize(
    ("device_spec", "expected"),
    [
        (None, ["cuda:0", "cuda:1"]),
        ("1, 0,0", ["cuda:1", "cuda:0", "cuda:0"]),
        (0, ["cuda:0"]),
        ([0, "cuda:1"], ["cuda:0", "cuda:1"]),
        ("CPU,cpu,", ["cpu", "cpu"]),
    ],
)
def test_devices_are_parsed(device_spec, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["A100", "A100", "T4"].__getitem__)
    assert list(map(str, devices.parse_devices(device_spec))) == expected


def test_gpus_of_two_models_are_rejected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: ["A100", "T4"][device.index])
    with pytest.raises(GeoshiftError, match="mixes A100 and T4"):
        devices.check_devices_available(devices.parse_devices("0,1"))


def test_a_run_cannot_have_one_gpu_twice():
    assert len(devices.group_devices(devices.parse_devices("0,1,0,1"), 2)) == 2
    with pytest.raises(GeoshiftError, match="same GPU twice"):
        devices.group_devices(devices.parse_devices("0,0,1,1"), 2)


def test_an_edit_during_a_sweep_is_rejected(cubes, tmp_path, monkeypatch):
    monkeypatch.setattr("geoshift.benchmark.scheduling.worker.identify_code", lambda run: "edited")
    with pytest.raises(GeoshiftError, match="The code of dann changed during the sweep"):
        geoshift.bench(task=cubes, methods=["dann"], out=tmp_path / "runs")
    assert list(tmp_path.rglob("record.json")) == []


@pytest.mark.slow
def test_a_script_without_a_main_guard_gets_a_specific_error(cubes, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import geoshift\ngeoshift.bench(task={str(cubes)!r}, devices='cpu,cpu')")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert "must call geoshift under `if __name__" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("selection", "thread_count", "gigabytes", "expected_count"),
    [
        ({}, 8, 64, 8),
        ({}, 64, 512, 16),
        ({}, 8, 24, 4),
        ({"settings": {"track.size": 200}}, 8, 64, 2),
        ({"seeds": [0], "directions": ["aid->ucmerced"], "methods": ["dann"]}, 8, 64, 1),
        ({"track": "frozen", "methods": ["dann"]}, 8, 64, 1),
    ],
)
def test_auto_uses_one_worker_per_core_within_the_memory_limit(
    selection, thread_count, gigabytes, expected_count, monkeypatch
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    monkeypatch.setattr(cores, "_get_memory_limit", lambda: gigabytes * 1e9)
    defaults = {"task": "scenes-small", "track": "finetune", "methods": ["dann", "mcc", "dan"]}
    assert cores.get_cpu_layouts(geoshift.plan(**defaults | selection).runs)[0][0] == expected_count
