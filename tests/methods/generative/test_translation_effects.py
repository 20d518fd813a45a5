"""Tests each translator on a known color shift, and each method's effect on training."""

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
    make_field_inputs,
    make_patch_inputs,
    measure_ablation,
)

from geoshift.benchmark.training.history import TrainingHistory
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.generators import Generator
from geoshift.methods.blocks.translation_losses import compute_rotation_loss

ZERO_WEIGHT = {"weight": 0}
ADAMW_TRACK = {"iterations": 120, "optimizer": {"name": "adamw", "lr": 0.01}}
TRANSLATOR = synthetic_tasks.TRANSLATOR | {"width": 8, "iterations": 300}
UNTRAINED_TRANSLATOR = TRANSLATOR | {"iterations": 2}
slow = pytest.mark.slow


def apply_color_shift(images):
    return images * np.array([1.3, 0.8, 1]) + np.array([0.15, 0.05, -0.15])


def apply_tint(images):
    return images + np.array([0.15, 0, -0.09])


def compute_residual_shift(method, inputs=None, **options):
    """Return the fraction of the known shift that the method's translation does not recover."""
    inputs = inputs or make_field_inputs(apply_color_shift, translator=TRANSLATOR, iterations=10)
    model, index = synthetic_tasks.train_method(method, inputs, **options).eval(), np.arange(24)
    source = inputs.source.take(index)
    expected = (
        torch.from_numpy(apply_color_shift(source.movedim(1, -1).numpy())).movedim(-1, 1).float()
    )
    with torch.no_grad():
        # Roll the targets, so that no image gets its expected result as a style reference.
        previews = {"translated": model.source.take(index)} | model.previews(
            source, expected.roll(1, 0)
        )
    error = previews["translated"] - expected
    if "target, translated" in previews:  # mapped to the source style, or both to a third
        reference = previews["translated"] if method == "gray-world" else source
        error = previews["target, translated"].roll(-1, 0) - reference
    return float(error.abs().mean() / (expected - source).abs().mean())


# At their published weights, these constraints need a far longer budget to allow a color change.
LOW_WEIGHTS = {"cycle": 2, "identity": 1, "edges": 2.5}
METHOD_OPTIONS = {"semi2i": LOW_WEIGHTS, "inverse-da": LOW_WEIGHTS, "ust-dg": {"cycle": 1}}
# Here the color determines the class, so the full semantic weight would prevent a color change.
METHOD_OPTIONS |= {name: {"semantic": 0.01} for name in ("cycada", "bifdanet")}
FAST_METHODS = ["histogram-matching", "fda", "gray-world"]
LEARNED_METHODS = [
    "colormapgan",
    "semi2i",
    "inverse-da",
    "ust-dg",
    "gcgan",
    "distancegan",
    "residualgan",
]


def mark_slow_methods(fast_methods, slow_methods):
    return [*fast_methods, *(pytest.param(name, marks=slow) for name in slow_methods)]


@pytest.mark.parametrize(
    "method",
    mark_slow_methods(
        [*FAST_METHODS, "rhm", "cyclegan"],
        [*LEARNED_METHODS, "cycada", "bifdanet", "jprnet", "dcan"],
    ),
)
def test_translator_recovers_most_of_known_shift(method):
    # A generator that is not residual must first learn to reconstruct its input.
    translator = TRANSLATOR | {"iterations": 600} if method == "ust-dg" else TRANSLATOR
    inputs = make_field_inputs(apply_color_shift, translator=translator, iterations=10)
    assert compute_residual_shift(method, inputs, **METHOD_OPTIONS.get(method, {})) < 0.5


@slow
def test_fcan_recovers_most_of_known_shift_with_pretrained_encoder():
    assert (
        compute_residual_shift(
            "fcan",
            make_field_inputs(
                apply_color_shift, iterations=4, backbone="resnet18.a1_in1k", pretrained=True
            ),
        )
        < 0.5
    )


def test_identity_translator_recovers_none_of_the_shift(monkeypatch):
    forward = Generator.forward
    monkeypatch.setattr(Generator, "forward", lambda self, x: x.nan_to_num() + 0 * forward(self, x))
    translator_config = TRANSLATOR | {"iterations": 5}
    assert compute_residual_shift(
        "cyclegan", make_field_inputs(apply_color_shift, translator=translator_config, iterations=4)
    ) == pytest.approx(1)


@pytest.mark.parametrize("method", mark_slow_methods(FAST_METHODS, ["cyclegan", "csda", "dcan"]))
def test_translation_improves_target_accuracy(method):
    assert (
        compute_accuracy_gain(
            method, make_field_inputs(apply_color_shift, translator=TRANSLATOR, **ADAMW_TRACK)
        )
        > 0.15
    )


@slow
def test_cyclegan_online_fine_tuning_improves_target_accuracy():
    inputs = make_field_inputs(
        apply_color_shift, translator=TRANSLATOR, **ADAMW_TRACK | {"iterations": 250}
    )
    assert compute_accuracy_gain("cyclegan", inputs, online=1, warm_up=0.2) > 0.15


@slow
def test_semantic_loss_preserves_source_network_predictions():
    inputs = make_field_inputs(apply_color_shift, translator=TRANSLATOR, **ADAMW_TRACK)

    def compute_error_rate(model):
        images = model.source.take(np.arange(48))
        predicted = model.translator.source_network(images).logits.argmax(-1)
        return (predicted.numpy() != MASKS).mean()

    enabled, disabled = measure_ablation(compute_error_rate, "cycada", inputs, {"semantic": 1e-6})
    assert enabled < 0.5 * disabled


