"""Ablations of the methods for dense kinds on synthetic shifts, with adaptation on and off."""

from dataclasses import replace

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
import torch
from synthetic_shifts import (
    MASKS,
    compute_accuracy_gain,
    compute_domain_distance,
    compute_domain_outputs,
    compute_target_accuracy,
    make_field_inputs,
    measure_ablation,
)

from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.methods import Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.self_training.mrnet import MemoryRegularization, compute_kl_divergence
from geoshift.tasks.kinds.dehazing import Dehazing

pytestmark = pytest.mark.slow
ZERO_WEIGHT = {"weight": 0}
ADAM_TRACK = {"iterations": 120, "optimizer": {"name": "adamw", "lr": 0.01}}


def make_color_cast(strength):
    return lambda images: images + strength * np.array([1, 0, -0.6])


@pytest.mark.parametrize(
    ("method", "strength", "ablation", "options"),
    [
        ("adaptsegnet", 0.2, ZERO_WEIGHT, {"weight": 0.1, "auxiliary_weight": 0}),
        ("advent", 0.2, ZERO_WEIGHT, {"weight": 0.1, "auxiliary_weight": 0}),
        ("clan", 0.2, ZERO_WEIGHT, {"weight": 0.03}),
        ("pycda", 0.2, ZERO_WEIGHT | {"image_weight": 0}, {"image_weight": 10}),
    ],
)
def test_adaptation_improves_segmentation_under_a_color_cast(method, strength, ablation, options):
    inputs = make_field_inputs(make_color_cast(strength), **ADAM_TRACK)
    assert compute_accuracy_gain(method, inputs, options | ablation, **options) > 0.1


def test_iast_lowers_the_entropy_of_unlabeled_pixels():
    inputs = make_field_inputs(make_color_cast(0.1), **ADAM_TRACK, batch_norm="frozen")

    def compute_target_entropy(model):
        return entropy(compute_domain_outputs(model, inputs)[1].logits).mean()

    adapted, ablated = measure_ablation(compute_target_entropy, "iast", inputs, {"sharpening": 0})
    assert adapted < 0.7 * ablated


def test_mrnet_reduces_the_divergence_of_its_heads_on_the_target():
    inputs = make_field_inputs(make_color_cast(0.2), **ADAM_TRACK, batch_norm="frozen")

    def compute_disagreement(model):
        main = compute_domain_outputs(model, inputs)[1]
        return compute_kl_divergence(main.units.logits, model.auxiliary(main).units.logits).mean()

    adapted, ablated = measure_ablation(compute_disagreement, "mrnet", inputs, {"warm_up": 0.999})
    assert adapted < 0.7 * ablated


def test_mrnet_delays_its_memory_loss_relative_to_its_stage():
    stages, history = (
        [Stage(SourceOnly, share=0.5), Stage(MemoryRegularization, share=0.5)],
        TrainingHistory(),
    )
    train_stages(stages, make_field_inputs(make_color_cast(0.2), iterations=20), history)
    assert [loss != 0 for loss in history.loss_curves["stage2/memory"]] == [False] * 6 + [True] * 4


def test_lovecs_outperforms_cbst_under_a_color_cast():
    inputs = make_field_inputs(make_color_cast(0.2), **ADAM_TRACK)
    lovecs_accuracy, cbst_accuracy = (
        compute_target_accuracy(synthetic_tasks.train_method(method, inputs), inputs)
        for method in ("lovecs", "cbst")
    )
    assert 1 - lovecs_accuracy < 0.2 * (1 - cbst_accuracy)


def test_dacs_improves_accuracy_on_a_brighter_target():
    inputs = make_field_inputs(lambda x: x + 0.2, **ADAM_TRACK)
    assert compute_accuracy_gain("dacs", inputs, ZERO_WEIGHT, threshold=0.7) > 0.2


def test_seanet_reduces_prediction_variance_under_noise():
    inputs = make_field_inputs(make_color_cast(0.1), **ADAM_TRACK)
    images = inputs.target.take(np.arange(48))

    def compute_inconsistency(model):
        torch.manual_seed(0)
        first, second = (
            model.predict(apply_strong_augmentation(model.network, images, noise=0.5))
            for _ in range(2)
        )
        return (first.values - second.values).square().mean()

    adapted, ablated = measure_ablation(
        compute_inconsistency, "seanet", inputs, ZERO_WEIGHT, weight=10, noise=0.5
    )
    assert adapted < 0.7 * ablated


def test_daformer_keeps_features_close_to_the_pretrained_encoder():
    inputs = make_field_inputs(make_color_cast(0.1), **ADAM_TRACK)
    images = inputs.source.take(np.arange(48))

    def compute_feature_distance(model):
        trained, pretrained = (
            network.encoder(images)["stride8"]
            for network in (model.network, model.pretrained_teacher.network)
        )
        return (trained - pretrained).norm(dim=1).mean()

    adapted, ablated = measure_ablation(
        compute_feature_distance, "daformer", inputs, {"distance": 0}, distance=0.05
    )
    assert adapted < 0.7 * ablated


