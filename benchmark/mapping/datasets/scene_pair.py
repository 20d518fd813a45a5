"""A labeled source scene and a target scene, converted to training inputs for any method."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from geoshift.benchmark.mapping.datasets.labelled import (
    build_source_legend,
    collect_target_labels,
    get_labeled_samples,
    merge_target_labels,
)
from geoshift.benchmark.mapping.datasets.scene_sampler import PixelSamples, SceneScan, scan_scene
from geoshift.benchmark.mapping.io.bands import pair_bands
from geoshift.benchmark.mapping.io.labels import open_labels
from geoshift.benchmark.mapping.io.legend import LegendEntry, load_legend
from geoshift.benchmark.mapping.io.scene import Scene, add_mask_file, open_scene
from geoshift.benchmark.mapping.io.vector_labels import VectorOptions
from geoshift.benchmark.mapping.models.novelty import fit_novelty_detector
from geoshift.benchmark.mapping.request import MappingRequest
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.methods import Need, Pool
from geoshift.methods.pool import LabelledPool
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.config.task import Board, Task
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.ordering import select_first_rows
from geoshift.tasks.kinds.classification import Classification

MAX_SHOTS = 500
PIXEL_TRACK = {
    "mode": "frozen",
    "backbone": "spectra",
    "bottleneck": 64,
    "iterations": 400,
    "batch": 128,
}
PIXEL_OPTIMIZER = {"name": "sgd", "lr": 0.1, "weight_decay": 0.0001}


def build_pixel_board(has_target_labels: bool, coregistered: bool) -> Board:
    """Build a board that defines the pixel track and determines which methods apply.

    Its domains are placeholders and are never read.
    """
    cube = {"reader": "cube", "path": "", "labels": "", "classes": {"a": 1, "b": 2}}
    task = {"name": "scene", "version": 1, "kind": "classification", "classes": ["a", "b"]}
    task |= {"setting": "few-shot", "shots": 1} if has_target_labels else {"setting": "closed"}
    task |= {"transductive": True, "ceiling": False, "coregistered": coregistered}
    task |= {"patch": 1, "split": {"block": 1}, "domains": {"source": cube, "target": cube}}
    tracks = {"pixels": PIXEL_TRACK | {"optimizer": PIXEL_OPTIMIZER}}
    return Board(Task.model_validate(task | {"tracks": tracks}), "pixels")


class SampledScene(NamedTuple):
    """A scene and the result of scanning it."""

    scene: Scene
    scan: SceneScan


@dataclass(frozen=True)
class ScenePair:
    """The scanned source and target scenes, with their labeled pixels and legend."""

    source: SampledScene
    target: SampledScene
    legend: list[LegendEntry]  # source classes first, then target-only classes
    labeled: PixelSamples
    target_labels: PixelSamples | None
    class_indices: dict[int, int]  # legend index of each source label code

    @property
    def source_class_count(self) -> int:

        return int(self.labeled.labels.max()) + 1

    def remove_outliers(self) -> "ScenePair":
        """Remove novel samples, such as cloud, which would bias the domain alignment.

        A scene is left unchanged unless more than half of its samples are inliers.
        """
        source, filtered = self.source.scan.sample.values, []
        if source.shape[1] != self.target.scan.sample.values.shape[1]:
            return self
        for scene, scan in self.source, self.target:
            values = scan.sample.values
            detector = fit_novelty_detector(self.labeled.values, source, values)
            is_inlier = detector(torch.from_numpy(values)) <= 1
            if 2 * is_inlier.sum() > len(is_inlier):
                scan = scan._replace(sample=scan.sample.select(is_inlier.numpy()))
            filtered.append(SampledScene(scene, scan))
        return replace(self, source=filtered[0], target=filtered[1])

    def sum_by_class(self, counts: dict[int, int]) -> Ints:
        """Sum `counts`, which are keyed by source label code, for each legend class."""
        codes = list(self.class_indices)
        weights = [counts[code] for code in codes]
        return np.bincount(
            [self.class_indices[code] for code in codes], weights, len(self.legend)
        ).astype(int)

    def build_training_inputs(
        self, run: Run, device: torch.device, labeled: PixelSamples | None = None
    ) -> TrainingInputs:
        """Build the inputs of `run`. `labeled` overrides the labeled source pixels."""
        labeled = self.labeled if labeled is None else labeled
        source_sample = self.source.scan.sample
        target_sample = self.target.scan.sample
        needs = run.method.card.needs

        def build_pool(samples: PixelSamples) -> Pool:
            return Pool(samples.values.__getitem__, len(samples.values), device)

        def build_labeled_pool(samples: PixelSamples) -> LabelledPool:
            return LabelledPool.from_arrays(samples.values, samples.labels, device)

        shots = paired_pools = None
        if Need.SHOTS in needs and self.target_labels is not None:
            known_class_labels = self.target_labels.select(
                self.target_labels.labels < self.source_class_count
            )
            shots = known_class_labels.select(
                select_first_rows(known_class_labels.labels, MAX_SHOTS)
            )
        if Need.TWINS in needs:
            source_indices, target_indices = np.intersect1d(
                source_sample.keys, target_sample.keys, return_indices=True
            )[1:]
            order = np.argsort(source_indices)
            paired_pools = (
                build_pool(source_sample.select(source_indices[order])),
                build_pool(target_sample.select(target_indices[order])),
            )
        return TrainingInputs(
            kind=Classification(self.source_class_count),
            track=run.track,
            bands=self.source.scene.band_names,
            seed=run.seed,
            source=build_labeled_pool(labeled).with_scene(build_pool(source_sample)),
            target=build_pool(target_sample),
            source_key=_hash_samples(labeled, source_sample),
            target_key=_hash_samples(target_sample, *[] if shots is None else [shots]),
            shots=None if shots is None else build_labeled_pool(shots),
            paired_pools=paired_pools,
        )


def _hash_samples(*sample_sets: PixelSamples) -> str:
    hasher = hashlib.sha256()
    for column in (column for samples in sample_sets for column in samples):
        hasher.update(np.ascontiguousarray(column).data)
    return hasher.hexdigest()


def open_scenes(
    request: MappingRequest, stack: ExitStack, reporter: ConsoleReporter
) -> tuple[Scene, Scene]:
    """Open the source and target scenes of `request` with their masks."""
    scenes = []
    for path, mask in (request.source, request.source_mask), (request.target, request.target_mask):
        scene = open_scene(Path(path or ""), stack)
        scenes.append(add_mask_file(scene, mask, request.mask_values, request.mask_bits, stack))
        reporter.add_notes(*scene.notes)
    return scenes[0], scenes[1]


def select_band_indices(
    source: Scene,
    target: Scene,
    band_map: str | None,
    allow_different_bands: bool,
    reporter: ConsoleReporter,
) -> tuple[list[int], list[int]]:
    """Return the indices of the source and target bands to use, omitting empty bands.

    Args:
        allow_different_bands: Whether the method supports unpaired bands.
    """
    if allow_different_bands and not band_map and len(source.bands) != len(target.bands):
        source_indices, target_indices = (
            [index for index, band in enumerate(scene.bands) if not band.empty]
            for scene in (source, target)
        )
        return source_indices, target_indices
    try:
        pairs = pair_bands(
            source.band_names, target.band_names, band_map, ("the source", "the target")
        )
    except GeoshiftError as error:
        hint = ""
        if not band_map and len(source.bands) != len(target.bands):
            hint = " Or choose a method that allows other bands: ma, cca or kcca, or ssma or kema."
        raise GeoshiftError(f"{error}{hint}") from None
    empty_pairs = [
        (source_index, target_index)
        for source_index, target_index in pairs
        if source.bands[source_index].empty or target.bands[target_index].empty
    ]
    if empty_pairs:
        names = ", ".join(source.band_names[source_index] for source_index, _ in empty_pairs)
        reporter.add_notes(f"Bands with no data in one of the scenes were left out: {names}.")
    if not (pairs := [pair for pair in pairs if pair not in empty_pairs]):
        raise GeoshiftError(f"No band has data in both {source.path} and {target.path}.")
    if not band_map and any(
        source.band_names[source_index] != target.band_names[target_index]
        for source_index, target_index in pairs
    ):
        reporter.add_notes(
            "The bands have other names in the target, and were paired in their order."
        )
    return [source_index for source_index, _ in pairs], [target_index for _, target_index in pairs]


def read_scene_pair(
    request: MappingRequest,
    source: Scene,
    target: Scene,
    stack: ExitStack,
    reporter: ConsoleReporter,
) -> ScenePair:
    """Open the label files of `request`, scan both scenes and build the legend."""
    assert request.labels
    user_legend = load_legend(request.legend) if request.legend else []
    options = VectorOptions(request.field, request.layer, request.labels_crs)
    labels = open_labels(request.labels, options, source, user_legend, stack)
    open_target_labels = partial(
        open_labels, options=VectorOptions(request.field, may_be_query_points=True), scene=target
    )
    target_layers = [
        open_target_labels(file, legend=user_legend, stack=stack) for file in request.target_labels
    ]
    source_scan = scan_scene(source, [labels], reporter, "Reading the source")
    class_indices, legend = build_source_legend(
        source_scan.label_statistics[0], user_legend, source, reporter
    )
    target_scan = scan_scene(target, target_layers, reporter, "Reading the target")
    for name, scan in ("source", source_scan), ("target", target_scan):
        if scan.masked_fraction:
            reporter.add_notes(
                f"No-data, zero fill and masks hide {scan.masked_fraction:.1%} of the {name}."
            )
    target_samples = [
        collect_target_labels(statistics, legend, user_legend, target, reporter)
        for statistics in target_scan.label_statistics
    ]
    labeled = get_labeled_samples(source_scan.label_statistics[0], class_indices)
    return ScenePair(
        source=SampledScene(source, source_scan),
        target=SampledScene(target, target_scan),
        legend=legend,
        labeled=labeled,
        target_labels=merge_target_labels(target_samples),
        class_indices=class_indices,
    )
