"""MB-Net: a multi-branch network for multi-source scene classification."""

from torch import nn

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.multi_source import MultiHeadMethod, average_present_sources


class MBNet(MultiHeadMethod):
    """A branch for each source, whose mean features and outputs are matched to the target's."""

    card = Card(
        name="mb-net",
        paper="Al Rahhal et al., 2018, Remote Sensing 10: its abstract, and Xu et al., 2022",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The summaries give no norm or weights. Here a branch has one hidden layer, "
        "the losses are mean squared differences, and the branches' probabilities are averaged.",
    )

    class Options(Method.Options):
        features: float = option(1.0, search=(0.1, 10))
        outputs: float = option(1.0, search=(0.1, 10))

    options: Options

    def build_head(self, network: Network) -> nn.Module:
        hidden = nn.Sequential(nn.Linear(network.feature_dim, network.feature_dim), nn.ReLU())
        return nn.Sequential(hidden, network.build_head())

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units, feature_losses, output_losses = (
            self.split_by_source(source.units, batch),
            [],
            [],
        )
        for units, branch in zip(source_units, self.heads, strict=True):
            hidden, head = branch.children()
            source_features, target_features = hidden(source.features), hidden(target.features)
            feature_losses.append(
                (units.mean(source_features) - target.units.mean(target_features)).square().mean()
            )
            gap = units.mean(head(source_features).softmax(1)) - target.units.mean(
                head(target_features).softmax(1)
            )
            output_losses.append(gap.square().mean())
        return {
            "task": self.compute_supervised_loss(source, batch),
            "features": self.options.features
            * average_present_sources(feature_losses, source_units),
            "outputs": self.options.outputs * average_present_sources(output_losses, source_units),
        }
