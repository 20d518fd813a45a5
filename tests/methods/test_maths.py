"""Core computations of the methods, against worked examples, float64 formulas and libraries."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import synthetic_tasks
import torch
from reference_training import make_units, make_vector_inputs
from skimage.filters import threshold_otsu
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize, scale

from geoshift.methods.adversarial.deep_coral import compute_coral_distance
from geoshift.methods.adversarial.mcc import compute_class_confusion
from geoshift.methods.blocks.arrays.selective_projection import (
    SelectiveProjection,
    fit_locality_preserving_projection,
    select_by_class,
)
from geoshift.methods.blocks.change_thresholds import find_otsu_threshold
from geoshift.methods.blocks.discriminators import DomainDiscriminator, reverse_gradient
from geoshift.methods.blocks.patch_discriminators import ImageReplayBuffer
from geoshift.methods.blocks.pseudo_labels import compute_class_thresholds, select_balanced
from geoshift.methods.classical.coral import CORALAligner
from geoshift.methods.classical.spl import SPLClassifier
from geoshift.methods.generative.rhm import match_histograms
from geoshift.methods.training.batches import BatchLoader


def test_gradient_reversal_preserves_values_and_negates_gradients():
    features = torch.randn(4, requires_grad=True)
    outputs = reverse_gradient(features, 0.25)
    outputs.sum().backward()
    assert torch.equal(outputs, features)
    assert features.grad.tolist() == [-0.25] * 4


def test_discriminator_loss_is_the_mean_cross_entropy_of_both_domains(rng):
    discriminator, source, target = (
        DomainDiscriminator(4),
        rng.normal(size=(9, 4)),
        rng.normal(size=(5, 4)),
    )
    source_probabilities, target_probabilities = (
        discriminator.layers(torch.tensor(x).float()).sigmoid().detach().numpy()
        for x in (source, target)
    )
    expected = -(np.log(source_probabilities).mean() + np.log(1 - target_probabilities).mean()) / 2
    actual = discriminator.compute_loss(make_units(source), make_units(target), 1).item()
    assert actual == pytest.approx(expected, rel=1e-5)


def test_coral_distance_matches_the_formula(rng):
    source, target = rng.normal(size=(20, 6)), 2 * rng.normal(size=(15, 6)) + 3
    expected = np.linalg.norm(np.cov(source.T) - np.cov(target.T)) ** 2 / (4 * 6**2)
    actual = compute_coral_distance(make_units(source), make_units(target)).item()
    assert actual == pytest.approx(expected, rel=1e-4)


def test_class_confusion_matches_the_formula(rng):
    logits = 3 * rng.normal(size=(16, 5))
    p = scipy.special.softmax(logits / 2.5, axis=1)
    weights = 1 + np.exp((p * np.log(p)).sum(1))
    confusion = p.T @ np.diag(16 * weights / weights.sum()) @ p
    confusion /= confusion.sum(1, keepdims=True)
    expected = (confusion.sum() - np.trace(confusion)) / 5
    actual = compute_class_confusion(make_units(logits), 2.5).item()
    assert actual == pytest.approx(expected, rel=1e-5)


def test_cbst_uses_a_separate_threshold_per_class():
    probabilities = torch.tensor(
        [[0.99, 0.01], [0.95, 0.05], [0.9, 0.1], [0.8, 0.2], [0.4, 0.6], [0.45, 0.55], [0, 0]]
    )
    thresholds = compute_class_thresholds(probabilities, 0.5)
    assert select_balanced(probabilities, thresholds).tolist() == [0, 0, -1, -1, 1, -1, -1]


def test_cbst_selects_by_ratio_to_the_threshold():
    probabilities = torch.tensor([[0.9, 0.05, 0.05], [0.5, 0.45, 0.05], [0.3, 0.4, 0.3]])
    thresholds = compute_class_thresholds(probabilities, 0.5)
    assert select_balanced(probabilities, thresholds).tolist() == [0, 1, 1]


def test_histogram_matching_is_the_inverse_of_the_reference_cdf(rng):
    images, references = (
        rng.integers(0, 256, (2, 3, 4, 12, 12)) ** np.array([1, 2]).reshape(2, 1, 1, 1, 1) % 256
    )
    for array in (images, references):
        array[..., 0, :2] = 0, 255
    matched = match_histograms(
        torch.tensor(images / 255).float(), torch.tensor(references / 255).float()
    )
    for index in np.ndindex(3, 4):
        ranks = np.searchsorted(np.sort(images[index], axis=None), images[index], side="right")
        expected = np.sort(references[index], axis=None)[ranks - 1]
        np.testing.assert_allclose(255 * matched[index], expected, atol=1e-3)


def test_histogram_matching_accepts_constant_images():
    assert match_histograms(torch.zeros(1, 2, 4, 4), torch.ones(1, 2, 4, 4)).eq(1).all()


def test_full_replay_buffer_replaces_half_of_the_images(rng):
    replay_buffer = ImageReplayBuffer(torch.Size([1, 1, 1]))
    assert replay_buffer(torch.ones(60, 1, 1, 1)).eq(1).all()
    assert 10 < replay_buffer(torch.zeros(50, 1, 1, 1)).sum() < 40


def test_adabn_uses_the_target_mean_and_variance(rng, monkeypatch):
    monkeypatch.setattr("geoshift.methods.pool.CHUNK_VALUES", 1)  # three uneven chunks
    inputs = make_vector_inputs(rng)
    model = synthetic_tasks.train_method("adabn", inputs)
    synthetic_tasks.predict_probabilities(model, inputs)
    linear, batch_norm, _ = model.network.neck
    activations = linear(model.network.encoder.scaler(inputs.target.take(np.arange(40))))
    torch.testing.assert_close(batch_norm.running_mean, activations.mean(0))
    torch.testing.assert_close(batch_norm.running_var, activations.var(0), rtol=0.2, atol=0)


def test_standardize_normalizes_with_the_target_statistics(rng):
    inputs, neck_inputs = make_vector_inputs(rng), []
    model = synthetic_tasks.train_method("standardize", inputs)
    model.network.neck.register_forward_pre_hook(lambda _, args: neck_inputs.append(args[0]))
    synthetic_tasks.predict_probabilities(model, inputs)
    np.testing.assert_allclose(torch.cat(neck_inputs), scale(inputs.target.numpy()), atol=1e-5)


def test_teacher_is_a_moving_average(rng):
    model = synthetic_tasks.train_method("mean-teacher", make_vector_inputs(rng))
    before, student = model.teacher.network.head.weight.clone(), model.network.head.weight
    with torch.no_grad():
        student += 1
        model.teacher.update_average(model.network, horizon=10)
    torch.testing.assert_close(model.teacher.network.head.weight, 0.9 * before + 0.1 * student)


def test_mcd_discrepancy_and_phase_parameters(rng):
    model = synthetic_tasks.train_method("mcd", make_vector_inputs(rng)).eval()
    batch = BatchLoader(model.context, 8, 0).get_batch(0)
    features = model.network(batch.target.images).features
    first, second = (
        scipy.special.softmax(head(features).detach(), axis=1)
        for head in (model.network.head, model.second_head)
    )
    assert model.compute_feature_losses(batch)["discrepancy"].item() == pytest.approx(
        np.abs(first - second).mean(), rel=1e-4
    )
    all_parameters, head_parameters, *feature_phase_parameters = (
        {p for module in phase.modules for p in module.parameters()} for phase in model.phases()
    )
    assert head_parameters == {*model.network.head.parameters(), *model.second_head.parameters()}
    assert feature_phase_parameters == [all_parameters - head_parameters] * 4


def test_tent_updates_only_batch_norm_parameters(rng):
    inputs = make_vector_inputs(rng)
    model = synthetic_tasks.train_method("tent", inputs)
    before = {name: value.clone() for name, value in model.network.named_parameters()}
    synthetic_tasks.predict_probabilities(model, inputs)
    changed = {
        name
        for name, value in model.network.named_parameters()
        if not torch.equal(value, before[name])
    }
    assert changed == {"neck.1.weight", "neck.1.bias"}


def test_coral_is_whitening_and_recoloring(rng):
    source, target = (rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4)) + i for i in range(2))
    source_covariance, target_covariance = (
        np.cov(scale(x).T) + np.eye(4) for x in (source, target)
    )
    z_scores = (
        scale(source)
        @ np.linalg.inv(scipy.linalg.sqrtm(source_covariance))
        @ scipy.linalg.sqrtm(target_covariance)
    )
    aligned = CORALAligner().fit_transform(source, None, target)
    np.testing.assert_allclose(aligned, z_scores * target.std(0) + target.mean(0), atol=1e-9)


def test_locality_preserving_projection_matches_the_dense_graph_solution(rng):
    X, labels = rng.normal(size=(30, 6)), rng.integers(0, 3, 30)
    graph = (labels[:, None] == labels).astype(float)
    degree = np.diag(graph.sum(1))
    _, expected = scipy.linalg.eigh(X.T @ degree @ X, X.T @ (degree - graph) @ X + np.eye(6))
    np.testing.assert_allclose(
        abs(fit_locality_preserving_projection(X, labels, 2)), abs(expected[:, :-3:-1])
    )


def test_spl_selects_within_each_class():
    scores = np.array([[0.9, 0.1], [0.4, 0.6], [0.95, 0.05], [0.45, 0.55]])
    assert select_by_class(scores, 0.5).tolist() == [2, 1]


def test_capls_labels_by_the_nearest_source_prototype(rng):
    source, target = rng.normal(size=(2, 30, 4))
    labels, samples = np.arange(30) % 3, normalize(np.vstack([source, target]))
    projected = samples @ fit_locality_preserving_projection(samples[:30], labels, 2)
    source_features, target_features = np.split(normalize(projected - projected.mean(0)), 2)
    prototypes = normalize([source_features[labels == label].mean(0) for label in range(3)])
    expected = scipy.special.softmax(
        -np.linalg.norm(target_features[:, None] - prototypes, axis=2), axis=1
    )
    model = SelectiveProjection(dimensions=2, rounds=0).fit(source, labels, target)
    np.testing.assert_allclose(model.predict_proba(target), expected)


def test_estimators_work_standalone_on_arrays(rng):
    labels = np.array(["sea", "town"] * 30)
    source = (
        rng.normal(size=(60, 4)) + 6 * (labels == "sea")[:, None] * [1, -1, 0, 0] + [-3, 3, 0, 0]
    )
    target = 1.5 * source + 0.5
    assert clone(SPLClassifier()).fit(source, labels, target).score(target, labels) == 1
    pipeline = make_pipeline(CORALAligner(), LogisticRegression())
    assert (
        clone(pipeline).fit(source, labels, coralaligner__target=target).score(target, labels) == 1
    )


def test_histogram_matching_ignores_nodata(rng):
    images, references = torch.tensor(rng.random((2, 2, 3, 8, 8))).float()
    expected = match_histograms(images[..., :5], references[..., :3])
    images[..., 5:], references[..., 3:], references[1] = torch.nan, torch.nan, torch.nan
    matched = match_histograms(images, references)
    assert matched[..., 5:].isnan().all()
    torch.testing.assert_close(matched[..., :5], torch.stack([expected[0], images[1, ..., :5]]))


def test_otsu_threshold_matches_scikit_image(rng):
    values = np.concatenate([rng.poisson(10, 900), rng.poisson(40, 100)])
    histogram = torch.tensor(np.bincount(values, minlength=100)).double()
    assert find_otsu_threshold(histogram) == threshold_otsu(values)
