"""Candidate rescalings of the target's bands, and the mismatch that remains after each."""

from collections.abc import Callable
from functools import partial

import numpy as np

from geoshift.methods.blocks.arrays.eigen import compute_principal_axes
from geoshift.methods.blocks.auto.mismatch import MAX_MISMATCH_ROWS, Mismatch, SourceMixture
from geoshift.methods.blocks.auto.rescalings import CovarianceMap, MomentMap, QuantileMap
from geoshift.tasks.core.arrays import Floats, Ints

ArrayTransform = Callable[[Floats], Floats]

COMPONENT_COUNT = 192
MAX_UNREDUCED_FEATURES = 256  # wider inputs are embeddings, and are reduced to principal components
REWEIGHTING_ITERATIONS = 3


class CandidateViews:
    """Fit quantile, moment and covariance matching from the target to the source.

    Args:
        scene: Source samples that are drawn in the same way as the target, z-scored.
        groups: The class or cluster index of each row of `scene`.
        target: Target samples, z-scored with the same statistics.
        bands: The indices of the bands to use.

    Attributes:
        transforms: The three rescalings, in the order above.
        mismatch_before: The mismatch of the unchanged target.
        mismatches_after: The mismatch after each of `transforms`.
    """

    def __init__(self, scene: Floats, groups: Ints, target: Floats, bands: Ints) -> None:
        scene, target = scene[:, bands], target[:, bands]
        self.bands, self.target, self.basis = bands, target, None
        self.unweighted_moment_map = MomentMap(scene, np.ones(len(scene)), target)
        z_scores = self.unweighted_moment_map(target[:MAX_MISMATCH_ROWS])
        self.axes = compute_principal_axes(
            np.vstack([scene[:MAX_MISMATCH_ROWS], z_scores]), COMPONENT_COUNT
        )
        if len(bands) > MAX_UNREDUCED_FEATURES:
            # Z-scoring removes the difference between the means, so add its direction.
            self.basis = np.linalg.qr(np.column_stack([self.axes, target.mean(0)]))[0]
        mixture = SourceMixture(self.reduce_features(scene), groups)
        counts = np.bincount(groups)

        def compute_mismatch_after(transform: ArrayTransform) -> Mismatch:
            return mixture.compute_mismatch(
                self.reduce_features(transform(target[:MAX_MISMATCH_ROWS]))
            )

        def fit_reweighted(build_transform: Callable[[Floats], ArrayTransform]) -> ArrayTransform:
            """Fit a rescaling to the source, reweighted to the target's estimated proportions.

            Otherwise a change of the proportions would be treated as a feature shift.
            """
            transform = build_transform(np.ones(len(scene)))
            for _ in range(REWEIGHTING_ITERATIONS):
                proportions = compute_mismatch_after(transform).proportions
                transform = build_transform((0.9 * proportions / counts + 0.1 / len(scene))[groups])
            return transform

        self.moment_map = fit_reweighted(partial(MomentMap, scene, target=target))
        self.transforms: list[ArrayTransform] = [
            QuantileMap(scene, target),
            self.moment_map,
            fit_reweighted(partial(CovarianceMap, scene, target=target, axes=self.axes)),
        ]
        self.mismatch_before = mixture.compute_mismatch(
            self.reduce_features(target[:MAX_MISMATCH_ROWS])
        )
        self.mismatches_after = [compute_mismatch_after(transform) for transform in self.transforms]

    def reduce_features(self, X: Floats) -> Floats:
        """Project `X` on `basis` if it has more than `MAX_UNREDUCED_FEATURES` features."""
        return X if self.basis is None else X @ self.basis
