"""Turn entries into ranked rows."""

import json
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import Any

import numpy as np

from geoshift.leaderboard.ranking.bootstrap import Bootstrap, Gain
from geoshift.leaderboard.ranking.comparison import EntryIndex
from geoshift.leaderboard.ranking.entry import BASELINE, CEILING, Entry, group_entries
from geoshift.leaderboard.record import BoardInfo, Record
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.schema import Name
from geoshift.tasks.scoring import Metric
from geoshift.tasks.scoring.base import ScoreRequest

SCORE_EPSILON = 1e-9  # scores that differ by less are equal


@dataclass(frozen=True)
class Row:
    """One entry of a table. Scores are in percent or dB, or None if the runs cannot give them."""

    task: str
    version: int
    track: str
    split: str
    simulated: bool
    metric: str
    method: Name
    options: str  # the options that are not at their defaults
    revision: int
    family: str
    fidelity: str
    rank: int | None
    tie: int | None  # the better rank that a paired test cannot separate it from
    score: float | None  # the mean over directions of the mean over seeds
    gain: float | None
    gain_interval: tuple[float, float] | None
    directions: dict[str, float]
    spreads: dict[str, float]  # standard deviation over seeds
    gains: dict[str, float]
    worst: float | None
    also: dict[str, float]  # other metrics, and the main metric on subsets of the classes
    per_class: dict[str, dict[str, float]]  # recall, IoU, F1 or AP, by class and direction
    gap_closed: float | None
    seconds: float | None  # for one run
    negative_transfer: list[str]  # directions whose 95% interval of the gain is below zero
    unranked: list[str]  # the reasons why `rank` is None
    incidents: list[str]  # runs that diverged, failed, did not converge or predict one class
    command: str  # the shell command that reproduces the entry
    evidence: str
    entry: str  # the entry's id; like `author` and `notes`, empty unless it is published
    author: str
    notes: str
    # A format 1 release lacks the fields below, and its `negative_transfer` is any negative gain.
    gain_intervals: dict[str, tuple[float, float]] | None = None  # 95%, by direction
    tuned: bool = False  # whether its defaults were chosen on this task's dev split
    tolerance: float | None = None  # the largest score difference that its rerun tolerates
    environment: str = ""
    variant: str = ""  # its changed options and track keys, and those that its method's rows vary

    @property
    def is_format_1(self) -> bool:
        return self.gain_intervals is None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by name. A row of format 1 omits the fields that were added later."""
        later_fields = ("gain_intervals", "tuned", "tolerance", "environment", "variant")
        omitted = later_fields if self.is_format_1 else ()
        return {name: value for name, value in vars(self).items() if name not in omitted}


@dataclass(frozen=True)
class Table:
    """The rows of one board and split, with the ranked rows first, in descending score order."""

    board: BoardInfo
    split: str
    rows: list[Row]

    @property
    def name(self) -> str:
        return f"{self.board.task}-v{self.board.version}.{self.board.track}"

    @property
    def resolution(self) -> float | None:
        """The smallest gain that the board detects: the median half-width of its gain intervals.

        An entry that predicts exactly as the baseline does is omitted. It is None without any
        other entry, and for a release of format 1.
        """
        intervals = [row.gain_interval for row in self._get_compared_rows() if row.gain_interval]
        half_widths = [(high - low) / 2 for low, high in intervals if high - low > SCORE_EPSILON]
        return median(half_widths) if half_widths else None

    @property
    def is_inconclusive(self) -> bool:
        """Whether the board has several ranked entries, and all of them tie with the first."""
        rows = [row for row in self._get_compared_rows() if row.rank]
        return len(rows) > 1 and sum(row.tie is None for row in rows) == 1

    def _get_compared_rows(self) -> list[Row]:
        """Return the rows that have a rank, or that would have one on the test split."""
        return [
            row for row in self.rows if not row.is_format_1 and set(row.unranked) <= {"dev split"}
        ]


@dataclass(frozen=True)
class Ranking:
    """A table with the bootstrap draws of its gains, which a release does not store."""

    table: Table
    draws: dict[str, Floats] = field(compare=False)  # [DRAW_COUNT] for each ranked method


def tabulate(records: Iterable[Record]) -> list[Table]:
    """Return one ranked table for each board and split that occurs in `records`."""
    return [rank_entries(entries).table for entries in group_entries(records)]


def rank_entries(entries: Sequence[Entry]) -> Ranking:
    """Rank the entries of one board. Each gain is over the baseline of the same environment."""
    entry_index, bootstrap = EntryIndex(entries), Bootstrap()
    active_entries = [entry for entry in entries if not entry.metadata.retracted] or entries
    first_entry = min(active_entries, key=lambda entry: entry.metadata.order)

    def compute_gain(entry: Entry) -> Gain | None:
        baseline = None if entry.metadata.retracted else entry_index.find_baseline(entry)
        return bootstrap.compute_gain(entry, baseline) if baseline else None

    gains = {entry: compute_gain(entry) for entry in _select_visible_entries(entries, entry_index)}
    rows = {}
    for entry, gain in gains.items():
        ceiling = entry_index.find_reference(CEILING, entry)
        ceiling_gain = gains[ceiling] if ceiling and entry.board.ceiling else None
        unranked_reasons = entry_index.list_unranked_reasons(entry)
        rows[entry] = _build_row(
            entry, first_entry.board.also, gain, ceiling_gain, unranked_reasons
        )

    for entry, variant in _describe_variants(list(rows)).items():
        rows[entry] = replace(rows[entry], variant=variant)

    def get_sort_key(entry: Entry) -> tuple[object, ...]:
        row = rows[entry]
        return bool(row.unranked), row.score is None, -(row.score or 0), row.method, row.entry

    def are_separated(first: Entry, second: Entry) -> bool:
        """Return whether a paired test separates the two entries, or cannot be computed.

        A comparison with the baseline uses the interval that the other entry's row shows.
        """
        if BASELINE in (first.method.name, second.method.name):
            difference = gains[second if first.method.name == BASELINE else first]
        else:
            difference = bootstrap.compute_gain(first, second)
        return difference is None or difference.is_significant

    sorted_entries = sorted(rows, key=get_sort_key)
    scores = np.array([rows[entry].score for entry in sorted_entries if not rows[entry].unranked])
    tier: list[Entry] = []  # the entries that cannot be separated from `tier[0]`
    for entry, score in zip(sorted_entries, scores, strict=False):
        # A tier cannot hold both the baseline and a row whose gain is significant.
        peers = [
            other
            for other in tier
            if other is tier[0] or BASELINE in (other.method.name, entry.method.name)
        ]
        is_tied = bool(peers) and not any(are_separated(peer, entry) for peer in peers)
        tie = rows[tier[0]].rank if is_tied else None
        rows[entry] = replace(
            rows[entry], rank=1 + int((scores > score + SCORE_EPSILON).sum()), tie=tie
        )
        tier = [*tier, entry] if is_tied else [entry]
    draws = {
        entry.method.name: gain.draws for entry, gain in gains.items() if gain and rows[entry].rank
    }
    return Ranking(
        Table(first_entry.board, first_entry.split, [rows[entry] for entry in sorted_entries]),
        draws,
    )


def _describe_variants(entries: Sequence[Entry]) -> dict[Entry, str]:
    """List each entry's settings, so that a row at the defaults shows its value in an ablation."""
    varied_keys: dict[str, dict[str, None]] = {}
    for entry in entries:
        varied_keys.setdefault(entry.method.name, {}).update(dict.fromkeys(entry.method.changed))
    variants = {}
    for entry in entries:
        method = entry.method
        # A search has no single value for an option that it does not pin.
        keys = method.changed if method.pinned_options else varied_keys[method.name]
        settings = [
            f"{key}={json.dumps(method.options[key])}" for key in keys if key in method.options
        ]
        variants[entry] = ", ".join(filter(None, [*settings, entry.track_changes_text]))
    return variants


