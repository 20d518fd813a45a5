"""Turn the runs of a sweep into published entries."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from geoshift.leaderboard.publishing.card_parser import apply_card_labels, read_cards
from geoshift.leaderboard.publishing.repository import Checkout, get_entry_stem
from geoshift.leaderboard.publishing.source_tree import SourceTree
from geoshift.leaderboard.publishing.submission import Submission
from geoshift.leaderboard.publishing.validation import (
    find_baseline_problems,
    find_board_problems,
    find_code_problems,
    find_entry_problems,
)
from geoshift.leaderboard.ranking.comparison import EntryIndex, count_tuned_sets
from geoshift.leaderboard.ranking.entry import BASELINE, Entry, group_entries
from geoshift.leaderboard.record import Record
from geoshift.tasks.core.errors import GeoshiftError, validate_model


class SubmitResult(NamedTuple):
    """The outcome of `submit_entries`."""

    written: list[Path]
    present: list[str]  # the entries that were already published
    refused: list[str]  # the rejected entries, each followed by the reason


def submit_entries(
    checkout: Checkout, records: Sequence[Record], author: str, notes: str
) -> SubmitResult:
    """Write each entry that would pass the check, with the baseline from its environment.

    Runs on dev and off-protocol runs are ignored. Among several versions of a task's data, the
    one that comes last in `records` is submitted.
    """
    eligible_records = [
        record for record in records if record.split == "test" and not record.track_changes
    ]
    if not eligible_records:
        raise GeoshiftError(
            "Every run is on dev or off-protocol. Run it with `--split test`, and without "
            "`--set track.…`."
        )
    current_fingerprints = {record.board.hash: record.board.data for record in eligible_records}
    builder = _SubmissionBuilder(checkout, author, notes)
    result = SubmitResult(written=[], present=[], refused=[])
    for entries in group_entries(eligible_records):
        if entries[0].board.data == current_fingerprints[entries[0].board.hash]:
            _BoardSubmitter(checkout, builder, entries, result).submit_board()
    return result


class _SubmissionBuilder:
    """Converts entries to submissions, and compares them with the code of a checkout."""

    def __init__(self, checkout: Checkout, author: str, notes: str) -> None:
        self.author, self.notes = author, notes
        self.cards = read_cards(checkout)
        self.working_tree, self.head = SourceTree(checkout), SourceTree(checkout, "HEAD")

    def build_submission(self, entry: Entry) -> Submission:
        """Convert `entry` to a submission whose commit is HEAD.

        HEAD must hold the code that ran, even if that code was committed after the runs.
        """
        method = apply_card_labels(entry.method, entry.board.task, self.cards)
        records = [
            record.model_copy(
                update={
                    "method": method,
                    "environment": record.environment.model_copy(
                        update={"commit": self.head.commit}
                    ),
                }
            )
            for record in entry.counted_runs or entry.records
            if isinstance(record, Record)
        ]
        content = Submission.build_content(records, self.author, self.notes)
        return validate_model(Submission, content, "The entry")

    def find_provenance_problems(self, submission: Submission) -> Iterator[str]:
        """Yield a problem if the code that ran differs from the working tree or is uncommitted."""
        yield from find_code_problems(submission, self.cards, self.working_tree)
        task_file = f"tasks/files/{submission.board.task}.yaml"
        if self.head.read_file(task_file) != self.working_tree.read_file(task_file):
            yield f"{task_file} is not committed. A new task version needs a pull request first."
        if any(find_code_problems(submission, self.cards, self.head)):
            yield "its code is not committed. Commit it, and submit again: the runs stay valid."


class _BoardSubmitter:
    """Publishes a sweep's `entries` of one board, and appends each outcome to `result`."""

    def __init__(
        self,
        checkout: Checkout,
        builder: _SubmissionBuilder,
        entries: list[Entry],
        result: SubmitResult,
    ) -> None:
        self.checkout, self.builder, self.entries, self.result = checkout, builder, entries, result
        self.published_entries = self._load_published_entries()
        self.submissions = {entry: builder.build_submission(entry) for entry in entries}
        # The entries whose code matches both the working tree and HEAD.
        self.current_entries = [
            entry
            for entry in entries
            if not any(builder.find_provenance_problems(self.submissions[entry]))
        ]
        self.complete_baselines = [
            entry
            for entry in self.current_entries
            if entry.method.name == BASELINE and not entry.missing_runs
        ]

    def submit_board(self) -> None:
        """Submit each method. The baseline is last, because other entries add it as needed."""
        method_names = {entry.method.name for entry in self.entries}
        for method_name in sorted(method_names, key=lambda name: (name == BASELINE, name)):
            for entry in self._select_candidates(method_name):
                self._submit_entry(entry)

    def _load_published_entries(self) -> list[Entry]:
        """Return the board's unretracted entries, oldest first."""
        board = self.entries[0].board
        board_files = self.checkout.boards.get(f"{board.task}-v{board.version}/{board.track}", [])
        entries = [files.read_entry()[1] for files in board_files]
        entries.sort(key=lambda entry: entry.metadata.order)
        return [entry for entry in entries if not entry.metadata.retracted]

    def _select_candidates(self, method_name: str) -> list[Entry]:
        """Return one entry of the method for each set of options.

        A complete entry is preferred, then one that has a baseline, then the most recent.
        """
        attempts = [entry for entry in self.entries if entry.method.name == method_name]
        candidates = [entry for entry in attempts if entry in self.current_entries] or attempts[-1:]
        candidates.sort(key=lambda entry: (not entry.missing_runs, self._has_baseline(entry)))
        return list({repr(entry.method.settings): entry for entry in candidates}.values())

    def _has_baseline(self, entry: Entry) -> bool:
        available_entries = [*self.published_entries, *self.complete_baselines]
        return not any(find_baseline_problems(entry, available_entries))

    def _submit_entry(self, entry: Entry) -> None:
        """Write `entry` and any baseline that it needs, or record why it is not written."""
        stem = get_entry_stem(self.submissions[entry])
        if self._is_revision_published(entry) and not self._is_required_baseline(entry):
            if entry not in self.published_entries:  # it was not written earlier in this call
                self.result.present.append(stem)
            return
        new_entries = [*self._find_unpublished_baseline(entry), entry]
        for new_entry in reversed(new_entries):
            if problem := self._find_first_problem(new_entry, new_entries):
                self.result.refused.append(f"{stem}: {problem}")
                return
        for new_entry in new_entries:
            self._write_entry(new_entry)

    def _is_revision_published(self, entry: Entry) -> bool:
        method = entry.method
        return any(
            (published.method.name, published.method.revision) == (method.name, method.revision)
            for published in self.published_entries
        )

    def _is_required_baseline(self, entry: Entry) -> bool:
        """Return whether `entry` is the baseline that a published entry's environment lacks."""
        return entry in self.complete_baselines and any(
            published.is_comparable_with(entry)
            and not EntryIndex(self.published_entries).find_baseline(published)
            for published in self.published_entries
        )

    def _find_unpublished_baseline(self, entry: Entry) -> list[Entry]:
        """Return the baseline that must be written with `entry`, as a list of at most one."""
        if entry.method.name == BASELINE or EntryIndex(self.published_entries).find_baseline(entry):
            return []
        return list(filter(entry.is_comparable_with, self.complete_baselines))[-1:]

    def _find_first_problem(self, entry: Entry, new_entries: list[Entry]) -> str | None:
        """Return the first problem that `entry` would have if `new_entries` were published."""
        submission = self.submissions[entry]
        board_entries = [*self.published_entries, *new_entries]
        problems = [
            *self.builder.find_provenance_problems(submission),
            *_find_selection_problems(entry, self.entries, self.published_entries),
            *find_entry_problems(submission, entry, self.builder.cards, is_new=True),
            *(problem for other, problem in find_board_problems(board_entries) if other is entry),
            *find_baseline_problems(entry, board_entries),
        ]
        return next(iter(problems), None)

    def _write_entry(self, entry: Entry) -> None:
        position = len(self.published_entries)
        submission = self.submissions[entry].model_copy(update={"position": position})
        stem = self.checkout.results / get_entry_stem(submission)
        self.result.written.append(self.checkout.add_file(stem, submission))
        self.published_entries.append(entry)


def _find_selection_problems(
    entry: Entry, entries: list[Entry], published_entries: list[Entry]
) -> Iterator[str]:
    """Yield a problem if `entry` is split across attempts or was selected on the test split.

    Only the sweep's directory holds the other attempts, so the check of a pull request omits this.
    """
    method = entry.method
    # Raising the revision starts a new count only once the earlier revision is published.
    published_revision = max(
        (
            published.method.revision
            for published in published_entries
            if published.method.name == method.name
        ),
        default=0,
    )
    attempts = [
        other
        for other in entries
        if other.method.name == method.name and other.method.revision > published_revision
    ]
    partial_attempts = [
        other
        for other in attempts
        if other is not entry and other.missing_runs and other.method.code == method.code
    ]
    if entry.missing_runs and partial_attempts:
        has_same_options = all(
            other.method.settings == method.settings for other in partial_attempts
        )
        if has_same_options:
            yield "its runs come from several environments. Run all of them in one."
        else:
            yield "its options differ between directions or seeds. Run all of them with one set."
    elif (option_set_count := count_tuned_sets(entry, attempts)) > 1:
        yield (
            f"{option_set_count} sets of options were tried on the test split. Choose them on dev."
        )
