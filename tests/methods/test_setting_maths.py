"""Tests of the open-set, multi-domain and source-free losses against float64 formulas."""

from dataclasses import replace
from itertools import product
from math import log

import numpy as np
import pytest
import reference_training
import synthetic_tasks
import torch
from reference_training import (
    compute_cross_entropy,
    compute_entropy,
    compute_loss_terms,
    compute_softmax,
    compute_softplus,
    make_units,
    to_array,
)
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.preprocessing import normalize
from synthetic_shifts import make_patch_inputs
from torch import nn

from geoshift.benchmark.studies.soda2 import compute_mcnemar_test
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.style_transfer import apply_mean_style
from geoshift.methods.multi_domain.amean import compute_deep_clusters
from geoshift.methods.multi_domain.m3sda import compute_moment_distance
from geoshift.methods.multi_domain.mixstyle import mix_styles
from geoshift.methods.multi_domain.mmd_drcn import compute_pairwise_mmd
from geoshift.methods.open_set.soda2 import compute_positional_mmd, fit_mixture, is_in_top_component
from geoshift.methods.open_set.uadal import compute_unknown_posterior
from geoshift.methods.test_time.shot import assign_centroid_labels

SOURCE_IDS = np.arange(40) // 14


def run_vector_step(method, **options):
    """Return a model, the loss terms of one batch, the batch, and its source and target outputs."""
    inputs = replace(
        reference_training.make_vector_inputs(np.random.default_rng(0), batch=16),
        domains=SOURCE_IDS,
    )
    model, batch = reference_training.make_model_and_batch(method, inputs, **options)
    return model, compute_loss_terms(model, batch), batch, *model.forward_domains(batch)


