"""The losses, scores and cost that training accumulates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from time import perf_counter

import torch

from geoshift.benchmark.runtime.environment import PeakMemoryMonitor
from geoshift.benchmark.training import pseudo_labels
from geoshift.benchmark.training.extensions import RunExtensions


@dataclass
class TrainingHistory:
    """The measurements of one run. They are updated in place, so they survive a failed run.

    Attributes:
        checkpoint_every: The interval between checkpoints, in seconds.
        listener: Called whenever the loss curves have been extended.
        extensions: The user's callbacks and logger.
        seconds: The time spent. A cached stage counts in full, here and in `peak_mb`.
        peak_mb: The peak memory in megabytes.
        stage_losses: The loss at each step, by stage number and loss term.
        stage_logs: The (step of the stage, value) pairs that the method logged, likewise.
        pseudo_label_rounds: The unscored pseudo-label rounds, by stage number.
        scores: Intermediate scores, by fraction of the budget.
        pseudo_label_scores: The statistics of each round, once it has been scored.
        checkpoint_paths: The checkpoints to delete when the run has been recorded.
    """

    checkpoint_every: float = inf
    listener: Callable[["TrainingHistory"], None] | None = None
    extensions: RunExtensions = field(default_factory=RunExtensions)
    seconds: float = 0.0
    peak_mb: float = 0.0
    stage_losses: dict[int, dict[str, list[float]]] = field(default_factory=dict)
    stage_logs: dict[int, dict[str, list[tuple[int, float]]]] = field(default_factory=dict)
    pseudo_label_rounds: dict[int, list[pseudo_labels.PseudoLabelRound]] = field(
        default_factory=dict
    )
    scores: dict[float, float] = field(default_factory=dict)
    pseudo_label_scores: list[pseudo_labels.PseudoLabelRound] = field(default_factory=list)
    checkpoint_paths: list[Path] = field(default_factory=list)

    @property
    def loss_curves(self) -> dict[str, list[float]]:
        """The curves of all stages, with keys such as `stage1/task`."""
        return _merge_stages(self.stage_losses)

    @property
    def logged_curves(self) -> dict[str, list[tuple[int, float]]]:
        return _merge_stages(self.stage_logs)

    @contextmanager
    def measure_cost(self, device: torch.device) -> Iterator[PeakMemoryMonitor]:
        """Add the duration of the block to `seconds`, and include its peak memory in `peak_mb`."""
        start_time, memory = perf_counter(), PeakMemoryMonitor(device)
        try:
            with memory:
                yield memory
        finally:
            self.seconds += perf_counter() - start_time
            self.peak_mb = max(self.peak_mb, memory.megabytes)


def _merge_stages[Curve](stages: dict[int, dict[str, Curve]]) -> dict[str, Curve]:
    return {
        f"stage{number}/{name}": curve
        for number, curves in stages.items()
        for name, curve in curves.items()
    }
