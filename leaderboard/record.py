"""The record of one run, from which its score and confidence interval can be recomputed."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, model_validator

from geoshift.leaderboard.json_io import load_versioned_json
from geoshift.tasks.config.task import Board, Direction, ScoredSplit
from geoshift.tasks.core.errors import GeoshiftError, suggest_name
from geoshift.tasks.core.imports import ImportPath
from geoshift.tasks.core.schema import Name, Schema
from geoshift.tasks.scoring import Metric, Statistics

RECORD_FILE_NAME = "record.json"
SEARCH_KEY = "search"  # a key of `MethodInfo.options` if a search selected the other options

Hash = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class BoardInfo(Schema):
    """The task properties that ranking needs, stored so that results outlive their task file."""

    task: Name
    version: int
    track: Name
    hash: Hash
    data: Hash  # the fingerprint of all the task's domains, with their splits
    kind: Name
    setting: Name
    metric: Metric | ImportPath
    classes: list[str] = Field(max_length=1000)
    directions: list[tuple[Name, Name]] = Field(min_length=2, max_length=4096)
    seeds: list[int] = Field(min_length=3, max_length=1000)
    ceiling: bool
    simulated: bool
    access: Name
    also: list[Metric] = Field(default=[])  # reported beside `metric`
    subsets: dict[Name, list[NonNegativeInt]] = Field(default={})
    content: Hash | None = None  # the fingerprint without the splits, which is `data` in format 1

    def has_data(self, fingerprint: str, content: str | None) -> bool:
        """Return whether the data with these two hashes is this board's data.

        A board of format 1 stores only the hash without the splits, so `content` is compared.
        """
        return self.data == (fingerprint if self.content or not content else content)


def build_board_info(board: Board, fingerprint: str, content: str | None = None) -> BoardInfo:
    """Describe `board`, given the hash of its data with (`fingerprint`) and without the splits."""
    task = board.task
    return BoardInfo(
        task=task.name,
        track=board.name,
        hash=board.hash,
        data=fingerprint,
        content=content,
        directions=list(task.directions),
        ceiling=task.ceiling is True,
        simulated=task.simulated,
        also=[metric for metric in task.metrics if metric != task.metric],
        classes=task.scored_classes,
        subsets=task.class_subsets,
        **task.model_dump(include={"version", "kind", "setting", "metric", "seeds", "access"}),
    )


class MethodInfo(Schema):
    """The method of a run, with its options and the hash of its code."""

    name: Name
    revision: int
    family: Name
    fidelity: Name
    oracle: bool  # whether it received target labels
    options: dict[str, JsonValue]
    changed: list[str]  # the options that are not at their defaults
    tuned: bool = False  # whether its defaults were chosen on this task's dev split
    code: Hash | None = None  # hash of the method and the modules it imports; None in format 1
    defaults: dict[str, JsonValue] = Field(default={})  # option defaults, or a chain's stages

    @property
    def pinned_options(self) -> list[str]:
        """The options that a search held fixed."""
        return self.changed if SEARCH_KEY in self.options else []

    @property
    def settings(self) -> dict[str, JsonValue]:
        """All values that a contributor can choose without changing the method's code."""
        return {**self.defaults, **self.options, "(pinned)": list(self.pinned_options)}


class Cost(Schema):
    """The wall-clock time and the peak memory of a run."""

    seconds: float = Field(ge=0)  # includes the full time of every cached stage
    peak_memory_mb: float = Field(ge=0)


class Environment(Schema):
    """The software and hardware that a run used."""

    commit: str | None
    libraries: dict[str, str]
    hardware: str
    precision: str
    processor: str | None = None  # the CPU model
    harness: Hash | None = None  # hash of all code except the method's; None in format 1

    @property
    def comparison_key(self) -> dict[str, str]:
        """The fields that affect floating-point rounding. A record of format 1 has fewer keys."""
        key = self.model_dump(exclude={"commit", "libraries"}, exclude_none=True)
        libraries = self.libraries.keys() - {"geoshift", "python"}
        return key | {f"library {name}": self.libraries[name] for name in libraries}

    def __str__(self) -> str:
        parts = [self.processor, self.hardware, self.precision]
        parts.append(f"torch {self.libraries['torch']}" if "torch" in self.libraries else None)
        parts.append(self.harness and f"harness {self.harness[:8]}")
        return ", ".join(filter(None, parts))


