"""The oracle of the active setting, which reveals only the labels that a method queries."""

from collections.abc import Iterator

import numpy as np

from geoshift.methods import Method
from geoshift.methods.pool import LabelledPool
from geoshift.tasks.config.task import QueryBudget
from geoshift.tasks.core.arrays import IGNORE


def iterate_query_rounds(method: Method, pool: LabelledPool, budget: QueryBudget) -> Iterator[int]:
    """Run one query round per iteration, and yield the label budget that has been spent so far."""
    unqueried_rows = np.arange(len(pool))
    for round_number in range(1, budget.rounds + 1):
        queried_indices = np.asarray(method.query(pool.select_subset(unqueried_rows), budget.batch))
        if len(queried_indices) > budget.batch or len(np.unique(queried_indices)) < len(
            queried_indices
        ):
            raise ValueError(
                f"a query may name {budget.batch} different samples at most, but `query` returned "
                f"{len(queried_indices)} indices, {len(np.unique(queried_indices))} of them unique"
            )
        rows, unqueried_rows = (
            unqueried_rows[queried_indices],
            np.delete(unqueried_rows, queried_indices),
        )
        labels = pool.get_labels(rows).numpy()
        if (has_label := labels != IGNORE).any():  # an unlabeled sample still costs one query
            method.learn(
                pool.select_subset(rows[has_label]).with_labels(labels[has_label].__getitem__)
            )
        yield round_number * budget.batch
