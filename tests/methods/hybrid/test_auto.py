"""Tests of the decisions that `auto` makes on synthetic shifts."""

import json
from dataclasses import replace

import numpy as np
import pytest
import synthetic_tasks
import torch

from geoshift.methods.blocks.auto.rescalings import QuantileMap
from geoshift.tasks.kinds.classification import Classification

UNIFORM, SKEWED = np.full(4, 0.25), np.array([0.8, 0.15, 0.05, 0])
LDA_TRACK = {"classifier": "lda", "optimizer": None, "iterations": 0, "batch": 256}


def make_spectra(seed, proportions=UNIFORM, count=400):
    """Return spectra and labels. A common brightness term correlates the eight bands."""
    rng = np.random.default_rng(seed)
    means = 0.4 * np.random.default_rng(0).standard_normal((4, 8)) + np.arange(4)[:, None]
    labels = rng.choice(4, count, p=proportions)
    noise = 0.3 * rng.standard_normal((count, 8)) + 0.5 * rng.standard_normal((count, 1))
    return means[labels] + noise, labels


def make_embeddings(seed, drift, proportions, count=300):
    """Return embeddings and labels. Each class has three modes, which `drift` displaces."""
    mode_rng, rng = np.random.default_rng(0), np.random.default_rng(seed)
    modes = 0.5 * mode_rng.standard_normal((len(proportions), 1, 48))
    modes = modes + 0.2 * mode_rng.standard_normal((len(proportions), 3, 48))
    labels = rng.choice(len(proportions), count, p=proportions)
    rows = (modes + drift)[labels, rng.integers(3, size=count)]
    return rows + 0.5 * rng.standard_normal(rows.shape), labels


def evaluate_auto(inputs, target_labels):
    """Return the accuracy gain of `auto` over source-only, and its validated report."""
    model = synthetic_tasks.train_method("auto", inputs)
    adapted, baseline = (
        synthetic_tasks.predict_probabilities(fitted, inputs)
        for fitted in (model, synthetic_tasks.train_method("source-only", inputs))
    )
    assert adapted.min() >= 0
    assert adapted.sum(1).numpy() == pytest.approx(1, abs=1e-5)
    report = json.loads(json.dumps(model.report(), allow_nan=False))["auto"]
    assert report["reasons"]
    assert report["adapted"] != torch.equal(adapted, baseline)
    accuracies = [
        (probabilities.argmax(1).numpy() == target_labels).mean()
        for probabilities in (adapted, baseline)
    ]
    return accuracies[0] - accuracies[1], report


def evaluate_on_arrays(source, target, kind=None, **track):
    return evaluate_auto(
        synthetic_tasks.make_training_inputs(*source, target[0], kind, **track or LDA_TRACK),
        target[1],
    )


def apply_calibration_shift(X):
    return X * np.linspace(0.6, 1.5, 8) + np.linspace(2, -1, 8)


@pytest.mark.parametrize("track", [LDA_TRACK, {"iterations": 60, "batch": 64}])
@pytest.mark.parametrize("proportions", [UNIFORM, np.array([0.5, 0.3, 0.1, 0.1])])
def test_auto_corrects_a_calibration_shift(track, proportions):
    target, target_labels = make_spectra(2, proportions)
    gain, report = evaluate_on_arrays(
        make_spectra(1), (apply_calibration_shift(target), target_labels), **track
    )
    assert gain > 0.1
    assert report["dropped"] == []


def test_auto_compares_the_source_scene_with_the_target_scene():
    """Both scenes have a large unlabeled land cover class, and there is no shift between them."""
    scenes = [
        np.vstack([make_spectra(seed)[0], make_spectra(seed + 2)[0] - 9])[::-1] for seed in (2, 3)
    ]
    inputs = synthetic_tasks.make_training_inputs(*make_spectra(1), scenes[0], **LDA_TRACK)
    inputs_with_scene = replace(
        inputs, source=inputs.source.with_scene(synthetic_tasks.make_pool(scenes[1]))
    )
    assert evaluate_auto(inputs, 0)[1]["adapted"]
    assert not evaluate_auto(inputs_with_scene, 0)[1]["adapted"]


