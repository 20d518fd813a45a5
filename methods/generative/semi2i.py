"""Implements semantically consistent image-to-image translation (SemI2I)."""

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.translation import Translating
from geoshift.methods.blocks.translators import Design


class SemI2I(Translating):
    """Swap two autoencoders' styles by AdaIN, preserving content and edges, then fine-tune."""

    card = Card(
        name="semi2i",
        paper="Tasar et al., 2020, IGARSS: its abstract, Xu et al., 2022 and an open port",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The weights are the port's. The autoencoders and discriminators are those of "
        "cyclegan: each level of a decoder adds its encoder's feature map, where the port's "
        "concatenates the first, and discriminators also train on a replay buffer of generated "
        "images.",
    )

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0, 0.7), lt=1)
        cycle: float = option(20.0, search=(1, 30))  # cross reconstruction
        identity: float = option(10.0, search=(1, 20))  # self reconstruction
        edges: float = option(25.0, search=(1, 50))

    @classmethod
    def design(cls, options: Options) -> Design:
        return super().design(options).model_copy(update={"generator": "styles"})
