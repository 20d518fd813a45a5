"""Base classes of multi-source methods. A batch mixes the source domains at random."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Guess, Method, Network
from geoshift.methods.blocks.unit_sampling import encode_one_hot, normalize_columns
from geoshift.tasks.kinds.outputs import Output, Prediction, Units

ABSENT_CLASS_LOGIT = -1e4  # for a class that has no samples in a source


class MultiSourceMethod(Method):
    """A method that uses the source domain of each sample."""

    source_ids: Tensor  # for each sample of the source pool, from 0 to `source_count - 1`

    def prepare(self) -> None:
        assert self.context.domains is not None
        self.register_buffer(
            "source_ids", torch.from_numpy(np.unique(self.context.domains, return_inverse=True)[1])
        )
        self.source_count = int(self.source_ids.max()) + 1

    def get_source_one_hot(self, batch: Batch) -> Tensor:
        """Return the source domain of each sample in `batch`, as [samples, sources]."""
        source_ids = self.source_ids[batch.source.index]
        return encode_one_hot(source_ids, torch.ones_like(source_ids).float(), self.source_count)

    def count_source_class_samples(self) -> Tensor:
        """Return the sample counts of the source pool, as [sources, classes]."""
        flat_indices = self.source_ids * self.kind.class_count + self.source.get_labels()
        counts = flat_indices.bincount(minlength=self.source_count * self.kind.class_count)
        return counts.view(self.source_count, -1)

    def split_by_source(self, units: Units, batch: Batch) -> list[Units]:
        """Return `units` once per source, with the samples of the other sources marked invalid."""
        return [units.with_weights(mask) for mask in self.get_source_one_hot(batch).T]


def average_present_sources(losses: Sequence[Tensor], source_units: Sequence[Units]) -> Tensor:
    """Average the per-source `losses` over the sources that have a sample in the batch."""
    present = torch.stack([units.count_valid() > 0 for units in source_units])
    return (torch.stack(list(losses)) * present).sum() / present.sum().clamp(min=1)


class MultiHeadMethod(MultiSourceMethod):
    """A method with one head per source, which predicts only the classes of that source."""

    traits = replace(MultiSourceMethod.traits, exports_network=False)
    class_mask: Tensor  # [sources, classes], True where the source has samples of the class

    def build(self, network: Network) -> None:
        self.heads = nn.ModuleList(self.build_head(network) for _ in range(self.source_count))
        self.register_buffer("class_mask", self.count_source_class_samples() > 0)

    def build_head(self, network: Network) -> nn.Module:
        return network.build_head()

    def compute_head_logits(self, features: Tensor) -> Tensor:
        """Return the logits of all heads, as [samples, sources, classes]."""
        return torch.stack([head(features) for head in self.heads], 1).masked_fill(
            ~self.class_mask, ABSENT_CLASS_LOGIT
        )

    def compute_supervised_loss(self, source: Output, batch: Batch) -> Tensor:
        """Return the task loss, in which each sample trains only the head of its source."""
        logits = (
            self.compute_head_logits(source.features) * self.get_source_one_hot(batch)[..., None]
        ).sum(1)
        return self.kind.loss(replace(source, logits=logits), batch.labels)

    def get_source_weights(self) -> Tensor:
        """Return the weight of each source's head in the fused prediction."""
        return torch.ones(self.source_count, device=self.class_mask.device)

    def fuse_logits(self, logits: Tensor) -> Tensor:
        """Return probabilities [samples, classes] from `logits` [samples, sources, classes].

        The probability of a class is a weighted mean over the sources that have that class.
        """
        weights = normalize_columns(self.get_source_weights()[:, None] * self.class_mask)
        return F.normalize((logits.softmax(2) * weights).sum(1), p=1)

    def predict_probabilities(self, features: Tensor) -> Tensor:
        return self.fuse_logits(self.compute_head_logits(features))

    def predict(self, images: Tensor) -> Prediction:
        return Prediction(self.predict_probabilities(self.network(images).features))

    def compute_head_pseudo_label_loss(self, target: Output, guess: Guess) -> Tensor:
        """Return the mean loss of the heads, each on the pseudo-labels of its source's classes."""
        keep_masks = self.class_mask[:, guess.classes.clamp(min=0)]
        outputs = [
            replace(target, logits=logits)
            for logits in self.compute_head_logits(target.features).unbind(1)
        ]
        head_losses = [
            self.kind.loss(output, guess.where(keep_mask).classes)
            for output, keep_mask in zip(outputs, keep_masks, strict=True)
        ]
        return torch.stack(head_losses).mean()
