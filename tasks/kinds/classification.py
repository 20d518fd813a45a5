"""Classification: predict one class for each scene or pixel patch."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.tasks.config.track import ClassifierName, Track
from geoshift.tasks.core.arrays import IGNORE, Floats, Ints
from geoshift.tasks.core.ordering import argsort_by_content
from geoshift.tasks.kinds.base import GroundTruth, Kind, Network, SaveArray
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.networks.classifiers import select_classifier
from geoshift.tasks.networks.encoders import POOLED, ChannelStatistics, Encoder, build_encoder
from geoshift.tasks.scoring import ConfusionStatistics, OpenSetStatistics, Statistics


class ClassificationNetwork(Network):
    """An encoder, a bottleneck with batch normalization, and a linear head."""

    def __init__(self, encoder: Encoder, bottleneck_dim: int, class_count: int) -> None:
        super().__init__()
        self.encoder, self.feature_dim, self.output_count = encoder, bottleneck_dim, class_count
        self.neck = nn.Sequential(
            nn.Linear(encoder.width, bottleneck_dim), nn.BatchNorm1d(bottleneck_dim), nn.ReLU()
        )
        self.head = self.build_head()

    def decode(self, images: Tensor, maps: dict[str, Tensor]) -> Output:
        features = self.neck(maps[POOLED].float())
        return Output(
            maps, features, self.head(features), features.new_ones(len(images)), self.head
        )


class SklearnNetwork(Network):
    """A scikit-learn classifier as a `Network`. It is fitted once, without gradient steps."""

    def __init__(self, encoder: Encoder, classifier_name: ClassifierName, class_count: int) -> None:
        super().__init__()
        self.encoder, self.feature_dim, self.output_count = encoder, encoder.width, class_count
        self.classifier_name, self.head = classifier_name, nn.Identity()

    def fit(self, vectors: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        """Select hyperparameters and fit the classifier to `vectors` [N, D]."""
        X, y = self.encoder(vectors)[POOLED].cpu().double().numpy(), labels.numpy()
        order = argsort_by_content(X, y)
        fit_params = {} if weights is None else {"sample_weight": weights.cpu().numpy()[order]}
        classifier = select_classifier(self.classifier_name, X[order], y[order])
        self.classifier = classifier.fit(X[order], y[order], **fit_params)

    def decode(self, images: Tensor, maps: dict[str, Tensor]) -> Output:
        features = maps[POOLED]
        probabilities = expand_class_probabilities(
            self.classifier.predict_proba(features.cpu().double().numpy()),
            self.classifier.classes_,
            self.output_count,
        )
        logits = probabilities.to(features.device).log()
        return Output(maps, features, logits, features.new_ones(len(images)), self.head)


def apply_over_classes(function: Callable[[Tensor, int], Tensor], logits: Tensor) -> Tensor:
    """Apply a softmax-like `function(logits, dim)` along the last axis.

    On a CPU, torch is ten times slower along a last axis of fewer than 16 values, so large inputs
    are processed with the class axis first.
    """
    if logits.is_cpu and logits.shape[-1] < 16 and logits.numel() > 2**14:
        return function(logits.movedim(-1, 0), 0).movedim(0, -1).contiguous()
    return function(logits, -1)


def expand_class_probabilities(
    probabilities: Floats, fitted_classes: Ints, class_count: int
) -> Tensor:
    """Expand [N, len(fitted_classes)] to [N, class_count], with zeros for the other classes."""
    one_hot = torch.eye(class_count).double()[fitted_classes]
    return (torch.from_numpy(probabilities) @ one_hot).float()


class Classification(Kind):
    """Labels are class indices of shape [N]."""

    def build_network(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> Network:
        encoder = build_encoder(track, bands, get_source_statistics)
        if track.classifier:
            return SklearnNetwork(encoder, track.classifier, self.class_count)
        return ClassificationNetwork(encoder, track.bottleneck, self.class_count)

    def loss(self, output: Output, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        units, labels = output.units, labels.flatten().long()
        log_probabilities = apply_over_classes(torch.log_softmax, units.logits)
        losses = F.nll_loss(log_probabilities, labels, ignore_index=IGNORE, reduction="none")
        if weight is not None:
            losses = losses * weight.flatten()
        return units.with_weights(labels != IGNORE).mean(losses)

    def predict(self, output: Output) -> Prediction:
        probabilities = apply_over_classes(torch.softmax, output.logits)
        return Prediction(probabilities * output.valid[..., None])

    def pseudo_labels(self, prediction: Prediction, classes: Tensor) -> Tensor:
        return classes

    def get_unit_labels(self, output: Output, labels: Tensor) -> Tensor:
        return labels.long()

    def match_labels(self, labels: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        return labels.long(), reference.long()

    def consistency(self, student: Output, teacher: Output) -> Tensor:
        units = student.units
        difference = units.logits.softmax(-1) - teacher.units.logits.detach().softmax(-1)
        return units.mean(difference.square().mean(-1))

    def move(self, labels: Tensor, geometry: Tensor) -> Tensor:
        return labels

    def predict_constant(self, source_labels: Tensor) -> Prediction:
        majority_class = source_labels[source_labels != IGNORE].bincount().argmax()
        return Prediction(torch.eye(self.class_count)[majority_class][None])

    def evaluate(
        self, predictions: Iterator[Prediction], ground_truth: GroundTruth, save_array: SaveArray
    ) -> Statistics:
        batches = list(predictions)
        probabilities = torch.cat([batch.values for batch in batches]).numpy()
        predicted = ground_truth.merge_private_classes(probabilities.argmax(-1))
        class_count = ground_truth.scored_class_count or self.class_count
        labels, groups = ground_truth.labels, ground_truth.groups
        save_array("probabilities", probabilities)
        save_array("labels", labels)
        if not ground_truth.has_unknown_class:
            return ConfusionStatistics.from_predictions(labels, predicted, groups, class_count)
        novelty, rejected = (
            torch.cat([getattr(batch, field) for batch in batches]).numpy()
            for field in ("novelty", "rejected")
        )
        predicted = np.where(rejected, class_count - 1, predicted)
        save_array("novelty", novelty)
        save_array("predicted", predicted)
        return OpenSetStatistics.from_novelty(labels, predicted, groups, class_count, novelty)
