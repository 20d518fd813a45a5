"""Tests the self-training methods and their blocks against float64 formulas."""

import dense_tasks
import numpy as np
import pytest
import reference_training
import torch
from reference_training import (
    compute_cross_entropy,
    compute_loss_terms,
    compute_softmax,
    make_model_and_batch,
    make_sampled_units,
    make_tile_inputs,
    make_units,
    make_vector_inputs,
    to_array,
)
from scipy.ndimage import gaussian_filter
from scipy.special import expit, rel_entr, softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from synthetic_shifts import make_patch_inputs

from geoshift.methods.blocks.augmentation import apply_gaussian_blur, apply_strong_augmentation
from geoshift.methods.blocks.mixing import sample_class_mask
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.self_training.aldi import compute_distillation_losses
from geoshift.methods.self_training.can import compute_contrastive_discrepancy, fit_spherical_kmeans
from geoshift.methods.self_training.cat import compute_clustering_loss
from geoshift.methods.self_training.cst import compute_cycle_loss, compute_tsallis_entropy
from geoshift.methods.self_training.daformer import compute_sampling_probabilities
from geoshift.methods.self_training.hcrpl import calibrate_predictions
from geoshift.methods.self_training.mrnet import compute_rectified_loss
from geoshift.methods.self_training.srada import compute_entropy_weighted_mean, compute_triplet_loss
from geoshift.tasks.kinds.outputs import Prediction


def make_image_inputs():
    return make_patch_inputs(lambda x: 1.2 * x, iterations=10, batch=12)


def test_blur_matches_scipy_gaussian_filter(rng):
    images = rng.normal(size=(2, 3, 9, 9))
    actual = apply_gaussian_blur(torch.tensor(images), torch.tensor([0.8, 0]).view(2, 1, 1, 1))
    expected = gaussian_filter(images[0], 0.8, mode="nearest", radius=3, axes=(1, 2))
    np.testing.assert_allclose(actual, [expected, images[1]], atol=1e-6)


def test_strong_augmentation_differs_by_image_and_preserves_nodata(rng):
    network = make_model_and_batch("source-only", make_tile_inputs())[0].network
    images = torch.rand(1, 3, 16, 16).repeat(64, 1, 1, 1)
    images[:, :, :2] = torch.nan
    augmented = apply_strong_augmentation(network, images, color=0.4, blur=True)
    assert torch.equal(augmented.isnan(), images.isnan())
    assert len(augmented[:, 0, 8, 8].unique()) > 48
    for options, expected_fraction in ({"mask": 0.7}, 0.7), ({"cutout": 0.5}, (7 / 16) ** 2):
        is_masked = (
            network.encoder.scaler(
                apply_strong_augmentation(network, images.nan_to_num(), **options)
            ).abs()
            < 1e-5
        )
        assert is_masked.float().mean().item() == pytest.approx(expected_fraction, abs=0.03)


def test_strong_baseline_ends_with_moving_average_weights():
    model, _ = make_model_and_batch("source-only-strong", make_image_inputs(), horizon=1)
    unaveraged_model, _ = make_model_and_batch("source-only-strong", make_image_inputs(), horizon=0)
    torch.testing.assert_close(model.network.state_dict(), model.teacher.network.state_dict())
    assert not torch.allclose(
        model.network.head.weight, unaveraged_model.network.head.weight, atol=1e-3
    )


def test_class_mask_selects_half_of_the_classes_entirely(rng):
    labels = torch.tensor(rng.integers(-1, np.arange(1, 6).repeat(8)[:, None, None], (40, 9, 9)))
    for image_labels, mask in zip(labels, sample_class_mask(labels, 5), strict=True):
        pasted_classes = image_labels[mask].unique()
        assert len(pasted_classes) == np.ceil(len(image_labels[image_labels >= 0].unique()) / 2)
        assert torch.equal(mask, torch.isin(image_labels, pasted_classes) & (image_labels >= 0))


