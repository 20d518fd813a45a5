"""Group run records into entries. An entry holds the runs of one method on one board."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from geoshift.leaderboard.record import BoardInfo, Environment, MethodInfo, Record, Result
from geoshift.tasks.config.task import Direction
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest

BASELINE = "source-only"
CEILING = "target-only"
SMOKE_TEST = "smoke test: target-only is near a trivial prediction"

Evidence = Literal["local", "self-reported", "rerun", "inconclusive", "rerun differs"]


@dataclass(frozen=True)
class EntryMetadata:
    """The properties of an entry that come from its publication or from its order in a sweep."""

    id: str = ""
    evidence: Evidence = "local"
    author: str = ""
    notes: str = ""
    retracted: str = ""  # the reason for the retraction, or empty
    tolerance: float | None = None  # the largest tolerance of its rerun over the directions
    outdated: bool = False  # a later sweep ran the method with other code, or on another machine
    order: tuple[Any, ...] = ()  # sort key: among several baselines, the lowest is ranked


@dataclass(frozen=True, eq=False)
class Entry:
    """All runs of one revision of a method, with one set of options, on one board."""

    board: BoardInfo
    method: MethodInfo
    records: Sequence[Result]
    environments: Sequence[Environment]
    metadata: EntryMetadata = EntryMetadata()

    @cached_property
    def environment(self) -> Environment | None:
        """The environment of all its runs, or None if they are not comparable."""
        first, *others = self.environments
        key = first.comparison_key
        return (
            first
            if all(other == first or other.comparison_key == key for other in others)
            else None
        )

    def is_comparable_with(self, baseline: "Entry") -> bool:
        """Whether `baseline` ran in this entry's environment, as far as this entry records it."""
        if self.environment is None or baseline.environment is None:
            return False
        expected, actual = self.environment.comparison_key, baseline.environment.comparison_key
        return expected.items() <= actual.items()

    @property
    def split(self) -> str:
        return self.records[0].split

    @cached_property
    def track_changes_text(self) -> str:
        """The changes to the track, as text. Only entries with equal changes are compared."""
        changes = sorted(self.records[0].track_changes.items())
        return ", ".join(f"track.{key}={json.dumps(value)}" for key, value in changes)

    @cached_property
    def results(self) -> dict[Direction, dict[int, Result]]:
        """The runs that did not fail, by direction and seed.

        If all of the task's seeds are present, other seeds are dropped so that they cannot change
        the score.
        """
        results: dict[Direction, dict[int, Result]] = {
            Direction(*pair): {} for pair in self.board.directions
        }
        for record in self.records:
            if record.status == "failed":
                continue
            first_record = results[record.direction].setdefault(record.seed, record)
            if first_record is not record and first_record.statistics != record.statistics:
                raise GeoshiftError(
                    f"{self.method.name} has two different results for {record.direction}, seed "
                    f"{record.seed} on {self.board.task}. Show one sweep directory at a time."
                )
        if all(set(self.board.seeds) <= set(runs) for runs in results.values()):
            return {
                direction: {seed: runs[seed] for seed in self.board.seeds}
                for direction, runs in results.items()
            }
        return results

    @cached_property
    def counted_runs(self) -> list[Result]:
        """The runs of `results` as a flat list."""
        return [run for runs in self.results.values() for run in runs.values()]

    @cached_property
    def statistics(self) -> list[Any]:
        """The statistics of each of `counted_runs`."""
        return [run.statistics for run in self.counted_runs]

    @cached_property
    def supports(self) -> Ints:
        """The ground-truth count of each class, with shape [counted runs, classes]."""
        statistics = self.statistics
        return (
            np.asarray(statistics[0].compute_supports(statistics))
            if statistics
            else np.zeros((0, 0), int)
        )

    @cached_property
    def sample_signatures(self) -> set[tuple[Any, ...]]:
        """The distinct tuples of target, group count, image count and class counts.

        Runs that were scored on the same samples give one tuple for each target.
        """
        return {
            (run.target, statistics.group_count, sum(getattr(statistics, "images", ())), *support)
            for run, statistics, support in zip(
                self.counted_runs, self.statistics, self.supports.tolist(), strict=True
            )
        }

    @cached_property
    def missing_runs(self) -> list[str]:
        """A description of each direction that lacks some or all of the task's seeds."""
        descriptions = []
        for direction, runs in self.results.items():
            if not runs:
                descriptions.append(str(direction))
            elif seeds := [str(seed) for seed in self.board.seeds if seed not in runs]:
                noun = "seeds" if len(seeds) > 1 else "seed"
                descriptions.append(f"{direction} {noun} {', '.join(seeds)}")
        return descriptions

    @cached_property
    def is_near_trivial(self) -> bool:
        """Whether some direction scores less than `TRIVIAL_MARGIN` above a trivial prediction."""
        for runs in self.results.values():
            margins = [
                run.score
                - run.statistics.compute_trivial_score(self.board.metric)
                - run.statistics.TRIVIAL_MARGIN
                for run in runs.values()
                if run.statistics and run.score is not None
            ]
            if sum(margins) < 0:
                return True
        return False


def group_entries(records: Iterable[Record]) -> list[list[Entry]]:
    """Group `records` into one list of entries for each board.

    A different data fingerprint or split counts as a different board. Among several versions of a
    method, the one that comes last in `records` is current.
    """
    boards: dict[tuple[object, ...], dict[str, list[Record]]] = {}
    for record in records:
        board, method = record.board, record.method
        key = (board.task, board.version, board.track, record.split, board.hash, board.data)
        groups = boards.setdefault(key, {})
        entry_key = compute_digest(_hash_options(record), method.revision, record.identity)
        groups[entry_key] = groups.pop(entry_key, [])
        groups[entry_key].append(record)
    return [_build_entries(list(boards[key].values())) for key in sorted(boards)]


def _hash_options(record: Record) -> str:
    method = record.method
    return compute_digest(method.name, method.options, method.pinned_options, record.track_changes)


def _get_environments(runs: list[Record]) -> list[Environment]:
    """Return the environments of the runs that did not fail, or else that of the first run.

    A failed run has no score, and may have been recorded by another process.
    """
    return [run.environment for run in runs if run.status != "failed"] or [runs[0].environment]


def _build_entries(groups: list[list[Record]]) -> list[Entry]:
    """Build one entry from each group of records.

    An entry is outdated if its method later ran with other code or on another machine.
    """
    entries = [
        Entry(runs[0].board, runs[0].method, runs, _get_environments(runs)) for runs in groups
    ]
    code_hashes = [(runs[0].method.code, runs[0].environment.harness) for runs in groups]
    method_keys = [(entry.method.name, entry.track_changes_text) for entry in entries]
    current_hashes = dict(zip(method_keys, code_hashes, strict=True))
    current_indices = {  # a complete entry takes precedence over a later, incomplete one
        (_hash_options(groups[index][0]), entries[index].method.revision): index
        for index in sorted(range(len(entries)), key=lambda index: not entries[index].missing_runs)
        if code_hashes[index] == current_hashes[method_keys[index]]
    }.values()
    return [
        replace(
            entry, metadata=EntryMetadata(outdated=index not in current_indices, order=(-index,))
        )
        for index, entry in enumerate(entries)
    ]
