"""Measure the shift between two sets of vectors and recommend methods, without target labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ks_2samp
from sklearn.neighbors import KNeighborsClassifier

from geoshift.benchmark.mapping.models.robust_scaling import (
    compute_location_scale,
    compute_z_scores,
)
from geoshift.methods.blocks.arrays.eigen import compute_principal_axes
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.text import replace_unprintable

MAX_SAMPLES, PROJECTION_COUNT, MAX_PRINCIPAL_AXES = 5000, 64, 64
SMALL_SHIFT, LARGE_SHIFT = 0.1, 0.25  # Kolmogorov-Smirnov distance thresholds


class DomainFeatures(NamedTuple):
    """Feature samples of both domains, each of shape [samples, bands] and in random order."""

    labeled: Floats
    labels: Ints
    source: Floats  # sampled like `target`, whether labeled or not
    target: Floats
    bands: list[str]
    classes: list[str]


class BandShift(NamedTuple):
    """The shift of one band. The fields are keys of shift.json."""

    band: str
    distance: float
    level: float  # change of the median, in units of the source's scale
    spread: float  # ratio of the target's scale to the source's


class ClassShift(NamedTuple):
    """The estimated shift of one class. The fields are keys of shift.json."""

    name: str
    source_share: float
    target_share: float
    # IoU of its predicted target samples under standardization and under histogram matching.
    steady: float
    risks: list[str]


@dataclass(frozen=True)
class Diagnosis:
    """The result of `geoshift.diagnose`.

    Attributes:
        overall: Sliced Kolmogorov-Smirnov distance in [0, 1], or None if the bands are not paired.
        standardised: The same distance after standardizing each domain separately.
    """

    overall: float | None
    standardised: float | None
    bands: list[BandShift]
    classes: list[ClassShift]
    advice: list[str]

    def as_dict(self) -> dict[str, Any]:
        tables = {
            key: [row._asdict() for row in getattr(self, key)] for key in ("bands", "classes")
        }
        return vars(self) | tables

    def __str__(self) -> str:
        lines = []
        if self.bands:
            lines.append(
                f"Shift: {self.overall:.2f}, and {self.standardised:.2f} once standardised."
            )
            largest = sorted(self.bands, key=lambda shift: -shift.distance)[:10]
            listing = ", ".join(f"{shift.band} {shift.distance:.2f}" for shift in largest)
            lines.append(f"By band: {listing}.")
        lines += [
            f"At risk: {shift.name}, as {' and '.join(shift.risks)}."
            for shift in self.classes
            if shift.risks
        ]
        return "\n".join(map(replace_unprintable, [*lines, *self.advice]))


def compute_ks_distances(source: Floats, target: Floats) -> Floats:
    """Return the Kolmogorov-Smirnov distance of each column, corrected for sampling noise.

    The expected distance between two samples of the same distribution maps to 0.
    """
    null_distance = 0.87 * np.sqrt(1 / len(source) + 1 / len(target))
    statistic = ks_2samp(source, target, method="asymp").statistic
    return np.asarray(((statistic - null_distance) / max(1 - null_distance, 1e-9)).clip(min=0))


def _compute_sliced_distance(source: Floats, target: Floats) -> float:
    """Return the larger of the mean distance on random projections and that between medians.

    Random projections miss a shift in high dimensions, so the direction from the source median to
    the target median is also tested.
    """
    directions = np.random.default_rng(0).standard_normal((source.shape[1], PROJECTION_COUNT))
    median_direction = (np.median(target[::2], 0) - np.median(source[::2], 0))[:, None]
    median_distance = compute_ks_distances(
        source[1::2] @ median_direction, target[1::2] @ median_direction
    )[0]
    return float(
        max(compute_ks_distances(source @ directions, target @ directions).mean(), median_distance)
    )


def measure_shift(features: DomainFeatures) -> Diagnosis:
    """Measure the overall, per-band and per-class shift, and derive advice from them."""
    source, target = features.source[:MAX_SAMPLES], features.target[:MAX_SAMPLES]
    if source.shape[1] != target.shape[1]:
        return Diagnosis(None, None, [], [], [DIFFERENT_BANDS_ADVICE, TARGET_LABELS_ADVICE])
    scaled_source = compute_z_scores(source, source)
    scaled_target = compute_z_scores(target, source)
    standardized_target = compute_z_scores(target, target)
    band_distances = compute_ks_distances(scaled_source, scaled_target)
    locations, scales = compute_location_scale(scaled_target)
    bands = [
        BandShift(band=name, distance=float(distance), level=float(location), spread=float(scale))
        for name, distance, location, scale in zip(
            features.bands, band_distances, locations, scales, strict=True
        )
    ]
    overall = _compute_sliced_distance(scaled_source, scaled_target)
    residual = _compute_sliced_distance(scaled_source, standardized_target)
    labeled = compute_z_scores(features.labeled[: 2 * MAX_SAMPLES], source)
    classes = _measure_class_shifts(
        features,
        labeled,
        scaled_source,
        _match_histograms(standardized_target, scaled_source),
        standardized_target,
    )
    return Diagnosis(
        overall, residual, bands, classes, _build_advice(overall, residual, bands, classes)
    )


def _match_histograms(target: Floats, source: Floats) -> Floats:
    """Replace each `target` value by the `source` value of the same rank, per column."""
    indices = (target.argsort(0).argsort(0) + 0.5) * len(source) / len(target)
    return np.take_along_axis(np.sort(source, 0), indices.astype(int), 0)


def _measure_class_shifts(
    features: DomainFeatures, labeled: Floats, *sample_sets: Floats
) -> list[ClassShift]:
    """Estimate the proportion and stability of each class with a nearest-neighbor classifier.

    Args:
        sample_sets: The source, the histogram-matched target and the standardized target.
    """
    if not features.classes:
        return []
    axes = (
        compute_principal_axes(labeled, MAX_PRINCIPAL_AXES)
        if labeled.std(0).any()
        else np.eye(labeled.shape[1])
    )
    classifier = KNeighborsClassifier(min(5, len(labeled)), weights="distance")
    classifier.fit(labeled @ axes, features.labels[: len(labeled)])
    source_labels, matched_labels, standardized_labels = (
        classifier.predict(samples @ axes) for samples in sample_sets
    )
    labels = np.arange(len(features.classes))[:, None]
    matched_mask, standardized_mask = matched_labels == labels, standardized_labels == labels
    union_sizes = (matched_mask | standardized_mask).sum(1)
    ious = np.where(
        union_sizes > 0, (matched_mask & standardized_mask).sum(1) / union_sizes.clip(min=1), 1
    )
    # Under a large shift, only the classes with the lowest IoU are flagged.
    shifts, iou_threshold = [], min(0.5, np.percentile(ious, 35))
    for label, (name, iou) in enumerate(zip(features.classes, ious.tolist(), strict=True)):
        source_fraction = float(np.mean(source_labels == label))
        target_fraction = float(np.mean(standardized_labels == label))
        risks = {
            "it depends on how the bands are aligned": iou < iou_threshold,
            "its share halves": target_fraction < source_fraction / 2,
            "its share doubles": target_fraction > max(2 * source_fraction, 0.005),
        }
        shifts.append(
            ClassShift(
                name,
                source_fraction,
                target_fraction,
                iou,
                [risk for risk, applies in risks.items() if applies],
            )
        )
    return shifts


DIFFERENT_BANDS_ADVICE = (
    "The scenes have different bands. Pair those that they share with --band-map, or align the two "
    "spaces: `ma`, `cca` or `kcca` on one grid, or `ssma` or `kema` with a few target labels."
)
TARGET_LABELS_ADVICE = (
    "Labels in the target correct more than any method without them. `adapt --ask 30` picks points."
)


def _build_advice(
    overall: float, residual: float, bands: list[BandShift], classes: list[ClassShift]
) -> list[str]:
    """Apply the rules of Tuia, Persello and Bruzzone (2016), IV-A, and Xu et al. (2022), 5.1."""
    median_distance = np.median([shift.distance for shift in bands])
    outlier_bands = [
        shift.band for shift in bands if shift.distance > max(2 * median_distance, LARGE_SHIFT)
    ]
    changed_classes = [
        shift.name for shift in classes if any("share" in risk for risk in shift.risks)
    ]
    if overall < SMALL_SHIFT:
        advice = [
            "The shift is small. Keep the source's classifier (`source-only`), or let the "
            "self-training family adjust it (`cbst`, `em-gaussian`). It needs no translator."
        ]
    elif residual < max(SMALL_SHIFT, overall / 2):
        advice = [
            "The shift is mostly one of appearance: the level and spread of each band. Try "
            "`standardize`, a linear method of the classical family (`coral`, `linear-ot`), or the "
            "generative family (`histogram-matching`)."
        ]
    else:
        advice = [
            "The shift remains after scaling each band, so the content differs. Try the "
            "adversarial family (`dann`, `mcc`), the hybrid one, or a nonlinear classical method "
            "(`tca`, `jda`)."
        ]
    if outlier_bands:
        advice.append(
            f"A few bands shift far more than the rest ({', '.join(outlier_bands[:8])}). Leave "
            "them out, or let `invariant-bands` choose."
        )
    if changed_classes:
        advice.append(
            f"Classes seem to differ in extent ({', '.join(changed_classes[:8])}). Methods that "
            "match whole distributions would erase a real difference, so compare with "
            "`source-only`."
        )
    if residual >= LARGE_SHIFT:
        advice.append("A shift this strong is often beyond methods without target labels.")
    return [*advice, TARGET_LABELS_ADVICE]
