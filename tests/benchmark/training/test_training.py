"""Budgets, batches, phases and optimizers of the training loop."""

from copy import deepcopy

import numpy as np
import pytest
import synthetic_tasks
import torch

from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.methods import Method, Phase, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.registry import load_method
from geoshift.methods.training.batches import BatchLoader
from geoshift.methods.training.optimization import build_optimizer
from geoshift.methods.training.sequence import schedule_stages
from geoshift.tasks.config.track import OptimizerConfig


def build_inputs(**track):
    rng = np.random.default_rng(0)
    return synthetic_tasks.make_training_inputs(
        rng.random((20, 5, 5, 4)), np.arange(20) % 2, rng.random((13, 5, 5, 4)), **track
    )


@pytest.mark.parametrize("name", ["mcd", "cbst", "cyclegan", "jprnet", "adabn"])
def test_the_budget_counts_batches_regardless_of_phases_and_stages(name):
    history = TrainingHistory()
    synthetic_tasks.train_method(name, build_inputs(iterations=11), history)
    assert (
        sum(len(curve) for term, curve in history.loss_curves.items() if term.endswith("/task"))
        == 11
    )


def test_stages_cannot_exceed_the_budget():
    with pytest.raises(ValueError, match="budget"):
        list(schedule_stages([Stage(SourceOnly, share=0.6)] * 2, build_inputs().track))


def test_each_domain_has_complete_reshuffled_epochs():
    batches = list(
        BatchLoader(synthetic_tasks.train_method("dann", build_inputs(iterations=13)).context, 8, 0)
    )
    for role, sample_count in ("source", 20), ("target", 13):
        indices = torch.cat([getattr(batch, role).index for batch in batches])
        first, second = (
            indices[:sample_count].tolist(),
            indices[sample_count : 2 * sample_count].tolist(),
        )
        assert first != second
        assert sorted(first) == sorted(second) == list(range(sample_count))


@pytest.mark.parametrize("policy", ["joint", "frozen"])
def test_the_batch_norm_policy_holds_after_a_refresh(policy):
    model = synthetic_tasks.train_method("cbst", build_inputs(batch_norm=policy))
    assert {int(layer.num_batches_tracked) for layer in model.get_batch_norms()} == {
        6 if policy == "joint" else 0
    }


def test_a_teacher_follows_the_batch_norm_policy():
    assert (
        synthetic_tasks.train_method("mean-teacher", build_inputs(batch_norm="frozen"))
        .teacher.network.neck[1]
        .num_batches_tracked
        == 0
    )


def test_rounds_are_spread_evenly():
    class ThreeRounds(SourceOnly):
        rounds = 3

        def refresh(self, round_):
            refresh_calls.append((round_, self.iteration, self.network.training))

    refresh_calls = []
    synthetic_tasks.train_method(ThreeRounds, build_inputs(iterations=10))
    assert refresh_calls == [(0, 0, False), (1, 4, False), (2, 7, False)]


def test_a_phase_updates_only_its_modules():
    class HeadOnly(SourceOnly):
        def build(self, network):
            self.initial_parameters = {
                name: parameter.clone() for name, parameter in network.named_parameters()
            }

        def phases(self):
            return [Phase(self.losses, [self.network.head])]

    optimizer_config = {"name": "sgd", "lr": 0.1, "weight_decay": 0.1}
    model = synthetic_tasks.train_method(HeadOnly, build_inputs(optimizer=optimizer_config))
    updated_names = {
        name
        for name, parameter in model.network.named_parameters()
        if not torch.equal(parameter, model.initial_parameters[name])
    }
    assert updated_names == {"head.weight", "head.bias"}


def test_intermediate_scoring_does_not_change_training():
    inputs, dann, history = build_inputs(), load_method("dann"), TrainingHistory()
    scored_model = train_stages(
        dann.stages(dann.Options()),
        inputs,
        history,
        lambda model: synthetic_tasks.compute_accuracy(model, inputs, 0),
    )
    assert len(history.scores) == 4
    assert torch.equal(
        synthetic_tasks.predict_probabilities(scored_model, inputs),
        synthetic_tasks.predict_probabilities(synthetic_tasks.train_method(dann, inputs), inputs),
    )


def test_a_method_without_losses_raises():
    with pytest.raises(NotImplementedError, match="must define `losses`"):
        synthetic_tasks.train_method(Method, build_inputs())


def test_fused_sgd_on_channels_last_matches_the_default_sgd():
    torch.manual_seed(0)
    reference_model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Conv2d(4, 5, 1))
    fused_model, images = (
        deepcopy(reference_model).to(memory_format=torch.channels_last),
        torch.randn(2, 3, 6, 6),
    )
    optimizer_config = OptimizerConfig(name="sgd", lr=0.1, weight_decay=0.01, encoder_lr_factor=0.5)
    groups = [
        {"params": reference_model[0].parameters(), "lr": 0.05},
        {"params": reference_model[1].parameters()},
    ]
    for model, optimizer in (
        (reference_model, torch.optim.SGD(groups, 0.1, 0.9, weight_decay=0.01, nesterov=True)),
        (
            fused_model,
            build_optimizer(
                optimizer_config, fused_model.parameters(), fused_model[0].parameters()
            ),
        ),
    ):
        for _ in range(3):
            model(images).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(fused_model.state_dict(), reference_model.state_dict())


def test_moments_over_chunks_exclude_nodata(monkeypatch):
    monkeypatch.setattr("geoshift.methods.pool.CHUNK_VALUES", 1)
    values = np.random.default_rng(0).normal([0, 1000, 0.3], [1, 2, 0], (50, 3))
    mean, std = synthetic_tasks.make_pool(np.vstack([np.full((20, 3), np.nan), values])).moments
    np.testing.assert_allclose(mean, values.mean(0), rtol=1e-4)
    np.testing.assert_allclose(std, [*values.std(0)[:2], 1], rtol=1e-3)
