"""The public functions of the leaderboard. Only those that analyze or execute runs import torch.

`checkout` is a clone of the repository, by default the one that geoshift is installed from. The
read-only functions also work from a wheel, on the results that it includes.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoshift.api.sweeps import resolve_data_root
from geoshift.leaderboard.export.formats import flatten_rows
from geoshift.leaderboard.findings import page
from geoshift.leaderboard.findings.hindsight import add_hindsight, read_hindsight
from geoshift.leaderboard.publishing import publish, scaffold
from geoshift.leaderboard.publishing.card_parser import read_cards
from geoshift.leaderboard.publishing.check import CheckReport, check_published_results
from geoshift.leaderboard.publishing.release import rank_published, read_releases
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.submit import SubmitResult, submit_entries
from geoshift.leaderboard.ranking.table import Table, tabulate
from geoshift.leaderboard.record import load_records
from geoshift.leaderboard.site.build import write_site
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error

if TYPE_CHECKING:
    import pandas as pd

    from geoshift.benchmark.scheduling.verify import VerificationResult

StrPath = str | Path


def load_tables(
    runs: StrPath | None = None,
    task: str | None = None,
    *,
    release: str | None = None,
    checkout: StrPath | None = None,
) -> list[Table]:
    """Load one table for each board. By default, the published results are loaded.

    Args:
        runs: A sweep's output directory, whose records are loaded instead.
        task: The name of a task to restrict the tables to.
        release: The version of a release, whose tables are loaded instead.
    """
    if runs is not None and release is not None:
        raise GeoshiftError(f"Pass --runs or --release, not both. Got {runs} and {release}.")
    if runs is not None:
        return tabulate(load_records(Path(runs), task))
    repository = Checkout(checkout, read_only=True)
    if release is None:
        return [
            ranking.table for ranking in rank_published(repository, read_cards(repository), task)
        ]
    if release not in (releases := read_releases(repository)):
        raise make_unknown_name_error("release", release, releases)
    tables = releases[release].tables
    if task is not None and task not in (tasks := {table.board.task for table in tables}):
        raise make_unknown_name_error("published task", task, tasks)
    return [table for table in tables if task in (None, table.board.task)]


def to_frame(tables: Iterable[Table]) -> "pd.DataFrame":
    """Convert `tables` to a DataFrame with one row per entry and the columns of the CSV export."""
    import pandas as pd

    return pd.DataFrame(flatten_rows(row for table in tables for row in table.rows))


def build_site(out: StrPath = "site", checkout: StrPath | None = None) -> Path:
    """Write the static site to the directory `out`, and return the path of its index page."""
    return write_site(Checkout(checkout, read_only=True), Path(out))


def findings(
    release: str | None = None, runs: StrPath | None = None, checkout: StrPath | None = None
) -> str:
    """Summarize the results across all boards, as Markdown.

    Args:
        release: The version of a release to summarize instead of the current results.
        runs: A sweep's output directory. Its checkpoint and validator statistics are first saved
            to the checkout.
    """
    tables = load_tables(release=release, checkout=checkout)
    repository = Checkout(checkout, read_only=runs is None)
    if runs is not None:
        from geoshift.benchmark.analysis.runs import read_boards
        from geoshift.benchmark.analysis.selection_regret import compute_hindsight

        add_hindsight(repository, compute_hindsight(read_boards(Path(runs), None)))
    return page.render_findings(tables, read_hindsight(repository), release)


def new_method(
    name: str, family: str = "self-training", checkout: StrPath | None = None
) -> list[Path]:
    """Generate a working method and its test in the checkout, and return their paths."""
    return scaffold.create_method_files(Checkout(checkout), name, family)


def submit(
    runs: StrPath = "runs", author: str = "", notes: str = "", checkout: StrPath | None = None
) -> SubmitResult:
    """Write an entry file for each publishable result under `runs` that is not yet published."""
    return submit_entries(Checkout(checkout), load_records(Path(runs)), author, notes)


def check_results(
    base: str | None = None,
    outsider: bool = False,
    checkout: StrPath | None = None,
    head: str | None = None,
) -> CheckReport:
    """Recompute and validate all published results.

    Args:
        base: The git revision that determines which entries are new.
        outsider: Reject new reruns and releases, which only maintainers may add.
        head: The git revision whose code new entries must have run. The default is the working
            tree of the checkout.
    """
    return check_published_results(Checkout(checkout), base, outsider, head)


def verify(
    entry: StrPath,
    *,
    out: StrPath = "runs/.reruns",
    data: StrPath | None = None,
    checkout: StrPath | None = None,
    **execution_options: Any,
) -> "VerificationResult":
    """Rerun `entry` with its precision and thread count, and record whether the scores agree.

    Args:
        out: The parent of the new directory that the runs are written to.
        **execution_options: `devices`, `quiet`, `executor`, `jobs`, `slurm`, `checkpoint_every`
            and `wandb`, as in `bench`.
    """
    from geoshift.benchmark.scheduling.verify import verify_entry

    return verify_entry(
        Checkout(checkout), entry, Path(out), resolve_data_root(data), **execution_options
    )


def retract(entry: StrPath, reason: str, checkout: StrPath | None = None) -> Path:
    """Retract `entry`, and return the new file. It is then listed with `reason` and no rank."""
    return publish.retract_entry(Checkout(checkout), entry, reason)


def release(version: str, checkout: StrPath | None = None) -> Path:
    """Freeze the current tables as the release `version`, and return the new file."""
    return publish.create_release(Checkout(checkout), version)
