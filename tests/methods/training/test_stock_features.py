"""The features of a stock Trainer: logging, clipping, precision and checkpoints."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torchvision
from lightning import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch_datasets import (
    SyntheticDataset,
    create_data,
    create_method,
    create_trainer,
    get_tensors,
    to_tensor_dataset,
)

import geoshift
from geoshift import GeoshiftError
from geoshift.methods import Card, Family, Phase
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.self_training.cbst import CBST

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)


class HookedDANN(DANN):
    card = replace(DANN.card, name="hooked")

    def losses(self, batch):
        self.log("ramp", self.progress)
        return super().losses(batch)

    def on_before_optimizer_step(self, optimizer):
        self.log("norm", nn.utils.get_total_norm([p.grad for p in self.parameters()]))


class TwoPhases(SourceOnly):
    """Updates the head, and then all layers, with a loss that does not depend on other samples."""

    card = Card(name="two-phases", paper="none", family=Family.BASELINE)

    def phases(self):
        return [Phase(self.losses, [self.network.head]), Phase(self.losses, [self])]


def get_parameters(method):
    return nn.utils.parameters_to_vector([p.contiguous() for p in method.parameters()]).detach()


def test_a_constructed_method_has_its_parameters():
    method = geoshift.create_method("dann", num_classes=3, backbone="test_resnet", pretrained=False)
    assert isinstance(method, DANN)
    assert {name.split(".")[0] for name, _ in method.named_parameters()} == {
        "network",
        "discriminator",
    }
    assert method.eval()(torch.rand(2, 3, 32, 32)).sum(1).tolist() == pytest.approx([1, 1])


def test_a_method_learns_from_its_datasets():
    method, test_set = create_method("dann"), SyntheticDataset(size=30, gain=0.7, seed=5)
    data = create_data(source=SyntheticDataset(size=48), batch_size=12)
    (trainer := create_trainer(max_epochs=12)).fit(method, data)
    assert trainer.global_step == 48
    [scores] = trainer.test(method, DataLoader(test_set, batch_size=8), verbose=False)
    assert scores["test_accuracy"] > 0.8


def test_losses_and_a_methods_own_values_reach_the_logger(tmp_path):
    logger = CSVLogger(tmp_path)
    trainer = create_trainer(max_steps=4, logger=logger, log_every_n_steps=1)
    trainer.fit(create_method(HookedDANN), create_data(validation=SyntheticDataset()))
    rows = list(csv.DictReader(Path(logger.log_dir, "metrics.csv").read_text().splitlines()))
    steps = [row for row in rows if row["train_loss"]]
    assert [float(row["ramp"]) for row in steps] == [0, 0.25, 0.5, 0.75]
    for row in steps:
        assert float(row["norm"]) > 0
        terms = float(row["train_task"]) + float(row["train_domain"])
        assert float(row["train_loss"]) == pytest.approx(terms)
    assert sum(bool(row["val_accuracy"]) for row in rows) == 2


def test_two_data_loaders_train_like_the_data_module():
    source, target = (to_tensor_dataset(SyntheticDataset(seed=seed)) for seed in (0, 1))
    methods = [create_method("cbst") for _ in range(3)]
    loaders = [DataLoader(dataset, batch_size=4, shuffle=True) for dataset in (source, target)]
    by_role = dict(zip(("source", "target"), loaders, strict=True))
    data = geoshift.DomainDataModule(source, target, 4)
    for method, training_data in zip(methods, (data, loaders, by_role), strict=True):
        create_trainer(max_steps=4).fit(method, training_data)
        torch.testing.assert_close(get_tensors(method), get_tensors(methods[0]), atol=0, rtol=0)


def test_target_labels_do_not_affect_training():
    images, labels = to_tensor_dataset(SyntheticDataset(seed=1)).tensors
    targets = TensorDataset(images, labels), TensorDataset(images, 99 + labels), images
    states = []
    for target in targets:
        create_trainer(max_steps=4).fit(method := create_method("cbst"), create_data(target=target))
        states.append(get_tensors(method))
        torch.testing.assert_close(states[-1], states[0], atol=0, rtol=0)


@pytest.mark.parametrize("name", ["dann", "adda"])
def test_the_trainer_clips_the_gradients(name):
    options = {"warm_up": 0, "rate": 1} if name == "adda" else None
    optimizer = {"name": "sgd", "lr": 1.0, "momentum": 0}
    method, snapshots = create_method(name, options=options, optimizer=optimizer), []

    class Snapshot(Callback):
        def on_train_start(self, *_):
            snapshots.append(get_parameters(method))

    trainer = create_trainer(max_steps=1, gradient_clip_val=0.01, callbacks=[Snapshot()])
    trainer.fit(method, create_data())
    assert (get_parameters(method) - snapshots[0]).norm().item() == pytest.approx(0.01, rel=1e-2)


def test_accumulated_batches_give_the_update_of_one_large_batch():
    results = []
    for batch_size, batch_count in (8, 1), (4, 2), (4, 1):
        method = create_method("source-only", batch_norm="frozen")
        trainer = create_trainer(max_steps=3, accumulate_grad_batches=batch_count)
        trainer.fit(method, create_data(batch_size=batch_size))
        results.append(get_parameters(method))
    torch.testing.assert_close(results[1], results[0])
    assert not torch.allclose(results[2], results[0], atol=1e-4)


def test_each_phase_accumulates_its_own_gradients():
    gradients = []

    class Recorder(Callback):
        def on_before_optimizer_step(self, trainer, method, optimizer):
            gradients.append(
                {n: p.grad.clone() for n, p in method.named_parameters() if p.grad is not None}
            )

    for batch_size, batch_count in (8, 1), (4, 2):
        method = create_method(
            TwoPhases, batch_norm="frozen", optimizer={"name": "sgd", "lr": 1e-9}
        )
        trainer = create_trainer(
            max_steps=1, accumulate_grad_batches=batch_count, callbacks=[Recorder()]
        )
        trainer.fit(method, create_data(batch_size=batch_size))
    assert [len(phase) > 2 for phase in gradients] == [False, True] * 2
    torch.testing.assert_close(gradients[2:], gradients[:2])


@pytest.mark.parametrize("name", ["bsp", "mcd"])
def test_mixed_precision_applies_to_the_network_and_not_to_the_losses(name):
    method, dtypes = create_method(name), set()
    method.network.encoder.model.layer1.register_forward_hook(
        lambda *call: dtypes.add(call[2].dtype)
    )
    create_trainer(max_steps=2, precision="bf16-mixed").fit(method, create_data())
    assert dtypes == {torch.bfloat16}
    assert {loss.dtype for loss in method.loss_terms.values()} == {torch.float32}


def test_a_gradient_scaler_gives_the_unscaled_update():
    updates = []
    for scaler in None, torch.amp.GradScaler("cpu", init_scale=64):
        method = create_method("wdgrl")
        plugins = [MixedPrecision("16-mixed", "cpu", scaler)] if scaler else []
        create_trainer(max_steps=1, plugins=plugins, gradient_clip_val=100).fit(
            method, create_data()
        )
        updates.append(method.network.head.bias - create_method("wdgrl").network.head.bias)
    torch.testing.assert_close(updates[1], updates[0], atol=1e-4, rtol=0.05)


@pytest.mark.parametrize("step", [2, 4, 5])
def test_a_run_resumes_exactly_in_any_stage_with_accumulation(step, tmp_path):
    options = {"max_steps": 8, "accumulate_grad_batches": 2}
    data = create_data(source=SyntheticDataset(size=24))
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    method, resumed = create_method("cbst"), create_method("cbst", seed=3)
    create_trainer(**options, callbacks=[saver], enable_checkpointing=True).fit(method, data)
    create_trainer(**options).fit(resumed, data, ckpt_path=tmp_path / f"step={step}.ckpt")
    torch.testing.assert_close(get_tensors(resumed), get_tensors(method), atol=0, rtol=0)


def test_rounds_follow_a_budget_that_is_raised_on_resume(tmp_path):
    refresh_steps = []

    class RecordingCBST(CBST):
        def refresh(self, round_):
            refresh_steps.append(self.iteration)
            super().refresh(round_)

    (trainer := create_trainer(max_steps=8)).fit(
        create_method(RecordingCBST, options={"rounds": 2}), create_data()
    )
    trainer.save_checkpoint(file := tmp_path / "last.ckpt")
    assert refresh_steps == [4, 6]
    method = create_method(RecordingCBST, options={"rounds": 2})
    create_trainer(max_steps=16).fit(method, create_data(), ckpt_path=file)
    assert (refresh_steps[2:], method.iteration) == ([8, 10], 16)
    other_data = create_data(target=SyntheticDataset(size=9))
    with pytest.raises(GeoshiftError, match=r"trained on \[8, 8\] source and target samples"):
        create_trainer(max_steps=16).fit(method, other_data, ckpt_path=file)


def test_the_best_checkpoint_includes_the_stage_that_acts_at_prediction_time(tmp_path):
    saver = ModelCheckpoint(tmp_path, monitor="val_accuracy", mode="max")
    trainer = create_trainer(max_epochs=3, callbacks=[saver], enable_checkpointing=True)
    validation = SyntheticDataset(size=30, gain=0.7, seed=4)
    trainer.fit(method := create_method("adabn"), create_data(validation=validation))
    loaded = type(method).load_from_checkpoint(saver.best_model_path).eval()
    [scores] = create_trainer().test(loaded, DataLoader(validation, batch_size=4), verbose=False)
    assert scores["test_accuracy"] == pytest.approx(saver.best_model_score.item())
    images = to_tensor_dataset(validation).tensors[0]
    assert not torch.allclose(loaded(images), loaded.network(images).logits.softmax(1), atol=1e-3)


def test_no_stage_is_skipped_silently(tmp_path):
    with pytest.raises(GeoshiftError, match="1 steps leave none for the stage SourceOnly of cbst"):
        create_trainer(max_steps=1).fit(create_method("cbst"), create_data())
    stopper = EarlyStopping("train_loss", min_delta=100, patience=1, check_on_train_epoch_end=True)
    trainer = create_trainer(max_steps=20, callbacks=[stopper])
    with pytest.warns(
        UserWarning, match="in the stage SourceOnly. cbst's later stages did not run"
    ):
        trainer.fit(create_method("cbst"), create_data())
    trainer.save_checkpoint(tmp_path / "early.ckpt")
    with pytest.warns(UserWarning, match="The checkpoint is from the stage SourceOnly"):
        CBST.load_from_checkpoint(tmp_path / "early.ckpt")
    create_trainer(fast_dev_run=True).fit(create_method("cbst"), create_data())


@pytest.mark.parametrize("kind", ["classification", "segmentation"])
def test_a_module_is_a_backbone_and_must_be_passed_again_on_loading(kind, tmp_path):
    def build_backbone():
        nodes = ["relu", "layer1", "layer2"]
        model = torchvision.models.resnet18()
        return torchvision.models.feature_extraction.create_feature_extractor(model, nodes)

    method, data = (
        create_method("mean-teacher", kind, backbone=(backbone := build_backbone())),
        create_data(kind),
    )
    initial_weights = backbone.conv1.weight.detach().clone()
    (trainer := create_trainer(max_steps=2)).fit(method, data)
    assert not torch.equal(backbone.conv1.weight, initial_weights)
    trainer.save_checkpoint(file := tmp_path / "last.ckpt")
    with pytest.raises(GeoshiftError, match=r"load_from_checkpoint\(path, backbone=\.\.\.\)"):
        type(method).load_from_checkpoint(file)
    loaded = type(method).load_from_checkpoint(file, backbone=build_backbone())
    torch.testing.assert_close(trainer.predict(loaded, data), trainer.predict(method, data))


def test_what_build_does_to_the_network_applies_once_and_only_to_its_stage():
    hook_calls, frozen_by_stage = [], {}

    class EditingCBST(CBST):
        def build(self, network):
            super().build(network)
            network.head = nn.Sequential(network.head)
            network.encoder.requires_grad_(False)
            network.neck.register_forward_hook(lambda *_: hook_calls.append(None))

    class Recorder(Callback):
        def on_train_batch_start(self, trainer, method, *_):
            is_frozen = not next(method.network.encoder.parameters()).requires_grad
            frozen_by_stage[type(method.current_stage)] = is_frozen

    method = create_method(EditingCBST)
    for _ in range(2):
        create_trainer(max_steps=4, callbacks=[Recorder()]).fit(method, create_data())
        assert frozen_by_stage == {SourceOnly: False, EditingCBST: True}
    hook_calls.clear()
    method.eval()(torch.rand(2, 3, 32, 32))
    assert (len(hook_calls), type(method.network.head[0])) == (1, nn.Linear)


def test_fit_keeps_the_modules_that_the_user_has_replaced():
    method = create_method("dann")
    method.discriminator = discriminator = type(method.discriminator)(8, hidden_dim=5)
    method.register_buffer("note", torch.ones(1))
    for _ in range(2):
        create_trainer(max_steps=1).fit(method, create_data())
        assert (method.discriminator, method.note.item()) == (discriminator, 1)


def test_a_checkpoint_of_format_1_predicts_as_it_did():
    method = CBST.load_from_checkpoint(Path(__file__).parents[2] / "stored" / "checkpoint-1.ckpt")
    [probabilities] = method.eval()(torch.linspace(0, 1, 10)[None]).tolist()
    assert probabilities == pytest.approx([0.31322, 0.30183, 0.38495], abs=1e-4)
