"""Object detection: predict a box and a class for each object."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.arrays import IGNORE, Floats
from geoshift.tasks.core.tiling import Grid
from geoshift.tasks.kinds.base import GroundTruth, Kind, Network, SaveArray
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.kinds.pixels import compute_valid_mask
from geoshift.tasks.networks.encoders import ChannelStatistics
from geoshift.tasks.networks.faster_rcnn import DetectionTargets, FasterRCNNStages, ScoredAnchors
from geoshift.tasks.networks.pyramid import PyramidEncoder
from geoshift.tasks.scoring import DetectionStatistics, Statistics

MIN_SCORE, NMS_IOU_THRESHOLD = 0.05, 0.5  # torchvision's defaults
MATCH_IOU_THRESHOLD = 0.5  # two boxes with at least this IoU cover the same object
MIN_VISIBLE_FRACTION = 0.5  # an object with less of its area in a tile becomes an ignored region


@dataclass(frozen=True)
class DetectionOutput(Output):
    """A forward pass whose units are region proposals. Logit 0 is the background."""

    boxes: Tensor  # [N, P, 4], in pixels
    anchors: Tensor
    objectness: Tensor
    deltas: Tensor
    image_size: int
    stages: FasterRCNNStages

    @property
    def scored_anchors(self) -> ScoredAnchors:
        return ScoredAnchors(self.anchors, self.objectness, self.deltas)

    def build_targets(self, labels: Tensor, weight: Tensor | None = None) -> list[DetectionTargets]:
        """Convert `labels` [N, boxes, 5] and `weight` [N, boxes] to per-image targets in pixels."""
        weight = torch.ones_like(labels[..., 4]) if weight is None else weight
        targets = []
        for rows, box_weights in zip(labels, weight, strict=True):
            boxes, is_object = rows[:, :4] * self.image_size, rows[:, 4] != IGNORE
            targets.append(
                DetectionTargets(
                    boxes=boxes[is_object],
                    classes=rows[is_object, 4].long() + 1,
                    weights=box_weights[is_object],
                    ignored_regions=boxes[~is_object & _has_area(boxes)],
                )
            )
        return targets

    def sample_boxes(
        self, targets: list[DetectionTargets]
    ) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        """Apply `FasterRCNNStages.sample_boxes` to the valid proposals."""
        proposals = [boxes[valid > 0] for boxes, valid in zip(self.boxes, self.valid, strict=True)]
        return self.stages.sample_boxes(proposals, targets)

    def predict_boxes(self, boxes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Run the box head on any `boxes`. Return logits [boxes, K] and deltas [boxes, K, 4]."""
        features = self.stages.extract_box_features(self.maps, boxes, self.image_size)
        deltas = self.stages.regressor(features).unflatten(1, (-1, 4))
        return self.head(features), deltas


class DetectionNetwork(Network):
    """A Faster R-CNN whose head is the box classifier."""

    def __init__(self, encoder: PyramidEncoder, track: Track, class_count: int) -> None:
        super().__init__()
        self.encoder, self.feature_dim = encoder, track.bottleneck
        self.output_count = class_count + 1
        self.stages = FasterRCNNStages(track, encoder.channels, self.output_count)
        self.head = self.build_head()

    def decode(self, images: Tensor, maps: dict[str, Tensor]) -> DetectionOutput:
        image_size = images.shape[-1]
        maps, anchors, boxes = self.stages.propose_regions(images, maps)
        features = self.stages.extract_box_features(maps, list(boxes), image_size)
        features = features.view(*boxes.shape[:2], -1)
        # A proposal is valid if it is not empty and its center pixel is not no-data.
        x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2).long().clamp(max=image_size - 1).unbind(-1)
        is_center_valid = compute_valid_mask(images).flatten(1).gather(1, y * image_size + x)
        valid = is_center_valid * _has_area(boxes)
        return DetectionOutput(
            maps=maps,
            features=features,
            logits=self.head(features),
            valid=valid,
            head=self.head,
            boxes=boxes,
            anchors=anchors.boxes,
            objectness=anchors.objectness,
            deltas=anchors.deltas,
            image_size=image_size,
            stages=self.stages,
        )