class Result(Schema):
    """The fields that are specific to one run, as opposed to its board and its method."""

    source: Name
    target: Name
    seed: int
    split: ScoredSplit
    # A `diverged` run is scored as a constant prediction. A `failed` run is unscored and retried.
    status: Literal["ok", "diverged", "failed"]
    cause: str | None = Field(default=None, max_length=1000)  # if `ok`, a solver's warning
    score: float | None = None
    track_changes: dict[str, JsonValue]  # any change makes the run off-protocol
    cost: Cost
    statistics: Statistics | None = None
    chosen: dict[str, JsonValue] = Field(default={})  # the options that a search selected

    @property
    def direction(self) -> Direction:
        return Direction(self.source, self.target)

    @property
    def incident(self) -> str | None:
        """A description of the run's failure or warnings, or None if it has neither."""
        if self.status != "ok":
            return f"{self.status} ({self.cause})"
        warnings = [f"did not converge ({self.cause})"] if self.cause else []
        if self.statistics and self.statistics.collapsed:
            warnings.append("predicts one class")
        return " and ".join(warnings) or None


def check_results(board: BoardInfo, results: Sequence[Result]) -> None:
    """Check that `results` belong to `board`, and recompute each score from its statistics.

    Raises:
        ValueError: If a direction, a status, the statistics or a score is inconsistent.
    """
    for result in results:
        if result.direction not in board.directions:
            raise ValueError(f"{result.direction} is not a direction of the board")
        if not (result.status == "failed") == (result.statistics is None) == (result.score is None):
            raise ValueError(
                f"{result.direction} seed {result.seed} has the status '{result.status}', but a "
                "run must have a score and statistics if and only if it did not fail"
            )
    scored_results = [result for result in results if result.statistics]
    statistics: list[Any] = [result.statistics for result in scored_results]
    class_count, metrics = len(board.classes), {board.metric, *board.also}
    subsets_are_valid = all(
        label < class_count for labels in board.subsets.values() for label in labels
    )
    if not all(
        subsets_are_valid
        and all(map(run_statistics.supports_metric, metrics))
        and run_statistics.class_count == class_count
        for run_statistics in statistics
    ):
        raise ValueError(
            f"the statistics or the class subsets do not match the board's {class_count} classes "
            f"and its metrics {sorted(metrics)}"
        )
    scores = (
        statistics[0].score_runs(statistics, [(board.metric, None)])[0].tolist()
        if statistics
        else []
    )
    for result, score in zip(scored_results, scores, strict=True):
        if not abs(score - result.score) <= 1e-6:
            raise ValueError(
                f"the score of {result.direction} seed {result.seed} is {result.score}, but the "
                f"statistics give {score}"
            )


class Record(Result):
    """A self-contained run result, with its board, method and environment."""

    schema_version: Literal[1, 2] = 2
    identity: Hash | None = None  # hash of its entry's code, options, data and machine
    board: BoardInfo
    method: MethodInfo
    environment: Environment

    @model_validator(mode="after")
    def _validate_score(self) -> Self:
        check_results(self.board, [self])
        return self


def load_record(file: Path) -> Record:
    return load_versioned_json(Record, file, "schema_version", "Delete it and run it again.")


def _is_hidden(path: Path) -> bool:
    """Return whether `path` has a hidden component.

    Hidden directories hold reruns, and the runs that version 1.0 replaced.
    """
    return any(part.startswith(".") for part in path.parts)


def get_last_used_file(run_directory: Path, split: str) -> Path:
    """Return the file that holds the time at which a sweep last requested this run's entry."""
    return run_directory.with_name(f"last-used-{split}.txt")


def load_records(directory: Path, task: str | None = None) -> list[Record]:
    """Load the records under `directory`, in the order of `load_records_by_file`."""
    return list(load_records_by_file(directory, task).values())


def load_records_by_file(directory: Path, task: str | None = None) -> dict[Path, Record]:
    """Load the records under `directory` by path, only those of `task` if it is not None.

    The records of the entry that a sweep requested most recently come last.
    """
    files = [
        file
        for file in directory.rglob(RECORD_FILE_NAME)
        if not _is_hidden(file.relative_to(directory))
    ]
    records = {file: load_record(file) for file in sorted(files)}
    if not records:
        raise GeoshiftError(f"{directory} holds no records. Run `geoshift bench`, or pass --runs.")
    tasks = {record.board.task for record in records.values()}
    if task is not None and task not in tasks:
        raise GeoshiftError(
            f"{directory} holds no records of '{task}'. {suggest_name(task, tasks)}"
        )
    read_time = cache(lambda file: file.read_bytes() if file.exists() else b"")
    files = sorted(
        records, key=lambda file: read_time(get_last_used_file(file.parent, records[file].split))
    )
    return {file: records[file] for file in files if task in (None, records[file].board.task)}
