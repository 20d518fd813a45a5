"""Average precision as COCO defines it, with no limit on the detections per image."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.boxes import CROWD, REGULAR, compute_box_areas, compute_intersection_areas
from geoshift.tasks.scoring.base import (
    AdditiveStatistics,
    ClassSubset,
    Count,
    ScoreRequest,
    compute_masked_mean,
)

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
# Bins are uniform in log-odds, so that confident detections do not all fall in the top bin.
SCORE_BIN_COUNT, LOG_ODDS_RANGE = 1000, (-4, 16)


class DetectionStatistics(AdditiveStatistics):
    """Detection counts by group, class, score bin and matching outcome.

    `hit` and `excused` are bit masks, in which bit `i` refers to `IOU_THRESHOLDS[i]`. In `hit` it
    marks a true positive. In `excused` it marks a match with a difficult or crowd box, which is
    ignored.
    """

    METRICS = frozenset({"map50", "map"})
    MAX_GROUPS = 100

    objects: list[list[Count | Literal[0]]] = Field(min_length=1, max_length=100)  # [group][class]
    group: list[NonNegativeInt]
    label: list[NonNegativeInt]
    bin: list[NonNegativeInt]
    hit: list[NonNegativeInt]
    excused: list[NonNegativeInt]
    count: list[Count]

    @model_validator(mode="after")
    def _validate_cells(self) -> Self:
        columns = self.group, self.label, self.bin, self.hit, self.excused, self.count
        if len(set(map(len, columns))) > 1 or len(set(map(len, self.objects))) > 1:
            raise ValueError("the columns differ in length, or the rows of `objects` do")
        limits = self.group_count, len(self.objects[0]), SCORE_BIN_COUNT, 1024, 1024
        if any(
            max(column, default=0) >= limit
            for column, limit in zip(columns[:-1], limits, strict=True)
        ):
            raise ValueError(
                "a value is out of range: "
                f"group, label, bin, hit and excused must be below {limits}"
            )
        return self

    @classmethod
    def from_detections(
        cls, detections: Sequence[Floats], truth: Sequence[Floats], groups: Ints, class_count: int
    ) -> Self:
        """Match the detections of each image to its ground truth, and count the outcomes.

        Args:
            detections: For each image, rows of left, top, right, bottom, class and score.
            truth: For each image, rows of left, top, right, bottom, class and flag.
            groups: The test group of each image.
        """
        groups = cls.renumber_groups(groups)
        objects, rows = np.zeros((groups.max() + 1, class_count), int), []
        for image_detections, image_truth, group in zip(detections, truth, groups, strict=True):
            np.add.at(objects[group], image_truth[image_truth[:, 5] == REGULAR, 4].astype(int), 1)
            image_detections = image_detections[np.argsort(-image_detections[:, 5], kind="stable")]
            columns = (
                np.full(len(image_detections), group),
                image_detections[:, 4],
                _bin_scores(image_detections[:, 5]),
            )
            rows.append(
                np.column_stack(
                    [*columns, _match_detections(image_detections, image_truth)]
                ).astype(int)
            )
        cells, count = np.unique(np.concatenate(rows), axis=0, return_counts=True)
        names = "group", "label", "bin", "hit", "excused"
        columns_by_name = dict(zip(names, cells.T.tolist(), strict=True))
        return cls(objects=objects.tolist(), count=count.tolist(), **columns_by_name)

    @property
    def group_count(self) -> int:
        return len(self.objects)

    def score_resamples(self, metric: str, weights: Floats, subset: ClassSubset = None) -> Floats:
        iou_count = 1 if metric == "map50" else len(IOU_THRESHOLDS)
        objects = weights @ np.array(self.objects, weights.dtype)
        precision = self._compute_class_precisions(weights, objects, iou_count).mean(0)
        return _average_over_classes(precision, objects, subset)

    @classmethod
    def score_runs(cls, runs: Sequence[Self], requests: Sequence[ScoreRequest]) -> Floats:
        iou_count, columns = len(IOU_THRESHOLDS) if any(m == "map" for m, _ in requests) else 1, []
        for run in runs:
            objects = np.array(run.objects, float).sum(0)[None]
            precisions = run._compute_class_precisions(
                np.ones((1, run.group_count)), objects, iou_count
            )
            precision_by_metric = {"map50": precisions[0], "map": precisions.mean(0)}
            columns.append(
                [
                    _average_over_classes(precision_by_metric[metric], objects, subset)[0]
                    for metric, subset in requests
                ]
            )
        return np.transpose(columns)

    def score(self, metric: str, subset: ClassSubset = None) -> float:
        return float(self.score_runs([self], [(metric, subset)])[0, 0])

    def _compute_class_precisions(self, weights: Floats, objects: Floats, iou_count: int) -> Floats:
        """Compute the average precision at the first `iou_count` IoU thresholds.

        Returns:
            An array of shape [iou_count, resamples, classes].
        """
        cells = np.array(
            [self.label, self.group, self.bin, self.hit, self.excused, self.count], int
        )
        precision, iou_index = np.zeros((iou_count, *objects.shape)), np.arange(iou_count)[:, None]
        for label in range(objects.shape[1]):
            group, bin_, hit, excused, count = cells[1:, cells[0] == label]
            # Precision peaks at true positives, so bins without any merge into the next lower bin.
            negated_hit_bins = np.unique(-bin_[hit > 0])
            shape = len(negated_hit_bins) + 1, iou_count, self.group_count
            indices = (
                np.searchsorted(negated_hit_bins, -bin_) * iou_count + iou_index
            ) * self.group_count + group
            true_positives, detection_counts = (
                np.bincount(
                    indices.ravel(), (count * (bits >> iou_index & 1)).ravel(), np.prod(shape)
                )
                .reshape(shape)
                .cumsum(0, dtype=weights.dtype)
                .reshape(-1, self.group_count)
                .dot(weights.T)
                .reshape(*shape[:2], -1)
                for bits in (hit, ~excused)
            )
            precision[..., label] = _compute_average_precision(
                true_positives, detection_counts, objects[:, label]
            )
        return precision

    def compute_support(self) -> list[int]:
        return [sum(column) for column in zip(*self.objects, strict=True)]

    def compute_trivial_score(self, metric: str) -> float:
        return 0.0


def _bin_scores(scores: Floats) -> Floats:
    scores = scores.astype(float).clip(1e-12, 1 - 1e-12)
    return np.asarray(
        np.interp(np.log(scores / (1 - scores)), LOG_ODDS_RANGE, (0, SCORE_BIN_COUNT - 1)).round()
    )


def _match_detections(detections: Floats, truth: Floats) -> NDArray[Any]:
    """Greedily match each detection to the unmatched object of its class with the highest IoU.

    `detections` must be sorted by descending score.

    Returns:
        The `hit` and `excused` bit masks, with shape [detections, 2].
    """
    bits, outcomes = 2 ** np.arange(len(IOU_THRESHOLDS)), np.zeros((len(detections), 2), int)
    unmatched = np.ones((len(IOU_THRESHOLDS), len(truth)), bool)
    truth_areas = compute_box_areas(truth)
    for row, box in enumerate(detections):
        intersections = compute_intersection_areas(box[None], truth)[0] * (truth[:, 4] == box[4])
        if not len(candidates := np.flatnonzero(intersections)):
            continue
        intersections, flags = intersections[candidates], truth[candidates, 5]
        iou = intersections / (
            compute_box_areas(box) + (truth_areas[candidates] - intersections) * (flags != CROWD)
        )
        above_threshold = iou >= IOU_THRESHOLDS[:, None]
        eligible = above_threshold & (flags == REGULAR) & unmatched[:, candidates]
        hit = eligible.any(1)
        unmatched[hit, candidates[(eligible * iou).argmax(1)][hit]] = False
        outcomes[row] = bits @ hit, bits @ (~hit & (above_threshold & (flags != REGULAR)).any(1))
    return outcomes


def _compute_average_precision(
    true_positives: Floats, detection_counts: Floats, objects: Floats
) -> Floats:
    """Compute the interpolated average precision, with shape [IoU thresholds, resamples].

    `true_positives` and `detection_counts` are cumulative sums of shape [bins, IoU thresholds,
    resamples]. `detection_counts` is modified in place.
    """
    precision = true_positives / np.maximum(detection_counts, 1, out=detection_counts)
    np.maximum.accumulate(precision[::-1], out=precision[::-1])
    recall_counts: Ints | Floats
    # A single score must round exactly as in COCO. That is slow, so resamples use an approximation.
    if len(objects) == 1:
        recall_counts = np.searchsorted(
            RECALL_THRESHOLDS, true_positives / objects.clip(min=1), side="right"
        )
    else:
        recall_counts = (
            np.floor((len(RECALL_THRESHOLDS) - 1) * true_positives / objects.clip(min=1)) + 1
        )
    # Summation by parts: weight each precision step by the number of recall thresholds it reaches.
    precision[:-1] -= precision[1:]
    return np.asarray(
        np.einsum("bld,bld->ld", precision, recall_counts.clip(max=len(RECALL_THRESHOLDS)))
        / len(RECALL_THRESHOLDS)
    )


def _average_over_classes(precision: Floats, objects: Floats, subset: ClassSubset) -> Floats:
    labels = list(subset) if subset else slice(None)
    return 100 * compute_masked_mean(precision[:, labels], objects[:, labels] > 0)
