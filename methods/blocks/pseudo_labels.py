"""Selection, storage and losses of pseudo-labels."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from geoshift.methods import Guess, Method, View
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.kinds.base import Kind
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.ranks import total

# Thresholds are estimated from about this many probabilities at the start of the shuffled pool,
# because those of a large pool do not fit in memory.
MAX_THRESHOLD_VALUES = 2**25


def select_confident(prediction: Prediction, threshold: float | Tensor = 0.0) -> Guess:
    """Label each unit with its most probable class, if the confidence reaches `threshold`.

    `threshold` is a scalar, or a tensor with one value per class.
    """
    confidence, classes = prediction.values.detach().max(-1)
    min_confidence = threshold[classes] if isinstance(threshold, Tensor) else threshold
    return Guess(prediction, classes).where((confidence >= min_confidence) & (confidence > 0))


def compute_class_thresholds(probabilities: Tensor, fraction: float) -> Tensor:
    """Return, per class, the confidence reached by `fraction` of the units predicted as it.

    The threshold is infinite for a class from which no unit is selected.
    """
    confidence, predicted = probabilities.max(-1)
    thresholds = torch.full_like(probabilities.flatten(0, -2)[0], torch.inf)
    for label in range(len(thresholds)):
        class_confidence = confidence[(predicted == label) & (confidence > 0)]
        if count := ceil(round(fraction * len(class_confidence), 6)):
            thresholds[label] = class_confidence.kthvalue(len(class_confidence) + 1 - count).values
    return thresholds


def select_balanced(probabilities: Tensor, thresholds: Tensor) -> Tensor:
    """Return the class with the highest ratio of probability to threshold, or IGNORE if < 1."""
    ratio, classes = (probabilities / thresholds).max(-1)
    return torch.where(ratio >= 1, classes, IGNORE)


def generate_balanced_labels(
    predictions: Iterator[Prediction], fraction: float
) -> tuple[Tensor, Iterator[Guess]]:
    """Return the class thresholds for `fraction`, and the pseudo-labels of each chunk, lazily."""
    first_chunks = [next(predictions)]
    first_chunks += islice(predictions, MAX_THRESHOLD_VALUES // first_chunks[0].values.numel())
    thresholds = compute_class_thresholds(
        torch.cat([chunk.values for chunk in first_chunks]), fraction
    )
    chunks = chain(first_chunks, predictions)
    return thresholds, (Guess(chunk, select_balanced(chunk.values, thresholds)) for chunk in chunks)


def compute_coverage(guess: Guess) -> Tensor:
    """Return the fraction of valid units that have a pseudo-label, over all ranks."""
    selected_count = total(guess.selected_mask.float().sum())
    return selected_count / total((guess.confidence > 0).sum()).clamp(min=1)


def compute_pseudo_label_loss(kind: Kind, output: Output, guess: Guess) -> Tensor:
    """Return the supervised loss on the pseudo-labels, scaled by their coverage."""
    with torch.no_grad():
        labels, coverage = kind.pseudo_labels(*guess), compute_coverage(guess)
    return coverage * kind.loss(output, labels)


class PseudoLabelStore(nn.Module):
    """Holds the pseudo-labels of the target pool, or of a subset, in checkpointed buffers."""

    labels: Tensor
    index: Tensor  # the sorted pool index of each row of `labels`
    coverage: Tensor  # the fraction of valid units that have a pseudo-label

    def store_labels(
        self, kind: Kind, guesses: Iterable[Guess], indices: Ints | None = None
    ) -> None:
        """Replace the contents with `guesses`, for the sorted `indices` or for the entire pool."""
        labels, selected_count, valid_count = [], 0, 0
        for guess in guesses:
            labels.append(kind.pseudo_labels(*guess))
            selected_count += int(guess.selected_mask.sum())
            valid_count += int((guess.confidence > 0).sum())
        self.register_buffer("labels", torch.cat(labels))
        indices = np.arange(len(self.labels)) if indices is None else indices
        self.register_buffer("index", torch.from_numpy(indices).to(self.labels.device))
        self.register_buffer(
            "coverage", guess.confidence.new_tensor(selected_count / max(valid_count, 1))
        )

    def get_row_indices(self, view: View) -> Tensor:
        """Return the row of `labels` for each sample of `view`."""
        return torch.searchsorted(self.index, view.index)

    def get_labels(self, kind: Kind, view: View) -> Tensor:
        """Return the pseudo-labels of `view`, warped by its geometry."""
        return kind.move(self.labels[self.get_row_indices(view)], view.geometry)


class SelfLabelingMethod(Method):
    """A method whose pseudo-labels are its network's predictions, above any `threshold` option."""

    def guess(self, view: View) -> Guess:
        prediction = self.kind.predict(self.network(view.images))
        return select_confident(prediction, getattr(self.options, "threshold", 0.0))
