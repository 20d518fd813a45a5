"""An explicit feature map for the Gaussian kernel."""

import numpy as np

from geoshift.methods.blocks.arrays.eigen import compute_top_eigenpairs
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.networks.classifiers import compute_default_gamma, compute_rbf_kernel

DEFAULT_LANDMARK_COUNT = 1000


class KernelMap:
    """Map samples to their Gaussian kernel values with a set of landmarks.

    Args:
        X: The samples [N, D] from which the landmarks are taken.
        width: A factor on the squared bandwidth, which at 1 is the mean squared distance in `X`.
        landmark_count: The maximum number of landmarks. The map is exact if `X` has no more rows
            than this, and is the Nystrom approximation otherwise.
    """

    def __init__(
        self, X: Floats, width: float, landmark_count: int = DEFAULT_LANDMARK_COUNT
    ) -> None:
        if not width > 0 or landmark_count < 2:
            raise ValueError(
                "A kernel needs a `width` above 0 and 2 or more `landmarks`, "
                f"not {width} and {landmark_count}."
            )
        self.indices = np.linspace(0, len(X) - 1, min(landmark_count, len(X))).round().astype(int)
        self.landmarks, self.gamma = X[self.indices], compute_default_gamma(X) / (2 * width)
        # Each landmark represents several rows. This scale keeps the relative weight of a ridge.
        self.scale = np.sqrt(len(X) / len(self.indices))

    def __call__(self, X: Floats) -> Floats:
        values = compute_rbf_kernel(X, self.landmarks, self.gamma)
        values *= self.scale
        return values

    def compute_whitening(self) -> Floats:
        """Return the matrix that maps the features to vectors whose dot product is the kernel."""
        values, vectors = compute_top_eigenpairs(
            self(self.landmarks) * self.scale, len(self.indices)
        )
        return np.asarray(vectors / np.sqrt(values))
