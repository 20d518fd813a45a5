"""Detection of bands whose rank correlations differ between domains, which no rescaling fixes."""

import numpy as np
from scipy.stats import rankdata

from geoshift.methods.blocks.arrays.eigen import compute_scatter
from geoshift.tasks.core.arrays import Floats, Ints

MIN_CORRELATION_CHANGE = 0.3  # the RMS change in a band's rank correlations must exceed this
OUTLIER_RATIO = 1.5  # and this multiple of the RMS change among the other bands


def find_unstable_bands(source: Floats, target: Floats) -> Ints:
    """Return the indices of the unstable bands, which are at most about a quarter of all.

    With two bands, a change cannot be attributed to either, so the result is empty.
    """
    band_count = source.shape[1]
    changes = np.square(_compute_rank_correlations(source) - _compute_rank_correlations(target))
    np.fill_diagonal(changes, 0)
    threshold = max(MIN_CORRELATION_CHANGE, 3 * np.sqrt(1 / len(source) + 1 / len(target)))
    keep_mask, unstable = np.ones(band_count, bool), np.zeros(0, int)
    # Bands that change together, such as two thermal bands, are outliers only once all are removed.
    for remaining_count in range(band_count - 1, band_count - 1 - (band_count + 1) // 4, -1):
        keep_mask[np.where(keep_mask, changes @ keep_mask, -1).argmax()] = False
        sums = changes @ keep_mask
        baseline_change = np.sqrt(sums[keep_mask].mean() / (remaining_count - 1))
        removed_change = np.sqrt(sums[~keep_mask].min() / remaining_count)
        if removed_change > max(threshold, OUTLIER_RATIO * baseline_change):
            unstable = np.flatnonzero(~keep_mask)
    return unstable


def _compute_rank_correlations(X: Floats) -> Floats:
    scatter = compute_scatter(rankdata(X, axis=0))
    norms = np.sqrt(scatter.diagonal()).clip(min=1e-9)
    return np.asarray(scatter / np.outer(norms, norms))
