"""Tests of the encoders, the fast convolutions, the augmentation and the classification loss."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import synthetic_tasks
import timm
import torch
import torch.nn.functional as F

from geoshift import GeoshiftError
from geoshift.tasks.config.track import AugmentationConfig, Track
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.classification import Classification
from geoshift.tasks.kinds.geometry import sample_geometry, warp_images
from geoshift.tasks.networks.backbones import RGB, build_timm_backbone
from geoshift.tasks.networks.encoders import POOLED, ChannelStatistics, build_encoder
from geoshift.tasks.networks.small_maps import (
    IM2COL_OUTPUT_SIZES,
    WINOGRAD_INPUT_SIZES,
    SmallMapConv2d,
    convolve_im2col,
    convolve_winograd,
    replace_convolutions,
)
from geoshift.tasks.networks.spectral_spatial import SpectralSpatial


def build_test_encoder(bands, **track_options):
    torch.manual_seed(0)
    track = Track(**synthetic_tasks.FINETUNE | synthetic_tasks.TINY_RESNET | track_options)
    return build_encoder(
        track, bands, lambda: ChannelStatistics(torch.zeros(len(bands)), torch.ones(len(bands)))
    ).eval()


@pytest.mark.parametrize(
    ("convolve", "size", "stride"),
    [(convolve_winograd, size, 1) for size in WINOGRAD_INPUT_SIZES]
    + [
        (partial(convolve_im2col, stride=stride), stride * size, stride)
        for size in IM2COL_OUTPUT_SIZES
        for stride in (1, 2)
    ],
)
def test_fast_convolution_matches_conv2d_in_outputs_and_gradients(convolve, size, stride):
    torch.manual_seed(size)
    inputs = (
        torch.randn(3, 7, size, size).requires_grad_(),
        torch.randn(5, 7, 3, 3).requires_grad_(),
    )
    output = convolve(*inputs)
    reference_output, output_gradient = (
        F.conv2d(*inputs, stride=stride, padding=1),
        torch.randn_like(output),
    )
    for actual, expected in zip(
        [output, *torch.autograd.grad(output, inputs, output_gradient)],
        [reference_output, *torch.autograd.grad(reference_output, inputs, output_gradient)],
        strict=True,
    ):
        assert (actual - expected).abs().max() < 1e-5 * expected.abs().max()


def test_resnet_output_is_unchanged_by_replacing_convolutions():
    reference_model = timm.create_model("resnet18", zero_init_last=False)
    model, images = deepcopy(reference_model), torch.randn(8, 3, 64, 64)
    replace_convolutions(model)
    assert sum(isinstance(layer, SmallMapConv2d) for layer in model.modules()) == 11
    torch.testing.assert_close(model(images), reference_model(images), atol=1e-3, rtol=0)
    fp32_output = reference_model(images)
    with torch.autocast("cpu", torch.bfloat16):
        bf16_output, bf16_reference = model(images), reference_model(images)
    bf16_output.sum().backward()
    assert (bf16_output - fp32_output).abs().mean() < 1.2 * (
        bf16_reference - fp32_output
    ).abs().mean()


def test_replacing_convolutions_preserves_parameters_and_random_state():
    model = timm.create_model("resnet18").eval()
    keys_before, parameter_ids = list(model.state_dict()), list(map(id, model.parameters()))
    rng_state = torch.get_rng_state()
    replace_convolutions(model)
    assert list(model.state_dict()) == keys_before
    assert list(map(id, model.parameters())) == parameter_ids
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert not any(layer.training for layer in model.modules())


def test_convolution_with_a_hook_is_not_replaced():
    layer = torch.nn.utils.spectral_norm(torch.nn.Conv2d(128, 8, 3, padding=1, bias=False))
    model = torch.nn.Sequential(layer)
    replace_convolutions(model)
    assert model[0] is layer


@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_vit", "test_convnext", "mobilenetv3_small_050"]
)
@pytest.mark.parametrize("bands", [["vv"], RGB, [f"b{index}" for index in range(13)]], ids=len)
def test_pooled_features_match_timm_for_any_band_count(backbone, bands):
    encoder, images = (
        build_test_encoder(bands, backbone=backbone),
        torch.rand(2, len(bands), 32, 32),
    )
    maps = encoder(images)
    assert maps[POOLED].shape == (2, encoder.width)
    assert maps["stage0"].ndim == 4
    torch.testing.assert_close(maps[POOLED], encoder.model(images))


def test_pretrained_filters_and_normalization_follow_band_names():
    track_options = {"backbone": "resnet18.a1_in1k", "pretrained": True}
    rgb_encoder, bgr_encoder, images = (
        build_test_encoder(RGB, **track_options),
        build_test_encoder(RGB[::-1], **track_options),
        torch.rand(2, 3, 32, 32),
    )
    assert rgb_encoder.scaler.mean.tolist() == pytest.approx([0.485, 0.456, 0.406])
    torch.testing.assert_close(
        bgr_encoder(images.flip(1))[POOLED], rgb_encoder(images)[POOLED], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "message"), [("resnet81.x", "Unknown backbone"), ("resnet18.typo", "its tag")]
)
def test_unknown_backbone_is_rejected(name, message):
    with pytest.raises(GeoshiftError, match=message):
        build_timm_backbone(Track(**synthetic_tasks.FINETUNE, backbone=name), RGB)


def test_spectral_path_does_not_mix_pixels():
    network, patches = SpectralSpatial(48, 24, 2).eval(), torch.rand(1, 48, 7, 7)
    original_maps = network(patches)
    patches[0, :, 2, 5] += 1
    assert [tuple(feature_map.shape[1:]) for feature_map in original_maps.values()] == [
        (192, 7, 7),
        (96, 7, 7),
    ]
    assert (network(patches)["spectral"] != original_maps["spectral"]).any(
        1
    ).nonzero().tolist() == [[0, 2, 5]]


@pytest.mark.parametrize("band_count", [1, 3, 7, 8, 9, 48])
def test_spectral_spatial_network_matches_float64(band_count):
    network = SpectralSpatial(band_count, 2, 2).to(memory_format=torch.channels_last)
    patches = torch.randn(8, 5, 5, band_count).movedim(-1, 1)
    expected = deepcopy(network).double()(patches.double())
    torch.testing.assert_close(network(patches), expected, atol=1e-3, rtol=0, check_dtype=False)


def test_dihedral_augmentation_is_exact_and_sampled_per_image():
    image = torch.rand(13, 7, 7)
    variants = torch.stack(
        [
            flipped.rot90(rotation_count, (1, 2))
            for flipped in (image, image.flip(2))
            for rotation_count in range(4)
        ]
    )
    geometry = sample_geometry(AugmentationConfig(dihedral=True), 64, np.random.default_rng(0))
    errors = (
        (warp_images(image.expand(64, -1, -1, -1), geometry)[:, None] - variants)
        .abs()
        .amax((2, 3, 4))
    )
    assert errors.amin(1).max() < 1e-5
    assert len(errors.argmin(1).unique()) == 8


def test_loss_applies_weights_and_skips_ignored_labels():
    kind = Classification(3)
    output = kind.build_network(
        Track(**synthetic_tasks.FINETUNE | synthetic_tasks.TINY_RESNET),
        RGB,
        lambda: build_test_encoder(RGB).scaler,
    )(torch.rand(3, 3, 32, 32))
    sample_losses = F.cross_entropy(output.logits[:2], torch.tensor([0, 2]), reduction="none")
    loss = kind.loss(output, torch.tensor([0, 2, IGNORE]), torch.tensor([1, 0.5, 9]))
    torch.testing.assert_close(loss, (sample_losses[0] + 0.5 * sample_losses[1]) / 2)
    assert kind.loss(output, torch.full([3], IGNORE)) == 0
