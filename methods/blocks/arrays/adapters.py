"""Base classes of the three estimator types, and their common input validation."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_X_y,
    column_or_1d,
    validate_data,
)

from geoshift.methods.blocks.arrays.distances import apply_in_chunks, predict_nearest_labels
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import argsort_by_content, select_first_rows

COLLAPSE_CHECK_ROWS = 256  # rows per domain that the check for a class collapse uses
ArrayPair = tuple[ArrayLike, ArrayLike]


class CollapseWarning(UserWarning):
    """The fitted estimator assigns the whole target to one class."""


class DomainData(NamedTuple):
    """The validated inputs of `fit`.

    Rows are sorted by content, so the order of the input has no effect. Labels are indices into
    the estimator's `classes_`.
    """

    source: Floats
    labels: Ints  # empty if `y` is None
    target: Floats
    shots: Floats  # labeled target samples
    shot_labels: Ints
    twins: tuple[Floats, Floats]  # co-registered source and target samples

    @property
    def pooled(self) -> Floats:
        """The source rows followed by the target rows."""
        return np.vstack([self.source, self.target])


@dataclass_transform()
class Adapter(BaseEstimator):  # type: ignore[misc]
    """Base class of all estimators.

    A subclass declares its parameters as dataclass fields and implements `_fit`.
    """

    max_samples: ClassVar[int | None] = 10_000  # per domain; `fit` subsamples a larger input
    supervised: ClassVar[bool] = True  # whether `fit` requires `y`
    supports_different_bands: ClassVar[bool] = False  # whether the domains' features may differ
    needs: ClassVar[Literal["shots", "twins"] | None] = None  # a required argument of `fit`

    def __init_subclass__(cls, **kwargs: Any) -> None:
        dataclass(cls, repr=False, eq=False)
        super().__init_subclass__(**kwargs)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None,
        target: ArrayLike,
        shots: ArrayPair | None = None,
        twins: ArrayPair | None = None,
    ) -> Self:
        """Fit the estimator on a source and a target domain.

        Args:
            X: Source samples, [N, D].
            y: Source labels, [N]. May be None unless the estimator is `supervised`.
            target: Unlabeled target samples.
            shots: A few target samples and their labels.
            twins: Co-registered source and target samples, paired by row.
        """
        name = type(self).__name__
        for key, value in self.get_params().items():
            if isinstance(value, int | float) and not 0 <= value < np.inf:
                raise ValueError(f"{name}: {key} must be finite and not negative, not {value}.")
        for key, argument in ("shots", shots), ("twins", twins):
            if (argument is None) == (self.needs == key):
                raise ValueError(f"{name} {'needs' if argument is None else 'takes no'} `{key}`.")
        if self.supervised and y is None:
            raise ValueError(f"{name} needs the source's labels, `y`.")
        source = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        X_target = check_array(target, dtype=np.float64, ensure_min_samples=2, input_name="target")
        self.n_target_features_ = X_target.shape[1]
        self.target_feature_names_ = list(getattr(target, "columns", []))
        if not self.supports_different_bands:
            validate_data(self, target, reset=False, skip_check_array=True)
        labels, (shot_samples, shot_labels) = self._encode_labels(source, y, shots)
        order = argsort_by_content(source, labels if len(labels) else None)
        if self.supervised:
            order = order[select_first_rows(labels[order], self.max_samples)]
        data = DomainData(
            source=source[order[: self.max_samples]],
            labels=labels[order[: self.max_samples]] if len(labels) else labels,
            target=X_target[argsort_by_content(X_target)[: self.max_samples]],
            shots=shot_samples,
            shot_labels=shot_labels,
            twins=self._validate_twins(twins),
        )
        del source, X_target  # `data` holds copies, so free the float64 inputs before the fit
        self._fit(data)
        if (
            len(data.labels)
            and len(np.unique(self._predict_target_classes(data))) == 1
            and len(data.target) > 9
        ):
            message = f"{name} puts the whole target into one class."
            warnings.warn(message, CollapseWarning, stacklevel=2)
        return self

    def _fit(self, data: DomainData) -> None:
        raise NotImplementedError

    def _predict_target_classes(self, data: DomainData) -> Ints:
        """Return the classes of the first target rows, for the check for a class collapse."""
        raise NotImplementedError

    def _warn_not_converged(self, message: str) -> None:
        warnings.warn(f"{type(self).__name__}: {message}", ConvergenceWarning, stacklevel=4)

    def _encode_labels(
        self, source: Floats, y: ArrayLike | None, shots: ArrayPair | None
    ) -> tuple[Ints, tuple[Floats, Ints]]:
        """Set `classes_`, and return the source label indices and the encoded shots."""
        labels, X = np.zeros(0, int), np.zeros((0, self.n_target_features_))
        if y is None:
            return labels, (X, labels)
        raw_labels = column_or_1d(y, warn=True)
        check_consistent_length(source, raw_labels)
        check_classification_targets(raw_labels)
        if shots:
            X, raw_shot_labels = check_X_y(self._validate_target(shots[0]), shots[1])
            raw_labels = np.concatenate([raw_labels, raw_shot_labels])
        self.classes_, labels = np.unique(raw_labels, return_inverse=True)
        if self.supervised and len(np.unique(labels[: len(source)])) < 2:
            raise ValueError(f"`y` has only one class, {raw_labels[0]}. It must have two or more.")
        order = argsort_by_content(X, labels[len(source) :])
        return labels[: len(source)], (X[order], labels[len(source) :][order])

    def _validate_twins(self, twins: ArrayPair | None) -> tuple[Floats, Floats]:
        if twins is None:
            return np.zeros(0), np.zeros(0)
        source, target = self._validate_source(twins[0]), self._validate_target(twins[1])
        if len(source) != len(target) or len(source) < 2:
            raise ValueError(
                f"`twins` has {len(source)} and {len(target)} rows. Give 2 or more pairs."
            )
        order = argsort_by_content(np.hstack([source, target]))[: self.max_samples]
        return source[order], target[order]

    def _validate_source(self, X: ArrayLike) -> Floats:
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def _validate_target(self, X: ArrayLike) -> Floats:
        if not self.supports_different_bands:
            return self._validate_source(X)
        validated: Floats = check_array(X, dtype=np.float64)
        if validated.shape[1] != self.n_target_features_:
            raise ValueError(
                f"The target has {self.n_target_features_} features, not {validated.shape[1]}."
            )
        expected = self.target_feature_names_
        if expected and (columns := list(getattr(X, "columns", expected))) != expected:
            raise ValueError(
                f"The columns must be the target's, in the order {expected}, not {columns}."
            )
        return validated


class Aligner(TransformerMixin, Adapter):  # type: ignore[misc]
    """An estimator that maps both domains into a common feature space.

    `fit_transform` maps the source and `transform` maps the target, so an aligner can be the first
    step of a pipeline.
    """

    supervised = False
    transforms_target: ClassVar[bool] = True  # if False, the source is mapped to the target's space

    def fit_transform(self, X: ArrayLike, y: Any, target: ArrayLike, **fit_params: Any) -> Floats:
        """Fit the estimator, and return the mapped source samples `X`."""
        return self.fit(X, y, target, **fit_params).transform_source(X)

    def transform_source(self, X: ArrayLike) -> Floats:
        """Map source samples into the common space."""
        check_is_fitted(self)
        return apply_in_chunks(self._map_source, self._validate_source(X))

    def transform(self, X: ArrayLike) -> Floats:
        """Map target samples into the common space."""
        check_is_fitted(self)
        return apply_in_chunks(self._map_target, self._validate_target(X))

    def _map_source(self, X: Floats) -> Floats:
        return self._map_target(X)

    def _map_target(self, X: Floats) -> Floats:
        return X

    def _predict_target_classes(self, data: DomainData) -> Ints:
        source = self._map_source(data.source[:COLLAPSE_CHECK_ROWS])
        target = self._map_target(data.target[:COLLAPSE_CHECK_ROWS])
        return predict_nearest_labels(source, data.labels[:COLLAPSE_CHECK_ROWS], target)


class Classifier(ClassifierMixin, Adapter):  # type: ignore[misc]
    """An estimator that is fitted on both domains and classifies target samples."""

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probabilities [N, K] of target samples, in the order of `classes_`."""
        check_is_fitted(self)
        return apply_in_chunks(self._compute_probabilities, self._validate_target(X))

    def predict(self, X: ArrayLike, **predict_params: Any) -> NDArray[Any]:
        """Return the most probable label of each target sample."""
        class_indices = self.predict_proba(X, **predict_params).argmax(1)
        return np.asarray(self.classes_[class_indices])

    def _compute_probabilities(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _predict_target_classes(self, data: DomainData) -> Ints:
        return np.asarray(self._compute_probabilities(data.target[:COLLAPSE_CHECK_ROWS]).argmax(1))


class InstanceWeighter(Adapter):
    """An estimator that weights source samples, for the `sample_weight` of any classifier."""

    supervised = False

    def weights(self, X: ArrayLike) -> Floats:
        """Return the weight of each source sample in `X`."""
        check_is_fitted(self)
        return apply_in_chunks(self._compute_weights, self._validate_source(X))

    def _compute_weights(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _predict_target_classes(self, data: DomainData) -> Ints:
        """Return the classes that have over 1% of the total weight."""
        class_weights = np.bincount(data.labels, self._compute_weights(data.source))
        return np.flatnonzero(class_weights > 0.01 * class_weights.sum())
