"""Synthetic records, for testing the rules of the leaderboard."""

import numpy as np

from geoshift.leaderboard.record import Record
from geoshift.tasks.scoring import ConfusionStatistics

DIRECTIONS = [("a", "b"), ("b", "a")]
ENVIRONMENT = {"commit": None, "libraries": {}, "hardware": "none", "precision": "fp32"}


def make_record(name, correct, direction=DIRECTIONS[0], seed=0, method=None, board=None, **fields):
    """Return the record of a binary classification run on 100 samples.

    Args:
        correct: The number of leading samples that are predicted correctly, or a mask of them.
        method: Overrides of the `MethodInfo` fields.
        board: Overrides of the `BoardInfo` fields.
        fields: Overrides of the `Record` fields.
    """
    labels = np.arange(100) % 2
    correct_mask = np.arange(100) < correct if np.isscalar(correct) else correct
    statistics = ConfusionStatistics.from_predictions(
        labels, np.where(correct_mask, labels, 1 - labels), np.arange(100), 2
    )
    content = {
        "board": {
            **{"task": "toy", "version": 1, "track": "frozen", "hash": "0" * 16, "data": "1" * 16},
            **{"kind": "classification", "setting": "closed", "metric": "accuracy"},
            **{"classes": ["x", "y"], "directions": DIRECTIONS, "seeds": [0, 1, 2]},
            **{"ceiling": True, "simulated": False, "access": "open", **(board or {})},
        },
        "method": {
            **{"name": name, "revision": 1, "family": "baseline", "fidelity": "from-paper"},
            **{"oracle": name == "target-only", "options": {}, "changed": [], **(method or {})},
        },
        **{"track_changes": {}, "source": direction[0], "target": direction[1], "seed": seed},
        **{"split": "test", "status": "ok", "statistics": statistics},
        "score": statistics.score("accuracy"),
        "cost": {"seconds": 2, "peak_memory_mb": 1},
        "environment": ENVIRONMENT,
    }
    return Record.model_validate(content | fields)


def make_entry_records(name, forward_correct, reverse_correct, **fields):
    """Return the records of a complete entry: both directions, each with three seeds."""
    return [
        make_record(name, correct, direction, seed, **fields)
        for direction, correct in zip(DIRECTIONS, (forward_correct, reverse_correct), strict=True)
        for seed in range(3)
    ]
