"""Loss weight schedules, as functions of the completed fraction of the budget."""

from math import exp


def compute_sigmoid_ramp(progress: float) -> float:
    """Return a weight that rises from 0 towards 1, as in Ganin et al. (2016)."""
    return 2 / (1 + exp(-10 * progress)) - 1


def compute_linear_ramp(progress: float, start: float, end: float) -> float:
    """Return a weight that is 0 until `start`, and rises linearly to 1 at `end`."""
    return (
        float(progress >= end) if end <= start else min(max(progress - start, 0) / (end - start), 1)
    )


def compute_gaussian_ramp(progress: float) -> float:
    """Return a weight that rises from near 0 to 1 at `progress` >= 1 (Laine and Aila, 2017)."""
    return exp(-5 * (1 - min(progress, 1)) ** 2)
