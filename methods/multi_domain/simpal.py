"""SImpAl: implicit alignment by classifier agreement, for multi-source adaptation."""

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.multi_source import MultiHeadMethod
from geoshift.tasks.kinds.outputs import Output, Prediction


class SImpAl(MultiHeadMethod):
    """Every head learns from every source, and then from the target samples that all agree on."""

    card = Card(
        name="simpal",
        paper="Venkat et al., 2020, NeurIPS, as in the authors' code",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source"},
        departures="The source and the target share each step. Pseudo-labels are fresh at each, "
        "so they are not stored and fed in the order of their margins.",
    )

    class Options(Method.Options):
        warm_up: float = option(0.4, search=(0.1, 0.6), le=1)
        pseudo: float = option(1.0, search=(0.1, 1))

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.class_mask.fill_(True)

    def select_unanimous(self, output: Output) -> Guess:
        """Pseudo-label the samples for which all heads predict the same class."""
        classes = self.compute_head_logits(output.features).argmax(2)
        guess = Guess(
            Prediction(self.predict_probabilities(output.features).detach()), classes[:, 0]
        )
        return guess.where((classes == classes[:, :1]).all(1))

    def guess(self, view: View) -> Guess:
        return self.select_unanimous(self.network(view.images))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        weight = self.options.pseudo if self.progress >= self.options.warm_up else 0.0
        return {
            "task": self.compute_head_pseudo_label_loss(
                source, Guess(Prediction(source.logits), batch.labels.long())
            ),
            "pseudo": weight
            * self.compute_head_pseudo_label_loss(target, self.select_unanimous(target)),
        }