def _select_visible_entries(entries: Sequence[Entry], entry_index: EntryIndex) -> list[Entry]:
    """Drop duplicate baselines, and outdated entries that are not a current entry's baseline."""
    current_entries = [entry for entry in entries if not entry.metadata.outdated]
    baselines = {entry_index.find_baseline(entry) for entry in current_entries}

    def is_visible(entry: Entry) -> bool:
        main_baseline = (
            entry_index.find_reference(BASELINE, entry) if entry.method.name == BASELINE else None
        )
        is_duplicate = (
            main_baseline is not None
            and main_baseline is not entry
            and entry.metadata.evidence in ("local", "self-reported")
            and not entry.metadata.retracted
            and entry.method.revision == main_baseline.method.revision
            and entry.statistics == main_baseline.statistics
        )
        return not is_duplicate and (entry in baselines or not entry.metadata.outdated)

    return list(filter(is_visible, entries))


def _build_row(
    entry: Entry,
    extra_metrics: list[Metric],
    gain: Gain | None,
    ceiling_gain: Gain | None,
    unranked_reasons: list[str],
) -> Row:
    board, method, metadata = entry.board, entry.method, entry.metadata
    scores = {
        str(direction): [run.score or 0.0 for run in runs.values()]
        for direction, runs in entry.results.items()
        if runs
    }
    means = {direction: fmean(values) for direction, values in scores.items()}
    has_all_directions = len(means) == len(board.directions)
    gains = {str(direction): value for direction, value in gain.directions.items()} if gain else {}
    intervals = (
        {str(direction): bounds for direction, bounds in gain.direction_intervals.items()}
        if gain
        else {}
    )
    extra_scores, per_class = _compute_detailed_scores(
        entry, extra_metrics, {name: len(values) for name, values in scores.items()}
    )
    return Row(
        task=board.task,
        version=board.version,
        track=board.track,
        split=entry.split,
        simulated=board.simulated,
        metric=board.metric,
        method=method.name,
        options=", ".join(f"{key}={json.dumps(method.options.get(key))}" for key in method.changed),
        revision=method.revision,
        family=method.family,
        fidelity=method.fidelity,
        rank=None,
        tie=None,
        score=fmean(means.values()) if has_all_directions else None,
        gain=gain.mean if gain else None,
        gain_interval=gain.interval if gain else None,
        directions=means,
        spreads={
            direction: _compute_standard_deviation(values, means[direction])
            for direction, values in scores.items()
            if values[1:]
        },
        gains=gains,
        worst=min(means.values()) if has_all_directions else None,
        also=extra_scores,
        per_class=per_class,
        gap_closed=100 * gain.mean / ceiling_gain.mean
        if gain and ceiling_gain and ceiling_gain.is_significant and ceiling_gain.mean > 0
        else None,
        seconds=fmean(run.cost.seconds for run in entry.counted_runs)
        if entry.counted_runs
        else None,
        negative_transfer=[
            direction for direction, (_, high) in intervals.items() if high < -SCORE_EPSILON
        ],
        unranked=unranked_reasons,
        incidents=[
            f"{run.direction} seed {run.seed} {incident}"
            for run in entry.records
            if (incident := run.incident)
        ],
        command=format_bench_command(entry),
        evidence=metadata.evidence,
        entry=metadata.id,
        author=metadata.author,
        notes=metadata.notes,
        gain_intervals=intervals,
        tuned=method.tuned,
        tolerance=metadata.tolerance,
        environment=str(entry.environment or "several"),
    )


