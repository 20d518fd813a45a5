"""Validation rules for published entries. Each problem message states how to fix it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from geoshift.leaderboard.publishing.card_parser import CardText
from geoshift.leaderboard.publishing.option_defaults import read_defaults
from geoshift.leaderboard.publishing.source_tree import SourceTree
from geoshift.leaderboard.publishing.submission import Submission
from geoshift.leaderboard.ranking.comparison import EntryIndex
from geoshift.leaderboard.ranking.entry import BASELINE, Entry
from geoshift.leaderboard.record import build_board_info
from geoshift.tasks.config.loader import list_task_names, load_task
from geoshift.tasks.config.needs import Need, get_supported_needs
from geoshift.tasks.config.task import Board, Task
from geoshift.tasks.core.hashing import compute_digest

_COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@cache
def _find_task(name: str) -> Task | None:
    """Load the task `name` from the checker's installation, never from the checked checkout."""
    return load_task(name) if name in list_task_names() else None


@cache
def find_current_board(task_name: str, track: str) -> Board | None:
    """Return the board of a task's current version, or None if the task or track is unknown."""
    task = _find_task(task_name)
    return Board(task, track) if task and track in task.tracks else None


def find_entry_problems(
    submission: Submission, entry: Entry, cards: Mapping[str, CardText], is_new: bool
) -> Iterator[str]:
    """Yield the problems of an entry's runs, board and method.

    Unless `is_new`, the entry may be of an earlier task version or method revision.
    """
    yield from _find_run_problems(submission, entry)
    board = find_current_board(submission.board.task, submission.board.track)
    if board and board.task.version == submission.board.version:
        expected = build_board_info(board, submission.board.data, submission.board.content)
        if not is_new:  # a kind gains secondary metrics without a new task version
            also = [metric for metric in expected.also if metric in submission.board.also]
            expected = expected.model_copy(update={"also": also})
        if board.hash != submission.board.hash:
            yield (
                f"its task hash is {submission.board.hash}, and the board's is {board.hash}. "
                "Run it again with the task file unchanged."
            )
        elif differing_keys := [
            key for key, value in submission.board if getattr(expected, key) != value
        ]:
            yield (
                f"its `{differing_keys[0]}` is not the task's. Run it again, and submit it "
                "unedited."
            )
    elif is_new:
        yield (
            f"{submission.board.task} v{submission.board.version} {submission.board.track} is not "
            "a current board. Run the current version. A new task or version needs a separate pull "
            "request first."
        )
    yield from _find_method_problems(
        submission, cards.get(submission.method.name), board if is_new else None
    )


def _find_run_problems(submission: Submission, entry: Entry) -> Iterator[str]:
    if entry.missing_runs:
        yield f"it lacks {' and '.join(entry.missing_runs)}. Run every direction with every seed."
    if extra_seeds := sorted({run.seed for run in submission.runs} - set(submission.board.seeds)):
        yield (
            f"the seeds {extra_seeds} are not the task's. Submit it with "
            "`geoshift leaderboard submit`."
        )
    if changes := sorted({key for run in submission.runs for key in run.track_changes}):
        yield f"it is off-protocol (track.{changes[0]}). Run it again without `--set track.…`."
    if any(run.split != "test" for run in submission.runs):
        yield "it was scored on dev, which is never ranked. Run it with `--split test`."
    if mismatched_run := next(
        (run for run in submission.runs if run.options != submission.method.options), None
    ):
        yield (
            f"its options differ between directions or seeds, as in {mismatched_run.direction} "
            f"seed {mismatched_run.seed}. Run all of them with one set."
        )
    if entry.environment is None:
        environment_list = " and ".join(dict.fromkeys(map(str, submission.environments)))
        yield (
            f"its runs come from several environments ({environment_list}). Run all of them in one."
        )
    if len(entry.sample_signatures) > len({target for _, target in submission.board.directions}):
        yield "its sample counts differ between runs on one split. Run it again on all the data."


