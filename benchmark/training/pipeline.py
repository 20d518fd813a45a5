"""Train a method stage by stage. No function here receives the labels that are scored."""

from contextlib import nullcontext

from geoshift.benchmark.runtime.cache import get_cache_directory
from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.benchmark.training.checkpoints import StageFiles
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.stage_keys import StageKeys
from geoshift.benchmark.training.stage_runner import (
    ScoreFunction,
    StageRunner,
    get_evaluation_steps,
)
from geoshift.methods import Method, Stage
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.methods.training.sequence import StageSequence
from geoshift.tasks.core.hashing import compute_digest


def train_stages(
    stages: list[Stage],
    inputs: TrainingInputs,
    history: TrainingHistory,
    score_function: ScoreFunction | None = None,
) -> Method:
    """Train `stages` in order, reusing cached ones, and return the module of the last.

    Args:
        history: Receives the losses, intermediate scores and cost.
        score_function: Scores copies of the last stage during its training, for analysis.
    """
    sequence, device = StageSequence(stages, inputs), inputs.source.device
    stage_keys = StageKeys(inputs, compute_digest(hash_code(train_stages), history.extensions.key))
    for index, stage in enumerate(stages):
        is_last = index + 1 == len(stages)
        with history.measure_cost(device):
            method = sequence.build_stage(index)
        key = stage_keys.add_stage(method, sequence.get_domain_pair(index))
        if method.context.steps:
            files = _build_stage_files(method, key, inputs, index == 0, is_last)
            runner = StageRunner(method, files, history, score_function if is_last else None)
            runner.complete_stage(index + 1)
        with history.measure_cost(device) if stage.translates else nullcontext():
            sequence.finish_stage(index, method, get_cache_directory("stages"))
        if stage.translates:
            stage_keys.add_translation(key)
    return method


def _build_stage_files(
    method: Method, key: str, inputs: TrainingInputs, is_first: bool, is_last: bool
) -> StageFiles:
    steps = method.context.steps
    # A complete method that others start from may already be trained when its run begins, so its
    # intermediate scores need snapshots. So does a multi-target model, which is scored per target.
    needs_snapshots = method.traits.reusable and is_first and len(steps) == method.context.budget
    needs_snapshots |= is_last and inputs.setting_spec.pooled_side == "targets"
    is_shared = needs_snapshots or not is_last
    file_key = key if is_shared else compute_digest(key, inputs.evaluation_key)
    return StageFiles(file_key, is_shared, get_evaluation_steps(steps) if needs_snapshots else [])
