"""Train a method through the benchmark's pipeline, and convert it to an exportable model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from geoshift.benchmark.mapping.models.distillation import (
    Student,
    compute_robust_moments,
    distill_student,
)
from geoshift.benchmark.planning.overrides import (
    Overrides,
    apply_track_overrides,
    build_method_options,
    check_override_keys,
)
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime import errors
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.inference import predict_pool
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.leaderboard.ranking.entry import BASELINE
from geoshift.methods import Method, Need, Network, Pool
from geoshift.methods.registry import load_method, select_methods
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.methods.training.seeding import create_rng
from geoshift.methods.training.sequence import prepare_for_inference
from geoshift.tasks.config.task import Board, Direction
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.errors import GeoshiftError

AUTO = "auto"
# A smaller target sample is augmented to this size, so that the student generalizes.
MIN_DISTILLATION_SAMPLES = 20_000

# Maps (vectors, probabilities) to corrected probabilities.
Correction = Callable[[Floats, Floats], Floats]


def plan_run(
    board: Board, name: str, settings: Overrides, seed: int, reporter: ConsoleReporter
) -> Run:
    """Plan a run of the method `name` from the first domain of `board` to the second."""
    track, changes = apply_track_overrides(board, settings)
    board.task.import_user_code(track)
    if name == AUTO and track.mode != "frozen":
        name = BASELINE
        reporter.add_notes(
            f"`auto` evaluates frozen vectors, and the track '{board.name}' trains a whole "
            "network, so nothing is adapted. `geoshift methods --task` lists the methods for "
            "--method."
        )
    [method, *other_matches] = select_methods([name])
    if other_matches:
        raise GeoshiftError(
            f"--method takes one method, and '{name}' matches {len(other_matches) + 1}."
        )
    task = board.task
    if Need.SHOTS in method.card.needs and not task.shots:
        raise GeoshiftError(f"{name} needs labels of a target scene. Give --target-labels.")
    effective_task = (
        task
        if "few-shot" in method.card.supported_settings
        else task.model_copy(update={"setting": "closed"})
    )
    if incompatibility := method.card.find_incompatibility(effective_task, track):
        raise GeoshiftError(
            f"{name} cannot make this map: {incompatibility}. Choose another --method."
        )
    if method.traits.uses_paired_source:
        raise GeoshiftError(
            f"{name} reads the source to predict, so it cannot be exported as a model. Choose "
            "another --method."
        )
    check_override_keys(settings, [method])
    options = build_method_options(method, settings)
    return Run(
        board=board,
        track=track,
        track_changes=changes,
        method=method,
        options=options,
        direction=Direction(*task.domains),
        seed=seed,
        split="test",
    )


def train_method(
    run: Run, inputs: TrainingInputs, reporter: ConsoleReporter | None = None
) -> Method:
    """Train the method of `run`, and pass its warnings and choices to `reporter`."""
    history, name = TrainingHistory(), run.method.card.name
    try:
        with errors.capture_convergence_warnings() as convergence_warnings:
            method = train_stages(run.method.stages(run.options), inputs, history)
    except (DivergedError, ValueError) as error:
        raise GeoshiftError(f"{name} failed on this data: {error}. Try another --method.") from None
    for file in history.checkpoint_paths:
        file.unlink(missing_ok=True)
    if reporter:
        auto_report = method.report().get(AUTO, {})
        reporter.add_notes(*dict.fromkeys(convergence_warnings), *auto_report.get("reasons", ()))
        if auto_report.get("dropped") and run.board.task.patch:
            reporter.add_notes(
                f"Left out: {', '.join(inputs.bands[index] for index in auto_report['dropped'])}."
            )
    return method


def build_baseline_run(run: Run) -> Run:
    """Return `run` with the source-only baseline as its method."""
    method = load_method(BASELINE)
    return replace(run, method=method, options=method.Options())


def predict_probabilities(method: Method, vectors: Floats, seed: int) -> Floats:
    """Return the class probabilities [samples, classes] of `vectors` [samples, features]."""
    pool = Pool(vectors.astype(np.float32).__getitem__, len(vectors), method.source.device)
    try:
        return np.concatenate([batch.values.numpy() for batch in predict_pool(method, pool, seed)])
    except DivergedError as error:
        raise GeoshiftError(f"Training diverged: {error}. Try another --method.") from None


def distill_method(
    method: Method,
    inputs: TrainingInputs,
    target: Tensor,
    reporter: ConsoleReporter,
    correction: Correction | None = None,
) -> Student:
    """Distill `method` on the `target` vectors, and report the student's agreement with it.

    Args:
        correction: Applied to the method's probabilities before distillation.
    """
    vectors = torch.cat([target, _generate_mixup_samples(target, inputs)])
    predicted = predict_probabilities(method, vectors.numpy(), inputs.seed)
    soft_labels = torch.from_numpy(
        correction(vectors.numpy(), predicted) if correction else predicted
    ).float()
    student = distill_student(vectors, soft_labels, len(target), inputs.seed)
    agreement = (student(target).argmax(1) == soft_labels[: len(target)].argmax(1)).float().mean()
    reporter.add_notes(
        f"The saved model repeats the method on {agreement:.1%} of the target's sample."
    )
    return student


def _generate_mixup_samples(target: Tensor, inputs: TrainingInputs) -> Tensor:
    """Interpolate target samples with other target samples and with rescaled source samples."""
    partners = inputs.source.load_samples(MIN_DISTILLATION_SAMPLES).cpu()
    if partners.shape[1] == target.shape[1]:
        mean, std = compute_robust_moments(partners)
        target_mean, target_std = compute_robust_moments(target)
        partners = torch.cat([(partners - mean) / std * target_std + target_mean, target])
    else:
        partners = target
    generator = create_rng(inputs.seed, "blends")
    count = max(MIN_DISTILLATION_SAMPLES - len(target), 0)
    first, second = (
        vectors[generator.integers(len(vectors), size=count).tolist()]
        for vectors in (target, partners)
    )
    # Half of the weights are 0, so that unmixed target samples remain well represented.
    mixing_weights = generator.uniform(-1, 1, (count, 1)).clip(min=0)
    return first.lerp(second, torch.from_numpy(mixing_weights).float())


@torch.no_grad()
def export_network(method: Method, inputs: TrainingInputs) -> Network | None:
    """Return a single network that predicts as `method` does, or None if there is none."""
    prepare_for_inference(method, inputs.seed)
    return method.export_network(inputs.target.load_samples(8))
