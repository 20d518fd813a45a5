"""Test the Slurm executor on submitit's local backend, and on the Slurm of `make test-slurm`."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import synthetic_tasks
from fault_injection import FaultInjectingDANN, log_event

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.evaluation.run_directory import RunDirectory
from geoshift.benchmark.runtime import devices
from geoshift.benchmark.scheduling import slurm_executor
from geoshift.benchmark.scheduling.estimates import get_shared_stage_key
from geoshift.benchmark.scheduling.worker import Job

pytestmark = pytest.mark.usefixtures("_single_thread")
REAL_SLURM = pytest.param("slurm", marks=[pytest.mark.slow, pytest.mark.slurm])
STEP_EVENTS = [f"step {iteration}" for iteration in range(6)]


@pytest.fixture(params=["local", REAL_SLURM])
def submit(request, cubes, tmp_path, monkeypatch, event_log):
    if request.param == "slurm" and not os.environ.get("GEOSHIFT_TEST_SLURM"):
        pytest.skip("`make test-slurm` starts the Slurm that this needs")
    monkeypatch.setattr(slurm_executor, "CLUSTER", request.param)
    monkeypatch.setattr(slurm_executor, "POLL_SECONDS", 0.2)

    def run_bench(fault=None, slurm=None, **options):
        options = {"task": cubes, "track": "frozen", "out": tmp_path / "my runs", **options}
        if fault:
            options |= {
                "methods": [FaultInjectingDANN],
                "directions": ["north->south"],
                "seeds": [0],
            }
            options["settings"] = {"fault": fault}
        slurm = {"cpus-per-task": 1, **(slurm or {})}
        return geoshift.bench(executor="slurm", slurm=slurm, **{"devices": "cpu", **options})

    return run_bench


@pytest.mark.system
def test_a_job_array_matches_the_results_of_one_process(
    submit, cubes, tmp_path, monkeypatch, capsys
):
    methods = ["source-only", "adabn", "dann"]
    records = submit(methods=methods, jobs=2)
    assert len(list((tmp_path / "my runs" / ".slurm").glob("*_log.out"))) == 2
    assert submit(methods=methods) == records
    assert capsys.readouterr().err.count("Submitted") == 1
    monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "other-cache"))
    geoshift.bench(task=cubes, track="frozen", methods=methods, out=tmp_path / "local")
    assert synthetic_tasks.read_results(tmp_path / "my runs") == synthetic_tasks.read_results(
        tmp_path / "local"
    )


@pytest.mark.system
def test_the_warning_signal_checkpoints_and_requeues_a_job(submit, event_log, capsys):
    with ThreadPoolExecutor() as executor:
        sweep = executor.submit(submit, "SIGUSR2")
        release_requeued_jobs(sweep)
    assert [record.status for record in sweep.result()] == ["ok"]
    assert event_log() == STEP_EVENTS
    assert capsys.readouterr().err.count("Submitted") == 1


@pytest.mark.slow
def test_a_killed_job_is_resubmitted(submit, event_log, capsys):
    [record] = submit("SIGKILL", checkpoint_every=0)
    assert (record.status, event_log()) == ("ok", STEP_EVENTS[:4] + STEP_EVENTS[3:])
    assert "ended with 1 runs left" in capsys.readouterr().err


@pytest.mark.slow
def test_a_jobs_error_reaches_the_user(submit):
    with pytest.raises(GeoshiftError, match="There is no GPU 99"):
        submit("none", devices="99", slurm={"gres": "none"})


@pytest.mark.parametrize("submit", [REAL_SLURM], indirect=True)
def test_a_preempted_job_resumes_from_its_checkpoint(submit, event_log, tmp_path, capsys):
    with ThreadPoolExecutor() as executor:
        sweep = executor.submit(submit, "pause", {"cpus-per-task": 2})
        while "step 3" not in event_log() and not sweep.done():
            time.sleep(0.1)
        urgent_job = subprocess.Popen(["srun", "--partition=urgent", "--cpus-per-task=2", "true"])
        while run_squeue("%t", "--name=geoshift") == ["R"]:
            time.sleep(0.1)
        time.sleep(1)  # for SIGTERM to arrive
        log_event("resume")
        assert urgent_job.wait() == 0
        release_requeued_jobs(sweep)
    assert [record.status for record in sweep.result()] == ["ok"]
    assert [event for event in event_log() if event != "resume"] == STEP_EVENTS
    [log_file] = (tmp_path / "my runs" / ".slurm").glob("*_log.out")
    assert "PREEMPTION" in log_file.read_text()
    assert capsys.readouterr().err.count("Submitted") == 1


@pytest.mark.parametrize("submit", [REAL_SLURM], indirect=True)
def test_a_rejected_submission_reports_the_slurm_error(submit):
    with pytest.raises(GeoshiftError, match=r"Slurm refused the jobs: .*invalid partition"):
        submit("none", {"partition": "nowhere"})


def run_squeue(columns, *options):
    command = ["squeue", "--noheader", f"--format={columns}", *options]
    return subprocess.check_output(command, text=True).split()


def release_requeued_jobs(sweep):
    """Start requeued jobs immediately, since Slurm would delay them by two minutes."""
    while slurm_executor.CLUSTER == "slurm" and not sweep.done():
        for job_id in run_squeue("%i", "--states=PENDING"):
            subprocess.run(["scontrol", "update", f"job={job_id}", "StartTime=now"], check=False)
        time.sleep(0.5)


def test_partitions_are_balanced_and_keep_a_shared_stage_together(tmp_path):
    runs = geoshift.plan(suite="demo").runs
    partitions = slurm_executor.partition_jobs(
        [Job(run, RunDirectory(tmp_path, run, synthetic_tasks.IDENTITY)) for run in runs], 4
    )
    assert sorted(str(job.run) for partition in partitions for job in partition) == sorted(
        map(str, runs)
    )
    stage_keys = [
        {get_shared_stage_key(job.run) for job in partition} - {None} for partition in partitions
    ]
    assert sum(map(len, stage_keys)) == len(set.union(*stage_keys))
    assert min(map(len, partitions)) > len(runs) / 8


def test_sbatch_options_are_merged_and_validated(monkeypatch):
    monkeypatch.setattr(slurm_executor, "CLUSTER", "local")
    groups = devices.group_devices(devices.parse_devices("0,1"), 1)
    assert slurm_executor.build_sbatch_options({"--mem-per-cpu": "4G"}, groups) == {
        **{"job_name": "geoshift", "requeue": True, "cpus_per_task": 8},
        **{"gpus_per_node": 2, "mem_per_cpu": "4G"},
    }
    assert "gpus_per_node" not in slurm_executor.build_sbatch_options(
        {"gres": "gpu:a100:2"}, groups
    )
    for invalid_options in {"comment": "a\nb"}, {"a b": 1}, {"nodes": 2}:
        with pytest.raises(GeoshiftError, match="--slurm"):
            slurm_executor.build_sbatch_options(invalid_options, groups)
