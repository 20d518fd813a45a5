"""Classification metrics, in percent, from a confusion matrix over the declared classes."""

from collections.abc import Sequence
from struct import pack
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from geoshift.tasks.core.arrays import IGNORE, Floats, Ints
from geoshift.tasks.scoring.base import (
    AdditiveStatistics,
    ClassSubset,
    Count,
    ScoreRequest,
    compute_masked_mean,
)


class ConfusionStatistics(AdditiveStatistics):
    """The nonzero cells of each group's confusion matrix, in coordinate format."""

    METRICS = frozenset({"accuracy", "class-mean", "kappa", "miou", "mean-f1", "f1", "iou"})

    classes: int = Field(ge=2, le=1000)
    group: list[NonNegativeInt] = Field(min_length=1)
    truth: list[NonNegativeInt]
    predicted: list[NonNegativeInt]
    count: list[Count]

    @model_validator(mode="after")
    def _validate_cells(self) -> Self:
        if not len(self.group) == len(self.truth) == len(self.predicted) == len(self.count):
            raise ValueError("the columns differ in length: group, truth, predicted and count")
        classes_in_range = max(self.truth + self.predicted) < self.classes
        if not classes_in_range or max(self.group) >= min(len(self.group), self.MAX_GROUPS):
            raise ValueError(
                f"a class or a group is out of range for classes={self.classes} "
                f"and {len(self.group)} cells"
            )
        return self

    @classmethod
    def from_predictions(
        cls,
        truth: Ints,
        predicted: Ints,
        groups: Ints,
        class_count: int,
        counts: Ints | None = None,
    ) -> Self:
        """Build the statistics from one row for each sample. Rows labeled `IGNORE` are skipped.

        Args:
            groups: The test group of each row.
            counts: The number of samples that each row represents. The default is one.
        """
        scored_mask = truth != IGNORE
        rows = np.stack(
            [cls.renumber_groups(groups[scored_mask]), truth[scored_mask], predicted[scored_mask]]
        )
        cells, cell_indices = np.unique(rows, axis=1, return_inverse=True)
        count = np.bincount(
            cell_indices.ravel(), None if counts is None else counts[scored_mask]
        ).astype(int)
        columns = dict(zip(("group", "truth", "predicted"), cells.tolist(), strict=True))
        return cls(classes=class_count, count=count.tolist(), **columns)

    @classmethod
    def from_learning_curve(cls, curve: Sequence[Self]) -> Self:
        """Pool the equally spaced points of `curve` with trapezoidal weights.

        The accuracy of the result is the normalized area under the curve.
        """
        weights = np.where(np.isin(_get_run_indices(curve), [0, len(curve) - 1]), 1, 2)
        truth, predicted, groups = (
            _concatenate_column(curve, name) for name in ("truth", "predicted", "group")
        )
        counts = weights * _concatenate_column(curve, "count")
        return cls.from_predictions(truth, predicted, groups, curve[0].classes, counts)

    @property
    def collapsed(self) -> bool:
        return min(self.predicted) == max(self.predicted) and min(self.truth) < max(self.truth)

    @property
    def group_count(self) -> int:
        return max(self.group) + 1

    @property
    def class_count(self) -> int:
        return self.classes

    def score_resamples(self, metric: str, weights: Floats, subset: ClassSubset = None) -> Floats:
        return _compute_metric(
            metric, np.tensordot(weights, _sum_class_totals_by_group([self])[:, 0], axes=1), subset
        )

    def build_matrix(self, group_weights: Floats | None = None) -> Floats:
        """Return the counts [true class, predicted class], with each group's times its weight."""
        counts = np.array(self.count) * (1 if group_weights is None else group_weights[self.group])
        cells = np.array(self.truth) * self.classes + self.predicted
        return np.bincount(cells, counts, self.classes**2).reshape(self.classes, -1).astype(float)

    def compute_support(self) -> list[int]:
        return list(map(int, np.bincount(self.truth, self.count, self.classes)))

    def score(self, metric: str, subset: ClassSubset = None) -> float:
        return float(self.score_runs([self], [(metric, subset)])[0, 0])

    @classmethod
    def score_runs(cls, runs: Sequence[Self], requests: Sequence[ScoreRequest]) -> Floats:
        totals = _sum_class_totals(runs, _get_run_indices(runs), len(runs))
        # Requests for a single class are served from one [classes, runs] array for each metric.
        single_class_metrics = {
            metric for metric, subset in requests if subset and len(subset) == 1
        }
        class_scores = {
            metric: _compute_metric(metric, np.moveaxis(totals, -1, 0)[..., None], [0])
            for metric in single_class_metrics
        }
        return np.array(
            [
                class_scores[metric][subset[0]]
                if subset and len(subset) == 1
                else _compute_metric(metric, totals, subset)
                for metric, subset in requests
            ]
        )

    @classmethod
    def compute_supports(cls, runs: Sequence[Self]) -> Ints:
        class_count = runs[0].classes
        cells = _get_run_indices(runs) * class_count + _concatenate_column(runs, "truth")
        counts = np.bincount(cells, _concatenate_column(runs, "count"), len(runs) * class_count)
        return counts.reshape(-1, class_count).astype(int)

    @classmethod
    def average_resampled_scores(cls, runs: Sequence[Self], metric: str, weights: Floats) -> Floats:
        if metric == "accuracy":  # additive over runs and classes: all runs have the same samples
            group, count = _concatenate_column(runs, "group"), _concatenate_column(runs, "count")
            correct = count * (
                _concatenate_column(runs, "truth") == _concatenate_column(runs, "predicted")
            )
            sums = np.array(
                [np.bincount(group, values) for values in (correct, count)], weights.dtype
            )
            correct_counts, sample_counts = (weights @ values for values in sums)
            return np.asarray(100 * correct_counts / sample_counts.clip(min=1))
        # With resamples as the last axis in memory, sums over a few classes add contiguous rows.
        totals = np.tensordot(
            _sum_class_totals_by_group(runs).astype(weights.dtype), weights, axes=(0, 1)
        )
        return np.asarray(_compute_metric(metric, np.moveaxis(totals, -1, 0), None).mean(1))

    def compute_trivial_score(self, metric: str) -> float:
        """Return the best score of a constant prediction."""
        support, identity = np.array(self.compute_support()), np.eye(self.classes)
        constant_totals = np.stack(
            np.broadcast_arrays(identity * support, support, identity * support.sum()), axis=1
        )
        return float(_compute_metric(metric, constant_totals, None).max())


