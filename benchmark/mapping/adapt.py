"""The `adapt` command: train a method, then write the predictions, the model and a report."""

from pathlib import Path

import torch

from geoshift.benchmark.data.feature_store import build_feature_extractor
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.mapping import active_learning
from geoshift.benchmark.mapping.datasets.scene_pair import (
    build_pixel_board,
    open_scenes,
    read_scene_pair,
    select_band_indices,
)
from geoshift.benchmark.mapping.datasets.scene_sampler import MAX_SAMPLE_SIZE
from geoshift.benchmark.mapping.datasets.task_pair import (
    build_portable_task,
    build_task_board,
    build_task_legend,
    read_stores,
)
from geoshift.benchmark.mapping.diagnostics import report, shift
from geoshift.benchmark.mapping.diagnostics.feature_samples import (
    extract_task_features,
    get_scene_features,
    render_scene_previews,
)
from geoshift.benchmark.mapping.inference.sample_inference import map_scene
from geoshift.benchmark.mapping.inference.writers import PredictionWriter
from geoshift.benchmark.mapping.io.cog_writer import reserve_map_paths
from geoshift.benchmark.mapping.io.output_transaction import get_sibling_path
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.job import MappingJob, evaluate_source_accuracy
from geoshift.benchmark.mapping.models.exported_model import (
    MODEL_SUFFIX,
    TARGET,
    ExportedModel,
    ModelSpec,
)
from geoshift.benchmark.mapping.models.novelty import (
    NoveltyDetector,
    add_target_centroids,
    fit_novelty_detector,
)
from geoshift.benchmark.mapping.models.training import (
    distill_method,
    export_network,
    plan_run,
    predict_probabilities,
    train_method,
)
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.benchmark.visualization.page import Page, Section


def run_adaptation(job: MappingJob, output_path: Path) -> None:
    """Stage the target's predictions as `output_path`, and the report and model next to it."""
    report_path = job.outputs.stage(get_sibling_path(output_path, ".html"))
    model_path = job.outputs.stage(get_sibling_path(output_path, MODEL_SUFFIX))
    adapt = _adapt_scene if job.request.labels else _adapt_task
    model, (result_section, *other_sections) = adapt(job, output_path)
    if model.student or model.network:
        model.save(model_path)
    title = f"{output_path.name}, by {model.spec.method}"
    notes_section = report.build_notes_section(job.reporter.notes)
    Page(title, [result_section, notes_section, *other_sections]).write(report_path)


def _adapt_scene(job: MappingJob, output_path: Path) -> tuple[ExportedModel, list[Section]]:
    """Train on the labeled pixels of the source scene, and map the target scene."""
    request, reporter, outputs, device = job.request, job.reporter, job.outputs, job.device
    source, target = open_scenes(request, job.stack, reporter)
    outputs.inputs |= source.files | target.files
    reserve_map_paths(output_path, outputs)
    board = build_pixel_board(bool(request.target_labels), source.grid.matches(target.grid))
    run = plan_run(board, request.method, request.settings, request.seed, reporter)
    source_indices, target_indices = select_band_indices(
        source, target, request.band_map, run.method.traits.supports_different_bands, reporter
    )
    scenes = source.select_bands(source_indices), target.select_bands(target_indices)
    pair = read_scene_pair(request, *scenes, job.stack, reporter)

    reporter.log_message(f"Training {run.method.card.name}.")
    inlier_pair = pair.remove_outliers()
    inputs = inlier_pair.build_training_inputs(run, device)
    method = train_method(run, inputs, reporter)
    novelty = _fit_novelty(get_scene_features(pair), reporter)
    sample, correction = pair.target.scan.sample, None
    if (target_labels := pair.target_labels) is not None:
        probabilities = predict_probabilities(method, target_labels.values, run.seed)
        correction = active_learning.build_correction(
            target_labels, probabilities, sample.values, len(pair.legend)
        )
        reporter.add_notes(
            f"Labelled pixels of the target that correct the map: {len(target_labels.labels):,}."
        )
        if novelty:
            add_target_centroids(novelty, target_labels.values)
    spec = ModelSpec(
        method=run.method.card.name,
        legend=pair.legend,
        bands=target.band_names,
        used=target_indices,
    )
    student = distill_method(method, inputs, torch.from_numpy(sample.values), reporter, correction)
    model = ExportedModel(spec, student=student, novelty=novelty)
    if request.ask:
        points = active_learning.select_query_points(model, sample, target_labels, request.ask)
        points_path = active_learning.get_next_points_path(output_path)
        active_learning.write_query_points(outputs.stage(points_path), points, model, target.grid)
        reporter.add_notes(
            f"Fill in `class` in {points_path}, then add: --target-labels {points_path} --overwrite"
        )

    summary = map_scene(model.to(device), pair.target.scene, output_path, outputs, device, reporter)
    summary.previews = render_scene_previews(pair)
    sections = [
        _report_result(summary, model, "pixels", reporter),
        evaluate_source_accuracy(pair, run, device),
    ]
    features = get_scene_features(inlier_pair)
    return model, sections + report.build_shift_sections(shift.measure_shift(features), features)


