"""Implements MRNet: memory regularization, followed by rectified pseudo-label learning."""

from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.adversarial.adaptsegnet import AdaptSegNet
from geoshift.methods.blocks.feature_maps import AuxiliaryHead, to_pixel_output
from geoshift.methods.blocks.pseudo_labels import PseudoLabelStore, select_confident
from geoshift.methods.blocks.staging import WarmStartMethod
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.outputs import Output, Prediction, Units


def fuse_outputs(main: Output, auxiliary: Output) -> Output:
    """Return `main` with half of the logits of `auxiliary` added."""
    return replace(main, logits=main.logits + auxiliary.logits / 2)


def compute_kl_divergence(first: Tensor, second: Tensor) -> Tensor:
    """Return KL(first || second) for each row of logits."""
    return (first.softmax(1) * (first.log_softmax(1) - second.log_softmax(1))).sum(1)


def compute_rectified_loss(main: Units, auxiliary: Units, classes: Tensor) -> Tensor:
    """Return the cross-entropy weighted by exp(-variance), plus the variance as a regularizer.

    The variance of a unit is the KL divergence between the `main` and `auxiliary` heads.
    """
    variance = compute_kl_divergence(main.logits, auxiliary.logits)
    cross_entropy = F.cross_entropy(main.logits, classes, ignore_index=IGNORE, reduction="none")
    return main.mean((-variance).exp() * cross_entropy + variance)


class MemoryRegularization(AdaptSegNet):
    """The first stage of MRNet, in which both heads also fit their fused target prediction."""

    class Options(AdaptSegNet.Options):
        auxiliary_task: float = 0.5
        memory: float = 0.1

    options: Options

    def compute_alignment_losses(self, source: Output, target: Output, labels: Tensor) -> Losses:
        head_outputs = target, self.auxiliary(target)
        fused_logits = fuse_outputs(*head_outputs).units.logits.detach()
        divergence = compute_kl_divergence(
            fused_logits, head_outputs[0].units.logits
        ) + compute_kl_divergence(fused_logits, head_outputs[1].units.logits)
        steps = self.context.steps
        is_active = self.iteration - steps.start >= 0.6 * len(steps)
        memory_loss = (self.options.memory if is_active else 0.0) * target.units.mean(divergence)
        return super().compute_alignment_losses(source, target, labels) | {"memory": memory_loss}


class MRNet(WarmStartMethod):
    """Self-train on every pixel, downweighting pseudo-labels where two heads disagree."""

    card = Card(
        name="mrnet",
        paper="Zheng and Yang, 2020, IJCAI, and 2021, IJCV 129, and the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.PIXELS, Need.PROBABILITIES},
        departures="The first stage has the heads and discriminators of adaptsegnet, with one "
        "discriminator on each head's output. The rectified loss is the paper's; the authors' "
        "code reverses its divergence and adds a symmetric term. Their code's class weights and "
        "hard-pixel mining are omitted, as are dropout, and flipping and scaling in prediction.",
    )
    warm_up_method = MemoryRegularization
    auxiliary: AuxiliaryHead

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.3, 0.8), lt=1)

    @property
    def rounds(self) -> int:
        return 1

    def build(self, network: Network) -> None:
        self.pseudo_labels = PseudoLabelStore()

    def refresh(self, round_: int) -> None:
        self.pseudo_labels.store_labels(
            self.kind, map(select_confident, map(self.predict, self.target.iterate_chunks()))
        )

    def guess(self, view: View) -> Guess:
        return select_confident(self.predict(view.images))

    def losses(self, batch: Batch) -> Losses:
        output = self.network(batch.target.images)
        labels = self.pseudo_labels.get_labels(self.kind, batch.target)
        main, auxiliary = (
            to_pixel_output(head_output).units for head_output in (output, self.auxiliary(output))
        )
        return {"rectified": compute_rectified_loss(main, auxiliary, labels.flatten().long())}

    def predict(self, images: Tensor) -> Prediction:
        output = self.network(images)
        return self.kind.predict(fuse_outputs(output, self.auxiliary(output)))
