"""Selection of class-relevant, domain-invariant bands from a Pareto front found by NSGA-II."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.tasks.core.arrays import Floats, Ints

# Maps band indices [subsets, bands] to costs [subsets, 2]: negative relevance, and shift.
CostFunction = Callable[[Ints], Floats]


class BandSelector(Aligner):
    """Base class of aligners that select bands. A subclass implements `_score_subsets`.

    Args:
        bands: The number of bands to select.
        invariance: The weight of shift against relevance in the choice of a subset on the Pareto
            front. At 0, shift is ignored.
        population: The population size of the genetic search.
        generations: The number of generations of the genetic search.
        random_state: The seed of the genetic search.
    """

    bands: int = 6
    invariance: float = 0.5
    population: int = 40
    generations: int = 25
    random_state: int = 0

    supervised = True
    max_samples = 500

    def _fit(self, data: DomainData) -> None:
        # A constant band has no shift, so the search would favor it.
        varying_bands = np.flatnonzero(np.ptp(data.source, axis=0) > 0)
        if not len(varying_bands):
            raise ValueError("Every band of the source `X` is constant.")
        band_count, mean, std = len(varying_bands), data.source.mean(0), data.source.std(0)
        subset_size = int(np.clip(self.bands, 1, max(band_count - 1, 1)))
        source, target = (
            (X - mean)[:, varying_bands] / std[varying_bands] for X in (data.source, data.target)
        )

        def compute_costs(subsets: Ints) -> Floats:
            source_subsets, target_subsets = (
                X[:, subsets].swapaxes(0, 1) for X in (source, target)
            )
            scores = self._score_subsets(source_subsets, data.labels, target_subsets)
            return np.asarray(np.column_stack(scores) * [-1, 1])

        # With `invariance` 0, the search has the same budget but does not use the shift.
        cost_weights = [1, 1 if self.invariance > 0 else 0]
        search = NSGA2Search(
            lambda subsets: compute_costs(subsets) * cost_weights, band_count, subset_size
        )
        rng = np.random.default_rng(self.random_state)
        front = search.find_pareto_front(max(self.population, 2), self.generations, rng)
        costs, self.subsets_ = compute_costs(front), varying_bands[front]
        scaled_costs = (costs - costs.min(0)) / np.ptp(costs, axis=0).clip(min=1e-12)
        self.best_index_ = int(np.argmin(scaled_costs @ [1 - self.invariance, self.invariance]))
        self.front_, self.bands_ = costs * [-1, 1], self.subsets_[self.best_index_]

    def _score_subsets(self, source: Floats, labels: Ints, target: Floats) -> tuple[Floats, Floats]:
        """Return the relevance and the shift of each band subset.

        `source` and `target` are [subsets, N, bands], z-scored with the source's statistics.
        """
        raise NotImplementedError

    def _map_target(self, X: Floats) -> Floats:
        return X[:, self.bands_]

    def report(self) -> dict[str, Any]:
        """Return the Pareto front and the index of the selected subset, as JSON values."""
        front = {"relevance": self.front_[:, 0], "shift": self.front_[:, 1], "bands": self.subsets_}
        return {"front": {k: v.tolist() for k, v in front.items()} | {"chosen": self.best_index_}}


class NSGA2Search(NamedTuple):
    """A multi-objective genetic search over subsets of `subset_size` out of `band_count` bands."""

    compute_costs: CostFunction
    band_count: int
    subset_size: int

    def find_pareto_front(
        self, population_size: int, generations: int, rng: np.random.Generator
    ) -> Ints:
        """Return the non-dominated subsets of the last generation, [subsets, subset_size]."""
        cost_cache: dict[tuple[int, ...], Floats] = {}
        population: list[tuple[int, ...]] = []
        offspring = [
            rng.permutation(self.band_count)[: self.subset_size] for _ in range(population_size)
        ]
        for _ in range(generations + 1):
            population = list(
                dict.fromkeys([*population, *(tuple(np.sort(c).tolist()) for c in offspring)])
            )
            if uncached := [subset for subset in population if subset not in cost_cache]:
                cost_cache |= zip(uncached, self.compute_costs(np.array(uncached)), strict=True)
            costs = np.array([cost_cache[subset] for subset in population])
            population = [population[row] for row in argsort_by_fitness(costs)[:population_size]]
            # Binary tournaments. The population is sorted, so the lower index wins.
            parents = rng.integers(len(population), size=(population_size, 2, 2)).min(-1)
            offspring = [self._create_child(population[a], population[b], rng) for a, b in parents]
        ranks = compute_pareto_ranks(np.array([cost_cache[subset] for subset in population]))
        return np.compress(ranks == 0, population, axis=0)

    def _create_child(
        self, first_parent: Sequence[int], second_parent: Sequence[int], rng: np.random.Generator
    ) -> Ints:
        """Apply crossover, and then mutate one band at random."""
        child: Ints = rng.permutation(np.union1d(first_parent, second_parent))[: self.subset_size]
        if (band := rng.integers(self.band_count)) not in child and rng.random() < 0.5:
            child[0] = band
        return child


def compute_pareto_ranks(costs: Floats) -> Ints:
    """Return 0 for non-dominated rows, 1 for rows dominated only by those, and so on."""
    dominates: Any = (costs[:, None] <= costs).all(-1) & (costs[:, None] < costs).any(-1)
    ranks, remaining = np.zeros(len(costs), int), np.ones(len(costs), bool)
    while remaining.any():
        remaining = np.asarray(dominates[remaining].any(0))
        ranks += remaining
    return ranks


def argsort_by_fitness(costs: Floats) -> Ints:
    """Order rows by Pareto rank, and within a rank by decreasing crowding distance."""
    ranks, crowding = compute_pareto_ranks(costs), np.zeros(len(costs))
    for rank, cost in product(range(ranks.max() + 1), costs.T):
        rows = np.flatnonzero(ranks == rank)
        rows = rows[np.argsort(cost[rows], kind="stable")]
        crowding[rows[1:-1]] += (cost[rows[2:]] - cost[rows[:-2]]) / (np.ptp(cost[rows]) or 1)
        crowding[rows[[0, -1]]] = np.inf
    return np.lexsort([-crowding, ranks])
