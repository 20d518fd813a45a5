"""Tests the adversarial methods that have no reference library against float64 formulas."""

import dense_tasks
import numpy as np
import pytest
import reference_training
import torch
from reference_training import (
    compute_loss_terms,
    compute_softmax,
    compute_softplus,
    make_model_and_batch,
    make_sampled_units,
    make_tile_inputs,
    make_vector_inputs,
    to_array,
)
from scipy.ndimage import minimum_filter
from scipy.optimize import minimize
from scipy.special import expit, softmax
from synthetic_shifts import make_patch_inputs

from geoshift.methods.adversarial.associative import compute_association_losses
from geoshift.methods.adversarial.deepjdot import compute_transport_cost
from geoshift.methods.adversarial.dsdanet import (
    RIDGE,
    compute_linear_time_mmd_terms,
    solve_kernel_weights,
)
from geoshift.methods.adversarial.wdgrl import compute_gradient_penalty
from geoshift.methods.baselines.dark_channel import (
    apply_guided_filter,
    compute_dark_channel,
    estimate_airlight,
)
from geoshift.methods.blocks.discriminators import OutputDiscriminator
from geoshift.methods.blocks.feature_maps import resize_bilinear
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp


def test_walker_and_visit_losses(rng):
    source, target, labels = rng.normal(size=(9, 4)), rng.normal(size=(7, 4)), np.arange(9) % 4
    to_target, to_source = softmax(source @ target.T, axis=1), softmax(target @ source.T, axis=1)
    same_class = labels[:, None] == labels
    walker_loss = -(same_class / same_class.sum(1) * np.log(to_target @ to_source)).sum(1).mean()
    actual = compute_association_losses(
        make_sampled_units(source, None, labels), make_sampled_units(target)
    )
    assert [loss.item() for loss in actual] == pytest.approx(
        [walker_loss, -np.log(to_target.mean(0)).mean()], 1e-4
    )


def test_transport_truncates_larger_domain_without_selecting_nearest_units():
    source = make_sampled_units(np.zeros((2, 2)), None, [0, -1])
    target = make_sampled_units(np.array([[3.0, 0], [0, 0]]))
    assert compute_transport_cost(source, target, 1, 0).item() == 9


def test_linear_time_mmd_estimate(rng):
    source, target = rng.normal(size=(2, 6, 4))
    kernels = reference_training.compute_reference_kernels(np.vstack([source, target]))
    expected_terms = [
        kernels[:, a, a + 1]
        + kernels[:, a + 6, a + 7]
        - kernels[:, a, a + 7]
        - kernels[:, a + 1, a + 6]
        for a in (0, 2, 4)
    ]
    terms, weights = compute_linear_time_mmd_terms(
        make_sampled_units(source), make_sampled_units(target)
    )
    np.testing.assert_allclose(terms @ weights, np.mean(expected_terms, 0), atol=1e-5)


def test_kernel_weights_solve_quadratic_program(rng):
    distances, root = rng.uniform(-0.1, 0.5, 5), rng.normal(size=(5, 5)) / 3
    covariance = root @ root.T
    solution = minimize(
        lambda b: b @ (covariance + RIDGE * np.eye(5)) @ b,
        np.ones(5),
        bounds=[(0, None)] * 5,
        constraints={"type": "eq", "fun": lambda b: b @ distances - 1},
        tol=1e-12,
    ).x
    actual = solve_kernel_weights(torch.tensor(distances).float(), torch.tensor(covariance).float())
    np.testing.assert_allclose(actual, solution / solution.sum(), atol=1e-3)


def test_linear_critic_gives_mean_difference_and_known_penalty(rng):
    model, _ = make_model_and_batch("wdgrl", make_vector_inputs(rng))
    model.critic = torch.nn.Linear(4, 1)
    weights, (source, target) = to_array(model.critic.weight)[0], rng.normal(size=(2, 6, 4))
    domains = make_sampled_units(source), make_sampled_units(target)
    assert model.estimate_distance(*domains).item() == pytest.approx(
        (source - target).mean(0) @ weights, 1e-4
    )
    penalty = compute_gradient_penalty(model.critic, *domains).item()
    assert penalty == pytest.approx((np.linalg.norm(weights) - 1) ** 2, 1e-4)


