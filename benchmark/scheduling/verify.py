"""Rerun a published entry, since recomputing its scores cannot detect fabricated statistics."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

from geoshift.benchmark.data.board_data import BoardData
from geoshift.benchmark.planning.identity import identify_code
from geoshift.benchmark.planning.plan import Plan, build_plan
from geoshift.benchmark.runtime.cache import get_cache_root
from geoshift.benchmark.runtime.devices import AUTO, DeviceSpec, parse_devices
from geoshift.benchmark.scheduling.sweep import ExecutionConfig, Executor, run_sweep
from geoshift.leaderboard.publishing.card_parser import read_cards
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.source_tree import SourceTree
from geoshift.leaderboard.publishing.submission import Difference, Rerun
from geoshift.leaderboard.ranking.entry import Entry, Evidence
from geoshift.leaderboard.record import Environment
from geoshift.tasks.core.errors import GeoshiftError

_HARDWARE_PATTERN = re.compile(
    r"((?P<workers>\d{1,3}) x )?.*?(, (?P<threads>\d{1,4}) threads)?", re.S
)


class VerificationResult(NamedTuple):
    """The comparison of a rerun with the published scores."""

    agrees: bool
    differences: dict[str, Difference]  # by direction
    file: Path  # the rerun's file in the checkout

    @property
    def evidence(self) -> Evidence:
        if any(abs(mean) > tolerance for mean, tolerance in self.differences.values()):
            return "rerun differs"
        return "rerun" if self.agrees else "inconclusive"


def verify_entry(
    checkout: Checkout,
    name: str | Path,
    output_directory: Path,
    data_root: Path | None,
    *,
    devices: DeviceSpec = None,
    devices_per_run: int | None = None,
    executor: Executor = "local",
    jobs: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    checkpoint_every: float = 120,
    wandb: str | None = None,
    quiet: bool = False,
) -> VerificationResult:
    """Rerun the entry `name` with no earlier run or cached stage, and add the rerun's file."""
    files = checkout.find_entry(name)
    _, entry = files.read_entry()
    environment = entry.environments[0]
    rerun_plan = _plan_rerun(checkout, entry)
    devices, group_size, thread_count = _choose_workers(environment, devices)
    execution = ExecutionConfig(
        devices=devices,
        devices_per_run=devices_per_run or group_size,
        executor=executor,
        jobs=jobs,
        slurm=slurm or {},
        checkpoint_every=checkpoint_every,
        wandb=wandb,
        thread_count=thread_count,
    )
    get_cache_root().mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(prefix="verify-", dir=get_cache_root()) as cache_directory,
        _set_environment_variables(
            GEOSHIFT_CACHE=cache_directory, GEOSHIFT_PRECISION=environment.precision
        ),
    ):
        data = BoardData(rerun_plan.runs[0], data_root).identity
        if not entry.board.has_data(*data):
            raise GeoshiftError(
                f"The data here has the fingerprint {data.fingerprint}, and the entry's "
                f"{entry.board.data}. Get it as `geoshift data fetch` says."
            )
        output_directory.mkdir(parents=True, exist_ok=True)
        run_directory = Path(mkdtemp(prefix=f"{entry.method.name}-", dir=output_directory))
        records = run_sweep(rerun_plan, run_directory, data_root, execution, quiet)
    scores: dict[str, list[float]] = {}
    for record in records:
        if record.score is None:
            raise GeoshiftError(f"A rerun failed ({record.cause}). See {run_directory}.")
        scores.setdefault(str(record.direction), []).append(record.score)
    rerun = Rerun(date=date.today(), environment=records[0].environment, scores=scores)
    file = checkout.add_file(files.file.with_suffix(".rerun"), rerun)
    return VerificationResult(
        rerun.get_evidence(entry) == "rerun", rerun.compute_differences(entry), file
    )


def _plan_rerun(checkout: Checkout, entry: Entry) -> Plan:
    board, method = entry.board, entry.method
    # Set only the options listed as changed, so that an undeclared option fails to reproduce.
    settings = {key: value for key, value in method.options.items() if key in method.changed}
    rerun_plan = build_plan(
        task=board.task, track=board.track, methods=[method.name], settings=settings
    )
    run = rerun_plan.runs[0]
    if (run.board.hash, run.method.card.revision) != (board.hash, method.revision):
        raise GeoshiftError(
            f"The task or the method has changed since {entry.metadata.id}. Check out the commit "
            "that added it, and verify it there."
        )
    code, head, cards = identify_code(run), SourceTree(checkout, "HEAD"), read_cards(checkout)
    committed_hash = method.name in cards and head.hash_method(method.name, cards)
    if (code.method, code.harness) != (committed_hash, head.hash_harness(board.kind)):
        raise GeoshiftError(
            f"The code that would rerun {method.name} differs from the last commit of "
            f"{checkout.root}. Commit or undo the change."
        )
    return rerun_plan


def _choose_workers(
    environment: Environment, devices: DeviceSpec
) -> tuple[DeviceSpec, int, int | None]:
    """Return the devices, the workers per run and the CPU threads per worker of a rerun."""
    hardware = _HARDWARE_PATTERN.fullmatch(environment.hardware)
    assert hardware is not None
    group_size, thread_count = int(hardware["workers"] or 1), int(hardware["threads"] or 0) or None
    if devices is None and thread_count:  # a CPU entry, even on a machine with a GPU
        devices = ["cpu"] * group_size
    worker_count = len(parse_devices(None if devices == AUTO else devices))
    return devices, group_size if worker_count % group_size == 0 else 1, thread_count


@contextmanager
def _set_environment_variables(**variables: str) -> Iterator[None]:
    """Set environment variables, which worker processes inherit."""
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