def test_daformer_improves_the_recall_of_a_rare_class():
    inputs = make_field_inputs(make_color_cast(0), **ADAM_TRACK | {"iterations": 60})
    indices = np.concatenate([np.flatnonzero((MASKS < 2).all((1, 2))).repeat(30), np.arange(4)])
    source = synthetic_tasks.make_pool(inputs.source.take(indices).movedim(1, -1)).with_labels(
        MASKS[indices].__getitem__
    )
    inputs = replace(inputs, source=source)

    def compute_recall(method):
        model = synthetic_tasks.train_method(method, inputs, **ZERO_WEIGHT)
        predicted = synthetic_tasks.predict_probabilities(model, inputs).argmax(-1).numpy()
        return (predicted[MASKS == 2] == 2).mean()

    assert compute_recall("daformer") > compute_recall("dacs") + 0.2


def test_mic_improves_accuracy_on_masked_images():
    inputs = make_field_inputs(make_color_cast(0.03), **ADAM_TRACK)
    images = inputs.target.take(np.arange(48))

    def compute_masked_accuracy(model):
        torch.manual_seed(0)
        predicted = model.predict(
            apply_strong_augmentation(model.network, images, mask=0.7)
        ).values.argmax(-1)
        return (predicted.numpy() == MASKS).mean()

    accuracies = [
        measure_ablation(
            compute_masked_accuracy, "mic", replace(inputs, seed=seed), {"masked": 0}, threshold=0.7
        )
        for seed in range(3)
    ]
    adapted_error, ablated_error = 1 - np.mean(accuracies, axis=0)
    assert adapted_error < 0.7 * ablated_error


def test_dsdanet_aligns_the_difference_features_of_the_domains():
    inputs = make_field_inputs(make_color_cast(0.3), "change", **ADAM_TRACK)
    adapted, ablated = measure_ablation(
        lambda model: compute_domain_distance(*compute_domain_outputs(model, inputs)),
        "dsdanet",
        inputs,
        ZERO_WEIGHT,
    )
    assert adapted < 0.7 * ablated


def test_foda_aligns_the_dates_at_unchanged_pixels():
    inputs = make_field_inputs(make_color_cast(0), "change", **ADAM_TRACK)
    unchanged = torch.from_numpy(MASKS[:, ::8, ::8] == 0)

    def compute_difference_ratio(model):
        differences = compute_domain_outputs(model, inputs)[0].maps["stride8"].mean(1)
        return differences[unchanged].mean() / differences[~unchanged].mean()

    adapted, ablated = measure_ablation(
        compute_difference_ratio, "foda", inputs, {"feature_weight": 0}, feature_weight=3
    )
    assert adapted < 0.7 * ablated


def test_da_faster_rcnn_confuses_both_discriminators(tmp_path):
    """The features oscillate in so short an adversarial run, so this averages losses over seeds."""
    inputs = dense_tasks.build_dense_inputs(tmp_path, "detection", iterations=100)
    tinted = make_color_cast(0.2)(
        inputs.target.take(np.arange(len(inputs.target))).movedim(1, -1).numpy()
    )
    inputs = replace(inputs, target=synthetic_tasks.make_pool(tinted))

    def compute_final_losses(weight, seed):
        history, seeded_inputs = TrainingHistory(), replace(inputs, seed=seed)
        synthetic_tasks.train_method("da-faster-rcnn", seeded_inputs, history, weight=weight)
        return [
            np.median(history.loss_curves[f"stage1/{n}"][-50:]) for n in ("images", "instances")
        ]

    enabled, disabled = (
        np.mean([compute_final_losses(weight, seed) for seed in range(5)], axis=0)
        for weight in (0.1, 0)
    )
    chance_loss = np.log(2)
    assert (np.abs(chance_loss - enabled) < 0.5 * (chance_loss - disabled)).all()


def test_aldi_makes_objectness_consistent_under_masking(tmp_path):
    inputs = dense_tasks.build_dense_inputs(tmp_path, "detection", iterations=150)
    images = inputs.target.take(np.arange(len(inputs.target)))

    def compute_disagreement(model):
        torch.manual_seed(0)
        unmasked, masked = (
            model.network(apply_strong_augmentation(model.network, images, mask=probability))
            for probability in (0, 0.7)
        )
        top_indices = unmasked.objectness.topk(2).indices
        return (unmasked.objectness - masked.objectness).gather(1, top_indices).abs().mean()

    adapted, ablated = measure_ablation(
        compute_disagreement, "aldi", inputs, ZERO_WEIGHT, masked=0.7, threshold=0.2, cutout=0
    )
    assert adapted < 0.7 * ablated


def test_dark_channel_removes_synthetic_haze():
    rng = np.random.default_rng(0)
    clear = rng.uniform(0, 0.6, (4, 32, 32, 3))
    clear[:, :8, :8] = 1  # a white region, from which the airlight is estimated
    hazy = 0.6 * clear + 0.4
    inputs = synthetic_tasks.make_training_inputs(hazy, clear, hazy, Dehazing(0))
    dehazed_errors, hazy_errors = (
        np.abs(
            synthetic_tasks.predict_probabilities(
                synthetic_tasks.train_method("dark-channel", inputs, **options), inputs
            ).numpy()
            - clear
        )
        for options in ({"patch_radius": 2}, {"removed": 0})
    )
    assert dehazed_errors.mean() < 0.3 * hazy_errors.mean()
