"""Each classical method must beat an unadapted classifier on a synthetic shift."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_tasks
from sklearn.datasets import make_moons
from synthetic_shifts import rotate_points

from geoshift.methods.registry import load_method

LABELS = np.arange(300) % 3
pytestmark = pytest.mark.filterwarnings("ignore:.*one class")


def make_blob_domains(feature_count=8, std=0.5):
    """Return a source and a target with the same three Gaussian classes, [2, 300, features]."""
    noise = np.random.default_rng(0).normal(size=(2, 300, feature_count))
    return 3 * np.eye(feature_count)[LABELS] + std * noise


def measure_accuracy(
    method, source, target, labels=LABELS, target_labels=None, classifier="svm", **options
):
    inputs = synthetic_tasks.make_training_inputs(
        source, labels, target, classifier=classifier, z_scores=False
    )
    supports_different_bands = load_method(method).traits.supports_different_bands
    if (supports_different_bands and method != "ma") or method == "cascade":
        shots = synthetic_tasks.make_pool(target[:15]).with_labels(labels.__getitem__)
        paired_pools = inputs.source, inputs.target
        inputs = replace(
            inputs,
            **{"shots": shots} if method in ("ssma", "kema") else {"paired_pools": paired_pools},
        )
    return synthetic_tasks.compute_accuracy(
        synthetic_tasks.train_method(method, inputs, **options),
        inputs,
        labels if target_labels is None else target_labels,
    )


@pytest.mark.parametrize(
    ("method", "options", "ablation"),
    [
        ("tca", {"dimensions": 2, "kernel": "primal", "ridge": 1e-3}, {"ridge": 1e6}),
        ("jda", {"dimensions": 2, "kernel": "primal", "ridge": 1e-2}, {"ridge": 1e6}),
        ("tjm", {"dimensions": 2}, {"ridge": 1e9}),
        ("sstca", {"dimensions": 2, "ridge": 1e-4, "width": 10}, {"ridge": 1e6}),
    ],
)
def test_minimizing_mmd_removes_the_shift_direction(method, options, ablation):
    # JDA scales samples to unit norm, which distorts them less far from the origin.
    source, target = make_blob_domains() + (20 if method == "jda" else 0)
    target += [3, 0, 0, 4, 0, 0, 0, 0]
    assert (
        measure_accuracy(method, source, target, **options)
        > measure_accuracy(method, source, target, **options | ablation) + 0.2
    )


@pytest.mark.parametrize(
    "method",
    ["sa", "gfk", "jgsa", "linear-ot", "entropic-ot", "graph-matching", "ma", "em-gaussian"],
)
def test_translated_and_scaled_target_is_aligned(method):
    source, target = make_blob_domains()
    target = target * np.linspace(1.3, 0.8, 8) + [2.6, -1.2, 0, 0, 0, 0, 0, 0]
    assert (
        measure_accuracy(method, source, target)
        > measure_accuracy("source-only", source, target) + 0.15
    )


@pytest.mark.parametrize("method", ["pca", "kpca"])
def test_principal_components_remove_noise(method):
    source, target = make_blob_domains(200, std=0.8)
    accuracies = [
        measure_accuracy(name, source, target, classifier="1-nn", **options)
        for name, options in ((method, {"dimensions": 2}), ("source-only", {}))
    ]
    assert accuracies[0] > accuracies[1] + 0.1


@pytest.mark.parametrize("method", ["cca", "kcca", "ssma", "kema"])
def test_sensor_with_different_bands_is_aligned(method):
    source, target = make_blob_domains()
    resensed = np.tanh(target @ np.random.default_rng(1).normal(size=(8, 5)) / 4)
    options = {"dimensions": 2} if "cca" in method else {}
    assert measure_accuracy(method, source, resensed, **options) > 0.85
    # With misaligned pairs or shot labels, the classes are mismatched.
    order = np.roll(np.arange(300), 1)
    assert (
        measure_accuracy(method, source, resensed[order], target_labels=LABELS[order], **options)
        < 0.7
    )


def test_cascade_improves_with_the_first_date():
    source, target = make_blob_domains(3)[0], make_blob_domains(3, std=2)[1]
    estimator = (
        load_method("cascade").estimator().fit(source, LABELS, target, twins=(source, target))
    )
    assert (
        np.mean(estimator.predict(target, before=source) == LABELS)
        > estimator.score(target, LABELS) + 0.15
    )


def test_cascade_keeps_class_identities_when_one_class_moves_onto_another():
    source, noise = make_blob_domains(3)
    target = np.roll(noise, 1, axis=1)
    estimator = (
        load_method("cascade").estimator().fit(source, LABELS, target, twins=(source, target))
    )
    assert estimator.score(target, LABELS) > 0.95


def test_kmm_fits_a_linear_boundary_on_the_target_support():
    rng = np.random.default_rng(0)
    source, target = rng.uniform(-2, 2, (600, 2)), rng.uniform([1, -2], [2, 2], (600, 2))
    labels, target_labels = ((X[:, 1] > X[:, 0] ** 2 - 2).astype(int) for X in (source, target))
    adapted, baseline = (
        measure_accuracy(name, source, target, labels, target_labels, "logistic")
        for name in ("kmm", "source-only")
    )
    assert adapted > baseline + 0.1


@pytest.mark.parametrize(
    ("method", "ablation"),
    [("tsvm", {"rounds": 0}), ("dasvm", None), ("lapsvm", {"smoothness": 0})],
)
def test_boundary_moves_into_the_low_density_region_of_the_target(method, ablation):
    (source, labels), (target, target_labels) = (
        make_moons(400, noise=0.07, random_state=seed) for seed in (0, 1)
    )
    source, target = source - [0.5, 0.25], rotate_points(target - [0.5, 0.25], 30)
    options = {"lapsvm": {"smoothness": 1000}, "tsvm": {"rounds": 20}}.get(method, {})
    baseline = measure_accuracy(
        method if ablation else "source-only",
        source,
        target,
        labels,
        target_labels,
        **ablation or {},
    )
    assert (
        measure_accuracy(method, source, target, labels, target_labels, **options) > baseline + 0.08
    )


def test_virtual_svm_is_robust_to_shadow():
    source, target = make_blob_domains(std=0.2) + 10
    adapted, baseline = (
        measure_accuracy("virtual-svm", source, 0.7 * target, gain=gain, tilt=0)
        for gain in (0.35, 0)
    )
    assert adapted > baseline + 0.2


@pytest.mark.parametrize("method", ["invariant-bands", "invariant-bands-kernel"])
def test_discriminative_bands_are_rejected_if_they_shift(method):
    source, target = make_blob_domains(8, std=0.3)
    for domain in source, target:
        domain[:, 3:6] = 0.4 * np.eye(3)[LABELS] * 3 + 0.3 * np.roll(domain[:, 3:6], 1, 0) / 0.3
    target[:, :3] += [4, -3, 2]
    adapted, baseline = (
        measure_accuracy(method, source, target, bands=2, invariance=invariance)
        for invariance in (0.6, 0)
    )
    assert adapted > baseline + 0.2


def run_active_learning(name, source, labels, target, target_labels, rounds, batch_size, **options):
    learner, unlabeled = (
        load_method(name).estimator(rounds=rounds, **options),
        np.arange(len(target)),
    )
    learner.fit(source, labels, target)
    for _ in range(rounds):
        rows = unlabeled[learner.query(target[unlabeled], batch_size)]
        learner.teach(target[rows], target_labels[rows])
        unlabeled = np.setdiff1d(unlabeled, rows)
    return learner


def test_breaking_ties_learns_faster_than_random_queries():
    source, target = np.random.default_rng(0).uniform(-1, 1, (2, 1000, 2))
    labels, target_labels = (
        source[:30, 0] > 0.4 * source[:30, 1],
        target[:, 0] > -0.3 * target[:, 1],
    )
    breaking_ties_accuracy, random_accuracy = (
        run_active_learning(name, source[:30], labels, target, target_labels, 10, 4).score(
            target, target_labels
        )
        for name in ("breaking-ties", "random-query")
    )
    assert 1 - breaking_ties_accuracy < 0.6 * (1 - random_accuracy)


def test_cluster_queries_find_a_new_class_that_breaking_ties_misses():
    source, target = make_blob_domains(3, std=0.8)
    target_labels = np.where((LABELS == 0) & (np.arange(300) < 90), 3, LABELS)
    target[target_labels == 3] = 0.3 * target[target_labels == 3] + [5, -2, -2]
    learned_classes = [
        run_active_learning(
            name, source, LABELS, target, target_labels, 2, 3, classifier="logistic"
        ).classes_
        for name in ("cluster-query", "breaking-ties")
    ]
    assert [3 in classes for classes in learned_classes] == [True, False]


def test_tradaboost_downweights_a_source_that_contradicts_the_target():
    source, target = make_blob_domains(3, std=0.7)
    target += [2.5, -1, 0]
    boosted, baseline = (
        run_active_learning(
            "random-query",
            source,
            LABELS,
            target,
            LABELS,
            10,
            3,
            tradaboost=tradaboost,
            classifier="logistic",
        )
        for tradaboost in (True, False)
    )
    assert boosted.report()["source weight"] < baseline.report()["source weight"] == 1
    assert boosted.score(target, LABELS) > baseline.score(target, LABELS) + 0.02
