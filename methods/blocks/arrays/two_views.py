"""Aligners with a separate projection per domain, so the domains' features may differ."""

import numpy as np

from geoshift.methods.blocks.arrays.adapters import Aligner
from geoshift.methods.blocks.arrays.kernel_maps import KernelMap
from geoshift.tasks.core.arrays import Floats


class ViewProjection:
    """The affine map of one domain's features into the common space.

    Args:
        X: Samples of the domain.
        width: The width of a Gaussian kernel map, or None to use the input features.
    """

    def __init__(self, X: Floats, width: float | None) -> None:
        self.kernel_map = None if width is None else KernelMap(X, width, landmark_count=500)
        self.center = self._apply_kernel(X[:2000]).mean(0)
        self.axes, self.offset = np.zeros(0), np.zeros(1)

    def compute_features(self, X: Floats) -> Floats:
        """Return the centered features of `X`, before the projection."""
        return np.asarray(self._apply_kernel(X) - self.center)

    def __call__(self, X: Floats) -> Floats:
        return np.asarray(self.compute_features(X) @ self.axes + self.offset)

    def _apply_kernel(self, X: Floats) -> Floats:
        return self.kernel_map(X) if self.kernel_map else X


class TwoViewAligner(Aligner):
    """Base class of aligners whose `views_` are a source and a target `ViewProjection`."""

    supports_different_bands = True

    def _create_views(
        self, source: Floats, target: Floats
    ) -> tuple[ViewProjection, ViewProjection]:
        """Set and return `views_`. They use a kernel if the subclass has the parameter `width`."""
        width = getattr(self, "width", None)
        self.views_ = ViewProjection(source, width), ViewProjection(target, width)
        return self.views_

    def _set_axes(self, vectors: Floats) -> None:
        """Split the rows of `vectors` into the source's axes and the target's."""
        source_view, target_view = self.views_
        source_view.axes, target_view.axes = np.split(vectors, [len(source_view.center)])

    def _map_source(self, X: Floats) -> Floats:
        return self.views_[0](X)

    def _map_target(self, X: Floats) -> Floats:
        return self.views_[1](X)
