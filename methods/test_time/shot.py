"""SHOT: source hypothesis transfer for source-free adaptation."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import (
    Batch,
    Card,
    Family,
    Guess,
    Losses,
    Method,
    Need,
    Network,
    Phase,
    View,
    option,
)
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.prototypes import compute_cosine_similarity
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.methods.blocks.unit_sampling import encode_one_hot


def assign_centroid_labels(features: Tensor, probabilities: Tensor) -> Tensor:
    """Return the class [N] of the nearest centroid to each of `features` [N, D], by cosine.

    The first pass weights the centroids by `probabilities` [N, classes]. The second recomputes
    them from the labels of the first. A class that is never predicted is never assigned.
    """
    features, class_count = F.normalize(F.pad(features, (0, 1), value=1)), probabilities.shape[1]
    present = encode_one_hot(
        probabilities.argmax(1), features.new_ones(len(features)), class_count
    ).any(0)
    for _ in range(2):
        similarities = compute_cosine_similarity(features, probabilities.T @ features)
        labels = similarities.masked_fill(~present, -2).argmax(1)
        probabilities = encode_one_hot(labels, features.new_ones(len(features)), class_count)
    return labels


class SHOT(RoundBasedMethod, WarmStartMethod):
    """Freeze the source head, and adapt features by information maximization and pseudo-labels."""

    card = Card(
        name="shot",
        paper="Liang, Hu and Feng, 2020, ICML, as in the authors' code",
        family=Family.TEST_TIME,
        needs={Need.ONE_CLASS},
        settings={"closed", "source-free"},
        departures="The warm-up is the track's source-only training: no label smoothing, no "
        "weight normalization, and a ReLU after the bottleneck. The learning rate continues on "
        "the track's schedule. The closed-set form is used in every setting, without the "
        "authors' changes for the partial and open-set settings.",
    )
    pseudo_labels: Tensor

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.2, 0.7), lt=1)
        weight: float = option(1.0, search=(0.1, 3))
        pseudo: float = option(0.3, search=(0, 1))
        rounds: int = option(15, search=(3, 15), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        self.register_buffer("pseudo_labels", torch.zeros(len(self.target), dtype=torch.long))

    def phases(self) -> list[Phase]:
        return [Phase(self.losses, self.network.get_body_modules())]

    def refresh(self, round_: int) -> None:
        chunks = [self.network(images).units[:2] for images in self.target.iterate_chunks()]
        features, logits = (torch.cat(column) for column in zip(*chunks, strict=True))
        self.pseudo_labels.copy_(assign_centroid_labels(features, logits.softmax(1)))

    def guess(self, view: View) -> Guess:
        return Guess(self.predict(view.images), self.pseudo_labels[view.index])

    def losses(self, batch: Batch) -> Losses:
        target = self.network(batch.target.images)
        diversity = entropy(target.units.mean(target.logits.softmax(1)).clamp(min=1e-8).log())
        return {
            "information": self.options.weight
            * (target.units.mean(entropy(target.logits)) - diversity),
            "pseudo": self.options.pseudo
            * self.kind.loss(target, self.pseudo_labels[batch.target.index]),
        }
