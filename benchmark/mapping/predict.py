"""The `predict` command: apply a saved model to new imagery."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import TypeAdapter

from geoshift.benchmark.mapping.datasets.scene_sampler import scan_scene
from geoshift.benchmark.mapping.inference.sample_inference import map_scene
from geoshift.benchmark.mapping.io.bands import pair_bands
from geoshift.benchmark.mapping.io.cog_writer import reserve_map_paths
from geoshift.benchmark.mapping.io.output_transaction import OutputTransaction
from geoshift.benchmark.mapping.io.scene import Scene, add_mask_file, open_scene
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.models.distillation import Student, compute_robust_moments
from geoshift.benchmark.mapping.models.exported_model import TARGET, ExportedModel
from geoshift.benchmark.mapping.models.novelty import NoveltyDetector
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.tasks.config.domain import Domain
from geoshift.tasks.core.errors import GeoshiftError


class SceneOptions(NamedTuple):
    """Options of `predict` that apply only to a pixel model of a scene."""

    band_map: str | None
    mask: Path | None
    mask_values: Sequence[int]
    mask_bits: Sequence[int]
    align: bool


def run_prediction(
    model: ExportedModel,
    image: Path,
    output_path: Path,
    options: SceneOptions,
    outputs: OutputTransaction,
    device: torch.device,
    reporter: ConsoleReporter,
    stack: ExitStack,
) -> None:
    """Apply `model` to `image`, and stage the result as `output_path`."""
    if not image.exists():
        raise GeoshiftError(f"{image} does not exist.")
    if (task := model.spec.task) is None:
        summary = _predict_scene(
            model, image, output_path, options, outputs, device, reporter, stack
        )
    elif any(options):
        raise GeoshiftError("--band-map, masks and --align apply only to a pixel model of a scene.")
    else:
        # Imported lazily, because these modules import timm.
        from geoshift.benchmark.mapping.datasets.task_pair import relocate_domain
        from geoshift.benchmark.mapping.inference.writers import PredictionWriter

        content = relocate_domain(task.domains[TARGET].model_dump(), image)
        writer = PredictionWriter(
            task, TypeAdapter(Domain).validate_python(content), None, output_path, outputs
        )
        summary = writer.write(
            model.to(device).to(memory_format=torch.channels_last), device, reporter
        )
    reporter.add_notes(*summary.get_warnings(model.spec.legend))


def _predict_scene(
    model: ExportedModel,
    image: Path,
    output_path: Path,
    options: SceneOptions,
    outputs: OutputTransaction,
    device: torch.device,
    reporter: ConsoleReporter,
    stack: ExitStack,
) -> MapSummary:
    if (options.mask_values or options.mask_bits) and not options.mask:
        raise GeoshiftError("--mask-value and --mask-bit need --mask.")
    scene = add_mask_file(
        open_scene(image, stack), options.mask, options.mask_values, options.mask_bits, stack
    )
    outputs.inputs |= scene.files
    reserve_map_paths(output_path, outputs)
    reporter.add_notes(*scene.notes)
    scene = scene.select_bands(_get_band_indices(model, scene, options.band_map))
    if empty_bands := [band.name for band in scene.bands if band.empty]:
        raise GeoshiftError(f"{image} has no data in band {empty_bands[0]}, which the model reads.")
    if options.align:
        _align_model(
            model, torch.from_numpy(scan_scene(scene, [], reporter, "Reading").sample.values)
        )
    else:
        reporter.log_message(
            "The scene is read in the units of the one that the model was adapted to. For another "
            "date or sensor, give --align or adapt again."
        )
    return map_scene(model.to(device), scene, output_path, outputs, device, reporter)


def _get_band_indices(model: ExportedModel, scene: Scene, band_map: str | None) -> list[int]:
    """Return the index in `scene` of each band that the model reads.

    The scene may have all bands of the model's target, or only those that the model reads.
    """
    bands, used_indices = model.spec.bands, model.spec.used
    names, required_indices = bands, used_indices
    if not band_map and len(scene.bands) != len(bands):
        names = [bands[index] for index in used_indices]
        required_indices = list(range(len(used_indices)))
    pairs = dict(pair_bands(names, scene.band_names, band_map, ("the model", str(scene.path))))
    if missing_bands := [names[index] for index in required_indices if index not in pairs]:
        raise GeoshiftError(f"--band-map must give the model's band {missing_bands[0]}.")
    return [pairs[index] for index in required_indices]


def _align_model(model: ExportedModel, sample: torch.Tensor) -> None:
    """Update the model's standardization to the robust location and scale of `sample`."""
    student, (mean, std) = model.student, compute_robust_moments(sample)
    assert isinstance(student, Student)
    if isinstance(novelty := model.novelty, NoveltyDetector):
        novelty.centre = (novelty.centre - student.mean) / student.std * std + mean
        novelty.spread = novelty.spread / student.std * std
    student.mean, student.std = mean, std