def _concatenate_column(runs: Sequence[ConfusionStatistics], name: str) -> Ints:
    columns = [getattr(run, name) for run in runs]
    # `struct.pack` is several times faster than NumPy's conversion of lists.
    return np.frombuffer(b"".join(pack(f"{len(column)}q", *column) for column in columns), np.int64)


def _get_run_indices(runs: Sequence[ConfusionStatistics]) -> Ints:
    """Return the index of the run of each cell, in the order of `_concatenate_column`."""
    return np.repeat(np.arange(len(runs)), [len(run.count) for run in runs])


def _sum_class_totals(
    runs: Sequence[ConfusionStatistics], matrix_indices: Ints, matrix_count: int
) -> Floats:
    """Sum the true positives, ground-truth counts and predicted counts of each class.

    Args:
        matrix_indices: For each cell of `runs`, the confusion matrix that it is added to.

    Returns:
        Totals of shape [matrix_count, 3, classes].
    """
    truth, predicted, counts = (
        _concatenate_column(runs, name) for name in ("truth", "predicted", "count")
    )
    class_count = runs[0].classes
    parts = (truth, counts * (truth == predicted)), (truth, counts), (predicted, counts)
    sums = [
        np.bincount(matrix_indices * class_count + label, weights, matrix_count * class_count)
        for label, weights in parts
    ]
    return np.array(sums, float).reshape(3, matrix_count, class_count).swapaxes(0, 1)


def _sum_class_totals_by_group(runs: Sequence[ConfusionStatistics]) -> Floats:
    """Return class totals of shape [groups, runs, 3, classes]."""
    groups = _concatenate_column(runs, "group")
    group_count = int(groups.max()) + 1
    totals = _sum_class_totals(
        runs, groups * len(runs) + _get_run_indices(runs), group_count * len(runs)
    )
    return totals.reshape(group_count, len(runs), 3, -1)


def _compute_metric(metric: str, totals: Floats, subset: ClassSubset) -> Floats:
    """Compute `metric`, in percent, from class totals of shape [..., 3, classes]."""
    if metric in ("f1", "iou"):  # binary metrics of class 1, the changed class
        subset = subset or [1]
    true_positives, support, predicted = np.moveaxis(
        totals[..., subset] if subset else totals, -2, 0
    )
    sample_count, combined = support.sum(-1).clip(min=1), support + predicted
    fraction = true_positives.sum(-1) / sample_count
    if metric == "class-mean":
        fraction = compute_masked_mean(true_positives / support.clip(min=1), support > 0)
    elif metric == "kappa":
        chance_agreement = (support * predicted).sum(-1) / sample_count**2
        fraction = (fraction - chance_agreement) / np.maximum(1 - chance_agreement, 1e-12)
    elif metric in ("miou", "iou"):  # excludes classes absent from both truth and predictions
        fraction = compute_masked_mean(
            true_positives / (combined - true_positives).clip(min=1), combined > 0
        )
    elif metric in ("hos", "os-star", "unk"):  # the last class is the unknown class
        recalls = true_positives / support.clip(min=1)
        known_recall = compute_masked_mean(recalls[..., :-1], support[..., :-1] > 0)
        unknown_recall = recalls[..., -1]
        harmonic_mean = (
            2 * known_recall * unknown_recall / np.maximum(known_recall + unknown_recall, 1e-12)
        )
        fraction = {"hos": harmonic_mean, "os-star": known_recall, "unk": unknown_recall}[metric]
    elif metric in ("mean-f1", "f1"):
        fraction = compute_masked_mean(2 * true_positives / combined.clip(min=1), combined > 0)
    return np.asarray(100 * fraction)
