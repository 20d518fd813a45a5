"""Build a task with a labeled and an unlabeled domain from a task file or class directories."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from geoshift.benchmark.data.domain_store import DomainStore, load_store
from geoshift.benchmark.data.feature_store import open_feature_store
from geoshift.benchmark.mapping.datasets.unlabelled import build_unlabeled_store, list_image_files
from geoshift.benchmark.mapping.io.legend import MAX_VALUE, LegendEntry, build_legend_entry
from geoshift.benchmark.mapping.models.exported_model import TARGET
from geoshift.benchmark.mapping.request import MappingRequest
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.tasks.config import lcz
from geoshift.tasks.config.bands import RGB
from geoshift.tasks.config.domain import UNHASHED_DOMAIN_KEYS
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.task import Board, Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model
from geoshift.tasks.readers.images import apply_palette
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.rasters import open_raster

SOURCE = "source"
CLASS_DIRECTORY_TRACK = {
    **{"mode": "frozen", "backbone": "vit_small_patch14_dinov2.lvd142m", "size": 126},
    **{"iterations": 300, "batch": 32},
    "optimizer": {"name": "sgd", "lr": 0.01, "weight_decay": 0.001},
}
_BOARD_ONLY_KEYS = "shots", "queries", "coregistered", "split", "metric"
_PATH_SPECIFIC_KEYS = "package", "only", "count", "columns", "torchgeo", "downloads"


def build_task_board(request: MappingRequest, reporter: ConsoleReporter) -> Board:
    """Build a single-track board whose domains are named `source` and `target`."""
    if request.task:
        task = load_task(request.task, partial(_select_domain_pair, request))
    else:
        assert request.source
        assert request.target
        task = _build_class_directory_task(request.source, request.target, reporter)
    names = [name for name, track in task.tracks.items() if not track.uses_patch_features]
    frozen_names = [name for name in names if task.tracks[name].mode == "frozen"]
    name = (
        request.track
        or [*(frozen_names if request.method == "auto" else []), *names, *task.tracks][0]
    )
    if name not in task.tracks:
        raise make_unknown_name_error("track", name, task.tracks)
    if name not in names:
        raise GeoshiftError(
            f"The track '{name}' reads patch features that only `geoshift bench` caches. "
            "Maps need a track with `mode: finetune`."
        )
    return Board(task.model_copy(update={"tracks": {name: task.tracks[name]}}), name)


def _select_domain_pair(request: MappingRequest, content: Any) -> Any:
    """Reduce the parsed task file `content` to the source and target that `request` selects."""
    domains = content.get("domains") if isinstance(content, dict) else None
    if not (
        isinstance(domains, dict)
        and domains
        and all(isinstance(domain, dict) for domain in domains.values())
    ):
        return content  # schema validation reports the error
    domains = {str(name): domain for name, domain in domains.items()}
    source_name = str(request.source or next(iter(domains))).lower()
    if source_name not in domains:
        raise make_unknown_name_error("domain", source_name, domains)
    source, other_names = domains[source_name], [name for name in domains if name != source_name]
    if not request.target and len(other_names) != 1:
        raise GeoshiftError(f"Give --target: a domain of {request.task}, or a file or a directory.")
    if (target_name := str(request.target or other_names[0])).lower() in domains:
        target_name = target_name.lower()
        # An unlabeled domain inherits the source's label settings if it uses the same reader.
        source_reader = source.get("reader")
        same_reader = domains[target_name].get("reader", source_reader) == source_reader
        inherited = {
            key: value
            for key, value in source.items()
            if key in ("reader", "labels", "classes", "format")
        }
        target = (inherited if same_reader else {}) | domains[target_name]
    elif Path(target_name).exists():
        target = relocate_domain(source, Path(target_name))
    else:
        raise GeoshiftError(f"{target_name} does not exist, and is not a domain of {request.task}.")
    for key in "private", "half", "checkerboard", "sensor":
        if any(domain.get(key) not in (None, {}) for domain in (source, target)):
            raise GeoshiftError(
                f"{request.task}: `{key}` applies only to benchmark boards, not to maps."
            )
    pair = {
        name: {
            key: value
            for key, value in domain.items()
            if key not in ("splits", "group", "as_source")
        }
        for name, domain in ((SOURCE, source), (TARGET, target))
    }
    task_content = {key: value for key, value in content.items() if key not in _BOARD_ONLY_KEYS}
    if any(domain.get("reader") == "cube" for domain in pair.values()):
        # Use one block without buffers, since nothing is scored.
        task_content["split"] = {"block": 10**6}
    overrides = {"setting": "closed", "transductive": True, "pool": "scene", "ceiling": False}
    return task_content | overrides | {"domains": pair}


def _build_class_directory_task(source: Path, target: Path, reporter: ConsoleReporter) -> Task:
    """Build a classification task from a `source` with one subdirectory per class."""
    if not source.exists():
        raise GeoshiftError(f"{source} does not exist.")
    files = list_image_files(source) if source.is_dir() else {}
    classes = sorted({name.partition("/")[0] for name in files if "/" in name})
    if len(classes) < 2:
        raise GeoshiftError(
            f"Give --labels for the scene {source}. Without them, --source must contain a "
            "directory of images for each of two or more classes."
        )
    band_count, source_scale = _inspect_images(source)
    target_band_count, target_scale = _inspect_images(target)
    if band_count != target_band_count:
        raise GeoshiftError(
            f"The images in {source} have {band_count} bands, and those in {target} have "
            f"{target_band_count}. Pair them in a task file, with `bands` and `band_map`."
        )
    if band_count != 3:
        reporter.add_notes(
            "The first bands are read as red, green and blue. A task file can name them."
        )
    domains = {
        name: {"reader": "class-folders", "path": str(path.absolute()), "scale": scale}
        for name, path, scale in ((SOURCE, source, source_scale), (TARGET, target, target_scale))
    }
    task = {"name": "folders", "version": 1, "kind": "classification", "setting": "closed"}
    task |= {"classes": classes, "domains": domains, "transductive": True, "ceiling": False}
    task |= {
        "bands": [*RGB[:band_count], *(f"band-{number + 1}" for number in range(3, band_count))]
    }
    return validate_model(Task, task | {"tracks": {"frozen": CLASS_DIRECTORY_TRACK}}, str(source))


def _inspect_images(directory: Path) -> tuple[int, float | None]:
    """Return the band count and white level (None for 8-bit) of up to 32 images in `directory`."""
    files = list(list_image_files(directory).values())
    if not files:
        raise GeoshiftError(
            f"{directory} contains no image."
            if directory.exists()
            else f"{directory} does not exist."
        )
    rasters = [apply_palette(open_raster(file)) for file in files[:: len(files) // 32 + 1]]
    band_count = max(
        3 if raster.count - raster.alpha == 1 else raster.count - raster.alpha for raster in rasters
    )
    windows = [raster.read(slice(0, 256))[:, :256] for raster in rasters]
    if all(window.dtype == np.uint8 for window in windows):
        return band_count, None
    values = np.concatenate([window.ravel() for window in windows])
    return band_count, float(np.nanpercentile(values, 99.5)) or 1.0


def relocate_domain(domain: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Return the settings of `domain` with `path` as its location."""
    reader_settings = {
        key: value for key, value in domain.items() if key not in _PATH_SPECIFIC_KEYS
    }
    if reader_settings.get("reader") == "torchgeo":
        raise GeoshiftError(
            f"The torchgeo reader cannot read {path}. Declare the target as a domain."
        )
    return reader_settings | {"path": str(path.absolute())}


