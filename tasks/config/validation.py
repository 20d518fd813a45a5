"""Cross-field validation of a task file. Each check raises `ValueError`."""

from collections import Counter
from typing import TYPE_CHECKING

from geoshift.tasks.config import lcz
from geoshift.tasks.config.bands import get_band_names
from geoshift.tasks.config.domain import ArrayDomain, BoxDomain, CubeDomain, TableDomain
from geoshift.tasks.config.kind_specs import KINDS
from geoshift.tasks.config.settings import OTHERS, OUTLIER, UNKNOWN
from geoshift.tasks.config.track import BIC, SPECTRA
from geoshift.tasks.core.errors import suggest_name
from geoshift.tasks.core.imports import is_import_path

if TYPE_CHECKING:
    from geoshift.tasks.config.task import Task

# The minimum and maximum number of classes. Masks are stored as signed 8-bit integers.
CLASS_COUNT_RANGES = {
    "classification": (2, 1000),
    "segmentation": (2, 127),
    "change": (2, 2),
    "detection": (1, 1000),
    "dehazing": (0, 0),
}


def validate_task(task: "Task") -> None:
    """Run all checks in order, and raise `ValueError` for the first that fails."""
    for check in (
        _check_lists,
        _check_kind,
        _check_reversibility,
        _check_bands,
        _check_sampling,
        _check_tracks,
        _check_label_budget,
        _check_private_classes,
        _check_pooled_domains,
        _check_sensors,
    ):
        check(task)


def _check_lists(task: "Task") -> None:
    if len(task.seeds) < 3:
        raise ValueError(f"seeds: ranking needs at least 3, got {task.seeds}")
    for key, items in ("classes", task.classes), ("seeds", task.seeds):
        if duplicates := [item for item, count in Counter[object](items).items() if count > 1]:
            raise ValueError(f"{key}: {duplicates[0]!r} is listed twice")
    for name, members in task.subsets.items():
        if not members or not set(members) <= set(task.classes):
            raise ValueError(f"subsets.{name}: list one or more of `classes`, got {members}")
    if not set(task.rare) <= set(task.classes):
        raise ValueError(f"rare: list only members of `classes`, got {task.rare}")
    if task.legend and (invalid := [name for name in task.classes if name not in lcz.NUMBERS]):
        hint = suggest_name(invalid[0], lcz.NUMBERS)
        raise ValueError(f"classes: '{invalid[0]}' is not a Local Climate Zone. {hint}")


def _check_kind(task: "Task") -> None:
    spec, (min_count, max_count) = KINDS[task.kind], CLASS_COUNT_RANGES[task.kind]
    if not min_count <= len(task.classes) <= max_count:
        allowed = f"{min_count} to {max_count}" if min_count < max_count else max_count
        raise ValueError(f"classes: a {task.kind} task has {allowed}, got {len(task.classes)}")
    has_fixed_metric = task.kind == "dehazing" or task.setting_spec.has_unknown
    ranking_metrics = task.metrics[:1] if has_fixed_metric else task.metrics
    has_confusion_matrix = task.label_type in ("class", "mask") and not has_fixed_metric
    if task.metric not in ranking_metrics and not (
        is_import_path(task.metric) and has_confusion_matrix
    ):
        raise ValueError(
            f"metric: this {task.kind} task is ranked by {' or '.join(ranking_metrics)}, "
            f"got '{task.metric}'"
        )
    for name, domain in task.domains.items():
        if domain.reader not in spec.readers:
            raise ValueError(
                f"domains.{name}: {task.kind} is read by {' or '.join(spec.readers)}, "
                f"got the reader '{domain.reader}'"
            )


def _check_reversibility(task: "Task") -> None:
    """Check that every domain has labels for all classes, and can thus be source and target."""
    if len(task.domains) < 2:
        raise ValueError(
            f"the task cannot be reversed: it needs two labeled domains, got {len(task.domains)}"
        )
    for name, domain in task.domains.items():
        class_map = domain.classes
        if isinstance(masks := getattr(domain, "labels", None), dict):
            class_map = masks
        if class_map is None:
            # Numeric class IDs may start at 0 or 1, and a wrong assumption would shift every class.
            has_numeric_ids = isinstance(domain, BoxDomain) and domain.format == "nwpu"
            if has_numeric_ids or (isinstance(domain, ArrayDomain) and not task.legend):
                raise ValueError(f"domains.{name}: `classes` must give the id of each class")
        elif missing := [label for label in task.classes if label not in class_map]:
            raise ValueError(f"the task cannot be reversed: domain '{name}' does not map {missing}")
        elif extra := [label for label in class_map if label not in task.classes]:
            raise ValueError(f"domain '{name}' maps {extra}, which `classes` does not list")


def _check_bands(task: "Task") -> None:
    for name, domain in task.domains.items():
        available = get_band_names(domain.bands or task.bands)
        if extra := [band for band in domain.band_map if band.lower() not in task.band_names]:
            raise ValueError(f"domains.{name}.band_map: the task has no band '{extra[0]}'")
        if missing := [band for band in task.get_file_bands(domain) if band not in available]:
            raise ValueError(
                f"domain '{name}' lacks the band '{missing[0]}'. Remove it from the task's "
                "`bands`, or substitute another band with the domain's `band_map`"
            )


