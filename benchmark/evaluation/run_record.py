"""Build the record and the analysis of a run from its history."""

from typing import Any

import torch

from geoshift.benchmark.evaluation.protocol import (
    is_oracle,
)
from geoshift.benchmark.evaluation.run_result import RunResult
from geoshift.benchmark.planning.run import Run, RunIdentity
from geoshift.benchmark.runtime.environment import describe_environment
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.leaderboard.record import Cost, MethodInfo, Record, build_board_info


def build_failed_result(
    run: Run, identity: RunIdentity, cause: str, traceback_text: str
) -> RunResult:
    """Return the result of a run whose worker could not report one."""
    record = build_record(
        run, identity, torch.device("cpu"), TrainingHistory(), status="failed", cause=cause
    )
    return RunResult(record, None, summarize_history(TrainingHistory()), traceback_text)


def summarize_history(history: TrainingHistory) -> dict[str, Any]:
    scores = dict(sorted(history.scores.items()))
    return {
        "losses": history.loss_curves,
        **({"logged": history.logged_curves} if history.logged_curves else {}),
        "scores": scores,
        "scored": 0,
        "pseudo_labels": history.pseudo_label_scores,
    }


def build_record(
    run: Run, identity: RunIdentity, device: torch.device, history: TrainingHistory, **fields: Any
) -> Record:
    card, statistics = run.method.card, fields.get("statistics")
    method = MethodInfo(
        name=card.name,
        revision=card.revision,
        family=card.family.value,
        fidelity=card.fidelity.value,
        oracle=is_oracle(run),
        options=run.settings,
        changed=run.changed_keys,
        tuned=run.board.task.name in card.tuned_on,
        code=identity.code.method,
        defaults=identity.code.defaults,
    )
    return Record(
        identity=identity.hash_entry(run),
        board=build_board_info(run.board, *identity.data),
        method=method,
        track_changes=run.track_changes,
        source=run.direction.source,
        target=run.direction.target,
        seed=run.seed,
        split=run.split,
        score=statistics.score(run.board.task.metric) if statistics else None,
        cost=Cost(seconds=round(history.seconds, 3), peak_memory_mb=round(history.peak_mb)),
        environment=describe_environment(device).model_copy(
            update={"harness": identity.code.harness}
        ),
        **fields,
    )
