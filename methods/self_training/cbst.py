"""Implements class-balanced self-training (CBST)."""

import numpy as np
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.pseudo_labels import (
    PseudoLabelStore,
    generate_balanced_labels,
    select_balanced,
)
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.tasks.core.arrays import Ints


class CBST(RoundBasedMethod, WarmStartMethod):
    """Self-train in rounds on the most confident fraction of each predicted class."""

    card = Card(
        name="cbst",
        paper="Zou et al., 2018, ECCV",
        family=Family.SELF_TRAINING,
        needs={Need.PROBABILITIES},
        departures="No spatial priors, rare-class mining or source subsampling. The source model "
        "is trained within the budget, and four rounds divide the remainder; the authors run 5 to "
        "12.",
    )

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.2, 0.7), lt=1)
        rounds: int = option(4, search=(2, 7), ge=1)
        first_portion: float = option(0.2, search=(0.1, 0.5), le=1)
        portion_step: float = option(0.05, search=(0, 0.2))
        max_portion: float = option(0.5, search=(0.3, 1), le=1)

    options: Options
    thresholds: Tensor

    def build(self, network: Network) -> None:
        self.pseudo_labels = PseudoLabelStore()

    def refresh(self, round_: int) -> None:
        options = self.options
        fraction = min(options.first_portion + round_ * options.portion_step, options.max_portion)
        index = self.get_indices_to_label()
        thresholds, guesses = generate_balanced_labels(
            map(self.predict, self.target.select_subset(index).iterate_chunks()), fraction
        )
        self.register_buffer("thresholds", thresholds)
        self.pseudo_labels.store_labels(self.kind, guesses, index)

    def get_indices_to_label(self) -> Ints:
        """Return the indices of the target samples to pseudo-label in this round."""
        return np.arange(len(self.target))

    def guess(self, view: View) -> Guess:
        prediction = self.predict(view.images)
        return Guess(prediction, select_balanced(prediction.values, self.thresholds))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        labels = self.pseudo_labels.get_labels(self.kind, batch.target)
        # The paper sums over samples, so a selected target unit has a source unit's weight.
        pseudo_label_loss = self.pseudo_labels.coverage * self.kind.loss(target, labels)
        return {"task": self.kind.loss(source, batch.labels), "pseudo": pseudo_label_loss}
