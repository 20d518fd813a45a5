"""Tests of the networks, losses and label transforms of the task kinds."""

from copy import deepcopy

import dense_tasks
import numpy as np
import pytest
import timm
import torch
from torch import nn
from torchvision.models._api import WeightsEnum
from torchvision.models.detection.image_list import ImageList

from geoshift import GeoshiftError
from geoshift.tasks.config.bands import BAND_SETS, RGB
from geoshift.tasks.config.track import AugmentationConfig, Track
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds import load_kind
from geoshift.tasks.kinds.classification import apply_over_classes
from geoshift.tasks.kinds.geometry import sample_geometry, warp_images
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.networks import backbones
from geoshift.tasks.networks.descriptors import compute_bic_descriptor
from geoshift.tasks.networks.encoders import POOLED, ChannelStatistics, build_encoder

DETECTOR = {"decoder": "faster-rcnn", "detector": dense_tasks.DETECTOR}
BOXES = torch.tensor([[[0.1, 0.2, 0.5, 0.6, 1], [0, 0, 0, 0, IGNORE]], [[0, 0, 0, 0, IGNORE]] * 2])


def build_kind_and_network(kind_name, bands=RGB, **track_options):
    torch.manual_seed(0)
    kind, channel_count = (
        load_kind(kind_name)(2),
        2 * len(bands) if kind_name == "change" else len(bands),
    )
    track = Track(
        **dense_tasks.TRACK | (DETECTOR if kind_name == "detection" else {}) | track_options
    )
    network = kind.build_network(
        track,
        bands,
        lambda: ChannelStatistics(torch.zeros(channel_count), torch.ones(channel_count)),
    )
    return kind, network.to(memory_format=torch.channels_last)


@pytest.mark.parametrize("decoder", ["unet", "deeplabv3plus", "segformer"])
@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_vit", "test_convnext", "mobilenetv3_small_050"]
)
@pytest.mark.parametrize("stride", [8, 16])
def test_all_decoders_support_all_backbone_types(decoder, backbone, stride):
    kind, network = build_kind_and_network(
        "segmentation", BAND_SETS["rgbir"], decoder=decoder, backbone=backbone, stride=stride
    )
    output = network(torch.rand(2, 4, 32, 32))
    assert kind.predict(output).values.shape == (2, 32, 32, 2)
    assert max(int(name.removeprefix("stride")) for name in output.maps) == stride
    kind.loss(output, torch.randint(0, 2, (2, 32, 32))).backward()
    assert (
        next(parameter for parameter in network.encoder.parameters() if parameter.ndim == 4)
        .grad.abs()
        .sum()
        > 0
    )


def test_dilation_retains_last_backbone_stage():
    undilated, dilated = (
        build_kind_and_network(
            "segmentation",
            decoder="deeplabv3plus",
            stride=16,
            backbone="resnet18",
            dilated=is_dilated,
        )[1]
        for is_dilated in (False, True)
    )
    assert (undilated.encoder.channels["stride16"], dilated.encoder.channels["stride16"]) == (
        256,
        512,
    )


def test_transformer_rejects_size_not_divisible_by_patch_size():
    with pytest.raises(GeoshiftError, match="multiple of the patch"):
        build_kind_and_network("segmentation", backbone="test_vit", size=40)


def test_change_logits_are_invariant_to_date_order():
    _, network = build_kind_and_network("change")
    dates = torch.rand(2, 6, 32, 32)
    torch.testing.assert_close(network.eval()(dates).logits, network(dates.roll(3, 1)).logits)


@pytest.mark.parametrize("decoder", ["unet", "segformer"])
@pytest.mark.parametrize("kind_name", ["segmentation", "dehazing"])
def test_labels_at_nodata_pixels_do_not_affect_loss(kind_name, decoder):
    kind, network = build_kind_and_network(kind_name, decoder=decoder)
    images = torch.rand(2, 3, 32, 32)
    images[..., :10] = torch.nan
    output = network(images)
    assert output.valid.mean() == pytest.approx(22 / 32 if decoder == "unet" else 5 / 8)
    labels = torch.rand(2, 32, 32, 3) if kind_name == "dehazing" else torch.zeros(2, 32, 32).long()
    edited_at_nodata, edited_at_valid = labels.clone(), labels.clone()
    edited_at_nodata[:, :, :10], edited_at_valid[:, :, 10] = 1, 1
    assert (
        kind.loss(output, edited_at_nodata)
        == kind.loss(output, labels)
        != kind.loss(output, edited_at_valid)
    )


def test_masks_images_and_boxes_are_warped_consistently():
    corners = np.random.default_rng(0).integers(4, 16, (16, 2))
    masks = torch.zeros(16, 32, 32, dtype=torch.int8)
    for mask, (x, y) in zip(masks, corners, strict=True):
        mask[y : y + 8, x : x + 12] = 1
    geometry = sample_geometry(
        AugmentationConfig(dihedral=True, min_area=0.8), 16, np.random.default_rng(0)
    )
    images = warp_images(masks[:, None].float(), geometry)
    assert torch.equal(
        load_kind("dehazing")(0).move(masks[..., None], geometry)[..., 0], images[:, 0]
    )
    warped_masks, is_foreground = (
        load_kind("segmentation")(2).move(masks, geometry) > 0,
        images[:, 0] > 0.5,
    )
    assert (warped_masks & is_foreground).sum() / (warped_masks | is_foreground).sum() > 0.95
    boxes = torch.tensor(np.hstack([corners, corners + np.array([12, 8]), np.zeros((16, 1))]) / 32)
    for mask, [box] in zip(
        warped_masks, load_kind("detection")(1).move(boxes.float()[:, None], geometry), strict=True
    ):
        coordinates = mask.nonzero().flip(1).float()
        assert torch.allclose(
            32 * box[:4], torch.cat([coordinates.amin(0), coordinates.amax(0) + 1]), atol=0.6
        )


