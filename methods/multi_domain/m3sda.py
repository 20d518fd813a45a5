"""M3SDA: moment matching for multi-source domain adaptation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.multi_source import MultiHeadMethod
from geoshift.methods.blocks.unit_sampling import normalize_columns
from geoshift.tasks.kinds.outputs import Units


def compute_moment_distance(sources: Sequence[Units], target: Units) -> Tensor:
    """Sum, for orders 1 and 2, the mean source-to-target and source-to-source distances."""
    is_present, terms = torch.stack([units.count_valid() > 0 for units in sources]).float(), []
    pair_mask = (is_present[:, None] * is_present).triu(1)
    for order in 1, 2:
        moments = torch.stack([units.mean(units.features**order) for units in (*sources, target)])
        distances = ((moments[:, None] - moments).square().mean(2) + 1e-12).sqrt()
        terms += [
            distances[-1, :-1] @ normalize_columns(is_present),
            distances[:-1, :-1].flatten() @ normalize_columns(pair_mask.flatten()),
        ]
    return torch.stack(terms).sum()


class M3SDA(MultiHeadMethod):
    """Match the moments of each source to the target's, and to each other's."""

    card = Card(
        name="m3sda",
        paper="Peng et al., 2019, ICCV, without the second heads of its beta variant",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The authors' code shares two heads between the sources, and takes five "
        "centred moments. Here each source has a head, there are two plain moments, and a "
        "distance is a root mean square, so that the weight suits any width. The heads vote "
        "equally.",
    )

    class Options(Method.Options):
        weight: float = option(0.5, search=(0.05, 5))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        moments = compute_moment_distance(self.split_by_source(source.units, batch), target.units)
        return {
            "task": self.compute_supervised_loss(source, batch),
            "moments": self.options.weight * moments,
        }
