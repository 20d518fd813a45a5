"""Implements cycle self-training (CST)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod
from geoshift.methods.blocks.unit_sampling import SampledUnits, sample_domains
from geoshift.tasks.kinds.outputs import Units
from geoshift.tasks.ranks import total

RIDGE = 0.001


class CST(SelfLabelingMethod):
    """Fit a head to the target pseudo-labels, and minimize that head's error on the source."""

    card = Card(
        name="cst",
        paper="Liu et al., 2021, NeurIPS, as Li et al., 2023 and the authors' code have it",
        family=Family.SELF_TRAINING,
        needs={Need.FEATURES, Need.PROBABILITIES},
        departures="The entropy is that of the authors' code: of a fixed order, softened by a "
        "temperature, and normalized by class. Their FixMatch term and sharpness-aware optimizer "
        "are omitted. The cycle loss uses the bottleneck's features, not the backbone's. The "
        "weights are those for VisDA.",
    )

    class Options(Method.Options):
        weight: float = option(2.0, search=(0.5, 10))
        entropy: float = option(0.08, search=(0.01, 0.2))
        temperature: float = option(3.0, search=(1, 4), gt=0)
        order: float = option(1.9, search=(1.1, 2), gt=1)

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options, units = self.options, target.units
        cycle_loss = compute_cycle_loss(*sample_domains(self.kind, source, target, batch))
        return {
            "task": self.kind.loss(source, batch.labels),
            "cycle": options.weight * cycle_loss,
            "entropy": options.entropy
            * compute_tsallis_entropy(units, options.order, options.temperature),
        }


def compute_cycle_loss(source: SampledUnits, target: SampledUnits) -> Tensor:
    """Return the source's mean squared error under a ridge regression fitted to the target."""
    source_features, target_features = (
        F.normalize(units.features) * units.valid[:, None] for units in (source, target)
    )
    source_codes, target_codes = (
        units.one_hot - 1 / units.logits.shape[1] for units in (source, target)
    )
    identity = torch.eye(len(target_features), device=target_features.device)
    gram = target_features @ target_features.T + RIDGE * identity
    head = (
        target_features.T @ torch.linalg.solve_ex(gram, target_codes * target.valid[:, None]).result
    )
    return torch.dot(source.weights, (source_features @ head - source_codes).square().mean(1))


def compute_tsallis_entropy(units: Units, order: float, temperature: float) -> Tensor:
    """Return the Tsallis entropy of order `order`, normalized by class.

    Every class has the same weight whatever its unit count, so collapsing to a single class does
    not lower the loss.
    """
    logits = units.logits / temperature
    weights = (1 + (-entropy(logits.detach())).exp()) * units.valid
    power_sums, class_sums = (
        total(weights @ (exponent * logits.log_softmax(1)).exp()) for exponent in (order, 1)
    )
    return (1 - power_sums / class_sums.clamp(min=1e-12)).sum() / (order - 1)
