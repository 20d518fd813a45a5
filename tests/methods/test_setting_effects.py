"""Ablation tests of the open-set, multi-domain and source-free methods on synthetic shifts.

Each test checks that a method has its intended effect, relative to an ablation or a baseline.
"""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_tasks
import torch
from synthetic_shifts import (
    LABELS,
    compute_domain_distance,
    compute_domain_outputs,
    make_patch_inputs,
)

from geoshift.benchmark.training.inference import predict_pool
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.registry import load_method
from geoshift.methods.training.batches import BatchLoader
from geoshift.tasks.config.settings import SETTINGS
from geoshift.tasks.config.track import OptimizerConfig

TRACK = {"iterations": 120, "batch": 48, "bottleneck": 16}
OPEN_SET_LABELS = np.arange(300) % 4  # class 3 is unknown
DOMAIN_IDS = np.arange(300) // 100


def sample_points(labels, seed, std=0.5):
    """Return [N, 8] Gaussian samples whose class means lie on the coordinate axes."""
    return 3 * np.eye(8)[labels] + std * np.random.default_rng(seed).normal(size=(len(labels), 8))


def expand_to_patches(vectors):
    """Repeat `vectors` [N, 8] with noise over patches [N, 3, 3, 8]."""
    return vectors[:, None, None] + 0.3 * np.random.default_rng(0).normal(
        size=(len(vectors), 3, 3, 8)
    )


def predict_classes(model, inputs):
    """Return the predicted class of each target sample, or 3 if it is rejected."""
    predictions = list(predict_pool(model, inputs.target, 0))
    classes = torch.cat([prediction.values for prediction in predictions]).argmax(1).numpy()
    if predictions[0].rejected is None:
        return classes
    return np.where(torch.cat([prediction.rejected for prediction in predictions]), 3, classes)


def measure_full_and_ablated(measure, method, inputs, ablation, **options):
    """Return `measure(model)` after training with `options`, and with `options | ablation`."""
    models = [
        synthetic_tasks.train_method(method, inputs, **options | overrides).eval()
        for overrides in ({}, ablation)
    ]
    with torch.no_grad():
        return [float(measure(model)) for model in models]


@pytest.mark.parametrize(
    ("method", "options", "ablation"),
    [
        ("osbp", {}, {"weight": 0}),
        ("damc", {}, {"weight": 0}),
        ("sta", {"picks": 8, "unknown": 1}, {"unknown": 0}),
        ("mts", {"picks": 8}, {"unknown": 0}),
        ("uadal", {}, {"unknown": 0}),
        ("anna", {}, {"weight": 0, "adjust": 0}),
        ("wgdt", {"margin": 0.3}, {"warm_up": 1}),
        ("uan", {"threshold": 0}, {"threshold": 1}),
        ("ovanet", {}, None),
    ],
)
def test_unknown_class_is_rejected(method, options, ablation):
    source, target = sample_points(LABELS, 0), sample_points(OPEN_SET_LABELS, 1)
    if method == "anna":
        source, target = expand_to_patches(source), expand_to_patches(target)
    inputs = synthetic_tasks.make_training_inputs(source, LABELS, target, **TRACK)

    def compute_hos(model):
        correct_mask = predict_classes(model, inputs) == OPEN_SET_LABELS
        known_accuracy = correct_mask[OPEN_SET_LABELS < 3].mean()
        unknown_accuracy = correct_mask[OPEN_SET_LABELS == 3].mean()
        return 2 * known_accuracy * unknown_accuracy / (known_accuracy + unknown_accuracy)

    baseline = (
        synthetic_tasks.train_method("source-only", inputs)
        if ablation is None
        else synthetic_tasks.train_method(method, inputs, **options | ablation)
    )
    model = synthetic_tasks.train_method(method, inputs, **options)
    assert compute_hos(model) > compute_hos(baseline) + 0.25