def format_bench_command(entry: Entry) -> str:
    """Return the shell command that reproduces `entry`."""
    board, method = entry.board, entry.method
    arguments = ["--task", board.task, "--track", board.track, "--method", method.name]
    if entry.split == "dev":
        arguments += ["--split", "dev"]
    changes = {f"track.{key}": value for key, value in entry.records[0].track_changes.items()}
    for key, value in ({key: method.options.get(key) for key in method.changed} | changes).items():
        arguments += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    # Even in quotes, a control character can act on the terminal that it is pasted into.
    return "".join(filter(str.isprintable, shlex.join(["geoshift", "bench", *arguments])))


def _compute_standard_deviation(values: list[float], mean: float) -> float:
    return float((sum((value - mean) ** 2 for value in values) / (len(values) - 1)) ** 0.5)


def _compute_detailed_scores(
    entry: Entry, extra_metrics: list[Metric], seed_counts: dict[str, int]
) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """Compute the values of `Row.also` and `Row.per_class`, as means over seeds.

    A direction is omitted from a score if its split holds none of that score's classes.

    Args:
        seed_counts: The number of runs in each direction, in the order of `entry.counted_runs`.
    """
    board, statistics = entry.board, entry.statistics
    if not statistics:
        return {}, {name: {} for name in board.classes}
    # Kappa and HOS are defined only over all classes, so a subset of classes reports accuracy.
    metric = "accuracy" if board.metric in ("kappa", "hos") else board.metric
    requests: list[ScoreRequest] = [(extra_metric, None) for extra_metric in extra_metrics]
    requests += [(metric, labels) for labels in board.subsets.values()]
    requests += [(metric, [label]) for label in range(len(board.classes))]
    counts = np.array(list(seed_counts.values()))
    start_indices = counts.cumsum() - counts
    scores = statistics[0].score_runs(statistics, requests).reshape(len(requests), len(statistics))
    means = (np.add.reduceat(scores, start_indices, axis=1) / counts).tolist()
    supports = entry.supports[start_indices].tolist()
    request_scores = [
        {
            name: mean
            for name, mean, support in zip(seed_counts, direction_means, supports, strict=True)
            if labels is None or any(support[label] for label in labels)
        }
        for direction_means, (_, labels) in zip(means, requests, strict=True)
    ]
    names = [*extra_metrics, *board.subsets]
    complete_scores = {
        name: values
        for name, values in zip(names, request_scores, strict=False)
        if len(values) == len(board.directions)
    }
    extra_scores = {str(name): fmean(values.values()) for name, values in complete_scores.items()}
    return extra_scores, dict(zip(board.classes, request_scores[len(names) :], strict=True))
