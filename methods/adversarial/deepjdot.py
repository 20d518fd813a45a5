"""Implements deep joint distribution optimal transport (DeepJDOT)."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.kernels import compute_squared_distances
from geoshift.methods.blocks.staging import WarmStartMethod
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_domains


class DeepJDOT(WarmStartMethod):
    """Couple the domains by optimal transport on features and labels, and minimize its cost."""

    card = Card(
        name="deepjdot",
        paper="Damodaran et al., 2018, ECCV, and the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.CHECKED,
        departures="One forward pass gives both the transport plan and the loss, and both use "
        "cross-entropy, as in skada. The authors' code computes the plan with squared error. "
        "Source batches are the track's, and are not balanced by class. The weights are those for "
        "digits; skada's are 1.",
    )

    class Options(Method.Options):
        warm_up: float = option(0.2, search=(0, 0.5), lt=1)
        feature_weight: float = option(0.001, search=(0.0001, 0.1))
        label_weight: float = option(0.0001, search=(0.0001, 1))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        domain_units, options = sample_domains(self.kind, source, target, batch), self.options
        return {
            "task": self.kind.loss(source, batch.labels),
            "transport": compute_transport_cost(
                *domain_units, options.feature_weight, options.label_weight
            ),
        }


def compute_transport_cost(
    source: SampledUnits, target: SampledUnits, feature_weight: float, label_weight: float
) -> Tensor:
    """Return the mean cost of the source-target pairs in an optimal transport plan.

    With equal masses in both domains, an optimal plan is a one-to-one assignment.

    Args:
        feature_weight: The weight of a pair's squared feature distance.
        label_weight: The weight of the target prediction's cross-entropy with the source label.
    """
    cost = feature_weight * compute_squared_distances(source.features, target.features)
    cost = cost - label_weight * source.one_hot @ target.logits.log_softmax(1).T
    # Units are in random order. Truncating the larger domain prevents the plan from selecting
    # only its low-cost units.
    pair_count = torch.minimum(source.valid.sum(), target.valid.sum())
    valid = torch.outer(
        *(units.valid * (units.valid.cumsum(0) <= pair_count) for units in (source, target))
    )
    # Invalid pairs get one cost above all others, so that as few as possible are assigned.
    masked_cost = torch.where(valid > 0, cost, cost.amax() + 1).detach().nan_to_num()
    pairs = tuple(map(torch.from_numpy, linear_sum_assignment(masked_cost.cpu().numpy())))
    return normalize_columns(valid[pairs]) @ cost[pairs]
