"""Heads with an output for the unknown class, and losses for open-set methods."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Losses, Method, Network
from geoshift.methods.blocks.discriminators import DomainDiscriminator, reverse_gradient
from geoshift.methods.blocks.entropy import entropy
from geoshift.tasks.kinds.outputs import Output, Prediction, Units
from geoshift.tasks.ranks import gather


def compute_unknown_log_odds(logits: Tensor) -> Tensor:
    """Return the log-odds [N] of the unknown class, which is the last column of `logits`."""
    return logits[:, -1] - logits[:, :-1].logsumexp(1)


def normalize_min_max(scores: Tensor) -> Tensor:
    """Rescale `scores` to [0, 1] by their range over all ranks, without gradients."""
    all_scores = gather(scores.detach())[0]
    score_range = (all_scores.max() - all_scores.min()).clamp(min=1e-12)
    return (scores.detach() - all_scores.min()) / score_range


def select_lowest(scores: Tensor, count: int) -> Tensor:
    """Return a float mask of the `scores` that are among the `count` lowest over all ranks."""
    all_scores, local_rows = gather(scores.detach())
    return (all_scores.argsort(stable=True).argsort() < count)[local_rows].float()


class OpenSetMethod(Method):
    """Adds an unknown-class logit to the track's head, and rejects samples where it is largest."""

    traits = replace(Method.traits, exports_network=False)

    def build(self, network: Network) -> None:
        self.unknown_head = nn.Linear(network.feature_dim, 1)

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return logits [N, classes + 1], with the unknown class last."""
        return torch.cat([self.network.head(features), self.unknown_head(features)], -1)

    def forward_domains(self, batch: Batch) -> tuple[Output, Output]:
        source, target = super().forward_domains(batch)
        return source.with_head(self.compute_logits), target.with_head(self.compute_logits)

    def compute_boundary_loss(
        self, target: Output, unknown_probability: float | Tensor, reversal_strength: float = 1.0
    ) -> Tensor:
        """Return the binary cross-entropy of the unknown class against `unknown_probability`.

        The head minimizes it, and the features maximize it through gradient reversal.
        """
        log_odds = compute_unknown_log_odds(
            self.compute_logits(reverse_gradient(target.features, reversal_strength))
        )
        return target.units.mean(F.softplus(log_odds) - unknown_probability * log_odds)

    def predict(self, images: Tensor) -> Prediction:
        logits = self.compute_logits(self.network(images).features)
        known_logits, rejected = logits[:, :-1], logits[:, -1] > logits[:, :-1].amax(1)
        return Prediction(
            known_logits.softmax(1), novelty=compute_unknown_log_odds(logits), rejected=rejected
        )


class BinaryHeads(nn.Module):
    """`head_count` independent MLPs, each with one hidden layer and one logit."""

    def __init__(self, feature_dim: int, head_count: int, hidden_dim: int = 64) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(feature_dim, head_count * hidden_dim)
        # Row i of the weight applies only to the hidden units of head i.
        self.output_layer = nn.Linear(hidden_dim, head_count)

    def forward(self, features: Tensor) -> Tensor:
        hidden = F.leaky_relu(self.hidden_layer(features), 0.2).unflatten(
            1, self.output_layer.weight.shape
        )
        return torch.sum(hidden * self.output_layer.weight, 2) + self.output_layer.bias


def compute_one_vs_rest_loss(source: Units, logits: Tensor, targets: Tensor) -> Tensor:
    """Return the binary cross-entropy of `logits` [N, heads] on `targets`, summed over heads."""
    return source.mean((F.softplus(logits) - targets * logits).sum(1))


def compute_known_alignment_losses(
    discriminator: DomainDiscriminator,
    source: Units,
    target: Units,
    known_weights: Tensor,
    reversal_strength: float,
) -> Losses:
    """Return the domain and entropy losses, with the target units weighted by `known_weights`."""
    source_logits, target_logits = discriminator.compute_logits(source, target, reversal_strength)
    domain_loss = source.mean(F.softplus(-source_logits)) + target.mean(
        known_weights * F.softplus(target_logits)
    )
    return {"domain": domain_loss, "entropy": target.mean(known_weights * entropy(target.logits))}


def compute_unknown_loss(target: Units, weights: Tensor) -> Tensor:
    """Return the weighted cross-entropy of the `target` units labeled as the unknown class."""
    return target.with_weights(weights).mean(F.softplus(-compute_unknown_log_odds(target.logits)))
