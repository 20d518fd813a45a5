"""Implements the contrastive adaptation network (CAN)."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, View, option
from geoshift.methods.blocks.kernels import compute_gaussian_kernels, compute_squared_distances
from geoshift.methods.blocks.prototypes import compute_cosine_similarity
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.methods.blocks.sampling import compute_source_prototypes, get_augmented_view
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.tasks import ranks
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.ranks import gather

KMEANS_TOLERANCE = 0.005  # on the centroids' mean (1 - cosine) / 2 between iterations
KMEANS_MAX_ITERATIONS = 100


class CAN(RoundBasedMethod, WarmStartMethod):
    """Cluster the target, then minimize the intra-class MMD and maximize the inter-class MMD."""

    card = Card(
        name="can",
        paper="Kang et al., 2019, CVPR, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.ONE_CLASS},
        departures="A warm-up trains the bottleneck, whose features are clustered. The "
        "discrepancy is a mean over the sampled classes, where the authors' code divides by the "
        "number of all classes. Samples are drawn with replacement, BatchNorm follows the track, "
        "and there is no early stopping.",
    )
    similarities: Tensor  # [target samples, classes]: (1 + cosine) / 2 with each centroid
    target_classes: Tensor  # [target samples]: the cluster's class, or IGNORE

    class Options(Method.Options):
        warm_up: float = option(0.2, search=(0.05, 0.5), lt=1)
        rounds: int = option(10, search=(4, 50), ge=1)
        weight: float = option(0.3, search=(0.05, 1))
        radius: float = option(1.0, search=(0.05, 1))  # (1 - cosine) / 2 from a centroid
        classes: int = option(10, search=(4, 30), ge=2)
        samples: int = option(3, search=(3, 10), ge=1)  # per class and domain

    options: Options

    def refresh(self, round_: int) -> None:
        features = torch.cat(
            [self.network(images).features for images in self.target.iterate_chunks()]
        )
        centroids = fit_spherical_kmeans(features, compute_source_prototypes(self).sums)
        similarities = (1 + compute_cosine_similarity(features, centroids)) / 2
        classes = select_confident(Prediction(similarities), 1 - self.options.radius).classes
        cluster_sizes = encode_one_hot(
            classes, torch.ones_like(classes), self.kind.class_count
        ).sum(0)
        self.register_buffer("similarities", similarities)
        self.register_buffer(
            "target_classes",
            torch.where(cluster_sizes[classes] >= self.options.samples, classes, IGNORE),
        )
        vars(self).pop("indices_by_class", None)

    @cached_property
    def indices_by_class(self) -> list[list[Ints]]:
        """The source and target sample indices of each class that both have, on the host."""
        domain_labels = self.source.get_labels().numpy(), self.target_classes.cpu().numpy()
        index_pairs = [
            [np.flatnonzero(labels == label) for labels in domain_labels]
            for label in range(self.kind.class_count)
        ]
        return [pair for pair in index_pairs if all(map(len, pair))]

    def guess(self, view: View) -> Guess:
        return Guess(Prediction(self.similarities[view.index]), self.target_classes[view.index])

    def losses(self, batch: Batch) -> Losses:
        rng = np.random.default_rng(self.iteration)  # the same seed on every rank
        sampled_classes = rng.permutation(len(self.indices_by_class))[: self.options.classes]
        if not len(sampled_classes):
            return {"task": self.kind.loss(self.forward_domains(batch)[0], batch.labels)}
        sampled_images, shape = [], (len(sampled_classes), self.options.samples)
        for domain, pool in enumerate([self.source, self.target]):
            index = np.concatenate(
                [
                    rng.choice(self.indices_by_class[label][domain], shape[1])
                    for label in sampled_classes
                ]
            )
            sampled_images.append(get_augmented_view(self, pool, get_local_indices(index)).images)
        source, *outputs = self.forward_joint(batch.source.images, *sampled_images)
        feature_discrepancy, prediction_discrepancy = (
            compute_contrastive_discrepancy(
                *(gather(values)[0][: len(index)].view(*shape, -1) for values in layer)
            )
            for layer in (
                [output.features for output in outputs],
                [output.logits.softmax(1) for output in outputs],
            )
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "contrast": self.options.weight * (feature_discrepancy + prediction_discrepancy),
        }


def get_local_indices(index: Ints) -> Ints:
    """Return this rank's slice of `index`, padded with repeats to at least one per rank."""
    rank_count, rank = ranks.get_batch_shard()
    return np.array_split(np.resize(index, max(len(index), rank_count)), rank_count)[rank]


def fit_spherical_kmeans(features: Tensor, prototypes: Tensor) -> Tensor:
    """Cluster `features` [samples, D] by spherical k-means, initialized at `prototypes`.

    Returns:
        The centroids [classes, D], ordered by an optimal assignment to `prototypes`.
    """
    centroids = prototypes
    for _ in range(KMEANS_MAX_ITERATIONS):
        nearest = compute_cosine_similarity(features, centroids).argmax(1)
        assignments = encode_one_hot(nearest, torch.ones_like(features[:, 0]), len(centroids))
        previous_centroids = centroids
        centroids = torch.where(assignments.any(0)[:, None], assignments.T @ features, prototypes)
        if (1 - F.cosine_similarity(previous_centroids, centroids)).mean() / 2 < KMEANS_TOLERANCE:
            break
    similarity = compute_cosine_similarity(prototypes, centroids).nan_to_num().cpu()
    return centroids[torch.from_numpy(linear_sum_assignment(similarity, maximize=True)[1])]


def compute_contrastive_discrepancy(source: Tensor, target: Tensor) -> Tensor:
    """Return the mean intra-class MMD minus the mean inter-class MMD.

    Both `source` and `target` have the shape [classes, samples, D].
    """
    class_count, sample_count = source.shape[:2]
    pairs = torch.cat(torch.broadcast_tensors(source[:, None], target[None]), 2)
    distances = compute_squared_distances(pairs, pairs)
    bandwidth = distances.sum((2, 3), keepdim=True) / (2 * sample_count * (2 * sample_count - 1))
    signs = (
        torch.cat([source.new_ones(sample_count), -source.new_ones(sample_count)]) / sample_count
    )
    pair_mmds = (
        compute_gaussian_kernels(distances, bandwidth.clamp(min=1e-5)).sum(0) @ signs @ signs
    )
    intra_class_sum = pair_mmds.diagonal().sum()
    class_pair_count = max(class_count * (class_count - 1), 1)
    return intra_class_sum / class_count - (pair_mmds.sum() - intra_class_sum) / class_pair_count
