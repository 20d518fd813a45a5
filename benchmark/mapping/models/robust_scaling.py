"""Percentile-based location and scale of each band, robust to outliers such as cloud."""

import numpy as np

from geoshift.tasks.core.arrays import Floats

# Ranges of percentiles are averaged, because a single percentile jumps between classes when the
# class proportions change.
CENTRAL_PERCENTILES, TAIL_PERCENTILES = np.arange(25, 76), np.arange(10, 26)
NORMAL_TAIL_DISTANCE = 1.901  # standard deviations between the tails of a normal distribution


def compute_location_scale(samples: Floats) -> tuple[Floats, Floats]:
    """Return the location and scale of each column of `samples` [samples, bands].

    The scale of a mostly constant band falls back to its standard deviation, and that of a constant
    band to its magnitude (1 if it is zero).
    """
    percentiles = np.percentile(np.sort(samples, 0).astype(float), range(101), axis=0)
    location, low, high = (
        percentiles[indices].mean(0)
        for indices in (CENTRAL_PERCENTILES, TAIL_PERCENTILES, 100 - TAIL_PERCENTILES)
    )
    scale = (high - low) / NORMAL_TAIL_DISTANCE
    std = samples.std(0, float)
    magnitude = np.abs(location)
    scale = np.where(scale > 0.05 * std, scale, std)
    return location, np.where(
        scale > 1e-6 * magnitude, scale, np.where(magnitude > 0, magnitude, 1)
    )


def compute_z_scores(samples: Floats, reference: Floats) -> Floats:
    """Standardize `samples` with the robust location and scale of `reference`."""
    location, scale = compute_location_scale(reference)
    return (samples - location) / scale
