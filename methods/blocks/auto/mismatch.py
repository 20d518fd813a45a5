"""The mismatch: the squared MMD from the target to the nearest mixture of the source's groups."""

from typing import NamedTuple

import numpy as np

from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import select_first_rows
from geoshift.tasks.networks.classifiers import compute_default_gamma, compute_rbf_kernel

MAX_MISMATCH_ROWS = 1000  # per domain
MIN_SIGNIFICANT_MISMATCH = 0.003  # below this, adapting is not worth the risk at any sample size
DESCENT_STEPS, DESCENT_LEARNING_RATE = 300, 3.0  # for the optimization of the group proportions


class Mismatch(NamedTuple):
    """The result of comparing a target with a `SourceMixture`."""

    squared_mmd: float  # to the nearest mixture of the groups
    standard_error: float  # of `squared_mmd`, if there is no shift
    proportions: Floats  # of the groups in the nearest mixture

    @property
    def is_significant(self) -> bool:
        return self.squared_mmd > max(MIN_SIGNIFICANT_MISMATCH, 3 * self.standard_error)


class SourceMixture:
    """The source as a mixture of groups (classes or clusters) with free proportions.

    A target that has more water and less forest is another mixture, and so has no mismatch.
    """

    def __init__(self, source: Floats, groups: Ints) -> None:
        rows = select_first_rows(groups, max(MAX_MISMATCH_ROWS, int(groups.max()) + 1))
        self.source, self.gamma = source[rows], compute_default_gamma(source)
        self.one_hot = np.eye(groups.max() + 1)[groups[rows]]
        self.counts = counts = self.one_hot.sum(0)
        kernel = compute_rbf_kernel(self.source, self.source, self.gamma)
        # The kernel's diagonal would bias the estimate, so it is kept only for groups of one row.
        self_pairs = np.diag(np.where(counts > 1, counts, 0))
        pair_counts = np.outer(counts, counts) - self_pairs
        self.group_kernel = (self.one_hot.T @ kernel @ self.one_hot - self_pairs) / pair_counts
        centered = kernel - kernel.mean(0) - kernel.mean(1)[:, None] + kernel.mean()
        self.error_scale = float(np.sqrt(2) * centered[np.triu_indices(len(rows), 1)].std())

    def compute_mismatch(self, target: Floats) -> Mismatch:
        """Find the group proportions that minimize the MMD to `target`."""
        target = target[:MAX_MISMATCH_ROWS]
        count = len(target)
        target_term = (compute_rbf_kernel(target, target, self.gamma).sum() - count) / (
            count * (count - 1)
        )
        cross_terms = (
            compute_rbf_kernel(target, self.source, self.gamma).mean(0) @ self.one_hot / self.counts
        )
        proportions = self.counts / self.counts.sum()
        for _ in range(DESCENT_STEPS):  # exponentiated gradient steps stay on the simplex
            proportions = proportions * np.exp(
                DESCENT_LEARNING_RATE * (cross_terms - self.group_kernel @ proportions)
            )
            proportions /= proportions.sum()
        squared_mmd = (
            proportions @ self.group_kernel @ proportions
            - 2 * proportions @ cross_terms
            + target_term
        )
        # Clip the counts, so that an outlier in a rare group cannot mask a shift toward it.
        standard_error = self.error_scale * (
            1 / count + (proportions**2 / self.counts.clip(min=10)).sum()
        )
        return Mismatch(max(float(squared_mmd), 0), float(standard_error), proportions)
