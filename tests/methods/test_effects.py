"""Ablations of classification methods on synthetic shifts, with adaptation on and off."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_tasks
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from synthetic_shifts import (
    LABELS,
    compute_accuracy_gain,
    compute_domain_outputs,
    compute_target_accuracy,
    make_blob_inputs,
    make_patch_inputs,
    rotate_points,
    shift_points,
)

from geoshift.methods.blocks.entropy import entropy

ZERO_WEIGHT = {"weight": 0}


@pytest.mark.parametrize("method", ["adabn", "standardize", "coral", "tent"])
def test_moment_matching_corrects_a_scale_and_an_offset(method):
    assert compute_accuracy_gain(method, make_blob_inputs(lambda x: 2 * x + 8)) > 0.3


def test_coral_corrects_a_shear_that_standardization_cannot():
    inputs = make_blob_inputs(lambda x: x @ np.array([[1, 0.9], [0.9, 1]]), cluster_std=0.3)
    assert compute_accuracy_gain("coral", inputs, ablation={"ridge": 1e6}, ridge=1e-3) > 0.1


def test_deep_coral_reduces_the_distance_between_covariances():
    inputs = make_blob_inputs(lambda x: x * [1, 0.5])

    def compute_covariance_distance(weight):
        model = synthetic_tasks.train_method("deep-coral", inputs, weight=weight)
        source, target = (output.logits.T.cov() for output in compute_domain_outputs(model, inputs))
        return (source - target).norm() / source.norm()

    assert compute_covariance_distance(1) < 0.5 * compute_covariance_distance(0)


@pytest.mark.parametrize(
    ("method", "ablation", "options"),
    [
        *((name, ZERO_WEIGHT, {}) for name in ("dann", "cdan", "mdd", "mcc", "bnm", "wdgrl")),
        *(
            (name, ZERO_WEIGHT, {})
            for name in ("ddc", "dan", "jan", "dsan", "cat", "atdoc", "hcrpl", "can")
        ),
        ("cda", ZERO_WEIGHT | {"mean_weight": 0}, {}),
        ("deepjdot", {"feature_weight": 0}, {"feature_weight": 0.1}),
        ("mstn", ZERO_WEIGHT, {"critic_weight": 0, "weight": 3}),
        ("daan", {"class_weight": 0}, ZERO_WEIGHT | {"class_weight": 0.5}),
        ("srada", ZERO_WEIGHT | {"entropy": 0, "triplets": 0}, {}),
        ("cbst", {"max_portion": 0}, {"first_portion": 0.4, "portion_step": 0.2, "max_portion": 1}),
        ("mean-teacher", ZERO_WEIGHT, {"noise": 0.5}),
    ],
)
def test_adaptation_improves_accuracy_on_shifted_clusters(method, ablation, options):
    inputs = make_blob_inputs(shift_points)
    assert compute_accuracy_gain(method, inputs, options | ablation, **options) > 0.05


@pytest.mark.parametrize(
    ("method", "ablation", "options"),
    [
        ("pseudo-label", ZERO_WEIGHT, {"ramp_start": 0.3}),
        ("atda", {"threshold": 1}, {}),
        ("pfan", ZERO_WEIGHT, {"critic_weight": 0, "weight": 10}),
        ("dial", ZERO_WEIGHT, {"critic_weight": 0, "weight": 0.05, "threshold": 0.9}),
        ("adda", {"rate": 1e-9}, {}),
    ],
)
def test_adaptation_improves_accuracy_with_frozen_batch_norm(method, ablation, options):
    inputs = make_blob_inputs(lambda x: x + np.array([2.6, 0]), 0.4, batch_norm="frozen")
    assert compute_accuracy_gain(method, inputs, options | ablation, **options) > 0.08


def compute_class_distance(model, inputs):
    """Return the mean source-target distance of class centroids, over that between classes."""
    source, target = (
        torch.stack([output.features[label == LABELS].mean(0) for label in range(3)])
        for output in compute_domain_outputs(model, inputs)
    )
    return float((source - target).norm(dim=1).mean() / torch.pdist(source).mean())


def test_associative_aligns_the_class_centroids():
    inputs = make_blob_inputs(lambda x: rotate_points(x, 35), 0.4)
    adapted, ablated = (
        synthetic_tasks.train_method("associative", inputs, visit=1, delay=delay)
        for delay in (0.04, 1)
    )
    assert compute_class_distance(adapted, inputs) < 0.7 * compute_class_distance(ablated, inputs)


def test_cst_lowers_the_source_error_of_a_head_fitted_on_the_target():
    inputs = make_blob_inputs(lambda x: rotate_points(x, 35), 0.4)

    def compute_source_error(weight, seed):
        model = synthetic_tasks.train_method(
            "cst", replace(inputs, seed=seed), weight=weight, entropy=0
        )
        source, target = compute_domain_outputs(model, inputs)
        head = Ridge(0.001).fit(normalize(target.features), np.eye(3)[target.logits.argmax(1)])
        return np.square(head.predict(normalize(source.features)) - np.eye(3)[LABELS]).mean()

    adapted, ablated = (
        sum(compute_source_error(weight, seed) for seed in range(3)) for weight in (2, 0)
    )
    assert adapted < 0.5 * ablated


def test_afn_increases_the_target_feature_norms():
    inputs = make_blob_inputs(lambda x: x / 3)
    models = (synthetic_tasks.train_method("afn", inputs, weight=weight) for weight in (0.05, 0))
    adapted, ablated = (compute_domain_outputs(model, inputs)[1].features for model in models)
    assert adapted.norm(dim=1).mean() > 1.5 * ablated.norm(dim=1).mean()


def test_bsp_reduces_the_largest_singular_value():
    inputs = make_blob_inputs(shift_points)
    adapted, ablated = (
        synthetic_tasks.train_method("bsp", inputs, penalty=penalty, weight=0)
        for penalty in (0.001, 0)
    )
    singular_values = [
        torch.linalg.svdvals(compute_domain_outputs(model, inputs)[1].features)[0]
        for model in (adapted, ablated)
    ]
    assert singular_values[0] < 0.7 * singular_values[1]
    assert compute_target_accuracy(adapted, inputs) > 0.6


@pytest.mark.parametrize(
    ("method", "ablation", "options"),
    [
        ("ican", ZERO_WEIGHT, {"collaboration": 0, "width": 1e-9, "weight": 3}),
        ("ta3n", ZERO_WEIGHT, {"entropy": 0}),
        ("mlada", {"rate": 1e-9}, {}),
        ("fixmatch", ZERO_WEIGHT, {"cutout": 0.2, "colour": 0.8}),
    ],
)
def test_adaptation_makes_features_invariant_to_a_color_cast(method, ablation, options):
    batch_norm = "frozen" if method == "mlada" else "joint"
    inputs = make_patch_inputs(
        lambda x: x + np.array([0.2, 0, -0.12]), iterations=120, batch_norm=batch_norm
    )
    ablated, adapted = (
        compute_class_distance(
            synthetic_tasks.train_method(method, inputs, **options | overrides), inputs
        )
        for overrides in (ablation, {})
    )
    assert adapted < 0.7 * ablated


def test_strong_augmentation_makes_features_invariant_to_brightness():
    inputs = make_patch_inputs(lambda x: x + 0.15, iterations=120)
    augmented, ablated = (
        synthetic_tasks.train_method("source-only-strong", inputs, colour=strength, cutout=0)
        for strength in (0.8, 0)
    )
    assert compute_class_distance(augmented, inputs) < 0.7 * compute_class_distance(ablated, inputs)


@pytest.mark.parametrize("method", ["spl", "capls"])
def test_projection_removes_a_direction_that_varies_only_in_the_target(method):
    rng = np.random.default_rng(0)
    source, target = 3 * np.eye(10)[LABELS] + 0.4 * rng.standard_normal((2, 300, 10))
    target += rng.normal(2, 2, (300, 1)) * np.array([1, -1, 0, 1, 0, 0, 0, 0, 0, 0])
    inputs = synthetic_tasks.make_training_inputs(source, LABELS, target)
    assert compute_accuracy_gain(method, inputs, ablation={"rounds": 0}) > 0.1


def test_mcd_reduces_the_discrepancy_of_its_heads_on_the_target():
    inputs = make_blob_inputs(rotate_points)

    def compute_discrepancy(weight):
        model = synthetic_tasks.train_method("mcd", inputs, weight=weight)
        target = compute_domain_outputs(model, inputs)[1]
        second_probabilities = model.second_head(target.features).softmax(1)
        return (target.logits.softmax(1) - second_probabilities).abs().mean()

    assert compute_discrepancy(1) < 0.5 * compute_discrepancy(0)


def test_tent_lowers_entropy_over_the_test_stream():
    inputs = make_blob_inputs(rotate_points)
    adapted, ablated = (
        entropy(
            synthetic_tasks.predict_probabilities(
                synthetic_tasks.train_method("tent", inputs, lr=lr), inputs
            ).log()
        )[-100:].mean()
        for lr in (0.5, 1e-9)
    )
    assert adapted < 0.9 * ablated


def test_rhm_improves_accuracy_under_a_color_cast():
    inputs = make_patch_inputs(lambda x: x + np.array([0.5, 0, -0.2]))
    assert compute_accuracy_gain("rhm", inputs) > 0.3


def test_jprnet_trains_its_translator_end_to_end():
    inputs = make_patch_inputs(lambda x: x + 0.2, iterations=10)
    adapted, ablated = (
        synthetic_tasks.train_method("jprnet", inputs, weight=weight) for weight in (1, 0)
    )
    # Both start from the same cached translator, so any difference is due to the domain loss.
    images = inputs.source.take(np.arange(8))
    assert not torch.allclose(adapted.translator(images), ablated.translator(images), atol=1e-5)