class Detection(Kind):
    """Labels are [N, boxes, 5]: corner coordinates as fractions of the tile size, and a class.

    A box of class IGNORE marks a region that is neither object nor background. Empty boxes of that
    class are padding.
    """

    def build_network(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> Network:
        encoder = PyramidEncoder(track, bands, get_source_statistics)
        return DetectionNetwork(encoder, track, self.class_count)

    def loss(self, output: Output, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        assert isinstance(output, DetectionOutput)
        targets = output.build_targets(labels, weight)
        rpn_loss = output.stages.compute_rpn_loss(output.scored_anchors, targets)
        boxes, classes, weights, target_deltas = output.sample_boxes(targets)
        logits, deltas = output.predict_boxes(boxes)
        deltas = deltas[range(len(classes)), classes]
        box_losses = F.smooth_l1_loss(deltas, target_deltas, beta=1 / 9, reduction="none").sum(1)
        class_losses = F.cross_entropy(logits, classes, reduction="none")
        roi_losses = class_losses + box_losses * (classes > 0)
        return rpn_loss + weights @ roi_losses / max(len(classes), 1)

    def predict(self, output: Output) -> Prediction:
        assert isinstance(output, DetectionOutput)
        boxes = output.stages.refine_boxes(output.features, output.boxes) / output.image_size
        return Prediction(output.logits.softmax(-1) * output.valid[..., None], boxes.clamp(0, 1))

    def pseudo_labels(self, prediction: Prediction, classes: Tensor) -> Tensor:
        """Build boxes by NMS. Detections that `classes` does not select become ignored regions."""
        labels = prediction.values.new_zeros(*classes.shape, 5)
        labels[..., 4] = IGNORE
        for image_labels, probabilities, class_boxes, selected_classes in zip(
            labels, *_get_scores_and_boxes(prediction), classes, strict=True
        ):
            is_selected = selected_classes > 0
            predicted = torch.where(is_selected, selected_classes, probabilities.argmax(-1))
            rows = torch.arange(len(predicted), device=predicted.device)
            # Adding 1 gives the selected boxes priority in NMS.
            boxes = class_boxes[rows, predicted]
            scores = probabilities[rows, predicted] + is_selected
            indices = batched_nms(boxes, scores, predicted, NMS_IOU_THRESHOLD)
            indices = indices[(predicted[indices] > 0) & _has_area(boxes[indices])]
            image_labels[indices, :4] = boxes[indices]
            image_labels[indices, 4] = (selected_classes[indices] - 1).clamp(min=IGNORE).float()
        return labels

    def get_unit_labels(self, output: Output, labels: Tensor) -> Tensor:
        assert isinstance(output, DetectionOutput)
        classes = self._match_boxes(output.boxes / output.image_size, labels).flatten()
        return torch.where(classes == IGNORE, IGNORE, (classes + 1) % (self.class_count + 1))

    def match_labels(self, labels: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        return labels[..., 4].long(), self._match_boxes(labels[..., :4], reference)

    def _match_boxes(self, boxes: Tensor, labels: Tensor) -> Tensor:
        """Return the class of each box's highest-IoU label, or `class_count` if none matches."""
        iou, indices = torch.vmap(box_iou)(boxes, labels[..., :4]).nan_to_num().max(2)
        classes = labels[..., 4].gather(1, indices)
        return torch.where(iou >= MATCH_IOU_THRESHOLD, classes, self.class_count).long()

    def consistency(self, student: Output, teacher: Output) -> Tensor:
        assert isinstance(student, DetectionOutput)
        assert isinstance(teacher, DetectionOutput)
        with torch.no_grad():  # the proposals differ, so the teacher classifies the student's
            teacher_logits, _ = teacher.predict_boxes(list(student.boxes))
        units = student.units
        return units.mean((units.logits.softmax(-1) - teacher_logits.softmax(-1)).square().mean(-1))

    def move(self, labels: Tensor, geometry: Tensor) -> Tensor:
        corners = torch.unflatten(labels[..., :4], 2, (2, 2)) * 2 - 1
        inverse = torch.linalg.inv_ex(geometry[:, None, :, :2]).inverse
        warped_corners = ((corners - geometry[:, None, None, :, 2]) @ inverse.mT + 1) / 2
        top_left, bottom_right = warped_corners.amin(2), warped_corners.amax(2)
        clipped_boxes = torch.cat([top_left, bottom_right], 2).clamp(0, 1)
        visible_areas = (clipped_boxes[..., 2:] - clipped_boxes[..., :2]).prod(2)
        is_visible = visible_areas > MIN_VISIBLE_FRACTION * (bottom_right - top_left).prod(2)
        classes = torch.where(is_visible, labels[..., 4], IGNORE)
        return torch.cat([clipped_boxes, classes[..., None]], 2)

    def predict_constant(self, source_labels: Tensor) -> Prediction:
        output_count = self.class_count + 1
        return Prediction(torch.zeros(1, 1, output_count), torch.zeros(1, 1, output_count, 4))

    def evaluate(
        self, predictions: Iterator[Prediction], ground_truth: GroundTruth, save_array: SaveArray
    ) -> Statistics:
        assert ground_truth.grid is not None
        windows = iterate_windows(predictions)
        detections = [
            merge_windows(windows, ground_truth.grid, scene.shape[:2])
            for scene in ground_truth.scenes
        ]
        for scene_index, boxes in enumerate(detections):
            save_array(str(scene_index), boxes.astype(np.float32))
        return DetectionStatistics.from_detections(
            detections, ground_truth.labels, ground_truth.groups, self.class_count
        )


def iterate_windows(batches: Iterator[Prediction]) -> Iterator[tuple[Tensor, ...]]:
    """Yield the class scores [P, K] and the boxes [P, K, 4] of each window."""
    return (
        window for batch in batches for window in zip(*_get_scores_and_boxes(batch), strict=True)
    )


def merge_windows(windows: Iterator[Any], grid: Grid, shape: tuple[int, ...]) -> Floats:
    """Merge the detections of one scene's windows.

    A detection is retained only from the window whose center is nearest to it, because that window
    has the most context around the object.

    Returns:
        [detections, 6]: four corner coordinates in pixels, the class and the score.
    """
    height, width = shape
    # Adjacent windows may each predict an object's center on the other's side of their boundary.
    tolerance = grid.size * grid.overlap / 8
    detections = [torch.zeros(0, 6)]
    for top, left in grid.compute_origins(shape).tolist():
        scores, boxes = next(windows)[:2]
        rows, labels = (scores[:, 1:] > MIN_SCORE).nonzero().T
        boxes = boxes[rows, labels + 1] * grid.size + torch.tensor([left, top] * 2)
        boxes = boxes.minimum(torch.tensor([width, height] * 2))
        keep_mask = _has_area(boxes).numpy()
        for axis, start, length in (0, left, width), (1, top, height):
            centers = (boxes[:, axis] + boxes[:, axis + 2]).numpy() / 2
            keep_mask &= grid.find_nearest_start(centers - tolerance, length) <= start
            keep_mask &= grid.find_nearest_start(centers + tolerance, length) >= start
        window_detections = torch.column_stack([boxes, labels, scores[rows, labels + 1]])
        detections.append(_apply_nms(window_detections[keep_mask]))
    return np.asarray(_apply_nms(torch.cat(detections)).double().numpy())


def _get_scores_and_boxes(prediction: Prediction) -> tuple[Tensor, Tensor]:
    assert prediction.boxes is not None
    return prediction.values, prediction.boxes


def _apply_nms(detections: Tensor) -> Tensor:
    boxes, classes, scores = detections[:, :4], detections[:, 4], detections[:, 5]
    return detections[batched_nms(boxes, scores, classes, NMS_IOU_THRESHOLD)]


def _has_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] > boxes[..., :2]).all(-1)