def test_pseudo_label_weight_follows_linear_ramp(rng):
    model, batch = make_model_and_batch(
        "pseudo-label", make_vector_inputs(rng, iterations=10), progress=0.3
    )
    cross_entropy = -np.log(compute_softmax(model.network(batch.target.images).logits).max(1))
    assert compute_loss_terms(model, batch)["pseudo"] == pytest.approx(
        3 * 0.4 * cross_entropy.mean(), 1e-4
    )


def test_fixmatch_trains_strong_view_on_confident_weak_predictions():
    model, batch = make_model_and_batch("fixmatch", make_image_inputs())
    weak_probabilities = compute_softmax(model.network(batch.target.images).logits)
    model.options = model.options.model_copy(
        update={"threshold": np.median(weak_probabilities.max(1))}
    )
    torch.manual_seed(0)
    strong_images = apply_strong_augmentation(
        model.network, batch.target.images, color=0.4, blur=True, cutout=0.5
    )
    cross_entropy = compute_cross_entropy(
        model.network(strong_images).logits, weak_probabilities.argmax(1)
    )
    torch.manual_seed(0)
    expected = (cross_entropy * (weak_probabilities.max(1) > model.options.threshold)).mean()
    assert compute_loss_terms(model, batch)["pseudo"] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("method", ["dacs", "mic"])
def test_mixed_and_masked_losses_are_weighted_by_teacher_confidence(method):
    model, batch = make_model_and_batch(method, make_tile_inputs(), threshold=0.4)
    model.augment_images = lambda images, mask_fraction=0: images * (1 - mask_fraction)
    student_batches, build_batches = {}, model.build_student_batches
    model.build_student_batches = lambda *arguments: (
        student_batches.update(build_batches(*arguments)) or student_batches
    )
    terms = compute_loss_terms(model, batch)
    teacher_probabilities = compute_softmax(model.teacher(batch.target.images).logits)
    confident_fraction = (teacher_probabilities.max(-1) >= 0.4).mean()
    source = student_batches["task"]
    paste_mask = (student_batches["mixed"].images == source.images).all(1).numpy()
    labels = np.where(paste_mask, source.labels, teacher_probabilities.argmax(-1))
    cross_entropy = compute_cross_entropy(
        model.network(student_batches["mixed"].images).logits, labels
    )
    assert 0 < confident_fraction < 1
    assert terms["mixed"] == pytest.approx(
        (np.where(paste_mask, 1, confident_fraction) * cross_entropy).mean(), 1e-4
    )
    if method == "mic":
        cross_entropy = compute_cross_entropy(
            model.network(0.3 * batch.target.images).logits, teacher_probabilities.argmax(-1)
        )
        assert terms["masked"] == pytest.approx(confident_fraction * cross_entropy.mean(), 1e-4)


def test_daformer_oversamples_rare_classes():
    counts = torch.tensor([[10.0, 0, 0], [6, 4, 0], [6, 2, 2], [10, 0, 0]])
    common, middle, rare = softmax((1 - np.array([0.8, 0.15, 0.05])) / 0.5)
    expected = common / 4 + np.array([0, middle / 2, middle / 2 + rare, 0])
    np.testing.assert_allclose(
        compute_sampling_probabilities(counts, counts > 0, 0.5), expected, rtol=1e-5
    )


def test_daformer_feature_distance_covers_single_class_cells():
    model, batch = make_model_and_batch("daformer", make_tile_inputs())
    output = model.network(batch.source.images)
    differences = to_array(
        output.maps["stride8"] - model.pretrained_teacher(batch.source.images).maps["stride8"]
    )
    is_thing_class = (
        batch.labels[:, ::8, ::8] != model.source.get_labels().flatten().bincount().argmax()
    )
    expected = 0.005 * np.linalg.norm(differences, axis=1)[is_thing_class].mean()
    assert model.compute_regularizers(output, batch)["distance"].item() == pytest.approx(
        expected, 1e-4
    )


