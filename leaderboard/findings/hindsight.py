"""Post hoc analyses that use target labels.

They are computed from run directories and stored separately, because no entry holds their data.
"""

from collections.abc import Iterable
from typing import Literal

from pydantic import PositiveInt

from geoshift.leaderboard.json_io import load_versioned_json
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.submission import serialize_model
from geoshift.tasks.core.schema import Name, Schema

HINDSIGHT_FILE = "leaderboard/findings/hindsight.json"
DEFAULTS_SELECTOR, RANDOM_SELECTOR = "(the defaults)", "(a trial at random)"


class RunSummary(Schema):
    """The base of figures that are means over the `runs` runs of one method on one board."""

    board: str
    method: Name
    runs: PositiveInt


class CheckpointGain(RunSummary):
    """The score that selecting a checkpoint by target labels would add."""

    added: float  # the best checkpoint's test score minus the last checkpoint's


class SearchRegret(RunSummary):
    """The score that a hyperparameter search loses against its best trial."""

    regrets: dict[str, float]  # on dev, by validator


class Hindsight(Schema):
    """The content of `HINDSIGHT_FILE`."""

    format: Literal[1] = 1
    checkpoints: list[CheckpointGain] = []  # noqa: RUF012
    searches: list[SearchRegret] = []  # noqa: RUF012


def read_hindsight(checkout: Checkout) -> Hindsight:
    file = checkout.root / HINDSIGHT_FILE
    return (
        load_versioned_json(Hindsight, file, "format", "Restore it.")
        if file.exists()
        else Hindsight()
    )


def add_hindsight(checkout: Checkout, update: Hindsight) -> None:
    """Merge `update` into the stored file, replacing summaries of the same board and method."""
    stored, file = read_hindsight(checkout), checkout.root / HINDSIGHT_FILE
    merged = {
        key: _deduplicate_summaries([*getattr(stored, key), *summaries])
        for key, summaries in update
        if key != "format"
    }
    file.parent.mkdir(exist_ok=True)
    (temporary_file := file.with_name(f".{file.name}")).write_bytes(
        serialize_model(stored.model_copy(update=merged))
    )
    temporary_file.replace(file)


def _deduplicate_summaries(summaries: Iterable[RunSummary]) -> list[RunSummary]:
    """Keep the last summary of each board and method, sorted by board and method."""
    latest = {(summary.board, summary.method): summary for summary in summaries}
    return [latest[key] for key in sorted(latest)]
