"""Lightning's hooks, and the user's callbacks and logger, in a sweep."""

import csv
import gc
import json
from contextlib import suppress
from dataclasses import replace
from types import FunctionType, ModuleType

import pytest
import synthetic_tasks
import torch
from lightning import Callback
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger

import geoshift
from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.training import checkpoints
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.methods.adversarial.dann import DANN
from geoshift.tasks.kinds.base import GroundTruth

SINGLE_RUN = {"track": "finetune", "directions": ["north->south"], "seeds": [0], "quiet": True}


class HookedDANN(DANN):
    card = replace(DANN.card, name="hooked")

    def on_before_optimizer_step(self, optimizer):
        self.log("norm", torch.nn.utils.get_total_norm([p.grad for p in self.parameters()]))


class StepRecorder(Callback):
    def __init__(self):
        self.steps = []

    def on_train_batch_end(self, trainer, method, *_):
        self.steps.append((type(method).__name__, trainer.global_step))


class DecayingNoise(Callback):
    """Changes training by an amount that depends on its own state."""

    def __init__(self, scale=0.1):
        self.scale = scale

    def on_train_batch_end(self, trainer, method, *_):
        self.scale /= 2
        method.network.head.bias.data[0] += self.scale * trainer.global_step

    def state_dict(self):
        return {"scale": self.scale}

    def load_state_dict(self, state_dict):
        self.scale = state_dict["scale"]


def find_reachable(root, classes):
    """Return the instances of `classes` that attributes, items and closures lead to from `root`."""
    visited, pending, matches = set(), [root], []
    while pending:
        value = pending.pop()
        if id(value) in visited or isinstance(value, type | ModuleType):
            continue
        visited.add(id(value))
        matches += [value] if isinstance(value, classes) else []
        is_function = isinstance(value, FunctionType)
        pending += (value.__closure__ or ()) if is_function else gc.get_referents(value)
    return matches


def read_csv_rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def test_a_methods_hooks_run_and_its_logged_values_are_stored(cubes, tmp_path):
    geoshift.bench(task=cubes, methods=[HookedDANN], out=tmp_path / "runs", **SINGLE_RUN)
    [file] = tmp_path.glob("runs/**/analysis.json")
    steps, norms = zip(*json.loads(file.read_text())["logged"]["stage1/norm"], strict=True)
    assert steps == (1, 2, 3, 4, 5, 6)
    assert min(norms) > 0


def test_callbacks_see_every_stage_and_leave_ranked_runs_alone(cubes, tmp_path):
    selection = {"task": cubes, "methods": ["cbst"], "out": tmp_path / "runs", **SINGLE_RUN}
    [ranked] = geoshift.bench(**selection)
    [observed] = geoshift.bench(callbacks=[recorder := StepRecorder()], **selection)
    assert recorder.steps == [("SourceOnly" if n <= 3 else "CBST", n) for n in range(1, 7)]
    assert (observed.statistics, ranked.track_changes) == (ranked.statistics, {})
    assert observed.track_changes["callbacks"].startswith("StepRecorder ")
    identities = [
        geoshift.bench(callbacks=[DecayingNoise(scale)], **selection)[0].identity
        for scale in (1, 9, 9)
    ]
    assert len({ranked.identity, observed.identity, *identities}) == 4
    # A stage that a callback has changed is not reused without it.
    geoshift.bench(**selection | {"out": tmp_path / "repeated"})
    [expected] = list(tmp_path.glob(f"runs/**/cbst-{ranked.identity[:10]}/*/analysis.json"))
    assert next(tmp_path.glob("repeated/**/analysis.json")).read_text() == expected.read_text()


def test_neither_a_callback_nor_its_logger_can_reach_a_target_label(cubes, tmp_path):
    forbidden, results = (DomainStore, GroundTruth, TrainingHistory, checkpoints.StageState), []

    class Searcher(Callback):
        def on_train_batch_end(self, trainer, method, *arguments):
            if trainer.global_step == 5:  # after the first intermediate scores
                roots = [trainer, trainer.logger, method, arguments]
                results.append(find_reachable(roots, (*forbidden, torch.optim.Optimizer)))

    extensions = {"callbacks": [Searcher()], "logger": CSVLogger(tmp_path / "logs")}
    geoshift.bench(task=cubes, methods=["dann"], out=tmp_path / "runs", **extensions, **SINGLE_RUN)
    [matches] = results
    assert matches  # the optimizer, which shows that the search reaches the trainer's objects
    assert not [match for match in matches if isinstance(match, forbidden)]


@pytest.mark.parametrize("accumulated_batches", [1, 2])
def test_a_run_with_a_stateful_callback_resumes_exactly(
    accumulated_batches, cubes, tmp_path, monkeypatch
):
    selection = {"task": cubes, "methods": ["mcd"], "callbacks": lambda _: [DecayingNoise()]}
    selection |= SINGLE_RUN | {"settings": {"track.accumulate_grad_batches": accumulated_batches}}
    geoshift.bench(out=tmp_path / "uninterrupted", **selection)
    save_state, interrupted_steps = checkpoints.save_state, []

    def save_and_interrupt(file, state):
        save_state(file, state)
        interrupted_steps.append(state.iteration)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save_state", save_and_interrupt)
    for _ in range(7):
        with suppress(KeyboardInterrupt):
            geoshift.bench(out=tmp_path / "resumed", checkpoint_every=0, **selection)
    assert interrupted_steps == [1, 2, 3, 4, 5, 6]
    expected = synthetic_tasks.read_results(tmp_path / "uninterrupted")
    assert synthetic_tasks.read_results(tmp_path / "resumed") == expected


def test_one_logger_gets_each_run_under_its_name(cubes, tmp_path):
    logger = CSVLogger(tmp_path / "logs")
    selection = SINGLE_RUN | {"task": cubes, "methods": ["cbst", "dann"], "out": tmp_path / "runs"}
    records = geoshift.bench(logger=logger, **selection)
    assert not any(record.track_changes for record in records)
    rows = read_csv_rows(next(tmp_path.glob("logs/**/metrics.csv")))
    for name, expected_steps in ("cbst", ["2", "5"]), ("dann", ["5"]):
        key = f"toy/finetune/{name}/north-to-south-seed0/train_task"
        assert [row["step"] for row in rows if row[key]] == expected_steps
    with pytest.raises(geoshift.GeoshiftError, match="cannot share one logger"):
        geoshift.bench(logger=logger, devices="cpu,cpu", **selection)


@pytest.mark.system
@pytest.mark.parametrize("devices_per_run", [1, 2])
def test_workers_create_a_logger_for_each_run(devices_per_run, cubes, tmp_path):
    log_directory = tmp_path / "logs"
    records = geoshift.bench(
        task=cubes,
        methods=["dann"],
        out=tmp_path / "runs",
        devices="cpu,cpu",
        devices_per_run=devices_per_run,
        logger=lambda name: CSVLogger(log_directory, name),
        callbacks=[LearningRateMonitor("step")],
        **SINGLE_RUN | {"seeds": [0, 1]},
    )
    assert [record.cause for record in records] == [None, None]
    files = list(log_directory.glob("toy/finetune/dann-*/north-to-south-seed*/*/metrics.csv"))
    assert len(files) == 2
    assert all({"train_domain", "lr-SGD"} <= read_csv_rows(file)[0].keys() for file in files)