def _check_sampling(task: "Task") -> None:
    is_array = [isinstance(domain, ArrayDomain) for domain in task.domains.values()]
    cubes = [domain for domain in task.domains.values() if isinstance(domain, CubeDomain)]
    if any(is_array) != all(is_array):
        raise ValueError("domains: cubes and tables cannot be paired with images")
    if all(is_array) != (task.patch is not None):
        raise ValueError(
            f"`patch` is needed for cubes and tables, and only there, got {task.patch}"
        )
    if task.patch and task.patch % 2 == 0:
        raise ValueError(f"patch: must be odd to have a center pixel, got {task.patch}")
    if task.patch != 1 and any(isinstance(domain, TableDomain) for domain in task.domains.values()):
        raise ValueError(
            f"patch: must be 1, since the rows of a table have no neighbors, got {task.patch}"
        )
    by_polygon, has_blocks = task.split.by == "polygon", task.split.block is not None
    if by_polygon and not (cubes and task.transductive):
        raise ValueError("split.by: only transductive tasks on cubes can be split by polygon")
    if cubes and not (has_blocks or by_polygon):
        raise ValueError("cubes need `split.block`, or `split.by: polygon`")
    if has_blocks and not (cubes or task.kind in ("segmentation", "change", "dehazing")):
        raise ValueError("split.block: only cubes, masks and pairs are split into blocks")
    if (task.resolution or task.zoom != 1) and not task.dense:
        raise ValueError(f"`resolution` and `zoom` are for dense kinds, not for {task.kind}")
    if task.source_per_class and task.dense:
        raise ValueError(f"source_per_class: only for classification, not for {task.kind}")


def _check_tracks(task: "Task") -> None:
    decoders = KINDS[task.kind].decoders
    for name, track in task.tracks.items():
        if (task.patch is None) != (track.size is not None):
            raise ValueError(
                f"tracks.{name}: `size` is needed for images, and only there, got {track.size}"
            )
        if track.backbone == BIC and len(task.band_names) != 3:
            raise ValueError(
                f"tracks.{name}: bic describes images of three bands, got {len(task.band_names)}"
            )
        is_user_decoder = is_import_path(track.decoder) and task.label_type in ("mask", "image")
        if track.decoder not in (decoders or (None,)) and not is_user_decoder:
            expected = " or ".join(decoders) or "none"
            raise ValueError(
                f"tracks.{name}.decoder: {task.kind} takes {expected}, got {track.decoder}"
            )


def _check_label_budget(task: "Task") -> None:
    for key, setting in ("shots", "few-shot"), ("queries", "active"):
        if (getattr(task, key) is None) == (task.setting == setting):
            raise ValueError(f"`{key}` is needed in the {setting} setting, and only there")
        if task.setting == setting and task.dense:
            raise ValueError(f"setting: only classification tasks are {setting}, got {task.kind}")


def _check_private_classes(task: "Task") -> None:
    uses_private_classes = task.setting_spec.has_unknown or task.setting_spec.has_outliers
    if uses_private_classes and (task.dense or (task.patch and task.pool != "classes")):
        raise ValueError(
            f"setting: {task.setting} is for classification, with `pool: classes` for pixels"
        )
    if len(set(task.scored_classes)) < len(task.scored_classes):
        raise ValueError(
            f"classes: '{OUTLIER}' and '{UNKNOWN}' are reserved, and stand for private classes"
        )
    for name, domain in task.domains.items():
        if uses_private_classes and not domain.private:
            raise ValueError(f"the task cannot be reversed: domain '{name}' has no `private` class")
        if domain.private and not uses_private_classes:
            raise ValueError(f"domains.{name}.private: only for open, partial and universal tasks")
        if shared := [label for label in domain.private if label in task.classes]:
            raise ValueError(
                f"domains.{name}.private: {shared} are shared, as `classes` lists them"
            )
    domain_counts = Counter(label for domain in task.domains.values() for label in domain.private)
    if task.setting == "universal" and (
        duplicates := [label for label, count in domain_counts.items() if count > 1]
    ):
        raise ValueError(
            f"private: {duplicates} would be known to one source and unknown in its target"
        )


def _check_pooled_domains(task: "Task") -> None:
    if task.setting_spec.pooled_side and (
        len(task.domains) < 3 or OTHERS in task.domains or task.own_bands
    ):
        raise ValueError(
            f"domains: the {task.setting} setting needs three or more with the same bands, "
            f"and none named '{OTHERS}', got {list(task.domains)}"
        )
    source_classes = {name: domain.as_source for name, domain in task.domains.items()}
    if any(classes is not None for classes in source_classes.values()) and (
        task.dense or task.setting_spec.pooled_side != "sources"
    ):
        raise ValueError("as_source: only for classification with several sources")
    for name, classes in source_classes.items():
        if classes is not None and not (classes and set(classes) <= set(task.classes)):
            raise ValueError(
                f"domains.{name}.as_source: list one or more of `classes`, got {classes}"
            )
        covered_classes = {
            label
            for source_name, labels in source_classes.items()
            if source_name != name
            for label in labels or task.classes
        }
        if missing := [label for label in task.classes if label not in covered_classes]:
            raise ValueError(f"the task cannot be reversed: no source of '{name}' gives {missing}")


def _check_sensors(task: "Task") -> None:
    if task.own_bands and any(track.backbone != SPECTRA for track in task.tracks.values()):
        raise ValueError("own_bands: every track must have the backbone 'spectra'")
    all_cubes = all(isinstance(domain, CubeDomain) for domain in task.domains.values())
    if task.coregistered and not all_cubes:
        raise ValueError("coregistered: only cubes can be on a common grid")
