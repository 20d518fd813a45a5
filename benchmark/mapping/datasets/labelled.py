"""Convert label codes to legend classes, and report problems with the labels."""

from difflib import get_close_matches

import numpy as np

from geoshift.benchmark.mapping.datasets.scene_sampler import LabelStatistics, PixelSamples
from geoshift.benchmark.mapping.io.legend import (
    LegendEntry,
    find_legend_entry,
    normalize_label,
    resolve_legend_entries,
)
from geoshift.benchmark.mapping.io.scene import Scene
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.tasks.core.errors import GeoshiftError


def get_labeled_samples(statistics: LabelStatistics, class_indices: dict[int, int]) -> PixelSamples:
    """Return the sampled pixels, with label codes replaced through `class_indices`."""
    samples = statistics.reservoir.samples
    return samples._replace(
        labels=np.array([class_indices[code] for code in samples.labels.tolist()], int)
    )


def _get_present_codes(
    statistics: LabelStatistics, scene: Scene, reporter: ConsoleReporter
) -> list[int]:
    """Return the codes that have usable pixels, and report the excluded pixels."""
    file, excluded_count = statistics.labels.file, statistics.excluded_counts.total()
    codes = sorted(code for code, count in statistics.pixel_counts.items() if count)
    if not codes:
        reason = "falls on no-data or under the mask" if excluded_count else "misses the image"
        raise GeoshiftError(f"Every label of {file} {reason} in {scene.path}.")
    reporter.add_notes(*statistics.labels.notes)
    if excluded_count:
        reporter.add_notes(
            f"Labelled pixels of {file.name} on or beside no-data or a mask: {excluded_count:,}, "
            "left out."
        )
    if excluded_names := [
        statistics.labels.get_name(code) for code in statistics.excluded_counts if code not in codes
    ]:
        reporter.add_notes(f"That leaves no pixel of {', '.join(excluded_names)}.")
    return codes


def build_source_legend(
    statistics: LabelStatistics,
    user_legend: list[LegendEntry],
    scene: Scene,
    reporter: ConsoleReporter,
) -> tuple[dict[int, int], list[LegendEntry]]:
    """Return the legend index of each source label code, and the legend sorted by value."""
    labels, codes = statistics.labels, _get_present_codes(statistics, scene, reporter)
    known_entries = user_legend or list(
        filter(None, map(labels.get_legend_entry, range(len(codes)), codes))
    )
    entries = resolve_legend_entries(
        list(map(labels.get_name, codes)), known_entries, bool(user_legend), labels.file
    )
    legend = sorted(set(entries), key=lambda entry: entry.value)
    if len(legend) < 2:
        raise GeoshiftError(
            f"{labels.file} labels one class in {scene.path}, but a map needs two or more. In a "
            "raster, 0 means unlabeled unless --legend lists it."
        )
    class_indices = {code: legend.index(entry) for code, entry in zip(codes, entries, strict=True)}
    for index, entry in enumerate(legend):
        if (
            sum(statistics.polygon_counts[code] for code in codes if class_indices[code] == index)
            <= 1
        ):
            reporter.add_notes(
                f"The class '{entry.name}' has a single polygon or point, so it is learned from "
                "one location and its accuracy cannot be measured. Label more of it."
            )
    return class_indices, legend


def collect_target_labels(
    statistics: LabelStatistics,
    legend: list[LegendEntry],
    user_legend: list[LegendEntry],
    scene: Scene,
    reporter: ConsoleReporter,
) -> PixelSamples:
    """Return the labeled target pixels, and append their new classes to `legend` in place."""
    file, codes = statistics.labels.file, _get_present_codes(statistics, scene, reporter)
    names = list(map(statistics.labels.get_name, codes))
    entries = resolve_legend_entries(names, user_legend or legend, bool(user_legend), file)
    for name, entry in zip(names, entries, strict=True):
        if entry in legend:
            continue
        known_names = [str(normalize_label(known.name)) for known in legend]
        if not (user_legend or name.isdecimal()) and get_close_matches(
            str(normalize_label(name)), known_names, 1, 0.85
        ):
            closest = find_legend_entry(
                legend, get_close_matches(str(normalize_label(name)), known_names, 1)[0]
            )
            raise GeoshiftError(
                f"{file} has the class '{name}'. Did you mean '{closest and closest.name}'? If it "
                "is a new class, list all classes in a --legend."
            )
        legend.append(entry)
        reporter.add_notes(
            f"The class '{entry.name}' of {file.name} is not in the source, and joins the map."
        )
    return get_labeled_samples(
        statistics, {code: legend.index(entry) for code, entry in zip(codes, entries, strict=True)}
    )


def merge_target_labels(samples_by_file: list[PixelSamples]) -> PixelSamples | None:
    """Concatenate the samples. For a pixel with several labels, the last file takes precedence."""
    if not samples_by_file:
        return None
    samples = PixelSamples.concatenate(samples_by_file[::-1])
    return samples.select(np.sort(np.unique(samples.coordinates, axis=0, return_index=True)[1]))
