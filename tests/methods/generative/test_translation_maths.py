"""Tests the translators, their losses and the hybrid methods against float64 formulas."""

from dataclasses import replace
from itertools import combinations

import dense_tasks
import numpy as np
import pytest
import reference_training
import synthetic_tasks
import torch
from reference_training import (
    compute_loss_terms,
    compute_softmax,
    compute_softplus,
    make_model_and_batch,
    make_tile_inputs,
    to_array,
)
from scipy.ndimage import sobel
from skimage.exposure import match_histograms

from geoshift.methods import Guess
from geoshift.methods.blocks.generators import ColorMapGenerator, apply_adain, compute_style
from geoshift.methods.blocks.patch_discriminators import WassersteinCritic
from geoshift.methods.blocks.schedules import compute_gaussian_ramp
from geoshift.methods.blocks.translation_losses import compute_edge_loss
from geoshift.methods.blocks.translators import Design, StyleTranslator, Translator
from geoshift.methods.generative.fda import swap_amplitudes
from geoshift.methods.hybrid.fcan import AppearanceAdaptation
from geoshift.methods.hybrid.roadda import compute_object_confidence
from geoshift.methods.registry import load_method
from geoshift.tasks.config.track import TranslatorConfig
from geoshift.tasks.kinds.outputs import Prediction

TRANSLATOR_CONFIG = TranslatorConfig(**synthetic_tasks.TRANSLATOR)


def get_default_design(name):
    method = load_method(name)
    return method.design(method.Options())


def make_translator_and_batches(rng, design, translator_class=Translator):
    """Return a frozen translator, a batch of images from each domain, and their z-scores."""
    pools = [
        synthetic_tasks.make_pool(rng.normal(size=(6, 8, 8, 5)) + domain) for domain in range(2)
    ]
    translator = translator_class(pools, design, TRANSLATOR_CONFIG).requires_grad_(False)
    images = [pool.take(np.arange(4)) for pool in pools]
    return translator, images, [translator.scalers[0](batch) for batch in images]


def test_cycle_losses_with_generators_that_add_constants(rng):
    translator, images, _ = make_translator_and_batches(rng, Design(cycle=10, identity=5))
    domains = zip(
        translator.generators, (0.1, 0.3), translator.discriminators, (0.2, 0.6), strict=True
    )
    for generator, offset, discriminator, score in domains:
        discriminator.layers[-1] = torch.nn.Conv2d(
            discriminator.layers[-1].in_channels, 1, 1
        ).requires_grad_(False)
        for layer, value in (generator.out, offset), (discriminator.layers[-1], score):
            layer.weight.zero_()
            layer.bias.fill_(value)
    losses = (
        translator.compute_generator_losses(*images) | translator.compute_discriminator_losses()
    )
    expected = {
        "gan": 0.8**2 + 0.4**2,
        "cycle": 10 * 0.8,
        "identity": 5 * 0.4,
        "critic": (0.68 + 0.52) / 2,
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["gcgan", "ugcnet", "csda"])
def test_geometry_consistency_loss(name, rng):
    translator, images, z_scores = make_translator_and_batches(rng, get_default_design(name))
    expected = sum(
        np.abs(
            np.rot90(to_array(generator(batch)), 1, (2, 3))
            - to_array(generator(batch.rot90(1, (2, 3))))
        ).mean()
        for generator, batch in zip(translator.generators, z_scores[::-1], strict=True)
    )
    losses = translator.compute_generator_losses(*images)
    assert losses["geometry"].item() == pytest.approx(20 * expected, 1e-4)
    assert "cycle" not in losses