@pytest.mark.parametrize("method", ["adda", "mlada"])
def test_adda_adversarial_loss_inverts_domain_labels(method):
    model, batch = make_model_and_batch(
        method, make_patch_inputs(lambda x: 2 * x, iterations=6, batch=4)
    )
    outputs = model.source_model(batch.source.images), model.network(batch.target.images)
    levels = [[output.features for output in outputs]]
    if method == "mlada":
        maps = [
            [output.maps[name].movedim(1, -1) for output in outputs]
            for name in ("spectral", "spatial")
        ]
        levels = maps + levels
    pairs = list(zip(model.discriminators.members, levels, strict=True))
    expected = {
        "critic": sum(
            reference_training.compute_reference_domain_loss(discriminator, *level)
            for discriminator, level in pairs
        ),
        "domain": np.mean(
            [compute_softplus(-discriminator(level[1])).mean() for discriminator, level in pairs]
        )
        / 2,
    }
    assert compute_loss_terms(model, batch) == pytest.approx(expected, 1e-4)
    assert torch.equal(model.network.head.weight, model.source_model.network.head.weight)


def test_cda_weights_units_by_probability(rng):
    model, batch = make_model_and_batch("cda", make_vector_inputs(rng, batch=24))
    source, target = model.forward_domains(batch)
    probabilities = compute_softmax(target.logits)
    target_means = probabilities.T @ to_array(target.features) / probabilities.sum(0)[:, None]
    source_means = np.array(
        [to_array(source.features)[batch.labels == label].mean(0) for label in range(3)]
    )
    class_losses = [
        reference_training.compute_reference_domain_loss(
            discriminator,
            *(
                output.features * output.logits.softmax(1)[:, [label]]
                for output in (source, target)
            ),
        )
        for label, discriminator in enumerate(model.discriminators.members)
    ]
    terms = compute_loss_terms(model, batch)
    assert terms["means"] == pytest.approx(
        compute_sigmoid_ramp(model.progress) * ((source_means - target_means) ** 2).mean(), 1e-4
    )
    assert terms["domain"] == pytest.approx(np.mean(class_losses), 1e-4)


def test_ta3n_attends_to_regions_with_low_domain_entropy():
    model, batch = make_model_and_batch(
        "ta3n", make_patch_inputs(lambda x: 2 * x, iterations=6, batch=4)
    )
    model.region_discriminator.layers[-1].bias += 2
    images = torch.cat([batch.source.images, batch.target.images])

    def compute_entropy_bits(logits):
        return reference_training.compute_entropy(
            np.stack([expit(to_array(logits)), expit(-to_array(logits))], -1)
        ) / np.log(2)

    maps, (output, _) = model.network.encoder(images), model.forward_with_attention(images)
    region_logits = model.region_discriminator(maps["spatial"].movedim(1, -1))
    attended = to_array(maps["spatial"]) * (2 - compute_entropy_bits(region_logits))[:, None]
    pooled = np.hstack([to_array(maps["spectral"]).mean((2, 3)), attended.mean((2, 3))])
    np.testing.assert_allclose(output.maps["pooled"], pooled, atol=1e-5)
    weighted_entropy = (
        1 + compute_entropy_bits(model.image_discriminator(output.features))
    ) * reference_training.compute_entropy(compute_softmax(output.logits))
    assert compute_loss_terms(model, batch)["entropy"] == pytest.approx(
        0.1 * weighted_entropy.mean(), 1e-4
    )


