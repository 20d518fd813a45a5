"""Look up the baseline of an entry among its board's entries, and decide if it is ranked."""

from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from geoshift.leaderboard.ranking.entry import BASELINE, CEILING, SMOKE_TEST, Entry


class EntryIndex:
    """The unretracted entries of one board, indexed by method name and track changes."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries_by_method: dict[tuple[str, str], list[Entry]] = {}
        for entry in sorted(entries, key=lambda entry: entry.metadata.order):
            if not entry.metadata.retracted:
                self._entries_by_method.setdefault(
                    (entry.method.name, entry.track_changes_text), []
                ).append(entry)

    def find_reference(self, name: str, entry: Entry) -> Entry | None:
        """Return the newest current entry of the method `name` with the track changes of `entry`.

        Args:
            name: `BASELINE` or `CEILING`.
        """
        candidates = self._entries_by_method.get((name, entry.track_changes_text), [])
        return _get_newest_entry(
            candidate for candidate in candidates if not candidate.metadata.outdated
        )

    def find_baseline(self, entry: Entry) -> Entry | None:
        """Return the `source-only` entry from the environment of `entry`, if there is one."""
        candidates = self._entries_by_method.get((BASELINE, entry.track_changes_text), [])
        baseline = _get_newest_entry(
            candidate for candidate in candidates if entry.is_comparable_with(candidate)
        )
        if entry.method.name == BASELINE and baseline:
            return entry if baseline.method.revision == entry.method.revision else baseline
        return baseline

    def list_unranked_reasons(self, entry: Entry) -> list[str]:
        """Return the reasons why `entry` has no rank, or an empty list if it is ranked."""
        if entry.metadata.retracted:
            return [f"retracted: {entry.metadata.retracted}"]
        method, ceiling = entry.method, self.find_reference(CEILING, entry)
        method_entries = self._entries_by_method[method.name, entry.track_changes_text]
        current_entries = [
            other for other in method_entries if not (other.missing_runs or other.metadata.outdated)
        ]
        latest_revision = max((other.method.revision for other in current_entries), default=0)
        option_set_count = count_tuned_sets(
            entry, [other for other in method_entries if other.method.revision == method.revision]
        )
        is_extra_baseline = (
            method.name == BASELINE
            and self.find_reference(BASELINE, entry) is not entry
            and (
                entry.metadata.outdated
                or (method.revision == latest_revision and not entry.missing_runs)
            )
        )
        inflation_note = "" if entry.board.ceiling else ", and is inflated"
        reasons = {
            SMOKE_TEST: ceiling and ceiling.is_near_trivial,
            "dev split": entry.split != "test",
            f"uses target labels{inflation_note}": method.oracle,
            f"off-protocol ({entry.track_changes_text})": entry.track_changes_text,
            f"revision {method.revision} is superseded by {latest_revision}": latest_revision
            > method.revision,
            f"one of {option_set_count} sets of options tried on the test split": (
                option_set_count > 1 and entry.split == "test"
            ),
            f"missing {' and '.join(entry.missing_runs)}": entry.missing_runs,
            "its runs come from several environments": entry.environment is None,
            f"the baseline of entries from {entry.environment}": is_extra_baseline,
            "a rerun gave other scores": entry.metadata.evidence == "rerun differs",
        }
        return [reason for reason, applies in reasons.items() if applies]


def count_tuned_sets(entry: Entry, attempts: Iterable[Entry]) -> int:
    """Count the sets of options among `attempts` that `entry` may have been chosen from.

    An entry at defaults that were never edited was not chosen, so its count is 1.
    """
    scored_methods = [attempt.method for attempt in attempts if attempt.counted_runs]
    method = entry.method
    if not (
        method.changed
        or any(_has_different_values(method.defaults, other.defaults) for other in scored_methods)
    ):
        return 1
    distinct_settings = [method.settings]
    for other in scored_methods:
        if all(_has_different_values(settings, other.settings) for settings in distinct_settings):
            distinct_settings.append(other.settings)
    return len(distinct_settings)


def _has_different_values(first: dict[str, JsonValue], second: dict[str, JsonValue]) -> bool:
    """Return whether a common key has different values.

    An option that only one version of a method has does not count as a difference.
    """
    return any(first[key] != second[key] for key in first.keys() & second.keys())


def _get_newest_entry(entries: Iterable[Entry]) -> Entry | None:
    """Return the first entry that is complete, current and of the highest revision.

    The three criteria apply in that order of priority.
    """
    return max(
        entries,
        key=lambda entry: (
            not entry.missing_runs,
            not entry.metadata.outdated,
            entry.method.revision,
        ),
        default=None,
    )