def test_object_mostly_outside_tile_becomes_ignored_region():
    boxes = torch.tensor([[[-0.3, 0, 0.1, 0.5, 0], [-0.1, 0, 0.3, 0.5, 0]]])
    warped_boxes = load_kind("detection")(1).move(boxes, torch.eye(2, 3)[None])
    torch.testing.assert_close(
        warped_boxes, torch.tensor([[[0, 0, 0.1, 0.5, IGNORE], [0, 0, 0.3, 0.5, 0]]])
    )


def test_detection_loss_matches_torchvision():
    kind, network = build_kind_and_network("detection")
    images = torch.rand(2, 3, 32, 32)
    output, stages = network(images), network.stages
    torch.manual_seed(1)
    loss = kind.loss(output, BOXES)

    class Predictor(nn.Module):
        def forward(self, features):
            return network.head(features), stages.regressor(features)

    roi_heads = deepcopy(stages.roi)
    roi_heads.box_predictor = Predictor()
    targets = [
        {"boxes": 32 * BOXES[index, :box_count, :4], "labels": torch.full([box_count], 2)}
        for index, box_count in enumerate((1, 0))
    ]
    torch.manual_seed(1)
    proposals, rpn_losses = stages.rpn(ImageList(images, [(32, 32)] * 2), output.maps, targets)
    _, roi_losses = roi_heads(output.maps, proposals, [(32, 32)] * 2, targets)
    torch.testing.assert_close(loss, sum((rpn_losses | roi_losses).values()))


def test_ignored_region_is_not_trained_as_background():
    kind, network = build_kind_and_network("detection")
    output = network(torch.rand(2, 3, 32, 32))
    all_ignored = torch.tensor([-1, -1, 2, 2, IGNORE]).float().expand(2, 1, 5)
    assert kind.loss(output, all_ignored) == 0 < kind.loss(output, BOXES[[1, 1]])


def test_pseudo_labels_apply_nms_and_ignore_unselected_objects():
    probabilities = torch.tensor([[[0.1, 0.9], [0.2, 0.8], [0.4, 0.6], [0.9, 0.1]]])
    boxes = torch.tensor([[0, 0, 0.4, 0.4], [0, 0, 0.4, 0.38], [0.5, 0.5, 1, 1], [0, 0.5, 0.3, 1]])
    prediction = Prediction(probabilities, boxes[None, :, None].repeat(1, 1, 2, 1))
    [labels] = load_kind("detection")(1).pseudo_labels(
        prediction, torch.tensor([[1, 1, IGNORE, 0]])
    )
    assert labels[:, 4].tolist() == [0, IGNORE, IGNORE, IGNORE]
    assert torch.equal(labels[:, :4], boxes * torch.tensor([1, 0, 1, 0])[:, None])


def test_bic_descriptor_matches_worked_example():
    image = torch.zeros(1, 3, 4, 4)
    image[0, 2, 0, 1] = 0.9  # color 3, which also makes the pixel below it a border pixel
    features = compute_bic_descriptor(image)[0]
    # 12, 1 and 3 of 16 pixels are 191, 16 and 48 of 255.
    assert {int(index): int(features[index]) for index in features.nonzero()} == {0: 9, 3: 5, 64: 7}


@pytest.mark.parametrize(
    ("name", "architecture", "bands", "scale"),
    [
        ("ResNet18_Weights.SENTINEL2_ALL_MOCO", "resnet18", BAND_SETS["sentinel-2"], 10_000),
        ("ResNet18_Weights.LANDSAT_OLI_TIRS_TOA_MOCO", "resnet18", BAND_SETS["landsat-8"], 255),
        ("ViTSmall16_Weights.SENTINEL1_GRD_MAE", "vit_small_patch16_224", ["vv", "vh"], 1),
    ],
)
def test_torchgeo_weights_preserve_bands_and_normalization(
    name, architecture, bands, scale, monkeypatch
):
    """The download is replaced by random weights. The bands and the transform are torchgeo's."""
    from torchgeo import models

    reference_model = timm.create_model(architecture, in_chans=len(bands), num_classes=0).eval()
    monkeypatch.setattr(
        WeightsEnum, "get_state_dict", lambda *_, **__: reference_model.state_dict()
    )
    monkeypatch.setattr(
        backbones, "_load_pretrained_cached", backbones._load_pretrained_cached.__wrapped__
    )
    track = Track(**dense_tasks.TRACK | {"backbone": name, "pretrained": True, "size": 224})
    images = torch.rand(1, len(bands), 1, 1).repeat(1, 1, 224, 224)
    enum_name, member_name = name.split(".")
    expected = reference_model(getattr(models, enum_name)[member_name].transforms(scale * images))
    encoder = build_encoder(track, bands[::-1], None).eval()
    torch.testing.assert_close(encoder(images.flip(1))[POOLED], expected, atol=1e-3, rtol=1e-3)


def test_softmax_over_few_classes_matches_torch(rng):
    logits = torch.randn(2, 64, 64, 5, requires_grad=True)
    actual, expected = apply_over_classes(torch.log_softmax, logits), logits.log_softmax(-1)
    torch.testing.assert_close(actual, expected)
    output_gradient = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, logits, output_gradient) for output in (actual, expected))
    )
