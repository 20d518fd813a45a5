"""Array type aliases, and the ignore label."""

import numpy as np
from numpy.typing import NDArray

IGNORE = -1  # the label of samples and pixels that are excluded from training and scoring

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