def test_iast_updates_thresholds_for_each_pair_of_images(rng):
    model, batch = make_model_and_batch(
        "iast", make_tile_inputs(), progress=0.5, decay=1, momentum=0.2
    )
    probabilities = softmax(2 * rng.normal(size=(4, 8, 8, 3)), axis=-1)
    thresholds = [0.9] * 3
    expected = []
    for pair in np.split(probabilities, 2):
        for label, threshold in enumerate(thresholds):
            confidence = [threshold, *pair.max(-1)[pair.argmax(-1) == label]]
            thresholds[label] = 0.2 * threshold + 0.8 * np.percentile(
                confidence, 100 * (1 - 0.2 * threshold)
            )
        keep_mask = pair.max(-1) >= np.array(thresholds)[pair.argmax(-1)]
        expected += list(np.where(keep_mask, pair.argmax(-1), -1))
    guesses = model.select_pseudo_labels(iter([Prediction(torch.tensor(probabilities))]))
    np.testing.assert_array_equal(torch.cat([guess.classes for guess in guesses]), expected)

    probabilities = compute_softmax(model.network(batch.target.images).logits)
    terms = compute_loss_terms(model, batch)
    selected_mask = model.pseudo_labels.labels[batch.target.index] >= 0
    assert terms["smoothing"] == pytest.approx(
        0.1 * -np.log(probabilities[selected_mask]).mean() / 3, 1e-4
    )
    assert terms["sharpening"] == pytest.approx(
        3 * reference_training.compute_entropy(probabilities[~selected_mask]).mean() / 3, 1e-4
    )


