"""Active learning across domains: query strategies, and TrAdaBoost's instance weights."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, check_X_y

from geoshift.methods.blocks.arrays.adapters import Classifier, DomainData
from geoshift.methods.blocks.arrays.distances import apply_in_chunks, find_nearest_indices
from geoshift.methods.blocks.arrays.graphs import compute_centroids
from geoshift.tasks.config.track import UNWEIGHTED_CLASSIFIERS, ClassifierName
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import argsort_by_content, compute_index_in_class
from geoshift.tasks.networks.classifiers import select_classifier

IN_USE_WEIGHT_THRESHOLD = 0.02  # the report counts source samples above this weight as in use


class ActiveLearner(Classifier):
    """An active learner that queries at random, and the base class of other strategies.

    After `fit`, call `query` and `teach` alternately, `rounds` times.

    Args:
        classifier: The name of the classifier that is retrained after each query.
        tradaboost: Whether `teach` lowers the weights of misclassified source samples and raises
            the weights of misclassified target samples.
        rounds: The planned number of queries.
        random_state: The seed of the random queries.
    """

    classifier: ClassifierName = "svm"
    tradaboost: bool = False
    rounds: int = 20
    random_state: int = 0

    def _fit(self, data: DomainData) -> None:
        if self.tradaboost and self.classifier in UNWEIGHTED_CLASSIFIERS:
            raise ValueError(f"TrAdaBoost needs sample weights, which '{self.classifier}' lacks.")
        self.samples_, self.labels_ = data.source, self.classes_[data.labels]
        self.weights_, self.source_count_ = np.ones(len(data.source)), len(data.source)
        self.rng_, self.completed_rounds_ = np.random.default_rng(self.random_state), 0
        self.model_ = select_classifier(self.classifier, data.source, data.labels)
        self._refit_model()

    def query(self, candidates: ArrayLike, count: int) -> Ints:
        """Return the indices of up to `count` target samples in `candidates` to label next."""
        check_is_fitted(self)
        X = self._validate_target(candidates)
        order = argsort_by_content(X)
        return order[self._select_queries(X[order], min(count, len(X)))]

    def teach(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add labeled target samples, which may be of new classes, and retrain the classifier."""
        check_is_fitted(self)
        samples, labels = check_X_y(self._validate_target(X), y)
        order = argsort_by_content(samples, np.unique(labels, return_inverse=True)[1])
        self.samples_ = np.vstack([self.samples_, samples[order]])
        self.labels_ = np.concatenate([self.labels_, labels[order]])
        self.weights_ = np.concatenate([self.weights_, np.ones(len(samples))])
        self.completed_rounds_ += 1
        self._refit_model()
        if self.tradaboost:
            probabilities = apply_in_chunks(self._compute_probabilities, self.samples_)
            misclassified = self.classes_[probabilities.argmax(1)] != self.labels_
            self.weights_ = update_tradaboost_weights(
                self.weights_, misclassified, self.source_count_, self.rounds
            )
            self._refit_model()
        return self

    def report(self) -> dict[str, Any]:
        """Return each domain's mean sample weight, and the fraction of the source in use."""
        source_weights, target_weights = np.split(self.weights_, [self.source_count_])
        return {
            "source weight": float(source_weights.mean()),
            "source in use": float(np.mean(source_weights > IN_USE_WEIGHT_THRESHOLD)),
            "target weight": float(target_weights.mean()) if len(target_weights) else None,
        }

    def _select_queries(self, X: Floats, count: int) -> Ints:
        return self.rng_.permutation(len(X))[:count]

    def _refit_model(self) -> None:
        fit_params = {"sample_weight": self.weights_} if self.tradaboost else {}
        self.model_ = clone(self.model_).fit(self.samples_, self.labels_, **fit_params)
        self.classes_ = self.model_.classes_

    def _compute_probabilities(self, X: Floats) -> Floats:
        return np.asarray(self.model_.predict_proba(X))


def update_tradaboost_weights(
    weights: Floats, misclassified: NDArray[np.bool_], source_count: int, rounds: int
) -> Floats:
    """Return `weights` after one TrAdaBoost update. The source samples come first."""
    error = np.average(misclassified[source_count:], weights=weights[source_count:])
    source_factor = 1 / (1 + np.sqrt(2 * np.log(source_count) / max(rounds, 1)))
    target_factor = (1 - error) / error if 0 < error < 0.5 else 1.0
    factors = np.where(np.arange(len(weights)) < source_count, source_factor, target_factor)
    return np.asarray(weights * factors**misclassified)


class BreakingTiesLearner(ActiveLearner):
    """Query the samples with the smallest margin between their two most probable classes."""

    def _select_queries(self, X: Floats, count: int) -> Ints:
        second, first = np.sort(apply_in_chunks(self._compute_probabilities, X))[:, -2:].T
        return np.argsort(first - second, kind="stable")[:count]


class ClusterLearner(BreakingTiesLearner):
    """Query large target clusters that have few labels first, and then break ties.

    Args:
        clusters: The number of k-means clusters of the target.
        exploring: The fraction of `rounds` that query by cluster.
    """

    clusters: int = 30
    exploring: float = 0.5

    def _fit(self, data: DomainData) -> None:
        self.centroids_ = compute_centroids(data.target, self.clusters)
        super()._fit(data)

    def _select_queries(self, X: Floats, count: int) -> Ints:
        if self.completed_rounds_ >= self.exploring * self.rounds:
            return super()._select_queries(X, count)
        cluster_ids, labeled_cluster_ids = (
            find_nearest_indices(rows, self.centroids_) for rows in (X, self.samples_)
        )
        sizes, label_counts = (
            np.bincount(ids, minlength=len(self.centroids_))
            for ids in (cluster_ids, labeled_cluster_ids)
        )
        # Within a cluster, the sample nearest to the centroid is queried first, and each query
        # lowers the priority of the next. Single precision keeps the tie in a cluster of two.
        distances = np.linalg.norm(X - self.centroids_[cluster_ids], axis=1)
        order = np.argsort(distances.astype(np.float32), kind="stable")
        sorted_ids = cluster_ids[order]
        priorities = sizes[sorted_ids] / (
            1 + label_counts[sorted_ids] + compute_index_in_class(sorted_ids)
        )
        return order[np.argsort(-priorities, kind="stable")[:count]]