def test_distance_preservation_loss(rng):
    translator, images, z_scores = make_translator_and_batches(
        rng, get_default_design("distancegan")
    )
    translator.distance_moments = torch.tensor([[0.3, 0.1], [0.5, 0.2]])

    def standardize_distances(batch, domain):
        distances = np.array([np.abs(a - b).mean() for a, b in combinations(to_array(batch), 2)])
        return (distances - (0.3, 0.5)[domain]) / (0.1, 0.2)[domain]

    expected = sum(
        np.abs(
            standardize_distances(
                translator.generators[output_domain](z_scores[1 - output_domain]), output_domain
            )
            - standardize_distances(z_scores[1 - output_domain], 1 - output_domain)
        ).mean()
        for output_domain in range(2)
    )
    assert translator.compute_generator_losses(*images)["distance"].item() == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize("name", ["ust-dg", "prc-gan", "residualgan"])
def test_linear_wasserstein_critic_loss(name, rng):
    design = get_default_design(name)
    critic = WassersteinCritic(torch.Size([2, 4, 4]), TRANSLATOR_CONFIG, design.penalty)
    critic.layers = torch.nn.Conv2d(2, 1, 4)
    weights, (real, fake) = to_array(critic.layers.weight)[0], torch.randn(2, 3, 2, 4, 4)
    expected = (weights * to_array(fake - real).mean(0)).sum() + design.penalty * (
        np.linalg.norm(weights) - 1
    ) ** 2
    assert critic.compute_loss(real, fake).item() == pytest.approx(expected, 1e-4)
    assert make_translator_and_batches(rng, design)[0].generators[0].residual == (
        name == "residualgan"
    )


def test_edge_loss_matches_sobel_filter(rng):
    generated, real = rng.normal(size=(2, 2, 3, 6, 6))
    gradients = [
        sobel(band, axis, mode="nearest") / 8
        for image in generated - real
        for band in image
        for axis in (0, 1)
    ]
    assert compute_edge_loss(torch.tensor(generated), torch.tensor(real)).item() == pytest.approx(
        np.abs(gradients).mean()
    )


def test_adain_transfers_mean_and_standard_deviation(rng):
    maps, style_maps = torch.randn(2, 3, 6, 6), 3 * torch.randn(2, 3, 5, 5) + 2
    actual = to_array(apply_adain(maps, compute_style(style_maps)))
    for moment in np.mean, np.std:
        np.testing.assert_allclose(
            moment(actual, (2, 3)), moment(to_array(style_maps), (2, 3)), atol=1e-4
        )


def test_semi2i_self_and_cross_reconstruction_losses(rng):
    translator, images, (source, target) = make_translator_and_batches(
        rng, get_default_design("semi2i"), StyleTranslator
    )
    source_generator, target_generator = translator.generators

    def transfer_style(content, content_generator, reference, style_generator):
        maps, skips = content_generator.encode(content)
        return style_generator.decode(
            apply_adain(maps, compute_style(style_generator.encode(reference)[0])), skips
        )

    as_target = transfer_style(source, source_generator, target, target_generator)
    as_source = transfer_style(target, target_generator, source, source_generator)
    cycle_errors = (
        transfer_style(as_target, target_generator, as_source, source_generator) - source,
        transfer_style(as_source, source_generator, as_target, target_generator) - target,
    )
    losses = translator.compute_generator_losses(*images)
    assert losses["cycle"].item() == pytest.approx(
        20 * sum(error.abs().mean().item() for error in cycle_errors), 1e-4
    )
    identity_loss = (source_generator(source) - source).abs().mean() + (
        target_generator(target) - target
    ).abs().mean()
    assert losses["identity"].item() == pytest.approx(10 * identity_loss.item(), 1e-4)
    torch.testing.assert_close(
        translator.styles[1],
        compute_style(target_generator.encode(target)[0]).mean(1, keepdim=True),
    )


def test_color_map_scales_and_shifts_each_pixel_by_nearest_palette_entry(rng):
    generator, images = ColorMapGenerator(torch.randn(4, 5, 16, 16)), torch.randn(1, 5, 4, 4)
    table = to_array(
        torch.nn.init.normal_(generator.table.weight) / 8 + torch.nn.init.normal_(generator.shared)
    )
    pixels = to_array(images[0].flatten(1).T)
    rows = table[np.linalg.norm(pixels[:, None] - to_array(generator.palette), axis=2).argmin(1)]
    expected = (1 + rows[:, :5]) * pixels + rows[:, 5:]
    np.testing.assert_allclose(to_array(generator(images)[0].flatten(1).T), expected, atol=1e-5)