@slow
def test_cycada_aligns_shift_that_translation_leaves():
    inputs = make_patch_inputs(
        lambda x: x + np.array([0.3, 0, -0.2]),
        iterations=150,
        translator=UNTRAINED_TRANSLATOR,
        batch_norm="frozen",
    )
    assert (
        compute_accuracy_gain(
            "cycada", inputs, ZERO_WEIGHT | {"warm_up": 0.2}, weight=0.3, warm_up=0.2
        )
        > 0.3
    )


@slow
def test_bifdanet_fusion_with_source_network_improves_accuracy():
    # The target network gets almost none of the budget.
    inputs = make_field_inputs(apply_color_shift, translator=TRANSLATOR, **ADAMW_TRACK)
    assert (
        compute_accuracy_gain(
            "bifdanet",
            inputs,
            {"fusion": 0, "warm_up": 0.99, "semantic": 0.01},
            fusion=0.7,
            warm_up=0.99,
            semantic=0.01,
        )
        > 0.1
    )


@slow
@pytest.mark.parametrize(
    ("method", "baseline_options", "options"),
    [
        ("ugcnet", ZERO_WEIGHT, {"weight": 3}),
        ("prc-gan", {"rotation": 0}, {"rotation": 10, "pseudo": 0}),
    ],
)
def test_rotation_loss_makes_output_maps_equivariant(method, baseline_options, options):
    inputs = make_field_inputs(
        apply_color_shift, translator=TRANSLATOR | {"iterations": 60}, **ADAMW_TRACK
    )

    def measure_rotation_loss(model):
        images = (model.source if method == "ugcnet" else model.target).take(np.arange(48))
        return compute_rotation_loss(
            model.kind, model.network(images), model.network(images.rot90(1, (2, 3))), 1, 1
        )

    enabled, disabled = measure_ablation(
        measure_rotation_loss, method, inputs, baseline_options, **options
    )
    assert enabled < 0.7 * disabled


@slow
def test_triada_reduces_domain_distance():
    inputs = make_field_inputs(apply_tint, **ADAMW_TRACK | {"iterations": 200})
    enabled, disabled = measure_ablation(
        lambda model: compute_domain_distance(*compute_domain_outputs(model, inputs)),
        "triada",
        inputs,
        ZERO_WEIGHT,
        weight=0.1,
    )
    assert enabled < 0.7 * disabled


@slow
def test_roadda_reduces_target_entropy():
    inputs = make_field_inputs(lambda x: x + 0.15, **ADAMW_TRACK)
    enabled, disabled = measure_ablation(
        lambda model: entropy(compute_domain_outputs(model, inputs)[1].logits).mean(),
        "roadda",
        inputs,
        {"warm_up": 0.999},
    )
    assert enabled < 0.7 * disabled


@slow
def test_sar_progressive_confuses_its_feature_map_discriminators(tmp_path):
    """The features oscillate in so short an adversarial run, so this averages losses over seeds."""
    inputs = dense_tasks.build_dense_inputs(tmp_path, "detection", iterations=100)
    tinted = apply_tint(inputs.target.take(np.arange(len(inputs.target))).movedim(1, -1).numpy())
    inputs = replace(inputs, target=synthetic_tasks.make_pool(tinted), domain_pair=None)

    def compute_final_losses(weight, seed):
        history = TrainingHistory()
        synthetic_tasks.train_method(
            "sar-progressive", replace(inputs, seed=seed), history, weight=weight, aligned=0.95
        )
        return [np.median(history.loss_curves[f"stage2/{n}"][-50:]) for n in ("local", "images")]

    enabled, disabled = (
        np.mean([compute_final_losses(weight, seed) for seed in range(5)], axis=0)
        for weight in (0.1, 0)
    )
    assert (enabled > 3 * disabled).all()


@pytest.mark.parametrize(
    "method",
    ["cyclegan", pytest.param("semi2i", marks=slow), pytest.param("residualgan", marks=slow)],
)
def test_domains_may_differ_in_bands_and_resolution(method):
    inputs = make_field_inputs(lambda x: x, translator=TRANSLATOR, iterations=4)
    upsampled = inputs.source.take(np.arange(48)).movedim(1, -1).numpy().repeat(2, 1).repeat(2, 2)
    upsampled = np.concatenate([upsampled, upsampled[..., :2] / 2], -1)
    masks = MASKS.repeat(2, 1).repeat(2, 2)
    inputs = replace(
        inputs,
        source=synthetic_tasks.make_pool(upsampled).with_labels(masks.__getitem__),
        source_key="fine",
    )
    model = synthetic_tasks.train_method(
        method, inputs, **LOW_WEIGHTS | {"warm_up": 0} if method == "semi2i" else {}
    )
    assert model.source.take(np.arange(2)).shape == (2, 3, 16, 16)
    assert np.array_equal(model.source.get_labels(), MASKS)
    # The color of each class is arbitrary, but the translations have the target's band statistics.
    np.testing.assert_allclose(model.source.moments.mean, inputs.target.moments.mean, atol=0.05)
    np.testing.assert_allclose(model.source.moments.std, inputs.target.moments.std, rtol=0.4)
