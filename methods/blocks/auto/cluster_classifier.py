"""Classification of the target by its clusters, if there is evidence that they match classes."""

import numpy as np

from geoshift.methods.blocks.arrays.graphs import Graph
from geoshift.methods.blocks.auto.candidate_views import ArrayTransform, CandidateViews
from geoshift.methods.blocks.auto.cluster_votes import (
    build_transition_matrix,
    compute_cluster_votes,
    compute_purity,
)
from geoshift.methods.blocks.auto.discriminants import run_self_training, scale_to_unit_norm
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import select_first_rows

MAX_CLUSTERING_ROWS = 2000  # per domain
MIN_ROWS_PER_CLASS = 8
MAX_CLASSES = 50  # limits the run time
MIN_EFFECTIVE_RANK = 5  # angles are uninformative in fewer effective dimensions, as in spectra
SELF_TRAINING_COMPONENTS = 128
# Over each range, one factor of `ClusterClassifier.confidence` rises from 0 to 1.
CLUSTER_QUALITY_RANGE = 0.55, 0.7  # for purity and for agreement
CONSISTENCY_GAIN_RANGE = 0.05, 0.12


class ClusterClassifier:
    """A prototype classifier that is self-trained from the target's clusters.

    Assigning clusters to classes assumes that most classes have a cluster, and is very harmful if
    few do. The confidence is therefore positive only if the decision boundaries of `baseline`
    split the target's clusters and those of this classifier do not.

    Attributes:
        confidence: From 0 to 1. At 0 the classifier may be unfitted, and must not be called.
        purity: How well clustering recovers the source's classes.
        agreement: The mean fraction of clusterings that give a target row its majority label.
        consistency_gain: The increase in neighbor consistency over `baseline`.
    """

    def __init__(
        self, views: CandidateViews, source: Floats, labels: Ints, baseline: ArrayTransform
    ) -> None:
        self.moment_map, self.axes = views.moment_map, views.axes
        self.confidence = self.purity = self.agreement = self.consistency_gain = 0.0
        target, class_count = views.target[:MAX_CLUSTERING_ROWS], labels.max() + 1
        if (
            class_count > MAX_CLASSES
            or min(len(source), len(target)) < MIN_ROWS_PER_CLASS * class_count
        ):
            return
        rows = select_first_rows(labels, MAX_CLUSTERING_ROWS)
        source_features, labels = source[rows] @ self.axes, labels[rows]
        variances, rng = source_features.var(0), np.random.default_rng(0)
        if variances.sum() ** 2 <= MIN_EFFECTIVE_RANK * (variances @ variances):
            return
        self.purity = compute_purity(source_features, labels, rng)
        if self.purity <= CLUSTER_QUALITY_RANGE[0]:
            return
        target_features = self.moment_map(target) @ self.axes
        # The target's class proportions are only estimates, so the unweighted map also votes.
        target_views = target_features, views.unweighted_moment_map(target) @ self.axes
        votes = np.mean(
            [compute_cluster_votes(source_features, labels, view, rng) for view in target_views], 0
        )
        source_features, target_features = (
            scale_to_unit_norm(source_features[:, :SELF_TRAINING_COMPONENTS]),
            scale_to_unit_norm(target_features[:, :SELF_TRAINING_COMPONENTS]),
        )
        graph = build_transition_matrix(target_features, int(class_count))
        self.model = run_self_training(source_features, labels, target_features, graph, votes)
        self.agreement = float(votes.max(1).mean())
        consistency = _compute_neighbor_consistency(graph, self.model(target_features))
        self.consistency_gain = consistency - _compute_neighbor_consistency(graph, baseline(target))
        quality = np.interp([self.purity, self.agreement], CLUSTER_QUALITY_RANGE, [0, 1]).prod()
        self.confidence = float(
            quality * np.interp(self.consistency_gain, CONSISTENCY_GAIN_RANGE, [0, 1])
        )

    def __call__(self, X: Floats) -> Floats:
        """Return the class probabilities [N, K] of the target samples `X`."""
        return self.model(
            scale_to_unit_norm(self.moment_map(X) @ self.axes[:, :SELF_TRAINING_COMPONENTS])
        )


def _compute_neighbor_consistency(graph: Graph, probabilities: Floats) -> float:
    """Return the mean fraction of a row's neighbors that have the same predicted class."""
    one_hot = np.eye(probabilities.shape[1])[probabilities.argmax(1)]
    return float((one_hot * (graph @ one_hot)).sum(1).mean())
