"""The schemas of the published files: entries, reruns and retractions. All are immutable."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from math import sqrt
from operator import sub
from statistics import fmean, stdev
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, NonNegativeInt, StringConstraints, model_validator

from geoshift.leaderboard.ranking.bootstrap import compute_critical_t
from geoshift.leaderboard.ranking.entry import Entry, EntryMetadata, Evidence
from geoshift.leaderboard.record import (
    BoardInfo,
    Environment,
    MethodInfo,
    Record,
    Result,
    check_results,
)
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.scoring.base import get_metric_unit

# The largest score difference at which a rerun agrees with its entry, by unit of the metric.
AGREEMENT_THRESHOLDS = {"%": 2.0, "dB": 0.3}


class SubmittedRun(Result):
    """One run of a `Submission`."""

    options: dict[str, JsonValue]  # stored for each run, to detect differences between runs
    environment: NonNegativeInt  # an index into `Submission.environments`


class Submission(Schema):
    """The stored form of a published entry."""

    format: Literal[1, 2] = 2
    date: date
    position: NonNegativeInt = 0  # the number of earlier entries on its board
    author: str = Field(default="", max_length=200)
    notes: str = Field(default="", max_length=2000)
    board: BoardInfo
    method: MethodInfo
    environments: list[Environment] = Field(min_length=1)
    runs: list[SubmittedRun] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_runs(self) -> Self:
        check_results(self.board, self.runs)
        if any(run.environment >= len(self.environments) for run in self.runs):
            raise ValueError(
                f"a run's environment index is not below {len(self.environments)}, the number of "
                "environments"
            )
        if len({(run.source, run.target, run.seed) for run in self.runs}) < len(self.runs):
            raise ValueError("a run is listed twice, with the same direction and seed")
        return self

    def to_entry(self, metadata: EntryMetadata) -> Entry:
        # The earliest baseline keeps its rank when a later one is published.
        order = self.format, self.date, self.position, metadata.id
        metadata = replace(metadata, order=order)
        return Entry(self.board, self.method, self.runs, self.environments, metadata)

    @staticmethod
    def build_content(records: Sequence[Record], author: str, notes: str) -> dict[str, Any]:
        """Return the unvalidated fields of a submission of `records`, which form one entry."""
        environments = list(
            {
                record.environment.model_dump_json(): record.environment for record in records
            }.values()
        )
        runs = [
            {key: getattr(record, key) for key in Result.model_fields}
            | {
                "options": record.method.options,
                "environment": environments.index(record.environment),
            }
            for record in records
        ]
        common_fields = {"board": records[0].board, "method": records[0].method}
        publication_fields = {"date": date.today(), "author": author, "notes": notes}
        return {**publication_fields, **common_fields, "environments": environments, "runs": runs}


class Difference(NamedTuple):
    """The score difference between a rerun and its entry in one direction, in points or dB."""

    mean: float  # the rerun's score minus the entry's
    tolerance: float  # the largest difference that would not refute the entry


class Rerun(Schema):
    """The scores of an independent repetition of a published entry."""

    format: Literal[1, 2] = 2
    date: date
    environment: Environment
    scores: dict[str, Annotated[list[float], Field(min_length=3)]]  # by direction, for each seed

    def compute_differences(self, entry: Entry) -> dict[str, Difference]:
        """Return the difference from `entry` in each direction.

        The tolerance is the agreement threshold plus the 95% margin of the differences, paired by
        seed. The rerun's spread bounds that margin, so that an entry cannot widen its tolerance.
        """
        threshold, differences = AGREEMENT_THRESHOLDS[get_metric_unit(entry.board.metric)], {}
        for direction, (scores, seed_differences) in self._pair_scores(entry).items():
            margin = min(_compute_margin(seed_differences), sqrt(2) * _compute_margin(scores))
            differences[direction] = Difference(fmean(seed_differences), threshold + margin)
        return differences

    def get_evidence(self, entry: Entry) -> Evidence:
        """Classify this rerun of `entry`.

        Returns:
            "rerun differs" if a direction is missing or exceeds its tolerance, "rerun" if the 95%
            interval of every difference is within the agreement threshold, else "inconclusive".
        """
        differences, threshold = (
            self.compute_differences(entry),
            AGREEMENT_THRESHOLDS[get_metric_unit(entry.board.metric)],
        )
        if len(differences) < len(entry.results) or any(
            abs(mean) > tolerance for mean, tolerance in differences.values()
        ):
            return "rerun differs"
        pairs = self._pair_scores(entry).values()
        agrees = all(
            abs(fmean(seed_differences)) + _compute_margin(seed_differences) <= threshold
            for _, seed_differences in pairs
        )
        return "rerun" if agrees else "inconclusive"

    def _pair_scores(self, entry: Entry) -> dict[str, tuple[list[float], list[float]]]:
        """Return the rerun's scores and their differences from those of `entry`, by direction.

        A direction is omitted unless both have the same number of runs in it.
        """
        pairs = {}
        for direction, runs in entry.results.items():
            if runs and len(scores := self.scores.get(str(direction), [])) == len(runs):
                published_scores = (run.score or 0.0 for run in runs.values())
                pairs[str(direction)] = scores, list(map(sub, scores, published_scores))
        return pairs


def summarize_reruns(reruns: Sequence[Rerun], entry: Entry) -> tuple[Evidence, float | None]:
    """Return the evidence of the most decisive rerun, and its widest tolerance."""
    for evidence in "rerun differs", "rerun", "inconclusive":
        tolerances = [
            max(
                (difference.tolerance for difference in rerun.compute_differences(entry).values()),
                default=0,
            )
            for rerun in reruns
            if rerun.get_evidence(entry) == evidence
        ]
        if tolerances:
            return evidence, min(tolerances)
    return "self-reported", None


def _compute_margin(values: list[float]) -> float:
    """Return half the width of the 95% confidence interval of the mean of `values`."""
    return compute_critical_t(len(values) - 1) * stdev(values) / sqrt(len(values))


class Retraction(Schema):
    """The withdrawal of a published entry, which stays visible without a rank."""

    format: Literal[1] = 1
    date: date
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


def serialize_model(model: Schema) -> bytes:
    """Encode `model` as JSON, with one line for each key and each item of a list of objects."""

    def encode_json(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    lines = []
    for key, value in model.model_dump(mode="json").items():
        is_object_list = isinstance(value, list) and value and isinstance(value[0], dict)
        items = ",\n".join(f"  {encode_json(item)}" for item in value) if is_object_list else ""
        lines.append(f' "{key}": ' + (f"[\n{items}\n ]" if is_object_list else encode_json(value)))
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def compute_checksum(content: bytes) -> str:
    """Return the hash that ends a file's name, and reveals an edit without the git history."""
    return hashlib.sha256(content).hexdigest()[:10]