@pytest.mark.parametrize(
    ("method", "options"),
    [("pada", {"weight": 3}), ("san", {"weight": 1}), ("iwan", {"entropy": 0})],
)
def test_partial_method_avoids_classes_absent_from_target(method, options):
    """DANN is the baseline, because each method reduces to it under uniform weights."""
    source_labels, target_labels = np.arange(300) % 6, np.arange(300) % 2
    inputs = synthetic_tasks.make_training_inputs(
        sample_points(source_labels, 0, 1),
        source_labels,
        sample_points(target_labels, 1, 1),
        **TRACK | {"iterations": 200},
    )
    models = (
        synthetic_tasks.train_method(method, inputs, **options),
        synthetic_tasks.train_method("dann", inputs, weight=3),
    )
    accuracy, dann_accuracy = (
        np.mean(predict_classes(model, inputs) == target_labels) for model in models
    )
    assert accuracy > dann_accuracy + 0.07


def make_multi_source_inputs(target_offset=(2.5, -1, 0, 2, 0, 0, 0, 0), **track):
    """Return inputs in which the three sources and the target all have different offsets."""
    source = sample_points(LABELS, 0) + 2 * np.eye(8)[5 + DOMAIN_IDS]
    return replace(
        synthetic_tasks.make_training_inputs(
            source, LABELS, sample_points(LABELS, 1) + target_offset, **TRACK | track
        ),
        domains=DOMAIN_IDS,
    )


@pytest.mark.parametrize(
    ("method", "options", "ablation"),
    [
        ("m3sda", {}, {"weight": 0}),
        ("mme-fusion", {"weight": 1}, {"weight": 0}),
        ("mcsn", {"pseudo": 0}, {"weight": 0}),
        ("dctn", {"pseudo": 0}, {"weight": 0}),
        ("mb-net", {"features": 10}, {"features": 0, "outputs": 0}),
    ],
)
def test_sources_are_aligned_with_target(method, options, ablation):
    inputs = make_multi_source_inputs()

    def compute_distance(model):
        outputs = compute_domain_outputs(model, inputs)
        if method == "mb-net":
            outputs = [
                replace(output, features=model.heads[0][0](output.features)) for output in outputs
            ]
        return compute_domain_distance(*outputs)

    full, ablated = measure_full_and_ablated(compute_distance, method, inputs, ablation, **options)
    assert full < 0.85 * ablated


def test_simpal_reduces_target_entropy():
    inputs = make_multi_source_inputs()
    full, ablated = measure_full_and_ablated(
        lambda model: entropy(
            synthetic_tasks.predict_probabilities(model, inputs).clamp(min=1e-9).log()
        ).mean(),
        "simpal",
        inputs,
        {"pseudo": 0},
    )
    assert full < 0.7 * ablated


def test_amda_learns_rare_class():
    labels = (np.arange(300) % 20 == 0).astype(int)
    inputs = synthetic_tasks.make_training_inputs(
        sample_points(labels, 0, 2.5), labels, sample_points(np.ones(300, int), 1, 2.5), **TRACK
    )
    inputs = replace(inputs, domains=DOMAIN_IDS)
    full, ablated = measure_full_and_ablated(
        lambda model: predict_classes(model, inputs).mean(), "amda", inputs, {"balance": 0}
    )
    assert full > ablated + 0.15


def compute_mean_dispersion(features, groups):
    """Return the standard deviation of the three group means, relative to that of `features`."""
    means = torch.stack([features[groups == group].mean(0) for group in range(3)])
    return means.std(0).norm() / features.std(0).norm()


@pytest.mark.parametrize("method", ["amean", "tsan"])
def test_latent_targets_are_aligned(method, monkeypatch):
    # The features would oscillate if the discriminator learned as slowly as they do.
    fast_optimizer = OptimizerConfig(name="adamw", lr=0.02, momentum=0.5)
    monkeypatch.setattr(
        load_method(method), "apart", lambda self: [(self.target_discriminator, fast_optimizer)]
    )
    source, target = (np.pad(sample_points(LABELS, seed), ((0, 0), (0, 12))) for seed in (0, 1))
    noise = np.random.default_rng(0).normal(size=(2, 300, 17))
    source[:, 3:], target[:, 3:] = noise[0], noise[1] + 1.2 * noise[0, :3][DOMAIN_IDS]
    inputs = synthetic_tasks.make_training_inputs(
        source, LABELS, target, **TRACK, optimizer={"name": "sgd", "lr": 0.05, "momentum": 0}
    )
    options = {
        "weight": 0,
        "entropy": 0,
        "targets": 3,
        "rounds": 1,
        **({"warm_up": 0.2} if method == "tsan" else {}),
        "between": 3,
    }
    full, ablated = measure_full_and_ablated(
        lambda model: compute_mean_dispersion(
            compute_domain_outputs(model, inputs)[1].features, DOMAIN_IDS
        ),
        method,
        inputs,
        {"between": 0},
        **options,
    )
    assert full < 0.9 * ablated


