"""torchvision's Faster R-CNN, split into steps so that it also runs on unlabeled images."""

from collections import OrderedDict
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FasterRCNN, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from geoshift.tasks.config.track import Track
from geoshift.tasks.networks.precision import autocast

ANCHOR_ASPECT_RATIOS = (0.5, 1.0, 2.0)
ROI_OUTPUT_SIZE = 7
# A box with more than this fraction of its area in an ignored region is not used as background.
IGNORED_AREA_THRESHOLD = 0.5


class DetectionTargets(NamedTuple):
    """The training targets of one image, with coordinates in pixels."""

    boxes: Tensor
    classes: Tensor  # starting at 1, because torchvision's class 0 is the background
    weights: Tensor
    ignored_regions: Tensor  # boxes whose content is unknown


class ScoredAnchors(NamedTuple):
    """The anchors with the outputs of the region proposal network (RPN)."""

    boxes: Tensor  # [N, anchors, 4]
    objectness: Tensor  # [N, anchors]
    deltas: Tensor  # [N, anchors, 4]


class FasterRCNNStages(nn.Module):
    """The layers between the encoder and the box classifier: FPN, RPN, RoI head and regressor."""

    def __init__(self, track: Track, channels: dict[str, int], output_count: int) -> None:
        super().__init__()
        config, width = track.detector, track.width
        self.map_names = list(channels)[-len(config.anchors) :]
        self.pyramid = FeaturePyramidNetwork([channels[name] for name in self.map_names], width)
        self.proposals_per_pixel = config.proposals / track.build_grid().size ** 2
        window_size = track.build_grid(evaluation=True).size
        max_proposals = max(config.proposals, round(self.proposals_per_pixel * window_size**2))
        model: Any = FasterRCNN(
            SimpleNamespace(out_channels=width),
            rpn_anchor_generator=AnchorGenerator(
                config.anchors, [ANCHOR_ASPECT_RATIOS] * len(config.anchors)
            ),
            rpn_pre_nms_top_n_train=4 * config.proposals,
            rpn_post_nms_top_n_train=max_proposals,
            rpn_pre_nms_top_n_test=2 * max_proposals,
            rpn_post_nms_top_n_test=max_proposals,
            box_roi_pool=MultiScaleRoIAlign(self.map_names, ROI_OUTPUT_SIZE, 2),
            box_head=nn.Sequential(
                TwoMLPHead(width * ROI_OUTPUT_SIZE**2, track.bottleneck),
                # Normalized as in the other kinds: gradient reversal makes unbounded features
                # diverge.
                nn.LayerNorm(track.bottleneck, elementwise_affine=False),
            ),
            box_predictor=nn.Identity(),
            box_batch_size_per_image=config.samples,
        )
        self.rpn, self.roi = model.rpn, model.roi_heads
        self.regressor = nn.Linear(track.bottleneck, 4 * output_count)

    def propose_regions(
        self, images: Tensor, maps: dict[str, Tensor]
    ) -> tuple[dict[str, Tensor], ScoredAnchors, Tensor]:
        """Run the FPN and the RPN.

        Returns:
            The FPN maps, the scored anchors, and proposals [N, P, 4] padded with empty boxes.
        """
        with autocast(images.device):
            levels = self.pyramid(OrderedDict((name, maps[name]) for name in self.map_names))
            level_scores, level_deltas = self.rpn.head(list(levels.values()))
        levels = {name: level.float() for name, level in levels.items()}
        image_count, image_sizes = len(images), [tuple(images.shape[2:])] * len(images)
        anchors = self.rpn.anchor_generator(ImageList(images, image_sizes), list(levels.values()))
        objectness, deltas = (
            tensor.float() for tensor in concat_box_prediction_layers(level_scores, level_deltas)
        )
        decoded_boxes = self.rpn.box_coder.decode(deltas.detach(), anchors).view(image_count, -1, 4)
        filtered_boxes, _ = self.rpn.filter_proposals(
            decoded_boxes, objectness, image_sizes, [scores[0].numel() for scores in level_scores]
        )
        proposal_count = max(round(self.proposals_per_pixel * images[0, 0].numel()), 1)
        proposals = decoded_boxes.new_zeros(image_count, proposal_count, 4)
        for image_proposals, boxes in zip(proposals, filtered_boxes, strict=True):
            image_proposals[: len(boxes)] = boxes[:proposal_count]
        scored_anchors = ScoredAnchors(
            boxes=torch.stack(anchors),
            objectness=objectness.view(image_count, -1),
            deltas=deltas.view(image_count, -1, 4),
        )
        return levels, scored_anchors, proposals

    def extract_box_features(
        self, maps: dict[str, Tensor], boxes: list[Tensor], image_size: int
    ) -> Tensor:
        """Return one feature vector per box, [boxes, D], concatenated over the images."""
        pooled = self.roi.box_roi_pool(maps, boxes, [(image_size, image_size)] * len(boxes))
        with autocast(pooled.device):
            features: Tensor = self.roi.box_head(pooled)
        return features.float()

    def refine_boxes(self, features: Tensor, proposals: Tensor) -> Tensor:
        """Return the regressed box of each proposal for each class, [N, P, classes, 4]."""
        deltas = self.regressor(features).flatten(0, 1)
        boxes: Tensor = self.roi.box_coder.decode(deltas, list(proposals))
        return torch.unflatten(boxes, 0, proposals.shape[:2])

    def assign_anchors(
        self, anchors: ScoredAnchors, targets: list[DetectionTargets]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return each anchor's label (1 object, 0 background, -1 ignored) and target deltas."""
        boxes, rpn_targets = list(anchors.boxes), [{"boxes": target.boxes} for target in targets]
        labels, matched_boxes = self.rpn.assign_targets_to_anchors(boxes, rpn_targets)
        labels = list(map(_mask_ignored_background, labels, boxes, targets))
        return labels, self.rpn.box_coder.encode(matched_boxes, boxes)

    def compute_rpn_loss(self, anchors: ScoredAnchors, targets: list[DetectionTargets]) -> Tensor:
        """Return the sum of the RPN's objectness and box regression losses."""
        labels, target_deltas = self.assign_anchors(anchors, targets)
        if not any((image_labels >= 0).any() for image_labels in labels):
            return 0 * anchors.objectness.sum()  # the mean over zero anchors would be NaN
        deltas = anchors.deltas.flatten(0, 1)
        losses = self.rpn.compute_loss(anchors.objectness, deltas, labels, target_deltas)
        return torch.stack(losses).sum()

    def sample_boxes(
        self, proposals: list[Tensor], targets: list[DetectionTargets]
    ) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        """Sample the boxes that the box head trains on.

        Returns:
            The boxes of each image, then their classes, loss weights and target deltas, which are
            concatenated over the images.
        """
        true_boxes = [target.boxes for target in targets]
        boxes = self.roi.add_gt_proposals(proposals, true_boxes)
        matched_indices, labels = self.roi.assign_targets_to_proposals(
            boxes, true_boxes, [target.classes for target in targets]
        )
        labels = list(map(_mask_ignored_background, labels, boxes, targets))
        sampled_boxes, sampled_targets = [], []
        for image_index, sampled_indices in enumerate(self.roi.subsample(labels)):
            target, classes = targets[image_index], labels[image_index][sampled_indices]
            target_indices = matched_indices[image_index][sampled_indices]
            image_boxes = boxes[image_index][sampled_indices]
            matched_boxes = target.boxes[target_indices] if len(target.boxes) else image_boxes
            weights = torch.where(classes > 0, F.pad(target.weights, (0, 1))[target_indices], 1)
            deltas = self.roi.box_coder.encode_single(matched_boxes, image_boxes)
            sampled_boxes.append(image_boxes)
            sampled_targets.append((classes, weights, deltas))
        classes, weights, deltas = map(torch.cat, zip(*sampled_targets, strict=True))
        return sampled_boxes, classes, weights, deltas


def _mask_ignored_background(labels: Tensor, boxes: Tensor, targets: DetectionTargets) -> Tensor:
    """Set the label of background boxes in an ignored region to -1, so they are not sampled."""
    top_left = torch.maximum(boxes[:, None, :2], targets.ignored_regions[:, :2])
    bottom_right = torch.minimum(boxes[:, None, 2:], targets.ignored_regions[:, 2:])
    intersections = (bottom_right - top_left).clamp(min=0).prod(-1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(-1, keepdim=True)
    is_ignored = (intersections > IGNORED_AREA_THRESHOLD * areas).any(1)
    return torch.where(is_ignored & (labels == 0), -1, labels)
