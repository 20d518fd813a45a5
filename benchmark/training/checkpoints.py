"""Save a stage's state: a checkpoint to resume from, or a finished stage that other runs reuse."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from geoshift.benchmark.runtime import cache
from geoshift.benchmark.runtime.atomic_io import open_atomic
from geoshift.tasks import ranks


@dataclass
class StageState:
    """The training state of a stage after `iteration` steps.

    Batches, random numbers and learning rates are functions of the iteration, so none is stored.

    Attributes:
        modules: The method's `state_dict`.
        optimizers: The `state_dict` of each optimizer.
        curves: The value of each loss term at each step.
        logs: The (step of the stage, value) pairs of each name that the method logged.
        callbacks: The `state_dict` of each of the user's callbacks.
        scores: Intermediate scores, by fraction of the budget.
        rounds: The pseudo-label statistics of each round.
        seconds: The training time of this stage so far.
        peak_mb: The peak memory in megabytes.
    """

    iteration: int
    modules: dict[str, Tensor] = field(default_factory=dict)
    optimizers: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    logs: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    callbacks: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[float, float] = field(default_factory=dict)
    rounds: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    peak_mb: float = 0.0


@dataclass(frozen=True)
class StageFiles:
    """The cache files of one stage. Only rank 0 reads and writes them.

    Attributes:
        is_shared: Whether other runs may start from the finished stage.
        snapshot_steps: The iterations whose weights are saved, so that a run which ends with this
            stage can score them without training it.
    """

    key: str
    is_shared: bool
    snapshot_steps: list[int]

    @property
    def checkpoint_path(self) -> Path:
        return cache.get_cache_directory("checkpoints") / f"{self.key}.pt"

    def get_snapshot_path(self, iteration: int) -> Path:
        return cache.get_cache_directory("stages") / f"{self.key}-{iteration}.pt"

    def get_lock(self) -> AbstractContextManager[object]:
        """Return the lock that makes other runs wait for a shared stage instead of training it."""
        needs_lock = self.is_shared and ranks.process_group.rank == 0
        return cache.get_lock("stages", self.key) if needs_lock else nullcontext()

    def load_latest_state(self, final_step: int, require_snapshots: bool) -> StageState | None:
        """Return the most advanced readable state on every rank, or None if there is none.

        Args:
            require_snapshots: Whether to discard a state if an earlier snapshot is missing.
        """
        state = None
        if ranks.process_group.rank == 0:
            state = (
                load_state(self.get_snapshot_path(final_step)) if self.is_shared else None
            ) or load_state(self.checkpoint_path)
            required_steps = [
                step
                for step in self.snapshot_steps
                if require_snapshots and state and step <= state.iteration
            ]
            if not all(load_state(self.get_snapshot_path(step)) for step in required_steps):
                state = None
        return ranks.broadcast_object(state)


def load_state(file: Path) -> StageState | None:
    """Return the state in `file`, or None if it is absent or corrupt. No pickled code is run."""
    return cache.read_entry(
        file, lambda path: StageState(**torch.load(path, "cpu", weights_only=True))
    )


def save_state(file: Path, state: StageState) -> None:
    """Write `state` atomically on rank 0. Other ranks do nothing."""
    if ranks.process_group.rank == 0:
        # Saving directly to a file, torch would not report a full disk as ENOSPC.
        torch.save(vars(state), buffer := BytesIO())
        for stale_file in file.parent.glob(f"{file.name}.*.partial"):  # left by a killed writer
            stale_file.unlink(missing_ok=True)
        with open_atomic(file) as stream:
            stream.write(buffer.getbuffer())
