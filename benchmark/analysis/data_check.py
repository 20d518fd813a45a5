"""Describe a task's data as the benchmark reads it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from geoshift.benchmark.data.domain_store import DomainStore, find_split_problems, load_store
from geoshift.benchmark.data.leakage import find_duplicates
from geoshift.benchmark.visualization.contact_sheet import draw_contact_sheet
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.text import format_plain_table
from geoshift.tasks.readers.splits import SPLITS

MAX_SAMPLES = 2000  # samples or scenes from which band statistics are computed
MAX_LISTED = 16  # bands, and duplicates


@dataclass
class DataReport:
    """Two tables with header rows. `problems` would invalidate a run, and `notes` would not."""

    classes: list[list[str]]
    bands: list[list[str]]
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        tables = [format_plain_table(self.classes, [0]), format_plain_table(self.bands, [0, 1])]
        return "\n".join([*tables, *self.notes, *(f"PROBLEM: {line}" for line in self.problems)])


def check_task_data(task: Task, data_root: Path | None, sheet_file: Path | None) -> DataReport:
    """Read every domain of `task`, and draw a contact sheet to `sheet_file` if it is given."""
    size = max(track.size or 0 for track in task.tracks.values()) or None
    stores = {name: load_store(task, name, size, data_root) for name in task.domains}
    report = DataReport(
        _build_class_table(task, stores), [["domain", "band", "min", "mean", "std", "max"]]
    )
    for name, store in stores.items():
        _add_band_statistics(task, name, store, report)
        report.notes += [f"{name}: {line}" for line in store.samples.notes]
        report.problems += find_split_problems(store, task, name)
    duplicates = find_duplicates(task, stores)
    report.problems += [f"one image is in two splits: {line}" for line in duplicates[:MAX_LISTED]]
    report.notes.append(f"{len(duplicates):,} images are in more than one split")
    if sheet_file:
        sheet_file.parent.mkdir(parents=True, exist_ok=True)
        draw_contact_sheet(task, stores).save(sheet_file, "PNG")
    return report


def _build_class_table(task: Task, stores: dict[str, DomainStore]) -> list[list[str]]:
    unit = {"class": "labelled", "boxes": "boxes"}.get(task.label_type, "labelled pixels")
    has_private_classes = any(domain.private for domain in task.domains.values())
    names = [*task.classes, "private"] if has_private_classes else task.classes
    columns = [["", "", "samples", "groups", unit, *(f"{name} %" for name in names)]]
    for name, store in stores.items():
        for split in SPLITS:
            counts = store.count_classes(split, len(task.classes))
            if has_private_classes:
                counts = np.append(counts[: len(task.classes)], counts[len(task.classes) :].sum())
            groups = np.unique(store.samples.groups[store.get_labeled_rows(split)])
            totals = (
                f"{count:,}" for count in (len(store.get_rows(split)), len(groups), counts.sum())
            )
            percentages = [
                f"{100 * count / counts.sum():.1f}" if count else "-" for count in counts
            ]
            columns.append(
                [name if split == "train" else "", split, *totals, *percentages[: len(names)]]
            )
    return [list(row) for row in zip(*columns, strict=True)]


def _add_band_statistics(task: Task, name: str, store: DomainStore, report: DataReport) -> None:
    rng, sample_count = np.random.default_rng(0), len(store.samples.names)
    selected_rows = np.sort(rng.permutation(sample_count)[:MAX_SAMPLES])
    images = [
        store.scenes[row] if task.dense else store.read(row[None])[0] for row in selected_rows
    ]
    stride = max(round((sum(image.size for image in images) / 2**24) ** 0.5), 1)
    values = np.concatenate(
        [np.vstack([*image[::stride, ::stride]]) for image in images], dtype=np.float32
    )
    nodata_mask = np.isnan(values[:, 0])
    if nodata_mask.any():
        report.notes.append(
            f"{name}: {100 * nodata_mask.mean():.1f}% of sampled pixels are no-data"
        )
    if nodata_mask.all():
        return
    values = values[~nodata_mask]
    statistics = np.stack(
        [values.min(0), values.mean(0, float), values.std(0, float), values.max(0)]
    )
    dates = [f" {date}".rstrip() for date in task.dates]
    bands = [band + date for date in dates for band in task.get_domain_bands(task.domains[name])]
    for row in np.unique(
        np.linspace(0, len(bands) - 1, min(MAX_LISTED, len(bands))).round().astype(int)
    ):
        report.bands.append([name, bands[row], *(f"{value:.3f}" for value in statistics[:, row])])
    if constant_bands := [
        band for band, low, high in zip(bands, *statistics[::3], strict=True) if low == high
    ]:
        report.notes.append(
            f"{name}: {len(constant_bands)} bands are constant, such as {constant_bands[0]}"
        )
