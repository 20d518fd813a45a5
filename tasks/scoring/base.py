"""The base class of the statistics that scores are computed from."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.schema import Schema

SCORER_REVISION = 1

Metric = Literal[
    "accuracy", "class-mean", "kappa", "miou", "mean-f1", "f1", "iou", "map50", "map",
    "psnr", "ssim", "sam", "hos", "os-star", "unk", "auroc",
]  # fmt: skip
ClassSubset = Sequence[int] | None  # indices of the classes to score; None means all classes
ScoreRequest = tuple[str, ClassSubset]
Count = Annotated[int, Field(gt=0, lt=2**48)]  # bounded so that sums are exact in float64


def get_metric_unit(metric: str) -> str:
    return {"psnr": "dB", "sam": "degrees"}.get(metric, "%")


class AdditiveStatistics(Schema):
    """Sums for each test group, from which a score and its bootstrap interval are computed."""

    METRICS: ClassVar[frozenset[Metric]]
    # Further groups are merged, which bounds the size of a record and the cost of a bootstrap.
    MAX_GROUPS: ClassVar[int] = 2000
    # A score within this margin of the trivial score indicates that the model learned nothing.
    TRIVIAL_MARGIN: ClassVar[float] = 5

    @property
    @abstractmethod
    def group_count(self) -> int: ...

    @abstractmethod
    def score_resamples(self, metric: str, weights: Floats, subset: ClassSubset = None) -> Floats:
        """Compute `metric` for each bootstrap resample of the groups.

        Args:
            weights: The multiplicity of each group, with shape [resamples, groups].
            subset: Indices of the classes to score, or None for all classes.

        Returns:
            Scores of shape [resamples].
        """

    @abstractmethod
    def compute_trivial_score(self, metric: str) -> float:
        """Return the value of `metric` that is attainable without learning."""

    @property
    def class_count(self) -> int:
        return len(self.compute_support())

    @property
    def collapsed(self) -> bool:
        """Whether a single class is predicted although the ground truth has several."""
        return False

    def supports_metric(self, metric: str) -> bool:
        return metric in self.METRICS

    def compute_support(self) -> list[int]:
        """Return the number of ground-truth instances of each class."""
        return []

    def score(self, metric: str, subset: ClassSubset = None) -> float:
        """Compute `metric` on all groups, in the unit that `get_metric_unit` returns."""
        return float(self.score_resamples(metric, np.ones((1, self.group_count)), subset)[0])

    # The leaderboard calls these on many runs at once. A subclass may vectorize them over the runs.

    @classmethod
    def score_runs(cls, runs: Sequence[Self], requests: Sequence[ScoreRequest]) -> Floats:
        """Return scores of shape [requests, runs]."""
        return np.array([[run.score(*request) for run in runs] for request in requests])

    @classmethod
    def compute_supports(cls, runs: Sequence[Self]) -> Ints:
        """Return ground-truth counts of shape [runs, classes]."""
        return np.array([run.compute_support() for run in runs], int)

    @classmethod
    def average_resampled_scores(cls, runs: Sequence[Self], metric: str, weights: Floats) -> Floats:
        """Average `score_resamples` over `runs`, which must have the same groups."""
        return np.asarray(np.mean([run.score_resamples(metric, weights) for run in runs], axis=0))

    @classmethod
    def renumber_groups(cls, groups: Ints) -> Ints:
        """Map group IDs to consecutive indices, modulo `MAX_GROUPS`."""
        return np.unique(groups, return_inverse=True)[1] % cls.MAX_GROUPS


def compute_masked_mean(values: Floats, mask: NDArray[np.bool_]) -> Floats:
    """Average `values` over the last axis where `mask` is true. An empty mask gives 0."""
    return np.asarray((values * mask).sum(-1) / mask.sum(-1).clip(min=1))