def test_mmd_drcn_aligns_sources():
    inputs = make_multi_source_inputs()
    full, ablated = measure_full_and_ablated(
        lambda model: compute_mean_dispersion(
            compute_domain_outputs(model, inputs)[0].features, DOMAIN_IDS
        ),
        "mmd-drcn",
        inputs,
        {"weight": 0},
    )
    assert full < 0.6 * ablated


def test_mixstyle_predicts_class_under_mixed_styles():
    rows, columns = np.indices((32, 32)) // 4
    gray = 0.3 + 0.1 * np.stack([rows % 2, columns % 2, (rows + columns) % 2])[LABELS, ..., None]
    source, target = gray + 0.03 * np.random.default_rng(0).normal(size=(2, 300, 32, 32, 3))
    source *= np.array([0.6, 1, 1.5])[LABELS, None, None, None]
    track = {
        **synthetic_tasks.TINY_RESNET,
        "iterations": 80,
        "batch": 16,
        "optimizer": {"name": "adamw", "lr": 0.01},
    }
    inputs = synthetic_tasks.make_training_inputs(source, LABELS, target, **track)

    def compute_mixed_style_loss(model):
        torch.manual_seed(0)
        model.options = model.Options(chance=1)
        return model.losses(BatchLoader(model.context, 300, 0).get_batch(0))["task"]

    full, ablated = measure_full_and_ablated(
        compute_mixed_style_loss, "mixstyle", inputs, {"chance": 0}, chance=1
    )
    assert full < 0.5 * ablated


@pytest.mark.parametrize("method", ["standardgan", "daugnet"])
def test_style_transfer_is_robust_to_color_cast(method):
    translator = synthetic_tasks.TRANSLATOR | {"iterations": 150 if method == "daugnet" else 60}
    inputs = replace(
        make_patch_inputs(lambda x: x + np.array([0.5, 0, -0.2]), translator=translator),
        domains=DOMAIN_IDS,
    )
    accuracy, baseline_accuracy = (
        synthetic_tasks.compute_accuracy(synthetic_tasks.train_method(name, inputs), inputs, LABELS)
        for name in (method, "source-only")
    )
    assert accuracy > baseline_accuracy + 0.2


def test_soda2_aligns_spectral_and_spatial_paths():
    inputs = synthetic_tasks.make_training_inputs(
        expand_to_patches(sample_points(LABELS, 0)),
        LABELS,
        expand_to_patches(sample_points(LABELS, 1) + np.linspace(0, 2, 8)),
        iterations=40,
        batch=32,
    )

    def compute_distance(model):
        source_maps, target_maps = (
            model.aligned(pool.take(np.arange(300))) for pool in (inputs.source, inputs.target)
        )
        return max(
            (source_maps[path].mean(0) - target_maps[path].mean(0)).norm()
            / source_maps[path].std(0).norm()
            for path in ("spectral", "spatial")
        )

    full, ablated = measure_full_and_ablated(
        compute_distance, "soda2", inputs, {"weight": 0}, weight=1
    )
    assert full < 0.7 * ablated


def test_shot_adapts_without_source_data():
    inputs = replace(make_multi_source_inputs(), setting_spec=SETTINGS["source-free"])
    target = sample_points(LABELS, 1) @ (np.eye(8) + 1.1 * np.diag([1, 1, 0, 0, 0, 0, 0], 1))
    inputs = replace(inputs, target=synthetic_tasks.make_pool(target), target_key="sheared")
    full, ablated = measure_full_and_ablated(
        lambda model: synthetic_tasks.compute_accuracy(model, inputs, LABELS),
        "shot",
        inputs,
        {"weight": 0, "pseudo": 0},
    )
    assert full > ablated + 0.15
