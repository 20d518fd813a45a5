"""Build the sets of samples and ground truth that a run is scored on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.data.tiles import list_windows
from geoshift.benchmark.evaluation.protocol import build_pool, find_rows_by_name
from geoshift.benchmark.evaluation.user_metric import compute_score
from geoshift.benchmark.planning.run import Run
from geoshift.methods import Pool
from geoshift.methods.training.seeding import create_rng
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.kinds.base import GroundTruth, Kind
from geoshift.tasks.kinds.outputs import Prediction

MAX_VALIDATION_SAMPLES = 4096  # source samples, or windows for dense kinds


@dataclass(frozen=True)
class EvaluationSet:
    """A scored split, with the inputs separated from the ground truth.

    Attributes:
        pool: The inputs that a method predicts: samples, or windows for dense kinds.
        window_ends: For each sample, the index in `pool` after its last window.
    """

    pool: Pool
    truth: GroundTruth
    window_ends: Ints

    def select_labeled(self) -> "EvaluationSet":
        """Drop the unlabeled pixels, which the set includes so as not to reveal the label mask."""
        if self.truth.grid:
            return self
        rows = np.flatnonzero(self.truth.labels != IGNORE)
        columns = {key: getattr(self.truth, key)[rows] for key in ("names", "groups", "labels")}
        return EvaluationSet(
            self.pool.select_subset(rows), replace(self.truth, **columns), np.arange(len(rows)) + 1
        )

    def compute_score(self, kind: Kind, predictions: Iterator[Prediction], metric: str) -> float:
        """Score `predictions` against the ground truth without saving them.

        Args:
            predictions: Batches in the order of `self.pool`.

        Returns:
            The value of `metric`, in percent (dB for PSNR).
        """
        return compute_score(kind.evaluate(predictions, self.truth, lambda *_: None), metric)

    def limit_windows(self, max_windows: int) -> "EvaluationSet":
        """Return the leading samples that fit in `max_windows` windows, and at least one sample."""
        sample_count = max(int(np.searchsorted(self.window_ends, max_windows, side="right")), 1)
        return EvaluationSet(
            self.pool.select_first(self.window_ends[sample_count - 1]),
            self.truth.take_first(sample_count),
            self.window_ends[:sample_count],
        )


def build_evaluation_set(
    run: Run, stores: Mapping[str, DomainStore], device: torch.device
) -> EvaluationSet:
    """Return the split `run.split` of the target domain."""
    task, evaluation_set = (
        run.board.task,
        _build_split_set(run, stores[run.direction.target], device),
    )
    if run.method.traits.uses_paired_source:
        source, target = (stores[name] for name in run.direction)
        features = _concatenate_paired_features(source, target, evaluation_set.truth.names)
        evaluation_set = replace(
            evaluation_set, pool=Pool(features.__getitem__, len(features), device)
        )
    if task.scored_classes == task.classes:
        return evaluation_set
    truth = replace(
        evaluation_set.truth,
        shared_class_count=len(task.classes),
        scored_class_count=len(task.scored_classes),
        has_unknown_class=task.setting_spec.has_unknown,
    )
    return replace(evaluation_set, truth=truth)


def build_source_validation_set(
    run: Run, source: DomainStore, device: torch.device
) -> EvaluationSet:
    """Return up to `MAX_VALIDATION_SAMPLES` labeled samples of the source's dev split."""
    return (
        _build_split_set(replace(run, split="dev"), source, device)
        .select_labeled()
        .limit_windows(MAX_VALIDATION_SAMPLES)
    )


def _build_split_set(run: Run, store: DomainStore, device: torch.device) -> EvaluationSet:
    """Return `run.split` of `store`, shuffled because neighboring pixels tend to share a class."""
    is_dense, samples = run.board.task.dense, store.samples
    rows = store.get_labeled_rows(run.split) if is_dense else store.get_rows(run.split)
    rows = create_rng(run.seed, "stream").permutation(rows)
    names, groups = samples.names[rows], samples.groups[rows]
    if not is_dense:
        truth = GroundTruth(names, groups, samples.labels[rows])
        return EvaluationSet(build_pool(store, rows, None, device), truth, np.arange(len(rows)) + 1)
    grid = run.track.build_grid(evaluation=True)
    labels, scenes = ([arrays[row] for row in rows] for arrays in (store.labels, store.scenes))
    pool = build_pool(store, list_windows(store.scenes, rows, grid), grid, device)
    window_ends = np.cumsum([len(grid.compute_origins(scene.shape)) for scene in scenes])
    truth = GroundTruth(names, groups, labels, scenes, grid, run.track.cell_size)
    return EvaluationSet(pool, truth, window_ends)


def _concatenate_paired_features(
    source: DomainStore, target: DomainStore, names: NDArray[Any]
) -> NDArray[Any]:
    """Return [pixels, source features + target features], with NaN where the source has none."""
    source_rows = find_rows_by_name(source, names)
    source_features = np.where(source_rows[:, None] < 0, np.nan, source.read(source_rows))
    return np.hstack([source_features, target.read(find_rows_by_name(target, names))])
