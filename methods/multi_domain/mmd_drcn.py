"""MMD-DRCN: reconstruction and MMD for domain generalization."""

from dataclasses import replace

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.kernels import compute_gaussian_kernels, compute_squared_distances
from geoshift.methods.blocks.multi_source import MultiSourceMethod
from geoshift.methods.blocks.unit_sampling import normalize_columns
from geoshift.tasks.ranks import gather

RECONSTRUCTION_SIZE = 16  # pixels a side


def compute_pairwise_mmd(features: Tensor, domains: Tensor) -> Tensor:
    """Return the mean biased MMD^2 over ordered pairs of domains. `domains` is one-hot."""
    distances, weights = compute_squared_distances(features, features), normalize_columns(domains)
    means = weights.T @ compute_gaussian_kernels(distances, distances.mean()).mean(0) @ weights
    domain_weights = normalize_columns(domains.amax(0))
    return (
        domain_weights @ (means.diagonal() + means.diagonal()[:, None] - 2 * means) @ domain_weights
    )


class MMDDRCN(MultiSourceMethod):
    """Learn features that reconstruct the input and have one distribution in all sources."""

    card = Card(
        name="mmd-drcn",
        paper="Zheng et al., 2021, IEEE GRSL 19, as in the authors' code",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"generalization"},
        departures="The decoder has two dense layers, and reconstructs z-scores at 16 x 16 at "
        "most. The kernels' widths follow the batch's mean distance, as the code's fixed ones suit "
        "only its own network.",
    )
    traits = replace(MultiSourceMethod.traits, uses_target=False)

    class Options(Method.Options):
        weight: float = option(5.0, search=(0.1, 10))
        reconstruction: float = option(0.5, search=(0.05, 5))

    options: Options

    def build(self, network: Network) -> None:
        width, size = (
            network.feature_dim,
            self.get_reconstruction_target(self.source.take(np.arange(1))).shape[1],
        )
        self.decoder = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, size))

    def get_reconstruction_target(self, images: Tensor) -> Tensor:
        z_scores: Tensor = self.network.encoder.scaler(images).nan_to_num()
        if z_scores.ndim == 4:
            z_scores = F.adaptive_avg_pool2d(z_scores, min(RECONSTRUCTION_SIZE, z_scores.shape[2]))
        return z_scores.flatten(1)

    def losses(self, batch: Batch) -> Losses:
        source = self.network(batch.source.images)
        error = (
            (self.decoder(source.features) - self.get_reconstruction_target(batch.source.images))
            .square()
            .mean(1)
        )
        mmd = compute_pairwise_mmd(
            gather(source.features)[0], gather(self.get_source_one_hot(batch))[0]
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "reconstruction": self.options.reconstruction * source.units.mean(error),
            "domains": self.options.weight * mmd,
        }