def test_auto_drops_a_corrupted_band_and_ignores_its_values():
    target, target_labels = make_spectra(2)
    target[:, 5] = np.random.default_rng(3).normal(0, 5, len(target))
    inputs = synthetic_tasks.make_training_inputs(*make_spectra(1), target, **LDA_TRACK)
    gain, report = evaluate_auto(inputs, target_labels)
    assert gain > 0.1
    assert report["dropped"] == [5]
    model, zeroed_target = (
        synthetic_tasks.train_method("auto", inputs),
        synthetic_tasks.make_pool(target * (np.arange(8) != 5)),
    )
    assert torch.equal(
        *(
            synthetic_tasks.predict_probabilities(model, variant)
            for variant in (inputs, replace(inputs, target=zeroed_target))
        )
    )


def test_clusters_are_used_when_classes_shift_independently():
    proportions, drift = np.full(8, 1 / 8), np.random.default_rng(4).standard_normal((8, 1, 48))
    gain, report = evaluate_on_arrays(
        make_embeddings(1, 0, proportions), make_embeddings(2, 1.5 * drift, proportions)
    )
    assert report["cluster_weight"] > 0.5
    assert gain > 0.1


def test_clusters_are_not_used_when_the_target_lacks_classes():
    drift = 0.3 * np.random.default_rng(4).standard_normal((4, 3, 48))
    gain, report = evaluate_on_arrays(
        make_embeddings(1, 0, UNIFORM), make_embeddings(2, drift, np.array([0.9, 0.1, 0, 0]))
    )
    assert not report.get("cluster_weight")
    assert gain > -0.02


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (make_spectra(2)[0], "looks like the source"),
        (make_spectra(2, SKEWED)[0], "looks like the source"),
        (apply_calibration_shift(make_spectra(2, count=5)[0]), "too few"),
        (make_spectra(2, SKEWED)[0] + 0.25 * (-1) ** np.arange(8), "too weak"),
    ],
)
def test_auto_falls_back_to_source_only(target, reason):
    _, report = evaluate_on_arrays(make_spectra(1), (target, 0))
    assert (report["adapted"], report["dropped"]) == (False, [])
    assert reason in " ".join(report["reasons"])


def test_probabilities_of_a_row_are_independent_of_its_batch():
    inputs = synthetic_tasks.make_training_inputs(
        *make_spectra(1), apply_calibration_shift(make_spectra(2)[0]), **LDA_TRACK
    )
    model, unseen = (
        synthetic_tasks.train_method("auto", inputs),
        apply_calibration_shift(make_spectra(3)[0]),
    )
    batched, single = (
        synthetic_tasks.predict_probabilities(
            model, replace(inputs, target=synthetic_tasks.make_pool(rows))
        )
        for rows in (unseen, unseen[:1])
    )
    assert single[0].numpy() == pytest.approx(batched[0].numpy(), abs=1e-6)


@pytest.mark.parametrize("band_count", [1, 2, 300])
def test_auto_handles_constant_bands_and_rare_or_missing_classes(band_count):
    rng = np.random.default_rng(0)
    labels = np.append(np.arange(99) % 2 * 2, 3)  # no sample of class 1 or 4, one of class 3
    source, target = 2 * labels[:, None] + 0.3 * rng.standard_normal((2, 100, band_count))
    source[:, 1::2] = target[:, 1::4] = 7
    gain, report = evaluate_on_arrays(
        (source, labels), (target + 5, labels), Classification(5), iterations=40, batch=32
    )
    assert report["adapted"]
    assert gain > 0.3


def test_auto_handles_constant_domains():
    source, labels = make_spectra(1, count=60)
    track = {"iterations": 2}
    assert not evaluate_on_arrays((0 * source, labels), (source, labels), **track)[1]["adapted"]
    evaluate_on_arrays((source, labels), (0 * source, labels), **track)


def test_quantile_map_preserves_tied_values():
    rng = np.random.default_rng(0)
    source, target = rng.exponential(size=(2, 2000, 1)) * (rng.random((2, 2000, 1)) < 0.3)
    mapped = QuantileMap(source, 3 * target)(np.array([[0.0], [3.0]]))
    assert mapped.ravel() == pytest.approx([0, 1], abs=0.15)