def test_da_faster_rcnn_consistency_compares_proposal_and_image_domains(tmp_path):
    model, batch = make_model_and_batch(
        "da-faster-rcnn", dense_tasks.build_dense_inputs(tmp_path, "detection")
    )
    images = torch.cat([batch.source.images, batch.target.images])
    output = model.network(images)
    deepest_map = model.network.encoder(images)["stride8"].movedim(1, -1)
    image_probabilities = expit(to_array(model.image_discriminator(deepest_map))).mean((1, 2))
    differences = np.abs(
        expit(to_array(model.instance_discriminator(output.features)))
        - image_probabilities[:, None]
    )
    terms = compute_loss_terms(model, batch)
    assert terms["consistency"] == pytest.approx(0.1 * differences[output.valid > 0].mean(), 1e-3)
    assert terms["images"] == pytest.approx(
        reference_training.compute_reference_domain_loss(
            model.image_discriminator, *deepest_map.chunk(2)
        ),
        1e-4,
    )


def test_output_discriminator_and_network_gradients_are_separate():
    discriminator = OutputDiscriminator(3, make_tile_inputs().track)
    maps = torch.rand(2, 16, 16, 3, requires_grad=True)
    discriminator.compute_adversarial_loss(maps).backward()
    assert maps.grad.any()
    assert all(parameter.grad is None for parameter in discriminator.parameters())
    maps.grad = None
    discriminator.compute_loss(maps, maps / 2).backward()
    assert maps.grad is None
    assert all(parameter.grad.any() for parameter in discriminator.parameters())


@pytest.mark.parametrize(
    ("method", "transform"),
    [("adaptsegnet", lambda p: p), ("advent", lambda p: -p * p.log2() / np.log2(3))],
)
def test_output_discriminators_apply_at_both_depths(method, transform):
    model, batch = make_model_and_batch(method, make_tile_inputs())
    outputs = model.forward_domains(batch)
    main_maps, auxiliary_maps = (
        [transform(output.logits.softmax(-1)) for output in level]
        for level in (outputs, map(model.auxiliary, outputs))
    )
    expected = {
        "task": reference_training.compute_cross_entropy(outputs[0].logits, batch.labels).mean(),
        "auxiliary": 0.1
        * reference_training.compute_cross_entropy(
            model.auxiliary(outputs[0]).logits, batch.labels
        ).mean(),
        "domain": 0.001 * compute_softplus(-model.discriminator(main_maps[1])).mean()
        + 0.0002 * compute_softplus(-model.auxiliary_discriminator(auxiliary_maps[1])).mean(),
        "critic": reference_training.compute_reference_domain_loss(model.discriminator, *main_maps)
        + reference_training.compute_reference_domain_loss(
            model.auxiliary_discriminator, *auxiliary_maps
        ),
    }
    assert compute_loss_terms(model, batch) == pytest.approx(expected, 1e-4)
    np.testing.assert_allclose(
        model.compute_discriminator_input(outputs[1]), main_maps[1], atol=1e-6
    )


def test_nodata_mask_is_identical_in_all_discriminator_inputs():
    model, batch = make_model_and_batch("adaptsegnet", make_tile_inputs())
    input_masks = []
    model.discriminator.register_forward_pre_hook(
        lambda _, inputs: input_masks.append(inputs[0].any(-1))
    )
    batch.target.images[:, :, :5] = torch.nan
    model.losses(batch)
    assert [(mask[:, :5].any(), mask[:, 5:].all()) for mask in input_masks] == [(False, True)] * 3


def test_clan_weights_pixels_by_cosine_distance_between_heads():
    model, batch = make_model_and_batch("clan", make_tile_inputs(), progress=0.5)
    features = model.network(batch.target.images).features
    heads = (model.network.head, model.second_head)

    def compute_cosine(a, b):
        return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)

    weights = 0.4 + 40 * (1 - compute_cosine(*(compute_softmax(head(features)) for head in heads)))
    domain_logits = model.discriminator(sum(head(features) for head in heads).softmax(-1))
    adversarial_losses = compute_softplus(
        -resize_bilinear(domain_logits.movedim(1, -1), (16, 16))[..., 0]
    )
    head_similarity = compute_cosine(
        *(np.append(to_array(head.weight), to_array(head.bias)) for head in heads)
    )
    terms = compute_loss_terms(model, batch)
    assert terms["domain"] == pytest.approx(
        0.001 * 0.5 * (weights * adversarial_losses).mean(), 1e-3
    )
    assert terms["diversity"] == pytest.approx(0.02 * 0.5 * (1 + head_similarity), 1e-4)


