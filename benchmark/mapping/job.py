"""The execution context and the source evaluation that `adapt` and `diagnose` both use."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

from geoshift.benchmark.mapping.datasets.scene_pair import (
    ScenePair,
)
from geoshift.benchmark.mapping.datasets.scene_sampler import PixelSamples
from geoshift.benchmark.mapping.diagnostics import report
from geoshift.benchmark.mapping.diagnostics.spatial_cross_validation import predict_out_of_fold
from geoshift.benchmark.mapping.io.output_transaction import OutputTransaction
from geoshift.benchmark.mapping.models.training import (
    build_baseline_run,
    predict_probabilities,
    train_method,
)
from geoshift.benchmark.mapping.request import MappingRequest
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.benchmark.visualization.page import Section
from geoshift.tasks.core.arrays import IGNORE, Floats, Ints


@dataclass(frozen=True)
class MappingJob:
    """A validated request and the resources for executing it.

    Attributes:
        data_root: Directory that the dataset paths of a task file are relative to.
        stack: Closes the raster files that the job opens.
    """

    request: MappingRequest
    data_root: Path | None
    outputs: OutputTransaction
    device: torch.device
    reporter: ConsoleReporter
    stack: ExitStack


def evaluate_source_accuracy(pair: ScenePair, run: Run, device: torch.device) -> Section:
    """Cross-validate the source-only baseline on spatial blocks, and return the report section.

    Classes with a single polygon are not scored.
    """

    def fit_baseline(samples: PixelSamples) -> Callable[[Floats], Ints]:
        baseline_run = build_baseline_run(run)
        inputs = pair.build_training_inputs(baseline_run, device, samples)
        method = train_method(baseline_run, inputs)
        return lambda vectors: predict_probabilities(method, vectors, run.seed).argmax(1)

    predicted = predict_out_of_fold(pair.labeled, fit_baseline)
    statistics = pair.source.scan.label_statistics[0]
    pixel_counts = pair.sum_by_class(statistics.pixel_counts)
    polygon_counts = pair.sum_by_class(statistics.polygon_counts)
    predicted[polygon_counts[pair.labeled.labels] <= 1] = IGNORE
    return report.build_accuracy_section(
        pair.labeled.labels, predicted, pair.legend, pixel_counts, polygon_counts
    )
