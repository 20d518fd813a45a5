"""Semisupervised manifold alignment (SSMA)."""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.preprocessing import normalize

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.eigen import add_ridge, compute_top_eigenpairs
from geoshift.methods.blocks.arrays.graphs import (
    build_neighbor_graph,
    compute_class_laplacian_form,
    compute_laplacian_form,
)
from geoshift.methods.blocks.arrays.two_views import TwoViewAligner
from geoshift.methods.blocks.estimators import Classical


class SSMAAligner(TwoViewAligner):
    """Learn projections that keep neighbors and same-class samples close, and separate classes.

    Args:
        per_class: The number of output components per class.
        geometry: The weight of the neighbor term. The same-class term has 1 - `geometry`.
        neighbours: The number of nearest neighbors in each domain's graph.
        ridge: The regularization of the penalty matrix, as a fraction of its mean eigenvalue.
    """

    per_class: float = 1.0
    geometry: float = 0.5
    neighbours: int = 9
    ridge: float = 0.001

    supervised = True
    needs = "shots"
    max_samples = 2000

    def _fit(self, data: DomainData) -> None:
        target = np.vstack([data.shots, data.target])
        views = self._create_views(data.source, target)
        labels = np.concatenate([data.labels, data.shot_labels])
        features = block_diag(
            views[0].compute_features(data.source), views[1].compute_features(target)
        )
        graph = sparse.block_diag(
            [build_neighbor_graph(X, self.neighbours) for X in (data.source, target)], "csr"
        )
        within, within_pairs = compute_class_laplacian_form(features[: len(labels)], labels)
        total, total_pairs = compute_class_laplacian_form(features[: len(labels)], 0 * labels)
        penalty = self.geometry * compute_laplacian_form(graph, features) / graph.sum()
        penalty += (1 - self.geometry) * within / within_pairs
        count = round(self.per_class * len(self.classes_))
        between = (total - within) / (total_pairs - within_pairs)
        self._set_axes(compute_top_eigenpairs(between, count, add_ridge(penalty, self.ridge))[1])
        self._match_axes(data)

    def _match_axes(self, data: DomainData) -> None:
        """Z-score each domain's axes, and flip a target axis if that aligns the class means better.

        The common classes have equal weights in both domains, regardless of their sample counts.
        """
        common_classes, class_means = np.intersect1d(data.labels, data.shot_labels), []
        if len(common_classes) < 2:
            raise ValueError(
                f"`shots` must hold two or more of the source's classes, not {len(common_classes)}."
            )
        labeled_sets = (data.source, data.labels), (data.shots, data.shot_labels)
        for view, (X, labels) in zip(self.views_, labeled_sets, strict=True):
            weights, projected = normalize(labels == common_classes[:, None], "l1"), view(X)
            mean = weights.mean(0) @ projected
            std = np.sqrt(weights.mean(0) @ np.square(projected - mean)).clip(min=1e-12)
            view.axes, view.offset = view.axes / std, -mean / std
            class_means.append(weights @ view(X))
        source_means, target_means = class_means
        flipped_error = np.abs(source_means + target_means).sum(0)
        signs = np.where(flipped_error < np.abs(source_means - target_means).sum(0), -1, 1)
        target_view = self.views_[1]
        target_view.axes, target_view.offset = target_view.axes * signs, target_view.offset * signs


class SSMA(Classical):
    """Semisupervised manifold alignment, using a few labeled target samples."""

    card = Card(
        name="ssma",
        paper="Tuia, Volpi, Trolliet and Camps-Valls, 2014, as in the KEMA paper and its code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS, Need.SHOTS},
        settings={"few-shot"},
        departures="There is a small ridge, and one axis per class. The z-scoring of the axes "
        "weights all classes equally.",
    )
    estimator = SSMAAligner

    class Options(Method.Options):
        per_class: float = option(SSMAAligner.per_class, search=(0.5, 4), gt=0)
        geometry: float = option(SSMAAligner.geometry, search=(0.1, 0.99), le=1)
        neighbours: int = option(SSMAAligner.neighbours, search=(3, 20), ge=1)
        ridge: float = option(SSMAAligner.ridge, search=(1e-5, 0.1))
