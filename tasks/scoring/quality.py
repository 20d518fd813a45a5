"""Image restoration metrics, computed per image on the range 0 to 1 and then averaged."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.scoring.base import AdditiveStatistics, ClassSubset, Count

SSIM_RADIUS, SSIM_SIGMA = 5, 1.5  # the Gaussian window of SSIM (Wang et al., 2004)
MAX_PSNR = 100  # in dB; otherwise one exact restoration would make the mean infinite

Strip = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # restored, clear and hazy rows


class ImageQualityStatistics(AdditiveStatistics):
    """The number of images in each group, and the sums of their metrics."""

    METRICS = frozenset({"psnr", "ssim", "sam"})
    TRIVIAL_MARGIN = 0.5

    images: list[Count] = Field(min_length=1, max_length=AdditiveStatistics.MAX_GROUPS)
    psnr: list[float]
    ssim: list[float]
    sam: list[float]
    input_psnr: list[float]

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        if any(
            len(column) != self.group_count
            for column in (self.psnr, self.ssim, self.sam, self.input_psnr)
        ):
            raise ValueError(f"the columns differ in length: expected {self.group_count} groups")
        return self

    @classmethod
    def from_measurements(cls, measurements: Sequence[dict[str, float]], groups: Ints) -> Self:
        """Sum the results of `measure_image_quality`, one for each image, by `groups`."""
        groups = cls.renumber_groups(groups)
        sums = {
            name: np.bincount(groups, [values[name] for values in measurements]).tolist()
            for name in measurements[0]
        }
        return cls(images=np.bincount(groups).tolist(), **sums)

    @property
    def group_count(self) -> int:
        return len(self.images)

    def score_resamples(self, metric: str, weights: Floats, subset: ClassSubset = None) -> Floats:
        return np.asarray(weights @ getattr(self, metric) / (weights @ self.images))

    def compute_trivial_score(self, metric: str) -> float:
        """Return the mean PSNR of the unprocessed hazy images."""
        return sum(self.input_psnr) / sum(self.images)


def measure_image_quality(strips: Iterable[Strip]) -> dict[str, float]:
    """Measure one image, excluding the pixels that are NaN in the clear image.

    Args:
        strips: The image from top to bottom, as arrays of shape [rows, width, bands].

    Returns:
        `psnr` and `input_psnr` in dB, `ssim` in percent and `sam` in degrees.
    """
    sums, previous_rows = np.zeros((4, 2)), None
    for strip in strips:
        rows = np.stack(strip, dtype=np.float32).clip(0, 1)
        restored, clear, hazy = rows
        # SSIM windows extend into the previous strip.
        ssim_rows = (
            rows[:2] if previous_rows is None else np.concatenate([previous_rows, rows[:2]], axis=1)
        )
        previous_rows = ssim_rows[:, -2 * SSIM_RADIUS :]
        squared_errors = (restored - clear) ** 2, (hazy - clear) ** 2
        for row, values in enumerate(
            [
                *squared_errors,
                _compute_ssim_map(*ssim_rows),
                _compute_spectral_angles(restored, clear),
            ]
        ):
            sums[row] += np.nansum(values, dtype=float), np.count_nonzero(~np.isnan(values))
    mse, input_mse, ssim, sam = sums[:, 0] / sums[:, 1].clip(min=1)
    psnr, input_psnr = -10 * np.log10(np.maximum([mse, input_mse], 10 ** (-MAX_PSNR / 10)))
    return {"psnr": psnr, "ssim": 100 * ssim, "sam": sam, "input_psnr": input_psnr}


def _compute_ssim_map(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Return the SSIM of each band at each window that lies entirely inside the arrays."""
    from scipy.ndimage import gaussian_filter  # deferred to speed up leaderboard commands

    interior = slice(SSIM_RADIUS, -SSIM_RADIUS)
    mx, my, xx, yy, xy = (
        gaussian_filter(z, SSIM_SIGMA, radius=SSIM_RADIUS, axes=(0, 1))[interior, interior]
        for z in (x, y, x * x, y * y, x * y)
    )
    luminance = (2 * mx * my + 0.01**2) / (mx**2 + my**2 + 0.01**2)
    return np.asarray(
        luminance * (2 * (xy - mx * my) + 0.03**2) / (xx + yy - mx**2 - my**2 + 0.03**2)
    )


def _compute_spectral_angles(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Return the angle between the spectra in degrees, or NaN where either spectrum is zero.

    The arcsine of the chord length is accurate near zero, unlike the arccosine of the dot product.
    """
    with np.errstate(invalid="ignore"):
        x, y = (z / np.linalg.norm(z, axis=-1, keepdims=True) for z in (x, y))
    return np.asarray(np.degrees(2 * np.arcsin(np.linalg.norm(x - y, axis=-1) / 2)))