def _adapt_task(job: MappingJob, output_path: Path) -> tuple[ExportedModel, list[Section]]:
    """Train on the source domain of a task, and predict its target domain."""
    request, reporter, device = job.request, job.reporter, job.device
    board = build_task_board(request, reporter)
    task = board.task
    run = plan_run(board, request.method, request.settings, request.seed, reporter)
    method_name = run.method.card.name
    writer = PredictionWriter(task, task.domains[TARGET], job.data_root, output_path, job.outputs)
    reporter.log_message("Reading the images.")
    stores = read_stores(run, job.data_root, device)

    reporter.log_message(f"Training {method_name}.")
    inputs = build_training_inputs(run, stores, device)
    bands = task.get_domain_bands(task.domains[TARGET])
    method = train_method(run, inputs, reporter)
    features = extract_task_features(task, inputs)
    spec = ModelSpec(
        method=method_name,
        legend=build_task_legend(task),
        bands=bands,
        task=build_portable_task(run),
    )
    novelty = None if task.label_type in ("boxes", "image") else _fit_novelty(features, reporter)
    if run.track.mode == "frozen":
        target_vectors = inputs.target.load_samples(MAX_SAMPLE_SIZE).cpu()
        student = distill_method(method, inputs, target_vectors, reporter)
        extractor = build_feature_extractor(run.track, bands, device)
        model = ExportedModel(spec, describer=extractor, student=student, novelty=novelty)
    else:
        model = ExportedModel(spec, network=export_network(method, inputs), novelty=novelty)
        if model.network is None:
            model.predict_function = method.predict
            reporter.add_notes(
                f"{method_name} does not predict with one plain network, so no model is saved."
            )

    summary = writer.write(model.to(device).eval(), device, reporter, stores[TARGET])
    unit = "boxes" if task.label_type == "boxes" else "pixels" if summary.thumbnails else "samples"
    sections = report.build_shift_sections(shift.measure_shift(features), features)
    return model, [_report_result(summary, model, unit, reporter), *sections]


def _fit_novelty(
    features: shift.DomainFeatures, reporter: ConsoleReporter
) -> NoveltyDetector | None:
    """Fit a novelty detector, or return None if the domains have different band counts."""
    if features.source.shape[1] == features.target.shape[1]:
        return fit_novelty_detector(features.labeled, features.source, features.target)
    reporter.add_notes("With different bands, pixels that are unlike the source cannot be found.")
    return None


def _report_result(
    summary: MapSummary, model: ExportedModel, unit: str, reporter: ConsoleReporter
) -> Section:
    """Pass the warnings of `summary` to `reporter`, and return the result section."""
    reporter.add_notes(*summary.get_warnings(model.spec.legend))
    return report.build_map_section(summary, model.spec.legend, unit)
