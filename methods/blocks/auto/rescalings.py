"""Transforms that match the target's statistics to those of a source with sample weights."""

import numpy as np
from scipy.stats import rankdata

from geoshift.methods.blocks.arrays.eigen import compute_matrix_power
from geoshift.tasks.core.arrays import Floats

KNOT_COUNT = 64  # quantiles per band in `QuantileMap`


def compute_mean_and_std(X: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each band's weighted mean and standard deviation, which is 1 for a constant band."""
    mean = np.average(X, 0, weights)
    std = np.sqrt(np.average(np.square(X - mean), 0, weights))
    return mean, np.where(std > 1e-6 * np.abs(mean) + 1e-30, std, 1)


class MomentMap:
    """Match each target band's mean and standard deviation to those of the weighted source."""

    def __init__(self, source: Floats, weights: Floats, target: Floats) -> None:
        self.source_mean, self.source_std = compute_mean_and_std(source, weights)
        self.target_mean, self.target_std = compute_mean_and_std(target)

    def __call__(self, X: Floats) -> Floats:
        return (
            self._mix_bands((X - self.target_mean) / self.target_std) * self.source_std
            + self.source_mean
        )

    def _mix_bands(self, z_scores: Floats) -> Floats:
        return z_scores


class CovarianceMap(MomentMap):
    """Match the moments, and also the correlations within orthonormal `axes`, as CORAL does."""

    def __init__(self, source: Floats, weights: Floats, target: Floats, axes: Floats) -> None:
        super().__init__(source, weights, target)
        source_scores = (source - self.source_mean) / self.source_std @ axes
        target_scores = (target - self.target_mean) / self.target_std @ axes
        whitening = compute_matrix_power(
            target_scores.T @ target_scores / len(target_scores), -0.5, 1
        )
        coloring = compute_matrix_power(
            (source_scores.T * weights) @ source_scores / weights.sum(), 0.5, 1
        )
        self.axes, self.correction = axes, (whitening @ coloring - np.eye(len(coloring))) @ axes.T

    def _mix_bands(self, z_scores: Floats) -> Floats:
        return np.asarray(z_scores + z_scores @ self.axes @ self.correction)


class QuantileMap:
    """Match each band's histogram, so that outliers such as clouds do not shift other values."""

    def __init__(self, source: Floats, target: Floats) -> None:
        levels = (np.arange(KNOT_COUNT) + 0.5) / KNOT_COUNT
        self.knots, values = np.quantile(target, levels, 0), np.quantile(source, levels, 0)
        # Tied knots, such as repeated zeros, all map to the mean of their source quantiles.
        first, last = (
            rankdata(self.knots, method, axis=0).astype(int) for method in ("min", "max")
        )
        sums = np.vstack([np.zeros(source.shape[1]), values.cumsum(0)])
        tie_sums = np.take_along_axis(sums, last, 0) - np.take_along_axis(sums, first - 1, 0)
        self.values = tie_sums / (last - first + 1)

    def __call__(self, X: Floats) -> Floats:
        return np.column_stack(list(map(np.interp, X.T, self.knots.T, self.values.T)))
