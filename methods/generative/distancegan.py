"""Implements training on source images that DistanceGAN has translated."""

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.translation import Translating


class DistanceGAN(Translating):
    """Translate in one direction without a cycle loss, preserving the distances between images."""

    card = Card(
        name="distancegan",
        paper="Benaim and Wolf, 2017, NeurIPS, as in the authors' code",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR},
        departures="The networks are those of cyclegan. Each domain's distance statistics are "
        "estimated from 64 images.",
    )

    class Options(Method.Options):
        distance: float = option(1.0, search=(0.1, 10))
