"""AMEAN: adversarial meta-adaptation to a mixture of unlabeled targets."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Need, Network, option
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.blocks.arrays.graphs import compute_centroids
from geoshift.methods.blocks.discriminators import DomainDiscriminator, reverse_gradient
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.kernels import compute_squared_distances
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.staging import RoundBasedMethod
from geoshift.tasks.networks.encoders import POOLED

CLUSTERING_STEPS = 60  # of each of the two training phases of the clustering
CLUSTERING_BATCH_SIZE = 256  # in one of its steps
MAX_CLUSTERING_SAMPLES = 4096  # rows that it is fitted on


@torch.enable_grad()
def compute_deep_clusters(X: Tensor, cluster_count: int) -> Tensor:
    """Cluster `X` [N, D] by IDEC, and return each row's cluster index.

    k-means initializes centroids in an autoencoder's code, and both are then refined towards
    sharper assignments.
    """
    X = (X - X.mean(0)) / X.std(0).clamp(min=1e-6)
    widths = (X.shape[1], cluster_count), (cluster_count, X.shape[1])
    encoder, decoder = (
        nn.Sequential(nn.Linear(input_width, 128), nn.ReLU(), nn.Linear(128, output_width)).to(
            X.device
        )
        for input_width, output_width in widths
    )
    means = nn.Parameter(X.new_zeros(cluster_count, cluster_count))
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters(), means], 3e-3)
    for step in range(2 * CLUSTERING_STEPS):
        if step == CLUSTERING_STEPS:
            centroids = compute_centroids(
                encoder(X[:MAX_CLUSTERING_SAMPLES]).detach().cpu().double().numpy(), cluster_count
            )
            means.data[: len(centroids)] = X.new_tensor(centroids)
        samples = X[
            torch.randint(
                min(len(X), MAX_CLUSTERING_SAMPLES),
                [min(len(X), CLUSTERING_BATCH_SIZE)],
                device=X.device,
            )
        ]
        loss = F.mse_loss(decoder(codes := encoder(samples)), samples)
        if step >= CLUSTERING_STEPS:
            assignments = F.normalize(1 / (1 + compute_squared_distances(codes, means)), p=1)
            sharpened = F.normalize(assignments.square() / assignments.sum(0), p=1).detach()
            loss = loss + 0.1 * F.kl_div(assignments.log(), sharpened, reduction="batchmean")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return compute_squared_distances(encoder(X), means).argmin(1)


class AMEAN(RoundBasedMethod, DANN):
    """Find the latent targets by clustering, and align them with each other and the source."""

    card = Card(
        name="amean",
        paper="Chen et al., 2019, CVPR, as in the authors' code",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-target"},
        departures="The clustering reads the encoder's vector and the logits, and no pixels. Its "
        "autoencoder is small and trains briefly, in five rounds. The two discriminators share no "
        "layer, and there is no virtual adversarial training.",
    )
    clusters: Tensor

    class Options(DANN.Options):
        targets: int = option(3, search=(2, 6), ge=2, le=64)
        between: float = option(1.0, search=(0.01, 3))
        entropy: float = option(0.1, search=(0, 0.3))
        rounds: int = option(5, search=(1, 10), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.target_discriminator = DomainDiscriminator(
            network.feature_dim, outputs=self.options.targets
        )
        self.register_buffer("clusters", torch.zeros(len(self.target), dtype=torch.long))

    def refresh(self, round_: int) -> None:
        outputs = map(self.network, self.target.iterate_chunks())
        features = torch.cat(
            [torch.cat([output.maps[POOLED].float(), output.logits], 1) for output in outputs]
        )
        self.clusters.copy_(compute_deep_clusters(features.nan_to_num(), self.options.targets))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        cluster_logits = self.target_discriminator(
            reverse_gradient(target.features, compute_sigmoid_ramp(self.progress))
        )
        inter_target_loss = self.kind.loss(
            replace(target, logits=cluster_logits), self.clusters[batch.target.index]
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            **self.compute_alignment_losses(source.units, target.units),
            "between": self.options.between * self.stage_progress * inter_target_loss,
            "entropy": self.options.entropy * target.units.mean(entropy(target.logits)),
        }
