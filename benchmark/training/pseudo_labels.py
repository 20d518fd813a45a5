"""Record the pseudo-labels of any method on the first samples of the target pool.

The statistics here are computed during training, and need no target label.
"""

from math import log
from typing import Any

import numpy as np
import torch
from torch import Tensor

from geoshift.methods import Guess, Method
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.methods.training.seeding import seed_torch
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.base import Kind

MAX_ROUNDS = 10  # also the round count of a method that defines no rounds
SAMPLE_FRACTION = 1 / 40  # relative to the number of target samples that training draws
SAMPLE_COUNT_RANGE = 8, 2048
MAX_INPUT_VALUES = 2**22  # summed over the recorded samples

PseudoLabelRound = dict[str, Any]


def record_pseudo_labels(method: Method, seed: int, rounds: list[PseudoLabelRound]) -> None:
    """Append to `rounds` if `method` has pseudo-labels and a round starts at this iteration.

    A round holds the pseudo-labels with their confidence and selection mask, and three statistics:
    `coverage`, the selected fraction; `balance`, the normalized entropy of the selected classes;
    and `churn`, the fraction of labels that changed since the previous round.
    """
    round_count = method.rounds if 0 < method.rounds <= MAX_ROUNDS else MAX_ROUNDS
    if not method.has_pseudo_labels or not method.is_round_start(round_count):
        return
    kind, track, pool = method.kind, method.context.track, method.target
    max_count = min(
        SAMPLE_FRACTION * track.iterations * track.batch,
        MAX_INPUT_VALUES / pool.take(np.arange(1)).numel(),
    )
    pool = pool.select_first(min(int(np.clip(max_count, *SAMPLE_COUNT_RANGE)), len(pool)))
    seed_torch(method.device, seed, "guess", method.iteration)
    with method.evaluation_mode():
        guesses = [method.guess(pool.get_view(indices)) for indices in pool.get_chunk_indices()]
    chunks = [_get_label_tensors(kind, guess) for guess in guesses if guess]
    if not chunks:
        return
    labels, confidence, selected_mask = (
        torch.cat(tensors).cpu() for tensors in zip(*chunks, strict=True)
    )
    classes, previous_classes = kind.match_labels(
        labels, rounds[-1]["labels"] if rounds else labels
    )
    valid_mask = classes != IGNORE
    counts = classes[valid_mask & selected_mask].bincount(minlength=kind.class_count)
    class_entropy = float(torch.special.entr(counts / counts.sum()).sum())
    rounds.append(
        {
            "iteration": method.iteration,
            "coverage": compute_fraction(selected_mask[valid_mask]),
            "balance": class_entropy / log(kind.class_count)
            if counts.any() and kind.class_count > 1
            else None,
            "churn": compute_fraction((classes != previous_classes)[valid_mask])
            if rounds
            else None,
            "labels": labels,
            "confidence": confidence,
            "chosen": selected_mask,
        }
    )


def _get_label_tensors(kind: Kind, guess: Guess) -> tuple[Tensor, Tensor, Tensor]:
    """Return the labels of all units, selected or not, their confidence and the selection mask."""
    classes = torch.where(
        guess.selected_mask, guess.classes, select_confident(guess.prediction).classes
    )
    return kind.pseudo_labels(guess.prediction, classes), guess.confidence, guess.selected_mask


def compute_fraction(mask: Tensor) -> float | None:
    """Return the fraction of true values in `mask`, or None if it is empty."""
    return float(mask.double().mean()) if len(mask) else None
