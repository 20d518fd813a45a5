"""The specification of one run, and the identity that its result is stored under."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from geoshift.benchmark.planning.search_space import SEARCH_KEYS, SearchConfig
from geoshift.methods import Method
from geoshift.tasks.config.task import Board, Direction, ScoredSplit
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.schema import Schema


@dataclass(frozen=True)
class Run:
    """One method on one board, in one direction, with one seed."""

    board: Board
    track: Track  # `board.track` with `track_changes` applied
    track_changes: dict[str, Any]
    method: type[Method]
    options: Schema
    direction: Direction
    seed: int
    split: ScoredSplit
    search: SearchConfig | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The method's options and the search parameters, as the record stores them."""
        search = self.search.model_dump(include=set(SEARCH_KEYS)) if self.search else {}
        return self.options.model_dump(mode="json") | search

    @property
    def changed_keys(self) -> list[str]:
        """The keys of `settings` that a command must set to reproduce the run."""
        if self.search:
            return [*self.search.pinned, *SEARCH_KEYS]
        return list(self.options.model_dump(exclude_defaults=True))

    @property
    def name(self) -> str:
        """A relative path that is distinct within a sweep, for the user's loggers and callbacks."""
        changes = [self.track_changes, self.options.model_dump(mode="json", exclude_defaults=True)]
        suffix = f"-{compute_digest(changes)[:6]}" if any(changes) else ""
        run_name = f"{self.direction.source}-to-{self.direction.target}-seed{self.seed}"
        return (
            f"{self.board.task.name}/{self.board.name}/{self.method.card.name}{suffix}/{run_name}"
        )

    def __str__(self) -> str:
        board = f"{self.board.task.name} {self.board.name}"
        return f"{board} {self.method.card.name} {self.direction} seed {self.seed}"


class CodeIdentity(NamedTuple):
    """The code that a run executes."""

    method: str  # the hash of the method's code, with the user's modules that it imports
    harness: str  # the hash of all other code, with the parts and weights that the user supplies
    defaults: dict[str, Any]  # the default values of the method's options


class DataIdentity(NamedTuple):
    """The data that a run reads."""

    fingerprint: str  # the hash of the images, labels and splits
    content: str  # the hash of the images and labels alone


class RunIdentity(NamedTuple):
    """The inputs that a score depends on, besides the fields of its `Run`."""

    code: CodeIdentity
    data: DataIdentity
    machine: str  # the hash of the hardware, precision and library versions

    def hash_entry(self, run: Run) -> str:
        """Return the hash that the runs of all directions, seeds and splits of one entry share."""
        pinned = run.search.pinned if run.search else []
        code, settings = self.code[:2], [run.track_changes, run.settings, pinned]
        return compute_digest(
            code, self.data.fingerprint, self.machine, run.method.card.revision, settings
        )
