"""The section of a sweep's report that plots the losses during training."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from geoshift.benchmark.analysis.runs import BoardRuns
from geoshift.benchmark.visualization import figures
from geoshift.benchmark.visualization.page import Section
from geoshift.tasks.core.arrays import Floats

MAX_POINTS, MAX_PANELS = 100, 12  # of one curve, and of one figure


def report_losses(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    """Yield a figure for each entry, with a panel for each loss term and each logged value."""
    for label in detailed_labels:
        seed_curves: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
        for run in board.runs[label]:
            for name, curve in run.load_training_curves().items():
                seed_curves[name][str(run.record.direction)].append(curve)
        panels = {
            name.replace("stage", "stage ", 1).replace("/", ": ", 1): {
                direction: average_curves(curves) for direction, curves in by_direction.items()
            }
            for name, by_direction in list(seed_curves.items())[:MAX_PANELS]
        }
        if panels:
            text = "Weighted loss terms and logged values, as means over seeds and nearby steps."
            picture = figures.plot_curves(text, panels, "step of the stage", marker="")
            yield Section(f"Losses of {label}", text, [picture])


def average_curves(curves: list[Floats]) -> list[tuple[float, float]]:
    """Pool the (step, value) rows of `curves`, and average them in at most `MAX_POINTS` bins."""
    points = np.concatenate(curves)
    steps = np.unique(points[:, 0])
    first_steps = [chunk[0] for chunk in np.array_split(steps, min(len(steps), MAX_POINTS))]
    bins = np.searchsorted(first_steps, points[:, 0], side="right") - 1
    means = (np.bincount(bins, column) / np.bincount(bins) for column in points.T)
    return list(zip(*(column.tolist() for column in means), strict=True))
