"""Implements the auxiliary target domain-oriented classifier (ATDOC)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.methods.blocks.unit_sampling import normalize_columns
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.ranks import gather

MAX_MEMORY_SIZE = 2**16  # slots; in a larger pool, several samples map to one slot


class ATDOC(Method):
    """Pseudo-label each target sample from its nearest neighbors' predictions in a memory bank."""

    card = Card(
        name="atdoc",
        paper="Liang et al., 2021, CVPR (neighbourhood aggregation), as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.ONE_CLASS},
        departures="The memory bank starts empty, not random, and is written from the training "
        "pass, not from a second one. Beyond 65,536 samples, several share a slot. The source "
        "loss is the track's, without label smoothing.",
    )
    memory_features: Tensor  # [slots, D], L2-normalized
    memory_scores: Tensor  # [slots, classes]

    class Options(Method.Options):
        weight: float = option(0.2, search=(0.05, 1))
        neighbours: int = option(5, search=(1, 10), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        slot_count = min(len(self.target), MAX_MEMORY_SIZE)
        self.register_buffer("memory_features", torch.zeros(slot_count, network.feature_dim))
        self.register_buffer("memory_scores", torch.zeros(slot_count, network.output_count))

    def aggregate_neighbors(self, features: Tensor, index: Tensor) -> Guess:
        """Average the scores of each sample's nearest neighbors, excluding the slot at `index`."""
        query_slots = index[:, None] % len(self.memory_features)
        similarity = features.detach() @ self.memory_features.T
        similarity = similarity.scatter(1, query_slots, -torch.inf)
        neighbor_count = min(self.options.neighbours, len(self.memory_features) - 1)
        nearest = similarity.topk(neighbor_count).indices
        return select_confident(Prediction(self.memory_scores[nearest].mean(1)))

    def guess(self, view: View) -> Guess:
        return self.aggregate_neighbors(self.network(view.images).features, view.index)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        guess = self.aggregate_neighbors(target.features, batch.target.index)
        weights = guess.confidence / target.units.mean(guess.confidence).clamp(min=1e-12)
        pseudo_label_loss = target.units.mean(guess.selected_mask.float()) * self.kind.loss(
            target, guess.classes, weights
        )
        self.update_memory(target, batch.target.index)
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": self.options.weight * self.progress * pseudo_label_loss,
        }

    @torch.no_grad()
    def update_memory(self, output: Output, index: Tensor) -> None:
        """Write the features and scores of all ranks' samples to their slots."""
        features, logits, index = (
            gather(values)[0] for values in (output.features, output.logits, index)
        )
        slots = index % len(self.memory_features)
        # Rows with the same slot all write the first row's values, so the write is deterministic.
        first_rows = (slots[:, None] == slots).int().argmax(1)
        self.memory_features[slots] = F.normalize(features)[first_rows]
        # Sharpen, then divide by each class's total, which upweights rare classes.
        self.memory_scores[slots] = normalize_columns(logits.softmax(1).square())[first_rows]
