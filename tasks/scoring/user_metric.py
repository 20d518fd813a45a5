"""The stored values of a metric that the user's code computes."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.imports import ImportPath
from geoshift.tasks.scoring.base import ScoreRequest
from geoshift.tasks.scoring.confusion import ConfusionStatistics


class UserMetricStatistics(ConfusionStatistics):
    """A confusion matrix with the results of the function `metric`, which is never imported here.

    Attributes:
        draws: Its value for each of the leaderboard's resamples of the test groups.
        trivial: Its best value for a constant prediction.
    """

    metric: ImportPath
    value: float
    draws: list[float] = Field(min_length=1000, max_length=1000)
    trivial: float

    def supports_metric(self, metric: str) -> bool:
        return metric == self.metric or super().supports_metric(metric)

    @classmethod
    def score_runs(cls, runs: Sequence[Self], requests: Sequence[ScoreRequest]) -> Floats:
        """Return scores [requests, runs]. For a subset of classes, `metric` gives the accuracy."""
        path = runs[0].metric
        built_in = [
            ("accuracy" if metric == path else metric, subset) for metric, subset in requests
        ]
        scores = super().score_runs(runs, built_in)
        scores[[request == (path, None) for request in requests]] = [run.value for run in runs]
        return scores

    @classmethod
    def average_resampled_scores(cls, runs: Sequence[Self], metric: str, weights: Floats) -> Floats:
        if metric == runs[0].metric:
            return np.asarray(np.mean([run.draws for run in runs], axis=0))
        return super().average_resampled_scores(runs, metric, weights)

    def compute_trivial_score(self, metric: str) -> float:
        return self.trivial if metric == self.metric else super().compute_trivial_score(metric)