def test_histogram_matching_agrees_with_scikit_image(rng):
    source, target = rng.normal(size=(4000, 3)), rng.uniform(2, 3, (3000, 3)) ** [1, 2, 3]
    model = synthetic_tasks.train_method(
        "histogram-matching",
        synthetic_tasks.make_training_inputs(source, np.arange(4000) % 3, target),
    )
    expected = match_histograms(source, target, channel_axis=1)
    np.testing.assert_allclose(model.source.numpy(), expected, rtol=0.01)


def test_gray_world_scales_each_band_to_source_mean(rng):
    model, batch = make_model_and_batch("gray-world", make_tile_inputs())
    images = to_array(batch.source.images)
    expected = (
        images
        * model.source.numpy().mean((0, 2, 3), keepdims=True)
        / images.mean((2, 3), keepdims=True)
    )
    np.testing.assert_allclose(model.correct_colors(batch.source.images), expected, rtol=1e-4)


@pytest.mark.parametrize("size", [15, 16])
def test_fda_swaps_low_frequency_amplitudes(size, rng):
    images, references = rng.random((2, 2, 3, size, size))
    spectrum, reference_spectrum = (
        np.fft.fftshift(np.fft.fft2(x), (2, 3)) for x in (images, references)
    )
    amplitudes, low_band = np.abs(spectrum), slice(size // 2 - 2, size // 2 + 3)
    amplitudes[..., low_band, low_band] = np.abs(reference_spectrum)[..., low_band, low_band]
    expected = np.fft.ifft2(
        np.fft.ifftshift(amplitudes * np.exp(1j * np.angle(spectrum)), (2, 3))
    ).real
    actual = swap_amplitudes(torch.tensor(images), torch.tensor(references), 0.15)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_inverse_da_and_bifdanet_predict_on_target_translated_to_source():
    source_model, _ = make_model_and_batch("source-only", make_tile_inputs())
    model, batch = make_model_and_batch("inverse-da", make_tile_inputs())
    images = batch.target.images
    scaler = model.translator.scalers[0]
    translated = scaler.inverse_transform(model.translator.translate_normalized(scaler(images), 0))
    torch.testing.assert_close(
        model.predict(images).values, source_model.predict(translated).values
    )

    model, _ = make_model_and_batch("bifdanet", make_tile_inputs(), fusion=0.25)
    source_probabilities = compute_softmax(
        model.translator.source_network(model.translator(images, to_source=True)).logits
    )
    expected = 0.25 * source_probabilities + 0.75 * compute_softmax(model.network(images).logits)
    np.testing.assert_allclose(model.predict(images).values, expected, atol=1e-6)


def test_rotation_loss_compares_maps_in_same_orientation():
    for method, term_name, power in ("ugcnet", "geometry", 1), ("prc-gan", "rotation", 2):
        model, batch = make_model_and_batch(method, make_tile_inputs())
        images = (batch.source if power == 1 else batch.target).images
        unrotated, rotated = (
            compute_softmax(model.network(x).logits) for x in (images, images.rot90(1, (2, 3)))
        )
        expected = (np.abs(np.rot90(unrotated, 1, (1, 2)) - rotated) ** power).mean()
        weight = 1 if power == 1 else compute_gaussian_ramp(model.progress)
        assert compute_loss_terms(model, batch)[term_name] == pytest.approx(weight * expected, 1e-3)


def test_cycada_gates_adversarial_loss_on_discriminator_accuracy():
    model, batch = make_model_and_batch("cycada", make_tile_inputs())
    adversarial_loss = compute_softplus(
        -model.discriminator(model.network(batch.target.images).features)
    ).mean()
    for accuracy, expected in (0.5, 0), (0.7, 0.1 * adversarial_loss):
        model.accuracy = torch.tensor(accuracy)
        assert compute_loss_terms(model, batch)["domain"] == pytest.approx(expected, 1e-4)


def test_fcan_compares_gram_matrices_with_target_mean():
    last_stage, batch = make_model_and_batch("fcan", make_tile_inputs())
    model = AppearanceAdaptation(AppearanceAdaptation.Options(), last_stage.context)
    model.network = last_stage.network
    model.build(last_stage.network)
    model.fit_predictor()
    source_maps, target_maps = (
        model.network.encoder(x) for x in (batch.source.images, model.target.take(np.arange(48)))
    )
    errors = []
    for name in "stride2", "stride4", "stride8":
        source_grams, target_grams = (
            np.einsum("nahw,nbhw->nab", *[to_array(maps[name])] * 2)
            for maps in (source_maps, target_maps)
        )
        errors.append(
            ((source_grams - target_grams.mean(0)) ** 2).sum((1, 2))
            / (target_grams.mean(0) ** 2).sum()
        )
    expected = 0.25 + model.options.style * np.mean(errors, 0)
    np.testing.assert_allclose(
        model.compute_image_losses(source_maps, 2 * source_maps["stride8"]), expected, rtol=1e-3
    )


def test_dcan_decodes_map_with_target_statistics():
    model, batch = make_model_and_batch("dcan", make_tile_inputs())
    decode, decoded_maps = model.network.decode, {}
    model.network.decode = lambda images, maps: decoded_maps.update(maps) or decode(images, maps)
    model.losses(batch)
    target_map = to_array(model.network.encoder(batch.target.images)["stride8"])
    np.testing.assert_allclose(
        decoded_maps["stride8"].mean((2, 3)), target_map.mean((2, 3)), atol=1e-4
    )


def test_dcan_excludes_classification():
    """A classification head reads only the channel means, which DCAN replaces."""
    assert "classification" not in load_method("dcan").card.kinds


def test_triada_pairs_each_anchor_with_both_domains():
    model, batch = make_model_and_batch("triada", make_tile_inputs())
    anchor, target = (output.logits.softmax(-1) for output in model.forward_domains(batch))
    same_domain, cross_domain = (torch.cat([anchor, x.roll(1, 0)], -1) for x in (anchor, target))
    terms = compute_loss_terms(model, batch)
    assert terms["critic"] == pytest.approx(
        reference_training.compute_reference_domain_loss(
            model.discriminator, same_domain, cross_domain
        ),
        1e-5,
    )
    assert terms["domain"] == pytest.approx(
        0.001 * compute_softplus(-model.discriminator(cross_domain)).mean(), 1e-5
    )


def test_roadda_ranks_images_by_object_confidence():
    values = torch.tensor(
        [[[0.9, 0.1], [0.2, 0.8], [0.4, 0.6]], [[0.9, 0.1], [0.7, 0.3], [0.6, 0.4]]]
    )
    assert compute_object_confidence(
        Guess(Prediction(values), values.argmax(-1)), 0
    ).tolist() == pytest.approx([0.7, 0])
    model, _ = make_model_and_batch("roadda", make_tile_inputs())
    assert [len(indices) for indices in model.easy_hard_indices] == [33, 15]


def test_sar_progressive_selects_images_with_most_confident_boxes(tmp_path):
    model, _ = make_model_and_batch(
        "sar-progressive", dense_tasks.build_dense_inputs(tmp_path, "detection")
    )
    scores = torch.tensor([[0.5, 0.1], [0.9, 0.45], [0.3, 0.2], [0.8, 0.1], [0.45, 0.1]])
    values = torch.stack([1 - scores, scores, 0 * scores], -1)
    boxes = torch.tensor([[0, 0, 0.4, 0.4], [0.5, 0.5, 1, 1]])[None, :, None].expand(5, 2, 3, 4)
    model.context = replace(model.context, target=model.target.select_first(5))
    model.predict = lambda _: Prediction(values, boxes)
    model.refresh(0)
    assert model.selected_indices.tolist() == [3, 1]  # half of the 4 images with a box above 0.4
    assert model.pseudo_labels.labels[1, :, 4].tolist() == [0, 0]
