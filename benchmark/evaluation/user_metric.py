"""Score statistics with a task's metric, which may be a function of the user's."""

from math import isfinite
from typing import Any

import numpy as np

from geoshift.leaderboard.ranking.bootstrap import draw_resampling_weights
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.imports import import_definition, is_import_path
from geoshift.tasks.scoring import ConfusionStatistics, Statistics, UserMetricStatistics


def compute_score(statistics: Statistics, metric: str) -> float:
    """Return the value of `metric`, a built-in name or an import path."""
    if not is_import_path(metric):
        return statistics.score(metric)
    assert isinstance(statistics, ConfusionStatistics)
    return _call_metric(metric, statistics.build_matrix())


def attach_user_metric(statistics: Statistics, metric: str, target: str) -> Statistics:
    """Add the score and the bootstrap draws of a user's `metric`, so that no table needs its code.

    Args:
        target: The name of the scored domain, which seeds the resamples.
    """
    if not is_import_path(metric):
        return statistics
    assert isinstance(statistics, ConfusionStatistics)
    weights, matrix = (
        draw_resampling_weights(target, statistics.group_count),
        statistics.build_matrix(),
    )
    support, identity = matrix.sum(1), np.eye(len(matrix))
    return UserMetricStatistics(
        **dict(statistics),
        metric=metric,
        value=_call_metric(metric, matrix),
        draws=[_call_metric(metric, statistics.build_matrix(row), 4) for row in weights],
        trivial=max(_call_metric(metric, np.outer(support, row)) for row in identity),
    )


def check_user_metric(metric: str, class_count: int) -> None:
    """Raise before any training if `metric` fails on a perfect or on a constant prediction."""
    identity = np.eye(class_count)
    if is_import_path(metric):
        perfect, constant = identity, np.outer(np.ones(class_count), identity[0])
        if _call_metric(metric, perfect) < _call_metric(metric, constant):
            raise GeoshiftError(f"The metric '{metric}' must be higher for better predictions.")


def _call_metric(path: str, matrix: Floats, digit_count: int = 12) -> float:
    try:
        value: Any = float(import_definition(path)(matrix))
    except Exception as error:  # the user's code may raise any type
        value = error
    if not (isinstance(value, float) and isfinite(value)):
        raise GeoshiftError(
            f"The metric '{path}' must return a finite number for any confusion matrix, even with "
            f"an empty row or column, but it gave {value!r}."
        )
    return round(value, digit_count)