def test_pycda_pixel_square_and_image_losses():
    model, batch = make_model_and_batch("pycda", make_tile_inputs(), threshold=0.35)
    logits = to_array(model.network(batch.target.images).logits)

    def compute_confident_loss(*sizes):
        means = [
            logits.reshape(4, 16 // size, size, 16 // size, size, 3).mean((2, 4)) for size in sizes
        ]
        confidence = np.concatenate([softmax(mean, axis=-1).max(-1).ravel() for mean in means])
        return -np.log(confidence[confidence > 0.35]).mean()

    mean = softmax(logits, axis=-1).mean((0, 1, 2))
    frequencies = np.bincount(model.source.get_labels().ravel())
    frequencies, terms = frequencies / frequencies.sum(), compute_loss_terms(model, batch)
    assert terms["pseudo"] == pytest.approx(
        compute_confident_loss(1) + compute_confident_loss(4, 8), 1e-4
    )
    frequency_loss = -(frequencies * np.log(mean) + (1 - frequencies) * np.log(1 - mean)).mean()
    assert terms["frequencies"] == pytest.approx(frequency_loss, 1e-4)


def test_lovecs_tracks_target_statistics_and_inverts_each_scale():
    model, batch = make_model_and_batch("lovecs", make_tile_inputs())
    batch_norm, input_means = model.get_batch_norms()[0], []
    batch_norm.register_forward_pre_hook(
        lambda _, inputs: input_means.append(to_array(inputs[0]).mean((0, 2, 3)))
    )
    initial_mean = to_array(batch_norm.running_mean)
    model.train().losses(batch)
    np.testing.assert_allclose(
        batch_norm.running_mean, 0.9 * initial_mean + 0.1 * input_means[1], atol=1e-6
    )

    model.network.forward = lambda images: images  # so that a pixel's bands are its probabilities
    model.kind.predict = lambda images: Prediction(images.movedim(1, -1).nan_to_num())
    gradient = torch.linspace(0.2, 0.6, 16).expand(16, 16)
    smooth_map = torch.stack([gradient / 2, gradient.T / 2, 1 - (gradient + gradient.T) / 2])[None]
    np.testing.assert_allclose(
        model.predict(smooth_map).values, smooth_map.movedim(1, -1), atol=0.01
    )


def test_rectified_loss(rng):
    (main, auxiliary), labels = rng.normal(size=(2, 9, 3)), rng.integers(0, 3, 9)
    variance = rel_entr(softmax(main, axis=1), softmax(auxiliary, axis=1)).sum(1)
    expected = np.exp(-variance) * compute_cross_entropy(torch.tensor(main), labels) + variance
    actual = compute_rectified_loss(
        make_units(main), make_units(auxiliary), torch.tensor([*labels, 0, 0, 0])
    )
    assert actual.item() == pytest.approx(expected.mean(), 1e-4)


def test_distillation_losses_with_constant_teacher_outputs(tmp_path):
    model, batch = make_model_and_batch(
        "aldi", dense_tasks.build_dense_inputs(tmp_path, "detection")
    )
    outputs = []
    for network, offset in (model.network, 0.0), (model.teacher.network, 1.0):
        stages = network.stages
        for layer in (
            stages.rpn.head.cls_logits,
            stages.rpn.head.bbox_pred,
            stages.regressor,
            network.head,
        ):
            layer.weight.zero_()
            layer.bias.fill_(0.5 * offset - 0.2)
        network.head.bias.copy_(torch.tensor([0, offset, 0.5]))
        outputs.append(network(batch.source.images))
    expected = {
        "objectness": -expit(0.3) * np.log(expit(-0.2)) - expit(-0.3) * np.log(expit(0.2)),
        "anchors": 0.5,
        "classes": -softmax([0, 1, 0.5]) @ np.log(softmax([0, 0, 0.5])),
        "boxes": 4 * 0.5,
    }
    actual = {
        name: loss.item()
        for name, loss in compute_distillation_losses(*outputs, batch.labels).items()
    }
    assert actual == pytest.approx(expected, 1e-4)


def test_clustering_loss_has_intra_class_and_margin_terms():
    points = np.array([[0.0, 0], [2, 0], [0, 2]])
    # Mean squared differences are 2 within the class, and 2 and 4 to the third point.
    assert compute_clustering_loss(
        make_sampled_units(points, None, [0, 0, 1]), 3
    ).item() == pytest.approx(2 * (2 + 1 + 0) / 9)


def test_atdoc_aggregates_memory_of_other_samples(rng):
    model, batch = make_model_and_batch("atdoc", make_vector_inputs(rng))
    output, index = model.network(batch.target.images), batch.target.index
    similarity = to_array(output.features) @ to_array(model.memory_features).T
    probabilities = compute_softmax(output.logits)
    similarity[range(8), index] = -np.inf
    neighbor_scores = to_array(model.memory_scores)[np.argsort(-similarity)[:, :5]].mean(1)
    cross_entropy = compute_cross_entropy(output.logits, neighbor_scores.argmax(1))
    expected = 0.2 * model.progress * np.average(cross_entropy, weights=neighbor_scores.max(1))
    assert compute_loss_terms(model, batch)["pseudo"] == pytest.approx(expected, 1e-4)
    np.testing.assert_allclose(
        model.memory_scores[index], probabilities**2 / (probabilities**2).sum(0), atol=1e-6
    )


def test_atda_labels_where_both_heads_agree_and_one_is_confident(rng):
    model, batch = make_model_and_batch(
        "atda", make_vector_inputs(rng, iterations=20), progress=0.5, rounds=5, threshold=0.5
    )
    view, heads = model.target.get_view(np.arange(40)), (model.first_head, model.second_head)
    first, second = (compute_softmax(head(model.network(view.images).features)) for head in heads)
    keep_mask = (first.argmax(1) == second.argmax(1)) & (np.maximum(first, second).max(1) >= 0.5)
    keep_mask[:16] = keep_mask[36:] = False  # the third of five rounds has half of the pool
    assert keep_mask.any()
    np.testing.assert_array_equal(
        model.guess(view).classes, np.where(keep_mask, first.argmax(1), -1)
    )
    overlap = (
        np.abs(to_array(model.first_head.weight).T @ to_array(model.second_head.weight)).sum() / 8
    )
    assert compute_loss_terms(model, batch)["diversity"] == pytest.approx(0.01 * overlap, 1e-4)


def test_pfan_selection_threshold_and_prototype_update(rng):
    model, _ = make_model_and_batch("pfan", make_vector_inputs(rng, iterations=20), progress=0.6)
    threshold = expit(0.8 * 2) - 0.01
    similarity = torch.tensor([[0.1, threshold + 1e-3], [threshold - 1e-3, 0.2]])
    assert model.select_easy_classes(similarity).tolist() == [1, -1]

    model.refresh(1)
    expected, means = rng.random((2, 3, 8)), rng.random((2, 2, 3, 8))
    model.prototypes = torch.tensor(expected).float()
    for batch_count in 1, 2:
        mean = means[:batch_count].mean(0)
        update_rate = (mean * expected).sum(2) ** 2 / (mean**2).sum(2) / (expected**2).sum(2)
        expected = update_rate[..., None] * mean + (1 - update_rate[..., None]) * expected
        actual = model.update_prototypes(
            torch.tensor(means[batch_count - 1]).float(), torch.ones(2, 3, dtype=bool)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_calibration_upweights_underpredicted_class():
    views = torch.tensor([[[0.9, 0.1], [0.6, 0.4]]] * 2)
    # Scaled by 0.5 / 0.75 and 0.5 / 0.25, to (3/4, 1/4) and (1/3, 2/3), then squared.
    actual = calibrate_predictions(views, torch.tensor([0.5, 0.5]), 0.5)
    np.testing.assert_allclose(actual, [[0.9, 0.1], [0.2, 0.8]], atol=1e-6)


def test_cst_cycle_loss_and_tsallis_entropy(rng):
    (source, target), logits = rng.normal(size=(2, 9, 12)), rng.normal(size=(9, 3))
    labels, codes = np.arange(9) % 3, np.eye(3) - 1 / 3
    head = Ridge(0.001, fit_intercept=False).fit(normalize(target), codes[logits.argmax(1)])
    expected = ((head.predict(normalize(source)) - codes[labels]) ** 2).mean()
    actual = compute_cycle_loss(
        make_sampled_units(source, logits, labels), make_sampled_units(target, logits)
    )
    assert actual.item() == pytest.approx(expected, 1e-3)
    probabilities = softmax(logits / 3, axis=1)
    weights = (1 + np.exp(-reference_training.compute_entropy(probabilities)))[:, None]
    expected = (3 - (weights * probabilities**1.9 / (weights * probabilities).sum(0)).sum()) / 0.9
    assert compute_tsallis_entropy(make_units(logits), 1.9, 3).item() == pytest.approx(
        expected, 1e-4
    )


def test_mstn_updates_centroids_of_classes_in_batch(rng):
    model, batch = make_model_and_batch("mstn", make_vector_inputs(rng))
    outputs, centroids = model.forward_domains(batch), to_array(model.centroids)
    domains = zip(centroids, outputs, (batch.labels, outputs[1].logits.argmax(1)), strict=True)
    for domain_centroids, output, labels in domains:
        for label in labels.unique():
            batch_mean = to_array(output.features)[labels == label].mean(0)
            domain_centroids[label] = 0.7 * domain_centroids[label] + 0.3 * batch_mean
    expected = compute_sigmoid_ramp(model.progress) * ((centroids[0] - centroids[1]) ** 2).mean()
    assert compute_loss_terms(model, batch)["centres"] == pytest.approx(expected, 1e-4)
    np.testing.assert_allclose(model.centroids, centroids, atol=1e-6)


def test_dial_center_loss_covers_source_and_confident_target_units(rng):
    model, batch = make_model_and_batch("dial", make_vector_inputs(rng), threshold=0.4)
    (source, target), centers = model.forward_domains(batch), to_array(model.centers)
    probabilities = compute_softmax(target.logits)
    source_distances = ((to_array(source.features) - centers[batch.labels]) ** 2).sum(1)
    target_offsets = to_array(target.features) - centers[probabilities.argmax(1)]
    target_distances = (target_offsets**2).sum(1) * (probabilities.max(1) >= 0.4)
    assert compute_loss_terms(model, batch)["centres"] == pytest.approx(
        0.002 * (source_distances + target_distances).mean(), 1e-4
    )
    class_features = to_array(source.features)[batch.labels == 0]
    expected_center = centers[0] - 0.5 * (centers[0] - class_features).sum(0) / (
        1 + len(class_features)
    )
    np.testing.assert_allclose(model.centers[0], expected_center, atol=1e-6)


def test_contrastive_discrepancy(rng):
    source, target = rng.normal(size=(2, 4, 3, 5))
    pair_mmds = np.zeros((4, 4))
    for source_class, target_class in np.ndindex(4, 4):
        kernel = reference_training.compute_reference_kernels(
            np.vstack([source[source_class], target[target_class]])
        ).sum(0)
        pair_mmds[source_class, target_class] = (
            kernel[:3, :3].mean() + kernel[3:, 3:].mean() - 2 * kernel[:3, 3:].mean()
        )
    expected = pair_mmds.diagonal().mean() - pair_mmds[~np.eye(4, dtype=bool)].mean()
    assert compute_contrastive_discrepancy(
        torch.tensor(source), torch.tensor(target)
    ).item() == pytest.approx(expected)


def test_spherical_kmeans_converges_from_prototypes_to_cluster_directions():
    angles = torch.tensor([0.5, 0.6, 0.7, 1.9, 2.0, 2.1])
    centroids = fit_spherical_kmeans(torch.stack([angles.cos(), angles.sin()], 1), torch.eye(2))
    np.testing.assert_allclose(centroids[:, 1].atan2(centroids[:, 0]), [0.6, 2.0], atol=1e-5)


def test_ican_weights_samples_by_domain_uncertainty():
    model, batch = make_model_and_batch("ican", make_image_inputs(), width=0.3)
    output = model.network(batch.target.images)
    model.discriminator.forward = lambda features: torch.linspace(-2, 2, len(features))
    probabilities = compute_softmax(output.logits)
    domain_score = 0.8 - ((expit(np.linspace(-2, 2, 12)) - 0.5) / 0.3) ** 4
    model.threshold = torch.tensor(np.median(probabilities.max(1)))
    keep_mask = (probabilities.max(1) > np.median(probabilities.max(1))) & (domain_score > 0)
    np.testing.assert_allclose(
        model.select_pseudo_labels(batch.target.images)[1],
        keep_mask * (domain_score + 0.5),
        atol=1e-5,
    )
    model.refresh(9)
    is_correct = (
        model.predict(model.source.take(np.arange(300))).values.argmax(1)
        == model.source.get_labels()
    )
    assert model.threshold.item() == pytest.approx(expit(3 * to_array(is_correct).mean()), 1e-5)


def test_daan_divides_weight_by_a_distance(rng):
    model, batch = make_model_and_batch("daan", make_vector_inputs(rng))
    model.error_sums = torch.tensor([2.0, 4.0, 10.0])  # A-distances of 1.2 and 0.4
    model.refresh(1)
    outputs, terms = model.forward_domains(batch), compute_loss_terms(model, batch)
    local_loss = sum(
        reference_training.compute_reference_domain_loss(
            discriminator,
            *(output.features * output.logits.softmax(1)[:, [label]] for output in outputs),
        )
        for label, discriminator in enumerate(model.class_discriminators.members)
    )
    global_loss = reference_training.compute_reference_domain_loss(
        model.discriminator, *(output.features for output in outputs)
    )
    assert (terms["global"], terms["local"]) == pytest.approx(
        (0.075 * global_loss, 0.005 * local_loss), 1e-4
    )


def test_srada_entropy_weights_and_triplet_loss(rng):
    logits, losses = rng.normal(size=(6, 3)), torch.rand(9)
    weights = 1 + reference_training.compute_entropy(softmax(logits, axis=1)) / 3
    assert compute_entropy_weighted_mean(make_units(logits), losses).item() == pytest.approx(
        weights @ to_array(losses[:6]) / 6, 1e-5
    )
    # The two anchors are 2 apart, and 0.8 and 0.4 from the other class, which has no positive.
    points = make_sampled_units(np.array([[1, 0], [0, 1], [0.6, 0.8]]), None, [0, 0, 1])
    assert compute_triplet_loss(points, 0.3).item() == pytest.approx(0.3 + 2 - 0.6, 1e-5)
