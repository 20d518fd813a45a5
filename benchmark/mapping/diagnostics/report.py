"""Build the sections of the HTML reports of `adapt` and `diagnose`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from geoshift.benchmark.mapping.diagnostics.shift import (
    LARGE_SHIFT,
    SMALL_SHIFT,
    Diagnosis,
    DomainFeatures,
)
from geoshift.benchmark.mapping.io.cog_writer import build_palette
from geoshift.benchmark.mapping.io.legend import LegendEntry
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.models.robust_scaling import compute_z_scores
from geoshift.benchmark.visualization.figures import COLORS, MAX_LABELS, plot_panels
from geoshift.benchmark.visualization.page import BulletList, Picture, Section, Table
from geoshift.tasks.core.arrays import IGNORE, Floats, Ints

MAX_DISPLAYED_BANDS, MAX_SCATTER_POINTS = 15, 1500  # the point limit applies to each domain
NODATA_COLOR = 215, 215, 215

Array = NDArray[Any]


def build_notes_section(notes: Sequence[str]) -> Section:
    return Section("Notes", "", [BulletList(list(notes))])


def plot_previews(previews: Mapping[str, Array], legend: Sequence[LegendEntry]) -> Picture:
    """Plot `previews`, which are RGB images or 2D confidence maps in [0, 1]."""

    def draw_panel(axes: Any, preview: Array) -> None:
        image = axes.imshow(preview, interpolation="nearest", vmin=0, vmax=1)
        if preview.ndim == 2:
            axes.figure.colorbar(image, axes.inset_axes((1.02, 0, 0.03, 1)))
        for entry in legend[:MAX_LABELS]:
            axes.fill([], [], color=entry.colour, label=f" {entry.name[:28]}")
        axes.set_axis_off()

    return plot_panels("The imagery and the predictions", previews, draw_panel, side=5.2, columns=2)


def colorize_labels(
    labels: Array, legend: Sequence[LegendEntry], background: Array | None = None
) -> Array:
    """Convert class indices to RGB. IGNORE pixels show `background`, or gray without one."""
    colors = np.vstack([build_palette(legend), NODATA_COLOR])[labels.astype(int)]
    image = (
        colors if background is None else np.where(labels[..., None] == IGNORE, background, colors)
    )
    return np.asarray(image, np.uint8)


def build_map_section(summary: MapSummary, legend: Sequence[LegendEntry], unit: str) -> Section:
    """Build the section with the map and its class counts. `unit` names what is counted."""
    previews, parts = dict(summary.previews), list[Table | Picture]()
    if summary.thumbnails:
        labels, confidence, novel_mask = summary.thumbnails
        title, colors = "map", colorize_labels(labels, legend)
        if (novel_mask > 0).any():
            title, colors[novel_mask > 0] = "map, white where it is unlike the source", 255
        previews |= {title: colors, "confidence": np.ma.masked_less(confidence, 0)}
    if previews:
        parts.append(plot_previews(previews, legend))
    total, counts = max(summary.counts.sum(), 1), summary.counts
    rows = [
        [
            entry.name,
            str(entry.value),
            f"{count:,}",
            f"{count / total:.1%}",
            f"{confidence_sum / count:.0%}" if count else "",
        ]
        for entry, count, confidence_sum in zip(
            legend, counts, summary.confidence_sums, strict=True
        )
    ]
    if rows:
        parts.append(Table(["class", "value", unit, "share", "mean confidence"], rows))
    text = (
        "Confidence is the model's probability, lowered where the target is unlike all that was "
        "labelled in the source. It ranks uncertainty and is not an accuracy, which cannot be "
        "measured without labels in the target."
    )
    return Section("The result", text if rows else "", parts)


def build_accuracy_section(
    labels: Ints,
    predicted: Ints,
    legend: Sequence[LegendEntry],
    pixel_counts: Ints,
    polygon_counts: Ints,
) -> Section:
    """Build the table of cross-validated source accuracy. IGNORE predictions are not scored."""
    is_scored, is_correct = predicted != IGNORE, predicted == labels

    def format_accuracy(mask: NDArray[np.bool_]) -> str:
        return f"{is_correct[mask].mean():.1%}" if mask.any() else "not measured"

    rows = [
        [
            entry.name,
            f"{pixel_counts[index]:,}",
            f"{polygon_counts[index]:,}",
            format_accuracy(is_scored & (labels == index)),
        ]
        for index, entry in enumerate(legend)
        if pixel_counts[index]
    ]
    rows.append(
        ["all", f"{pixel_counts.sum():,}", f"{polygon_counts.sum():,}", format_accuracy(is_scored)]
    )
    text = (
        "Accuracy of the classifier without adaptation, on held-out spatial blocks of the source "
        "with a buffer around them. This is not the map's accuracy, which is usually lower. A "
        "class that is labelled in only one location cannot be measured."
    )
    table = Table(["class", "labelled pixels", "polygons or points", "accuracy"], rows)
    return Section("Accuracy within the source", text, [table])


def build_shift_sections(diagnosis: Diagnosis, features: DomainFeatures) -> list[Section]:
    """Build the sections on the band shift, the classes at risk and the recommended methods."""
    advice = Section(
        "What to try",
        "`auto`, the default of `adapt`, weighs some of these itself. The rules follow Tuia, "
        "Persello and Bruzzone (2016) and Xu et al. (2022).",
        [BulletList(diagnosis.advice)],
    )
    if diagnosis.overall is None:
        return [advice]
    order = np.argsort([-band.distance for band in diagnosis.bands], kind="stable")
    band_indices = np.sort(order[:MAX_DISPLAYED_BANDS]).tolist()
    rows = [
        ["all", f"{diagnosis.overall:.2f}", "", ""],
        ["all, standardised", f"{diagnosis.standardised:.2f}", "", ""],
    ]
    rows += [
        [band.band, f"{band.distance:.2f}", f"{band.level:+.2f}", f"{band.spread:.2f}"]
        for band in map(diagnosis.bands.__getitem__, band_indices)
    ]
    shift_text = (
        "The Kolmogorov-Smirnov distance between the whole source and the whole target, from 0 "
        f"(alike) to 1 (apart). Under {SMALL_SHIFT} is small, and over {LARGE_SHIFT} large. For "
        "all bands it is taken along the line between the medians, or over random mixtures of "
        "bands if that gives more. The median's move is in the source's spreads."
    )
    if len(order) > MAX_DISPLAYED_BANDS:
        shift_text += f" The {MAX_DISPLAYED_BANDS} that shift most are shown."
    class_rows = [
        [
            class_shift.name,
            f"{class_shift.source_share:.1%}",
            f"{class_shift.target_share:.1%}",
            f"{class_shift.steady:.0%}",
            "; ".join(class_shift.risks),
        ]
        for class_shift in diagnosis.classes
    ]
    risk_text = (
        "Each sample takes the class of its nearest labelled ones, with each domain standardised "
        "by itself. `steady` is how much of a class stays the same under matched histograms."
    )
    header = ["class", "share of the source", "share of the target", "steady", "at risk because"]
    parts: list[Table | Picture] = [
        Table(["band", "distance", "median moves", "spread, times"], rows)
    ]
    sections = [
        Section(
            "Shift",
            shift_text,
            [*parts, _plot_histograms(features, band_indices), _plot_embedding(features)],
        )
    ]
    if class_rows:
        sections.append(Section("Classes at risk", risk_text, [Table(header, class_rows)]))
    return [*sections, advice]


def _plot_histograms(features: DomainFeatures, band_indices: list[int]) -> Picture:
    def draw_panel(axes: Any, band: int) -> None:
        domain_values = {"source": features.source[:, band], "target": features.target[:, band]}
        limits = np.array([np.percentile(values, [0.5, 99.5]) for values in domain_values.values()])
        for color, (name, values) in zip(COLORS, domain_values.items(), strict=False):
            weights = np.full(len(values), 1 / len(values))
            axes.hist(
                values,
                50,
                range=(limits.min(), limits.max()),
                weights=weights,
                color=color,
                alpha=0.6,
                label=name,
            )
        axes.set(yticks=[])
        axes.locator_params("x", nbins=4)

    contents = {features.bands[band][:30]: band for band in band_indices}
    return plot_panels("Histograms of each band", contents, draw_panel, side=2.1, columns=5)


def _plot_embedding(features: DomainFeatures) -> Picture:
    source, target = features.source[:MAX_SCATTER_POINTS], features.target[:MAX_SCATTER_POINTS]

    def draw_panel(axes: Any, scaled_target: Floats) -> None:
        combined = np.pad(
            np.vstack([compute_z_scores(source, source), scaled_target]), ((0, 0), (0, 1))
        )
        points = PCA(2, random_state=0).fit_transform(combined)
        domains = zip(COLORS, ("source", "target"), np.split(points, [len(source)]), strict=False)
        for color, name, domain_points in domains:
            axes.scatter(*domain_points.T, 5, color=color, alpha=0.5, lw=0, label=name)
        low, high = np.percentile(points, [0.5, 99.5], axis=0)
        low, high = low - 0.1 * (high - low) - 1e-9, high + 0.1 * (high - low) + 1e-9
        axes.set(xticks=[], yticks=[], xlim=(low[0], high[0]), ylim=(low[1], high[1]))

    scalings = {
        "as they are": compute_z_scores(target, source),
        "standardised": compute_z_scores(target, target),
    }
    contents = {f"principal components, {title}": scaled for title, scaled in scalings.items()}
    return plot_panels("An embedding of both domains", contents, draw_panel, side=4.5)