def test_seanet_consistency_covers_pixels_above_attention_threshold():
    model, batch = make_model_and_batch("seanet", make_tile_inputs(), noise=0, horizon=1)
    student, teacher = model.network(batch.target.images), model.teacher(batch.target.images)
    head = model.teacher.network.head
    coarse = torch.nn.AvgPool2d(3, 2, 1, ceil_mode=True)(teacher.features.movedim(-1, 1))
    attention = expit(
        to_array(resize_bilinear(coarse.movedim(1, -1), (16, 16))) @ to_array(head.score.weight)[0]
    )
    attended = to_array(teacher.features) * (1 + attention[..., None])
    np.testing.assert_allclose(teacher.logits, head.head(torch.tensor(attended).float()), atol=1e-5)
    model.options = model.options.model_copy(update={"threshold": float(attention.mean())})
    squared_errors = (compute_softmax(student.logits) - compute_softmax(teacher.logits)) ** 2
    expected = 0.3 * squared_errors[attention > attention.mean()].mean()
    assert compute_loss_terms(model, batch)["consistency"] == pytest.approx(expected, 1e-2)


def test_foda_aligns_unchanged_cells_and_discriminates_maps_from_labels():
    model, batch = make_model_and_batch("foda", make_tile_inputs("change"))
    output, terms = model.network(batch.source.images), compute_loss_terms(model, batch)
    unchanged_differences = to_array(output.maps["stride8"]).mean(1)[batch.labels[:, ::8, ::8] == 0]
    one_hot, predicted = torch.eye(2)[batch.labels.long()], output.logits.softmax(-1)
    assert terms["features"] == pytest.approx(0.1 * unchanged_differences.mean(), 1e-4)
    assert terms["critic"] == pytest.approx(
        reference_training.compute_reference_domain_loss(model.discriminator, one_hot, predicted),
        1e-4,
    )


def test_dark_channel_and_airlight(rng):
    images = rng.uniform(0, 0.8, (1, 3, 20, 20))
    images[0, :, 5:12, 5:12] = np.array([0.9, 0.95, 1])[:, None, None]
    dark_channel = compute_dark_channel(torch.tensor(images), 2)
    np.testing.assert_allclose(
        dark_channel[0, 0], minimum_filter(images[0].min(0), 5, mode="nearest")
    )
    airlight = estimate_airlight(torch.tensor(images), dark_channel)
    assert airlight.flatten().tolist() == [0.9, 0.95, 1]


def test_guided_filter_is_mean_of_local_ridge_fits(rng):
    guide, values = rng.random((2, 6, 6))
    windows = {
        (y, x): np.s_[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] for y, x in np.ndindex(6, 6)
    }
    slopes, intercepts = np.zeros((2, 6, 6))
    for pixel, window in windows.items():
        (variance, covariance), _ = np.cov(guide[window].ravel(), values[window].ravel(), bias=True)
        slopes[pixel] = covariance / (variance + 0.01)
        intercepts[pixel] = values[window].mean() - slopes[pixel] * guide[window].mean()
    expected = [
        slopes[window].mean() * guide[pixel] + intercepts[window].mean()
        for pixel, window in windows.items()
    ]
    actual = apply_guided_filter(
        torch.tensor(guide)[None, None], torch.tensor(values)[None, None], 1, 0.01
    )
    np.testing.assert_allclose(actual.flatten(), expected, atol=1e-5)
