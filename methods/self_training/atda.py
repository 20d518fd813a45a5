"""Implements asymmetric tri-training for domain adaptation (ATDA)."""

from math import ceil

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.pseudo_labels import PseudoLabelStore, select_confident
from geoshift.methods.blocks.sampling import get_augmented_view
from geoshift.methods.blocks.staging import RoundBasedMethod
from geoshift.tasks.kinds.outputs import Output


class ATDA(RoundBasedMethod):
    """Pseudo-label the target with two diverse heads, and train a third head on those labels."""

    card = Card(
        name="atda",
        paper="Saito et al., 2017, ICML, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.PROBABILITIES},
        departures="The heads are the track's, which are linear, and one update serves all three. "
        "There are 10 rounds, not 30, and the candidate set grows to the whole target over them. "
        "A target batch is sampled from the candidates, and the units that were not selected are "
        "ignored.",
    )

    class Options(Method.Options):
        rounds: int = option(10, search=(4, 30), ge=2)
        threshold: float = option(0.9, search=(0.7, 0.99), le=1)
        diversity: float = option(0.01, search=(0, 0.5))

    options: Options

    def build(self, network: Network) -> None:
        self.first_head, self.second_head = network.build_head(), network.build_head()
        self.pseudo_labels = PseudoLabelStore()

    @property
    def candidate_range(self) -> range:
        """This round's candidates: a growing range of indices, modulo the shuffled pool's size.

        Each round starts at a different offset.
        """
        start = self.round_index * len(self.target) // self.rounds
        return range(start, start + ceil(len(self.target) * self.round_index / (self.rounds - 1)))

    def guess(self, view: View) -> Guess:
        output = self.network(view.images)
        first, second = (
            self.kind.predict(output.with_head(head))
            for head in (self.first_head, self.second_head)
        )
        max_prediction = first._replace(values=torch.maximum(first.values, second.values))
        heads_agree = first.values.argmax(-1) == second.values.argmax(-1)
        candidates = self.candidate_range
        is_candidate = (view.index - candidates.start) % len(self.target) < len(candidates)
        keep_mask = (heads_agree.movedim(0, -1) & is_candidate).movedim(-1, 0)
        return select_confident(max_prediction, self.options.threshold).where(keep_mask)

    def refresh(self, round_: int) -> None:
        if round_:
            self.pseudo_labels.store_labels(
                self.kind,
                map(self.guess, map(self.target.get_view, self.target.get_chunk_indices())),
            )

    def losses(self, batch: Batch) -> Losses:
        view, candidates = batch.target, self.candidate_range
        if candidates:
            unwrapped_index = torch.randint(candidates.start, candidates.stop, [len(batch.labels)])
            index = unwrapped_index % len(self.target)
            view = get_augmented_view(self, self.target, index.numpy())
        source, target = self.forward_joint(batch.source.images, view.images)
        labeler_loss = self._compute_labeler_loss(source, batch.labels)
        if candidates:  # the labeler heads train on the source and the selected target units
            labels = self.pseudo_labels.get_labels(self.kind, view)
            target_ratio = self.pseudo_labels.coverage * len(self.target) / len(self.source)
            labeler_loss = (
                labeler_loss + target_ratio * self._compute_labeler_loss(target, labels)
            ) / (1 + target_ratio)
            third_head_loss = self.kind.loss(target, labels)
        else:
            third_head_loss = self.kind.loss(source, batch.labels)
        first, second = (
            head.get_parameter("weight") for head in (self.first_head, self.second_head)
        )
        overlap = (first.T @ second).abs().sum(0).mean()
        return {
            "task": labeler_loss,
            "pseudo": third_head_loss,
            "diversity": self.options.diversity * overlap,
        }

    def _compute_labeler_loss(self, output: Output, labels: Tensor) -> Tensor:
        first, second = (output.with_head(head) for head in (self.first_head, self.second_head))
        return self.kind.loss(first, labels) + self.kind.loss(second, labels)
