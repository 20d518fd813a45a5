"""Training in one process or in a group of two, with each rank's gradients and state recorded."""

import os
from unittest.mock import patch

import synthetic_tasks
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.scheduling import worker_process
from geoshift.methods import Card, Family
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.training.updates import PhaseRunner


class UngatheredDANN(DANN):
    """A negative control, whose loss couples the rows of a batch without gathering other ranks'."""

    card = Card(name="ungathered", paper="none", family=Family.BASELINE)

    def losses(self, batch):
        _, target = self.forward_domains(batch)
        return {**super().losses(batch), "spread": 100 * target.units.features.T.cov().norm()}


def train_cases(cases):
    """Train each of `cases`, which map a key to arguments of `geoshift.plan`.

    Returns:
        For each key: the gradients of the first step, whether that step used the random number
        generator, and the final state dict.
    """
    results, data_cache, gradients, used_rng = {}, BoardDataCache(None), [], []
    run_phases, finish_iteration = PhaseRunner.run_phases, PhaseRunner.finish_iteration
    rng_states = []

    def record_first_gradients(optimizer, *_):
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        if not used_rng:  # empty until the first step has finished
            gradients.extend(p.grad.flatten().clone() for p in parameters if p.grad is not None)

    def record_start(runner, *arguments):
        rng_states.append(torch.get_rng_state())
        return run_phases(runner, *arguments)

    def record_end(runner):
        finish_iteration(runner)
        used_rng.append(not torch.equal(rng_states.pop(), torch.get_rng_state()))

    with (
        patch.multiple(PhaseRunner, run_phases=record_start, finish_iteration=record_end),
        register_optimizer_step_pre_hook(record_first_gradients),
    ):
        for key, selection in cases.items():
            run = next(
                candidate
                for candidate in geoshift.plan(seeds=[0], **selection).runs
                if candidate.direction.target == "south"
            )
            stores = data_cache.get_board_data(run).get_run_stores(run, synthetic_tasks.CPU)
            inputs = build_training_inputs(run, stores, synthetic_tasks.CPU)
            gradients.clear()
            used_rng.clear()
            state = synthetic_tasks.train_method(run.method, inputs).state_dict()
            results[key] = torch.cat([torch.zeros(0), *gradients]), any(used_rng[:1]), state
    return results


def run_rank(rank, cases, output_directory):
    """Join a group of two processes, and save this rank's results of `train_cases`."""
    torch.set_num_threads(1)
    worker_process._init_process_group(
        worker_process.RankConfig(
            [synthetic_tasks.CPU] * 2, rank, 1, output_directory / "rendezvous"
        )
    )
    torch.save(train_cases(cases), output_directory / f"rank{rank}.pt")
    os._exit(0)