def read_stores(run: Run, root: Path | None, device: torch.device) -> dict[str, DomainStore]:
    """Read both domains, assigning every sample to the training split."""
    task, track = run.board.task, run.track
    if task.own_bands and not run.method.traits.supports_different_bands:
        raise GeoshiftError("The domains have different bands, which requires `--method ma`.")
    stores = {
        TARGET: build_unlabeled_store(task, task.domains[TARGET], track.size, root),
        SOURCE: load_store(task, SOURCE, track.size, root),
    }
    for name, store in stores.items():
        store = replace(store, samples=replace(store.samples, splits=store.samples.splits * 0))
        frozen = track.mode == "frozen"
        stores[name] = (
            open_feature_store(store, track, task.band_names, device) if frozen else store
        )
    counts = stores[SOURCE].count_classes("train", len(task.classes))
    if np.count_nonzero(counts) < min(2, max(len(task.classes), 1)):
        raise GeoshiftError(
            f"{task.domains[SOURCE].path} has labels for too few classes "
            f"({np.count_nonzero(counts)})."
        )
    return stores


def build_task_legend(task: Task) -> list[LegendEntry]:
    """Build the legend of `task`.

    Map values are the source's class IDs if all are integers in range, otherwise class indices.
    """
    keys = Legend(task, task.domains[SOURCE]).keys.items()
    ids = {label: key for key, label in reversed(keys) if label != IGNORE}
    has_numeric_ids = all(isinstance(key, int) and 0 <= key <= MAX_VALUE for key in ids.values())
    return [
        build_legend_entry(
            index,
            int(ids[index]) if has_numeric_ids else index,
            name,
            lcz.COLORS[name] if task.legend else None,
        )
        for index, name in enumerate(task.classes)
    ]


def build_portable_task(run: Run) -> Task:
    """Return the task to save with a model: only the trained track, and no file paths."""
    content = run.board.task.model_dump(exclude={"description"})
    for name, domain in run.board.task.domains.items():
        domain_content = content["domains"][name] = domain.model_dump(
            exclude={*UNHASHED_DOMAIN_KEYS - {"labels"}, "only"}
        )
        domain_content |= {"path": "", "labels": ""} if run.board.task.patch else {"path": ""}
    return Task.model_validate(content | {"tracks": {run.board.name: run.track.model_dump()}})
