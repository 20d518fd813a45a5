"""Differences between entries, with intervals bootstrapped over test groups and seeds."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from geoshift.leaderboard.ranking.entry import Entry
from geoshift.tasks.config.task import Direction
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import derive_seed

DRAW_COUNT = 1000


class Gain(NamedTuple):
    """The score difference between two entries, in points or dB."""

    mean: float
    interval: tuple[float, float]  # 95%
    directions: dict[Direction, float]
    draws: Floats  # bootstrap draws of `mean`, [DRAW_COUNT]
    direction_intervals: dict[Direction, tuple[float, float]]

    @property
    def is_significant(self) -> bool:
        """Whether the 95% interval excludes zero."""
        return self.interval[0] > 0 or self.interval[1] < 0


class Bootstrap:
    """A paired bootstrap for the entries of one board.

    All entries use the same resampling weights, so each entry is resampled once and cached.
    """

    def __init__(self) -> None:
        self._cache: dict[tuple[Entry, tuple[int, ...]], tuple[Floats, Floats]] = {}

    def compute_gain(self, entry: Entry, other: Entry) -> Gain | None:
        """Return the gain of `entry` over `other`, paired by seed and by test group.

        Returns:
            None unless both entries have every seed of `entry` in every direction.
        """
        seeds = tuple(sorted({seed for runs in entry.results.values() for seed in runs}))
        direction_runs = [runs for compared in (entry, other) for runs in compared.results.values()]
        if not seeds or not all(runs.keys() >= set(seeds) for runs in direction_runs):
            return None
        board = entry.board
        if len(entry.sample_signatures | other.sample_signatures) > len(
            {target for _, target in board.directions}
        ):
            raise GeoshiftError(
                f"{entry.method.name} and {other.method.name} were scored on different samples of "
                f"{board.task}. Run both again."
            )
        actual, reference = self._resample_scores(entry, seeds), self._resample_scores(other, seeds)
        differences, direction_draws = actual[0] - reference[0], actual[1] - reference[1]
        draws = direction_draws.mean(0)
        if len(seeds) > 1:
            # Resampling three seeds would give only about 75% coverage, so the error over seeds
            # is drawn from Student's t distribution.
            noise = _shuffle_t_quantiles(board.hash, len(seeds) - 1) / np.sqrt(len(seeds))
            draws += differences.mean(0).std(ddof=1) * noise
            direction_draws += differences.std(1, ddof=1)[:, None] * noise
        means = dict(zip(entry.results, differences.mean(1).tolist(), strict=True))
        intervals = dict(zip(entry.results, map(compute_interval, direction_draws), strict=True))
        return Gain(
            mean=float(differences.mean()),
            interval=compute_interval(draws),
            directions=means,
            draws=draws,
            direction_intervals=intervals,
        )

    def _resample_scores(self, entry: Entry, seeds: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Return the scores of `entry` and the bootstrap draws of their mean over `seeds`.

        Returns:
            Arrays of shape [directions, seeds] and [directions, DRAW_COUNT].
        """
        if (entry, seeds) not in self._cache:
            runs_by_direction = [[runs[seed] for seed in seeds] for runs in entry.results.values()]
            draws = []
            for runs in runs_by_direction:
                statistics: list[Any] = [run.statistics for run in runs]
                # Directions with the same target have the same test groups and weights.
                weights = draw_resampling_weights(runs[0].target, statistics[0].group_count)
                draws.append(
                    statistics[0].average_resampled_scores(statistics, entry.board.metric, weights)
                )
            scores = np.array([[run.score for run in runs] for runs in runs_by_direction])
            self._cache[entry, seeds] = scores, np.array(draws, float)
        return self._cache[entry, seeds]


def compute_interval(draws: Floats) -> tuple[float, float]:
    """Return the 95% percentile interval of `draws`."""
    sorted_draws, tail_index = np.sort(draws), round(0.025 * len(draws)) - 1
    return float(sorted_draws[tail_index]), float(sorted_draws[-1 - tail_index])


def compute_critical_t(degrees_of_freedom: int) -> float:
    """Return the two-sided 95% critical value of Student's t distribution."""
    return compute_interval(_compute_t_quantiles(degrees_of_freedom))[1]


@lru_cache(maxsize=8)
def _shuffle_t_quantiles(board_hash: str, degrees_of_freedom: int) -> Floats:
    """Return the quantiles of Student's t distribution in an order that `board_hash` seeds.

    Random draws from so heavy a tail would make the interval unstable.
    """
    rng = np.random.default_rng(derive_seed("seeds", board_hash))
    return rng.permutation(_compute_t_quantiles(degrees_of_freedom))


@lru_cache(maxsize=8)
def _compute_t_quantiles(degrees_of_freedom: int) -> Floats:
    """Return `DRAW_COUNT` quantiles of Student's t distribution, at evenly spaced probabilities."""
    # With t = sqrt(degrees_of_freedom) tan(angle), the angle's density is a power of its cosine.
    angles = np.linspace(-np.pi / 2, np.pi / 2, 20_001)
    cumulative_density = np.cumsum(
        np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees_of_freedom - 1)
    )
    probabilities = np.arange(1, DRAW_COUNT + 1) / (DRAW_COUNT + 1)
    return np.asarray(
        np.sqrt(degrees_of_freedom)
        * np.tan(np.interp(probabilities, cumulative_density / cumulative_density[-1], angles[1:]))
    )


@lru_cache(maxsize=16)
def draw_resampling_weights(target: str, group_count: int) -> Any:
    """Return how often each test group occurs in each resample, as [DRAW_COUNT, group_count]."""
    rng = np.random.default_rng(derive_seed("bootstrap", target))
    indices = rng.integers(0, group_count, (DRAW_COUNT, group_count))
    flat_indices = (indices + group_count * np.arange(DRAW_COUNT)[:, None]).ravel()
    counts = np.bincount(flat_indices, minlength=indices.size)
    # float32 is precise enough for an interval, and faster than float64.
    return counts.reshape(indices.shape).astype(np.float32)
