"""The `diagnose` command: measure the domain shift and write a report on it."""

import json
from pathlib import Path

from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.mapping.datasets.scene_pair import (
    build_pixel_board,
    open_scenes,
    read_scene_pair,
    select_band_indices,
)
from geoshift.benchmark.mapping.datasets.task_pair import (
    build_task_board,
    read_stores,
)
from geoshift.benchmark.mapping.diagnostics import report, shift
from geoshift.benchmark.mapping.diagnostics.feature_samples import (
    extract_task_features,
    get_scene_features,
    render_scene_previews,
)
from geoshift.benchmark.mapping.job import MappingJob, evaluate_source_accuracy
from geoshift.benchmark.mapping.models.training import (
    plan_run,
)
from geoshift.benchmark.visualization.page import Page, Section
from geoshift.leaderboard.ranking.entry import BASELINE


def run_diagnosis(job: MappingJob, output_directory: Path) -> shift.Diagnosis:
    """Measure the shift, and stage report.html and shift.json in `output_directory`."""
    report_path = job.outputs.stage(output_directory / "report.html")
    json_path = job.outputs.stage(output_directory / "shift.json")
    if job.request.labels:
        features, scene_sections = _analyze_scenes(job)
    else:
        features, scene_sections = _read_task_features(job), []
    diagnosis = shift.measure_shift(features)
    sections = [*report.build_shift_sections(diagnosis, features), *scene_sections]
    if job.reporter.notes:
        sections.append(report.build_notes_section(job.reporter.notes))
    Page("The shift from the source to the target", sections).write(report_path)
    json_path.write_text(json.dumps(diagnosis.as_dict(), indent=2), "utf-8")
    return diagnosis


def _analyze_scenes(job: MappingJob) -> tuple[shift.DomainFeatures, list[Section]]:
    """Return the pixel samples of both scenes, and the preview and accuracy sections."""
    request, reporter = job.request, job.reporter
    source, target = open_scenes(request, job.stack, reporter)
    source_indices, target_indices = select_band_indices(
        source, target, request.band_map, allow_different_bands=True, reporter=reporter
    )
    source, target = source.select_bands(source_indices), target.select_bands(target_indices)
    pair = read_scene_pair(request, source, target, job.stack, reporter)
    board = build_pixel_board(has_target_labels=False, coregistered=False)
    run = plan_run(board, BASELINE, request.settings, request.seed, reporter)
    previews = report.plot_previews(render_scene_previews(pair), pair.legend)
    features = get_scene_features(pair.remove_outliers())
    accuracy_section = evaluate_source_accuracy(pair, run, job.device)
    return features, [Section("The scenes", "", [previews]), accuracy_section]


def _read_task_features(job: MappingJob) -> shift.DomainFeatures:
    request, reporter = job.request, job.reporter
    board = build_task_board(request, reporter)
    run = plan_run(board, BASELINE, request.settings, request.seed, reporter)
    inputs = build_training_inputs(run, read_stores(run, job.data_root, job.device), job.device)
    return extract_task_features(board.task, inputs)
