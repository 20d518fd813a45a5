"""After any fault, finished records are intact, the cause is reported, and the sweep resumes."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import synthetic_tasks
import torch
from fault_injection import FaultInjectingDANN

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.training import checkpoints

pytestmark = pytest.mark.usefixtures("_single_thread")
STEP_EVENTS = [f"step {iteration}" for iteration in range(6)]
TWO_WORKERS = {"devices": "cpu,cpu"}
TWO_RANKS = {"devices": "cpu,cpu", "devices_per_run": 2}


@pytest.fixture
def bench(cubes, tmp_path, event_log):
    def run_bench(
        fault="",
        out="runs",
        methods=("source-only", FaultInjectingDANN),
        fault_count=1,
        rank=0,
        **options,
    ):
        settings = {"fault": fault, "fault_count": fault_count, "rank": rank}
        selection = {"task": cubes, "track": "frozen", "directions": ["north->south"], "seeds": [0]}
        return geoshift.bench(
            out=tmp_path / out, methods=methods, settings=settings, **selection | options
        )

    return run_bench


def assert_matches_fault_free_run(records, bench):
    expected = bench(out="fault-free", fault_count=0)
    assert [record.statistics for record in records] == [record.statistics for record in expected]


@pytest.mark.parametrize(
    ("kill_count", "seeds", "method_pattern"),
    [(3, [0], "[cd]*"), pytest.param(20, range(5), "*", marks=pytest.mark.slow)],
)
@pytest.mark.system
def test_sigkill_at_any_moment_changes_no_result(
    kill_count, seeds, method_pattern, cubes, tmp_path, monkeypatch
):
    command = [sys.executable, "-m", "geoshift", "bench", "--task", cubes, "--checkpoint-every=0"]
    command += [f"--method={method_pattern}", *(f"--seed={seed}" for seed in seeds)]
    selection = {"task": cubes, "seeds": seeds, "methods": [method_pattern], "quiet": True}
    rng = random.Random(0)
    for index in range(kill_count):
        devices = "cpu,cpu" if index % 2 else "cpu"
        with subprocess.Popen(
            [*command, "--devices", devices],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as sweep:
            assert any(line.startswith(b"[1/") for line in sweep.stderr)
            time.sleep(rng.uniform(0, 0.3))
            os.killpg(sweep.pid, signal.SIGKILL)
        assert sweep.returncode == -signal.SIGKILL
    finished_count = len(list(tmp_path.rglob("record.json")))
    assert finished_count < len(geoshift.bench(out=tmp_path / "runs", **selection))
    monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "other-cache"))
    geoshift.bench(out=tmp_path / "fault-free", **selection)
    assert synthetic_tasks.read_results(tmp_path / "runs") == synthetic_tasks.read_results(
        tmp_path / "fault-free"
    )


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("SIGINT", {}, "Ctrl-C"),
        ("SIGTERM", {}, "SIGTERM"),
        pytest.param("sweep SIGTERM", TWO_WORKERS, "SIGTERM", marks=pytest.mark.system),
        pytest.param("sweep SIGINT", TWO_RANKS, "Ctrl-C", marks=pytest.mark.slow),
    ],
)
def test_a_signal_checkpoints_the_current_step(fault, options, message, bench, event_log, capsys):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with pytest.raises(KeyboardInterrupt):
        bench(fault, **options)
    assert f"Stopped by {message}" in capsys.readouterr().err
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert event_log() == STEP_EVENTS[:4]
    records = bench(fault, **options if options is TWO_RANKS else {})
    assert event_log() == STEP_EVENTS
    assert_matches_fault_free_run(records, bench)
    assert geoshift.cache_usage()[3]["entries"] == 0


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("memory", {}, "out of memory"),
        pytest.param(
            "SIGKILL", TWO_WORKERS, "a worker was killed by SIGKILL", marks=pytest.mark.system
        ),
        pytest.param("SIGKILL", TWO_RANKS | {"rank": 1}, "Trying again", marks=pytest.mark.slow),
        pytest.param("memory", TWO_RANKS | {"rank": 1}, "out of memory", marks=pytest.mark.slow),
    ],
)
def test_a_fault_is_retried_from_the_checkpoint(fault, options, message, bench, event_log, capsys):
    records = bench(fault, checkpoint_every=0, **options)
    assert message in capsys.readouterr().err
    assert event_log().count("step 0") == 1
    assert_matches_fault_free_run(records, bench)


def test_a_persistent_fault_is_recorded_and_retried_by_the_next_sweep(bench, event_log):
    successful, failed = bench("memory", fault_count=3)
    assert (successful.status, failed.status, failed.cause) == ("ok", "failed", "out of memory")
    assert event_log().count("step 3") == 3
    assert_matches_fault_free_run(bench("memory", fault_count=3), bench)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [("nan", "diverged", "the loss 'injected' was nan"), ("bug", "failed", "ValueError: a bug")],
)
def test_a_worker_group_continues_after_an_unsuccessful_run(fault, status, cause, bench):
    unsuccessful, successful = bench(
        fault, methods=[FaultInjectingDANN, "mcc"], fault_count=9, **TWO_RANKS
    )
    assert (unsuccessful.status, cause in unsuccessful.cause, successful.status) == (
        status,
        True,
        "ok",
    )


@pytest.mark.parametrize("file_limit", [0, 4, 10, 14, 16])
def test_a_full_disk_stops_the_sweep_and_corrupts_nothing(file_limit, bench, tmp_path, monkeypatch):
    """The limits make the write of a store, a stage, a checkpoint or a run's result fail."""
    synced_descriptors = []

    def fsync_until_full(descriptor):
        synced_descriptors.append(descriptor)
        if len(synced_descriptors) > file_limit:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync_until_full)
        with pytest.raises(GeoshiftError, match=f"The disk is full .*{tmp_path}"):
            bench(checkpoint_every=0)
    assert list(tmp_path.rglob("*.partial")) == []
    assert_matches_fault_free_run(bench(), bench)


@pytest.mark.parametrize(
    "pattern",
    ["stores/*/pixels", "stores/*/*.npz", "features/*.npy", "stages/*.pt", "checkpoints/*.pt"],
)
def test_a_truncated_file_is_reported_and_rebuilt(pattern, bench, tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        bench("SIGTERM")
    files = list((tmp_path / "cache").glob(pattern))
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    records = bench("SIGTERM", out="second")
    assert "is damaged" in caplog.text
    assert any(str(file) in caplog.text or f"{file.parent} is" in caplog.text for file in files)
    assert_matches_fault_free_run(records, bench)


class CodeExecutingPayload:
    def __reduce__(self):
        return Path.touch, (Path("marker").absolute(),)


def test_loading_a_checkpoint_executes_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"iteration": CodeExecutingPayload()}, file := tmp_path / "state.pt")
    assert checkpoints.load_state(file) is None
    assert not (tmp_path / "marker").exists()
