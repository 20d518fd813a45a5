"""Open-set metrics. The last class represents all classes that the source lacks."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from geoshift.tasks.core.arrays import IGNORE, Floats, Ints
from geoshift.tasks.scoring.base import ClassSubset, ScoreRequest
from geoshift.tasks.scoring.confusion import ConfusionStatistics

NOVELTY_BIN_COUNT = 200  # quantile bins, which bound the error of AUROC by 0.25 points


class OpenSetStatistics(ConfusionStatistics):
    """Confusion matrices whose cells are subdivided by the quantile bin of the novelty score."""

    METRICS = ConfusionStatistics.METRICS | {"hos", "os-star", "unk", "auroc"}

    bin: list[Annotated[int, Field(ge=0, lt=NOVELTY_BIN_COUNT)]]

    @model_validator(mode="after")
    def _validate_bins(self) -> Self:
        if len(self.bin) != len(self.count):
            raise ValueError(f"the columns differ in length: `bin` needs {len(self.count)} values")
        return self

    @classmethod
    def from_novelty(
        cls, truth: Ints, predicted: Ints, groups: Ints, class_count: int, novelty: Floats
    ) -> Self:
        """Build the statistics from predictions and `novelty` scores (higher means unknown)."""
        scored_mask = truth != IGNORE
        novelty_ranks = np.searchsorted(np.sort(novelty[scored_mask]), novelty[scored_mask])
        rows = (
            cls.renumber_groups(groups[scored_mask]),
            truth[scored_mask],
            predicted[scored_mask],
            novelty_ranks * NOVELTY_BIN_COUNT // len(novelty_ranks),
        )
        cells, count = np.unique(rows, axis=1, return_counts=True)
        columns = dict(zip(("group", "truth", "predicted", "bin"), cells.tolist(), strict=True))
        return cls(classes=class_count, count=count.tolist(), **columns)

    def score_resamples(self, metric: str, weights: Floats, subset: ClassSubset = None) -> Floats:
        if metric != "auroc":
            return super().score_resamples(metric, weights, subset)
        counts = np.zeros((self.group_count, 2, NOVELTY_BIN_COUNT))
        cells = np.array([self.group, np.equal(self.truth, self.classes - 1), self.bin])
        np.add.at(counts, tuple(cells), self.count)
        known, unknown = np.tensordot(weights, counts, axes=1).swapaxes(0, 1)
        concordant_pairs = (unknown * (known.cumsum(1) - known / 2)).sum(1)
        return np.asarray(100 * concordant_pairs / (known.sum(1) * unknown.sum(1)).clip(min=1))

    @classmethod
    def score_runs(cls, runs: Sequence[Self], requests: Sequence[ScoreRequest]) -> Floats:
        scores = super().score_runs(runs, requests)
        for row, (metric, _) in enumerate(requests):
            if metric == "auroc":
                scores[row] = [
                    run.score_resamples(metric, np.ones((1, run.group_count)))[0] for run in runs
                ]
        return scores