def _find_method_problems(
    submission: Submission, card: CardText | None, board: Board | None
) -> Iterator[str]:
    """Compare the submission's method with `card`. `board` is None unless the entry is new."""
    method = submission.method
    if card is None:
        file = f"methods/FAMILY/{method.name.replace('-', '_')}.py"
        yield f"the method '{method.name}' has no code. Add {file}, or retract the entry."
    elif method.revision > card.revision or (board and method.revision != card.revision):
        yield f"its revision is not that of {card.file}, {card.revision}. Run it again."
    elif board:
        needs = set(map(Need, card.needs))
        card_values = card.family, card.fidelity, Need.TARGET_LABELS in needs
        if (method.family, method.fidelity, method.oracle) != card_values:
            yield f"its family, fidelity or label use is not as in {card.file}. Run it again."
        if unsupported_needs := needs - get_supported_needs(board.task, board.track):
            yield (
                f"the method needs {min(unsupported_needs)}, which the board lacks. Remove the "
                "entry."
            )


def find_code_problems(
    submission: Submission, cards: dict[str, CardText], tree: SourceTree
) -> Iterator[str]:
    """Yield the mismatches between a new entry and the code and option defaults in `tree`."""
    method = submission.method
    if (card := cards.get(method.name)) is None:
        return  # `find_entry_problems` reports the missing card
    if method.code is None:
        yield "an earlier version of geoshift ran it, and did not record its code. Run it again."
        return
    for name, default in read_defaults(tree, card).items():
        if name not in method.changed and method.options.get(name) != default:
            yield (
                f"it ran with {name}={method.options.get(name)} as the default, and the default in "
                f"{card.file} is {default}. Run it again."
            )
    if {environment.harness for environment in submission.environments} != {
        tree.hash_harness(submission.board.kind)
    }:
        yield (
            "it ran with other code in benchmark/, tasks/ or methods/ than this, or with a "
            "backbone that is defined elsewhere. Run it again."
        )
    if method.code != tree.hash_method(method.name, cards):
        yield (
            f"it ran with other code than {card.file} and the modules of geoshift that it imports. "
            "Run it again."
        )


def find_commit_problems(submission: Submission) -> Iterator[str]:
    """Yield a problem for each recorded commit that is not a full, clean commit hash."""
    for commit in {environment.commit for environment in submission.environments}:
        if not _COMMIT_PATTERN.fullmatch(commit or ""):
            yield f"its commit is {commit}. Commit its code, and submit it again."


def find_baseline_problems(entry: Entry, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield a problem if the board's `entries` have no baseline from the environment of `entry`."""
    if entry.environment and not EntryIndex(entries).find_baseline(entry):
        yield (
            f"the board has no {BASELINE} from its environment ({entry.environment}). Run both "
            f"in one sweep, with `--method {BASELINE} --method {entry.method.name}`."
        )


def find_board_problems(entries: Sequence[Entry]) -> Iterator[tuple[Entry, str]]:
    """Yield each entry that duplicates another or used other data than the first baseline.

    Args:
        entries: The unretracted entries of one board, oldest first.
    """
    baseline = next((entry for entry in entries if entry.method.name == BASELINE), None)
    # The fingerprint of format 1 omits the splits, so the first entry that has them defines them.
    first_with_splits = next((entry for entry in entries if entry.board.content), None)
    first_entries: dict[tuple[str, int, str], Entry] = {}
    for entry in entries:
        method, environment = entry.method, entry.environments[0].comparison_key
        environment_hash = compute_digest(environment) if method.name == BASELINE else ""
        first = first_entries.setdefault((method.name, method.revision, environment_hash), entry)
        if first is not entry:
            yield entry, f"the board has {first.metadata.id}. Raise the revision, or retract that."
        fingerprints = entry.board.data, entry.board.content
        references = baseline, first_with_splits if entry.board.content else None
        mismatched_boards = [
            reference.board
            for reference in references
            if reference and not reference.board.has_data(*fingerprints)
        ]
        if baseline is None:
            yield entry, f"the board has no {BASELINE}. Run it, and submit it with this entry."
        elif entry.board.hash != baseline.board.hash:
            yield entry, f"its task hash is not that of the board's {BASELINE}. Run it again."
        elif mismatched_boards:
            problem = f"its data fingerprint is {entry.board.data}, not {mismatched_boards[0].data}"
            yield entry, f"{problem}. Get the data as `geoshift data fetch` says, and run it again."
        elif mismatched_signatures := entry.sample_signatures - baseline.sample_signatures:
            target = min(mismatched_signatures)[0]
            problem = f"its sample counts on {target} do not match the board's test split"
            yield entry, f"{problem}. Run it again on all the data."
