"""Time a training step through Lightning against the same step on a preloaded batch."""

from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from lightning import Callback

from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.planning.plan import build_plan
from geoshift.benchmark.runtime.devices import parse_devices
from geoshift.benchmark.runtime.environment import PeakMemoryMonitor, retain_freed_memory
from geoshift.benchmark.speed.scene_sets import TASK, open_scene_set
from geoshift.benchmark.speed.timing import Timing, compare_timings
from geoshift.benchmark.training.checkpoints import StageState
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.benchmark.training.trainer import fit_stage
from geoshift.methods import Method
from geoshift.methods.training.batches import BatchLoader

CASES = ("finetune", 32, 16), ("finetune", 320, 4), ("frozen", 32, 300), ("frozen", 320, 100)


class _StepTimer(Callback):
    """Records the time at which each training step ends."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.end_times: list[float] = []

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.end_times.append(perf_counter())


def benchmark_step(repeats: int = 3) -> None:
    """Time DANN on both tracks, with the default batch size and with ten times that."""
    device = parse_devices(None)[0]
    retain_freed_memory()
    with open_scene_set() as images:
        input_cache = BoardDataCache(images.root)
        for track, batch_size, step_count in CASES:
            settings = {"track.batch": batch_size, "track.iterations": step_count}
            [run, *_] = build_plan(task=TASK, track=track, methods=["dann"], settings=settings).runs
            training_inputs = build_training_inputs(
                run, input_cache.get_board_data(run).get_run_stores(run, device), device
            )
            method = train_stages(
                run.method.stages(run.options), training_inputs, TrainingHistory()
            )
            variants = {
                "bare": partial(_time_steps, method, True),
                "geoshift": partial(_time_steps, method, False),
            }
            compare_timings(
                f"A step of {batch_size} + {batch_size} samples on {track}", variants, repeats
            )


def _time_steps(method: Method, bare: bool) -> Timing:
    batches = BatchLoader(method.context, method.context.track.batch, 0)
    timer = _StepTimer(method.device)
    method.iteration = 0
    with PeakMemoryMonitor(method.device) as memory:
        if bare:
            optimizer, batch = method.train().configure_optimizers(), batches.get_batch(0)
            for _ in batches.positions:
                torch.stack(list(method.losses(batch).values())).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
                timer.on_train_batch_end()
        else:
            fit_stage(method, batches, StageState(0), [timer])
    return Timing(median(np.diff(timer.end_times).tolist()), memory.megabytes)