def make_image_model_and_batch(method, **options):
    track = {"iterations": 4, "batch": 8}
    inputs = replace(make_patch_inputs(lambda x: 1.2 * x, **track), domains=np.arange(300) // 100)
    return reference_training.make_model_and_batch(method, inputs, **options)


def compute_binary_cross_entropy(probabilities, targets):
    return -targets * np.log(probabilities) - (1 - targets) * np.log(1 - probabilities)


def normalize_min_max(values):
    return (values - values.min()) / np.ptp(values)


def test_osbp_losses():
    _, terms, batch, source, target = run_vector_step("osbp", boundary=0.7)
    assert source.logits.shape[1] == 4
    assert terms["task"] == pytest.approx(compute_cross_entropy(source.logits, batch.labels).mean())
    assert terms["boundary"] == pytest.approx(
        compute_binary_cross_entropy(compute_softmax(target.logits)[:, -1], 0.7).mean()
    )


def test_damc_losses():
    model, terms, _, source, target = run_vector_step("damc")

    def compute_similarity(output):
        exp_sum = np.exp(to_array(model.supplementary_classifier(output.features))).sum(1)
        return exp_sum / (3 + exp_sum) * (1 - compute_softmax(output.logits)[:, -1])

    assert terms["domain"] == pytest.approx(
        -np.log(compute_similarity(source) * (1 - compute_similarity(target))).mean()
    )
    assert terms["boundary"] == pytest.approx(
        compute_binary_cross_entropy(
            compute_softmax(target.logits)[:, -1], compute_similarity(target)
        ).mean()
    )


@pytest.mark.parametrize("method", ["sta", "mts"])
def test_separation_losses(method):
    model, terms, batch, source, target = run_vector_step(method)
    if method == "sta":
        known_weights = expit(to_array(model.binary_head(target.maps["pooled"])))[:, 0]
        order = expit(to_array(model.similarity_heads(target.maps["pooled"]))).sum(1).argsort()
        assert terms["binary"] == pytest.approx(
            compute_binary_cross_entropy(known_weights[order[-2:]], 1).mean()
            + compute_binary_cross_entropy(known_weights[order[:2]], 0).mean()
        )
    else:
        images = torch.cat([batch.source.images, batch.target.images])
        main_probabilities, separator_probabilities = (
            expit(to_array(model.similarity_heads(network(images).features)))
            for network in (model.network, model.separator)
        )
        known_weights = separator_probabilities[16:].sum(1)
        assert terms["mutual"] == pytest.approx(
            0.2 * 4 * np.square(main_probabilities - separator_probabilities).mean(), rel=1e-4
        )
    source_losses = compute_softplus(-model.discriminator(source.features))
    target_losses = known_weights * compute_softplus(model.discriminator(target.features))
    probabilities = compute_softmax(target.logits)
    assert terms["domain"] == pytest.approx(0.3 * (source_losses + target_losses).mean())
    assert terms["entropy"] == pytest.approx(
        0.1 * np.mean(known_weights * compute_entropy(probabilities))
    )
    assert terms["unknown"] == pytest.approx(
        -0.3 * np.log(probabilities[known_weights.argsort()[:2], -1]).mean()
    )


def test_uadal_losses_and_unknown_posterior(rng):
    model, terms, batch, source, target = run_vector_step("uadal", noise=0)
    posterior = to_array(model.unknown_posterior[batch.target.index])
    source_losses, target_losses = (
        -np.log(compute_softmax(model.discriminator(output.features)))
        for output in (source, target)
    )
    domain_losses = np.array(
        [
            source_losses[:, 0],
            (1 - posterior) * target_losses[:, 1],
            posterior * target_losses[:, 2],
        ]
    ).mean(1)
    assert terms["critic"] == pytest.approx(domain_losses.sum() / 2)
    assert terms["domain"] == pytest.approx(
        0.5 * compute_sigmoid_ramp(model.stage_progress) * domain_losses @ [-1, -1, 1]
    )
    entropies = np.concatenate([rng.beta(2, 12, 700), rng.beta(9, 3, 300)])
    assert np.mean((compute_unknown_posterior(entropies) > 0.5) == (np.arange(1000) >= 700)) > 0.97


def test_anna_detects_novel_positions_in_images_dominated_by_base_class():
    model, _ = make_image_model_and_batch("anna", top=2)
    base, novel, ambiguous = [2.0, 1, 0, 0], [0.0, 1, 2, 3], [1.0, 2, 0, 0]
    logits = torch.tensor([[base, base, novel], [base, novel, base], [base, novel, ambiguous]])
    loss, novel_fraction = model.compute_adjustment(logits, torch.zeros(3))
    assert (float(loss), float(novel_fraction)) == pytest.approx(
        (-np.log(softmax(novel)[3]), 1 / 3)
    )
    # The adjustment requires at least two qualifying images.
    assert model.compute_adjustment(logits[1:], torch.zeros(2))[1] == 0


def test_wgdt_losses():
    model, terms, batch, source, target = run_vector_step("wgdt")
    source_distances, target_distances = (
        cdist(to_array(output.logits), 10 * np.eye(3)) for output in (source, target)
    )
    true_class_distances = source_distances[np.arange(16), batch.labels]
    assert terms["task"] == pytest.approx(
        np.log(np.exp(true_class_distances[:, None] - source_distances).sum(1)).mean(), rel=1e-5
    )
    novelty = (target_distances * (1 - softmax(-target_distances, axis=1))).min(1)
    proximity = normalize_min_max(-target_distances.min(1))
    expected = proximity * (float(model.threshold) - novelty - 0.01) ** 2
    assert terms["threshold"] == pytest.approx(expected.mean(), rel=1e-4)


def test_soda2_mmd_attention_novelty_and_mixture(rng):
    source, target = rng.normal(0, 3, (2, 5, 4, 2, 3))
    expected = sum(
        sign * np.exp(-cdist(a[:, :, i, j], b[:, :, i, j], "sqeuclidean") / 50).sum() / 20
        for sign, a, b in ((1, source, source), (1, target, target), (-2, source, target))
        for i, j in product(range(2), range(3))
    )
    assert compute_positional_mmd(
        torch.tensor(source).float(), torch.tensor(target).float(), 5
    ) == pytest.approx(expected, rel=1e-4)

    model, batch = make_image_model_and_batch("soda2")
    assert list(compute_loss_terms(model, batch)) == [
        "task",
        "spectral",
        "spatial",
        "orthogonality",
    ]
    encoder_maps = model.network.encoder(batch.target.images)
    attended_maps = model.aligned(batch.target.images)
    hidden_weight, _, output_weight = (
        to_array(getattr(layer, "weight", torch.zeros(0)))
        for layer in model.aligned.attention.channels
    )
    spectral_maps = to_array(encoder_maps["spectral"])
    pooled = spectral_maps.mean((2, 3)), spectral_maps.max((2, 3))
    gates = expit(
        sum((vectors @ hidden_weight.T).clip(min=0) @ output_weight.T for vectors in pooled)
    )
    np.testing.assert_allclose(
        attended_maps["spectral"], spectral_maps * gates[..., None, None], atol=1e-5
    )
    aligned, intrinsic = (
        normalize(to_array(maps["pooled"]))
        for maps in (attended_maps, model.intrinsic(batch.target.images))
    )
    np.testing.assert_allclose(
        model.score_samples(batch.target.images)[1], (aligned * intrinsic).sum(1) ** 2, atol=1e-5
    )

    scores = np.concatenate([rng.normal(0.3, 0.03, 90), rng.normal(0.6, 0.03, 10)])
    assert (
        is_in_top_component(fit_mixture(scores, 2, "kmeans", 0), scores).tolist()
        == [False] * 90 + [True] * 10
    )


def test_mcnemar_counts_and_p_value():
    first_correct, second_correct = np.repeat([[1, 0, 1], [0, 1, 1]], [5, 1, 9], axis=1).astype(
        bool
    )
    assert compute_mcnemar_test(first_correct, second_correct) == (5, 1, pytest.approx(2 * 7 / 64))


def test_uan_domain_loss():
    model, terms, _, source, target = run_vector_step("uan")
    source_similarity, target_similarity = (
        expit(to_array(model.auxiliary_discriminator(output.features)))
        for output in (source, target)
    )
    source_weights = normalize_min_max(
        compute_entropy(compute_softmax(source.logits / 10)) / log(3) - source_similarity
    )
    target_weights = normalize_min_max(
        target_similarity - compute_entropy(compute_softmax(target.logits)) / log(3)
    )
    source_losses = compute_softplus(-model.discriminator(source.features))
    target_losses = compute_softplus(model.discriminator(target.features))
    losses = (
        source_weights / source_weights.mean() * source_losses,
        target_weights / target_weights.mean() * target_losses,
    )
    assert terms["domain"] == pytest.approx(np.sum(losses) / 16, rel=1e-4)


def test_ovanet_losses():
    model, terms, batch, source, target = run_vector_step("ovanet")
    head_weights = normalize(to_array(model.open_head).reshape(6, -1))
    source_probabilities, target_probabilities = (
        softmax((to_array(output.features) @ head_weights.T).reshape(16, 3, 2), axis=2)
        for output in (source, target)
    )
    true_class_mask = np.eye(3)[batch.labels] > 0
    hard_negative_losses = np.where(true_class_mask, 0, -np.log(source_probabilities[..., 0])).max(
        1
    )
    assert terms["borders"] == pytest.approx(
        np.mean(hard_negative_losses - np.log(source_probabilities[..., 1][true_class_mask])) / 2
    )
    assert terms["entropy"] == pytest.approx(0.1 * compute_entropy(target_probabilities).mean())


def test_pada_class_weighted_loss():
    model, _, batch, source, _ = run_vector_step("pada")
    model.refresh(1)
    weights = compute_softmax(model.network(model.target.take(np.arange(40))).logits).mean(0)
    expected = np.average(
        compute_cross_entropy(source.logits, batch.labels), weights=weights[batch.labels]
    )
    assert compute_loss_terms(model, batch)["task"] == pytest.approx(expected)


def test_san_domain_loss():
    model, terms, _, source, target = run_vector_step("san", weight=1)
    class_features = [
        output.features * output.logits.softmax(1).T[..., None] for output in (source, target)
    ]
    class_losses = map(
        reference_training.compute_reference_domain_loss,
        model.discriminators.members,
        *class_features,
    )
    assert terms["domain"] == pytest.approx(sum(class_losses))


def test_iwan_domain_loss():
    model, terms, _, source, target = run_vector_step("iwan")
    weights = 1 - expit(to_array(model.auxiliary_discriminator(source.features)))
    source_loss = np.average(
        compute_softplus(-model.discriminator(source.features)), weights=weights
    )
    assert terms["domain"] == pytest.approx(
        3 * (source_loss + compute_softplus(model.discriminator(target.features)).mean()) / 2
    )


def test_shot_information_loss_and_centroid_labels(rng):
    model, batch = reference_training.make_model_and_batch(
        "shot", reference_training.make_vector_inputs(rng)
    )
    probabilities = compute_softmax(model.network(batch.target.images).logits)
    assert compute_loss_terms(model, batch)["information"] == pytest.approx(
        compute_entropy(probabilities).mean() - compute_entropy(probabilities.mean(0)), abs=1e-6
    )
    features, probabilities = rng.normal(size=(50, 4)), softmax(rng.normal(size=(50, 3)), axis=1)
    points = normalize(np.column_stack([features, np.ones(50)]))
    labels = cdist(points, probabilities.T @ points, "cosine").argmin(1)
    centroids = [points[labels == label].mean(0) for label in range(3)]
    labels = cdist(points, centroids, "cosine").argmin(1)
    assert (
        assign_centroid_labels(torch.tensor(features), torch.tensor(probabilities)).tolist()
        == labels.tolist()
    )


def test_each_head_predicts_only_classes_of_its_source():
    model, terms, batch, source, _ = run_vector_step("m3sda")
    logits, source_ids = model.compute_head_logits(source.features), SOURCE_IDS[batch.source.index]
    assert terms["task"] == pytest.approx(
        compute_cross_entropy(logits[np.arange(16), source_ids], batch.labels).mean()
    )
    model.class_mask[0, 2] = False
    probabilities = compute_softmax(model.compute_head_logits(source.features))
    assert not probabilities[:, 0, 2].any()
    np.testing.assert_allclose(
        model.predict_probabilities(source.features),
        normalize(probabilities.sum(1) / [3, 3, 2], "l1"),
        atol=1e-6,
    )


def test_m3sda_moment_distance(rng):
    domains = rng.normal(size=(4, 10, 3))  # three sources and the target

    def compute_distance(i, j):
        differences = ((domains[i] ** order - domains[j] ** order).mean(0) for order in (1, 2))
        return sum(map(np.linalg.norm, differences)) / 3**0.5

    source_to_target = np.mean([compute_distance(i, 3) for i in range(3)])
    source_to_source = np.mean([compute_distance(i, j) for i, j in ((0, 1), (0, 2), (1, 2))])
    absent_source = make_units(domains[0])._replace(valid=torch.zeros(13))
    assert compute_moment_distance(
        [*map(make_units, domains[:3]), absent_source], make_units(domains[3])
    ) == pytest.approx(source_to_target + source_to_source, rel=1e-5)


@pytest.mark.parametrize("method", ["mb-net", "mcsn"])
def test_mean_matching_loss(method):
    model, terms, batch, source, target = run_vector_step(method)
    source_ids = SOURCE_IDS[batch.source.index]
    projections = [branch[0] if method == "mb-net" else nn.Identity() for branch in model.heads]
    mean_differences = [
        to_array(projection(source.features))[source_ids == source_id].mean(0)
        - to_array(projection(target.features)).mean(0)
        for source_id, projection in enumerate(projections)
    ]
    assert terms["features" if method == "mb-net" else "domain"] == pytest.approx(
        np.square(mean_differences).mean(), rel=1e-4
    )


def test_dctn_confusion_loss_uses_discriminator_with_highest_loss():
    model, terms, batch, source, target = run_vector_step("dctn")
    source_ids = SOURCE_IDS[batch.source.index]
    domain_logits = [
        (
            to_array(discriminator(source.features))[source_ids == source_id],
            to_array(discriminator(target.features)),
        )
        for source_id, discriminator in enumerate(model.discriminators.members)
    ]
    losses = [
        np.mean(source_logits**2) + np.mean((target_logits - 1) ** 2)
        for source_logits, target_logits in domain_logits
    ]
    assert terms["critics"] == pytest.approx(np.mean(losses))
    assert terms["domain"] == pytest.approx(
        np.mean([np.mean((logits - 0.5) ** 2) for logits in domain_logits[np.argmax(losses)]])
    )


def test_mme_fusion_losses():
    model, terms, batch, source, target = run_vector_step("mme-fusion")
    weights = np.array([to_array(head.weight) for head in model.heads])
    source_probabilities, target_probabilities = (
        softmax(
            np.einsum("nd,mkd->nmk", normalize(to_array(output.features)), weights) / 0.05, axis=2
        )
        for output in (source, target)
    )
    assert terms["entropy"] == pytest.approx(
        -0.1 * compute_entropy(target_probabilities).mean(), rel=1e-4
    )
    fused_probabilities = compute_softmax(model.fusion) @ source_probabilities
    assert terms["fusion"] == pytest.approx(
        -np.log(fused_probabilities[np.arange(16), batch.labels]).mean(), rel=1e-4
    )


def test_amda_equalizes_total_weight_per_source_and_class():
    model = synthetic_tasks.train_method(
        "amda",
        replace(
            reference_training.make_vector_inputs(np.random.default_rng(0)), domains=SOURCE_IDS
        ),
    )
    total_weights = np.bincount(3 * SOURCE_IDS + np.arange(40) % 3, to_array(model.weights))
    assert total_weights == pytest.approx(40 / 9)


def test_simpal_pseudo_label_loss():
    model, terms, _, _, target = run_vector_step("simpal")
    logits = model.compute_head_logits(target.features)
    classes = to_array(logits).argmax(2)
    unanimous_mask = np.ptp(classes, axis=1) == 0
    assert 0 < unanimous_mask.sum() < 16
    assert terms["pseudo"] == pytest.approx(
        compute_cross_entropy(logits, classes)[unanimous_mask].mean()
    )


@pytest.mark.parametrize("method", ["amean", "tsan"])
def test_latent_target_loss_and_clustering(method, rng):
    model, terms, batch, _, target = run_vector_step(method)
    cluster_losses = compute_cross_entropy(
        model.target_discriminator(target.features), model.clusters[batch.target.index]
    )
    assert terms["between"] == pytest.approx(model.stage_progress * cluster_losses.mean())
    target_ids = np.arange(90) % 3
    features = 6 * rng.normal(size=(3, 8))[target_ids] + rng.normal(size=(90, 8))
    clusters = compute_deep_clusters(torch.tensor(features).float(), 3)
    assert len(set(zip(target_ids, clusters.tolist(), strict=True))) == len(clusters.unique()) == 3


def test_mixstyle_interpolates_statistics_of_two_samples(rng):
    maps = torch.tensor(
        rng.normal(size=(2, 3, 6, 6)) * [[[[1]]], [[[4]]]] + [[[[0]]], [[[5]]]]
    ).float()
    assert torch.equal(mix_styles(maps, 0, 0.1), maps)
    mixed = next(
        candidate
        for candidate in (mix_styles(maps, 1, 1e6) for _ in range(50))
        if not torch.allclose(candidate, maps, atol=1e-4)
    )
    for statistic in np.mean, np.std:  # with alpha = 1e6, the mixing weights are 0.5
        np.testing.assert_allclose(
            statistic(to_array(mixed), (2, 3)),
            [statistic(to_array(maps), (2, 3)).mean(0)] * 2,
            atol=0.02,
        )


def test_mmd_drcn_pairwise_mmd(rng):
    features, domain_ids = rng.normal(size=(12, 4)), np.arange(12) % 3
    distances = cdist(features, features, "sqeuclidean")
    K = np.mean(
        [np.exp(-distances / (distances.mean() * 2.0**power)) for power in range(-2, 3)], axis=0
    )
    contrasts = [
        ((domain_ids == i) * 1.0 - (domain_ids == j)) / 4 for i, j in product(range(3), repeat=2)
    ]
    actual = compute_pairwise_mmd(torch.tensor(features), torch.tensor(np.eye(4)[domain_ids]))
    assert actual == pytest.approx(np.mean([contrast @ K @ contrast for contrast in contrasts]))


@pytest.mark.parametrize("method", ["standardgan", "daugnet"])
def test_style_transfer_applies_code_statistics_at_every_level(method, monkeypatch):
    model, batch = make_image_model_and_batch(method)
    translator, decoder_inputs = model.translator, []
    monkeypatch.setattr(
        translator.autoencoder,
        "decode",
        lambda latent, skips: decoder_inputs.extend([*skips, latent]) or batch.source.images,
    )
    apply_mean_style(translator, batch.source.images)
    means = np.concatenate([to_array(maps).mean((2, 3)) for maps in decoder_inputs], axis=1)
    np.testing.assert_allclose(means, [to_array(translator.codes)[:, 0].mean(0)] * 8, atol=1e-4)
    assert len(translator.codes) == 4
