"""SoDa2: single-stage open-set adaptation of hyperspectral scenes by decoupled alignment."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, choice, option
from geoshift.methods.blocks.kernels import compute_squared_distances
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.networks.encoders import POOLED, Encoder
from geoshift.tasks.ranks import gather

Start = Literal["kmeans", "k-means++", "random", "random_from_data"]
PATHS = "spectral", "spatial"
MAX_MIXTURE_SAMPLES = 50_000  # of the target


class Attention(nn.Module):
    """Scales the spectral path's channels and the spatial path's positions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_width = max(channels // 4, 1)
        self.channels = nn.Sequential(
            nn.Linear(channels, hidden_width, False),
            nn.ReLU(),
            nn.Linear(hidden_width, channels, False),
        )
        self.positions = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, spectral: Tensor, spatial: Tensor) -> list[Tensor]:
        channels = self.channels(spectral.mean((2, 3))) + self.channels(spectral.amax((2, 3)))
        positions = self.positions(torch.stack([spatial.mean(1), spatial.amax(1)], 1))
        return [spectral * channels.sigmoid()[..., None, None], spatial * positions.sigmoid()]


class Branch(nn.Module):
    """An encoder whose two paths pass through attention before they are pooled."""

    def __init__(self, encoder: Encoder, channels: int, attention: bool) -> None:
        super().__init__()
        self.encoder, self.attention = encoder, Attention(channels) if attention else None

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.encoder(images)
        paths = [maps[name].float() for name in PATHS]
        paths = self.attention(*paths) if self.attention else paths
        return dict(zip(PATHS, paths, strict=True)) | {POOLED: torch.cat(paths, 1).mean((2, 3))}


def compute_positional_mmd(source: Tensor, target: Tensor, sigma: float) -> Tensor:
    """Return the MMD between two batches of maps [N, C, H, W], summed over the positions.

    The kernel's diagonal counts, and the sums are divided by m (m - 1), as in the authors' code.
    """
    source_vectors, target_vectors = (
        gather(maps)[0].flatten(2).permute(2, 0, 1) for maps in (source, target)
    )
    vectors, size = torch.cat([source_vectors, target_vectors], 1), source_vectors.shape[1]
    signs = 1 - 2.0 * (torch.arange(vectors.shape[1], device=vectors.device) >= size)
    kernel = (-compute_squared_distances(vectors, vectors) / (2 * sigma**2)).exp().sum(0)
    return signs @ kernel @ signs / (size * (size - 1))


def fit_mixture(scores: Floats, components: int, start: Start, seed: int) -> Floats:
    """Fit a Gaussian mixture to one-dimensional `scores`, with the initialization `start`.

    Returns:
        The weight, mean and variance of each component, [3, components].
    """
    mixture = GaussianMixture(components, init_params=start, random_state=seed).fit(scores[:, None])
    return np.stack([mixture.weights_, mixture.means_.ravel(), mixture.covariances_.ravel()])


def is_in_top_component(mixture: Floats, scores: Floats) -> NDArray[np.bool_]:
    """Return which `scores` belong to the component with the highest mean."""
    weights, means, variances = mixture
    log_densities = np.log(weights) + norm.logpdf(scores[:, None], means, np.sqrt(variances))
    return np.asarray(log_densities.argmax(1) == means.argmax())


class SoDa2(Method):
    """Align spectral and spatial maps separately, and reject by an unaligned branch."""

    card = Card(
        name="soda2",
        paper="Liu, Wang, Yao, Zhao and Vivone, 2026, IEEE TGRS 64, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS, Need.PATHS},
        settings={"open"},
        departures="The track gives the paths' width, their initial weights, the z-scores and a "
        "classifier with a plain ReLU and no label smoothing. BatchNorm follows the track. The "
        "mixture is fitted on the target's pool. As published, the intrinsic branch has no loss, "
        "so it stays random, and some samples are rejected even if none is unknown.",
    )
    traits = replace(Method.traits, exports_network=False)

    class Options(Method.Options):
        weight: float = option(10.0, search=(0.01, 10))
        sigma: float = option(5.0, search=(1, 10), gt=0)
        orthogonality: float = option(0.0, search=(0, 1))
        components: int = option(2, search=(2, 3), ge=2)
        start: Start = choice("kmeans", search=("kmeans", "k-means++"))
        # Switches for ablations. With one branch, the score is 1 less the top probability.
        attention: int = option(1, search=(1, 1), le=1)
        decoupled: int = option(1, search=(1, 1), le=1)
        intrinsic: int = option(1, search=(1, 1), le=1)

    options: Options
    mixture: Tensor

    def build(self, network: Network) -> None:
        channels, attention = (
            self.compute_example_maps()["spectral"].shape[1],
            bool(self.options.attention),
        )
        self.aligned = Branch(network.encoder, channels, attention)
        if self.options.intrinsic:
            self.intrinsic = Branch(deepcopy(network.encoder), channels, attention)
            for layer in self.intrinsic.encoder.modules():
                if hasattr(layer, "reset_parameters"):
                    cast(Any, layer).reset_parameters()

    def forward_aligned(self, images: Tensor) -> Output:
        """Return the output of the aligned branch."""
        return self.network.decode(images, self.aligned(images))

    def compute_overlap(self, aligned: Output, images: Tensor) -> Tensor:
        """Return the squared cosine between the two branches' pooled vectors."""
        return F.cosine_similarity(aligned.maps[POOLED], self.intrinsic(images)[POOLED]).square()

    def losses(self, batch: Batch) -> Losses:
        options, source_count = self.options, len(batch.labels)
        output = self.apply_to_batches(
            self.forward_aligned, batch.source.images, batch.target.images
        )
        paths = [output.maps[name] for name in PATHS]
        aligned_maps = (
            dict(zip(PATHS, paths, strict=True))
            if options.decoupled
            else {"mixed": torch.cat(paths, 1)}
        )
        terms = {
            name: options.weight
            * compute_positional_mmd(maps[:source_count], maps[source_count:], options.sigma)
            for name, maps in aligned_maps.items()
        }
        if options.intrinsic:  # even with no weight, the pass sets its BatchNorm statistics
            with torch.set_grad_enabled(torch.is_grad_enabled() and options.orthogonality > 0):
                overlap = self.compute_overlap(output[source_count:], batch.target.images)
            terms["orthogonality"] = options.orthogonality * output[source_count:].units.mean(
                overlap
            )
        return {"task": self.kind.loss(output[:source_count], batch.labels), **terms}

    def score_samples(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class probabilities [N, C] and the novelty scores [N]."""
        output = self.forward_aligned(images)
        probabilities = output.logits.softmax(1)
        return probabilities, self.compute_overlap(
            output, images
        ) if self.options.intrinsic else 1 - probabilities.amax(1)

    def fit_predictor(self) -> None:
        scores = torch.cat(
            [
                self.score_samples(images)[1]
                for images in self.target.select_first(MAX_MIXTURE_SAMPLES).iterate_chunks()
            ]
        )
        options, seed = self.options, int(torch.randint(2**31, ()))
        # A run that has diverged is detected later, by its predictions.
        values = scores.nan_to_num().cpu().double().numpy()
        mixture = fit_mixture(values, options.components, options.start, seed)
        self.register_buffer("mixture", torch.from_numpy(mixture))

    def predict(self, images: Tensor) -> Prediction:
        probabilities, novelty = self.score_samples(images)
        scores = novelty.nan_to_num().detach().cpu().double().numpy()
        rejected = is_in_top_component(self.mixture.cpu().numpy(), scores)
        return Prediction(probabilities, novelty=novelty, rejected=torch.from_numpy(rejected))
