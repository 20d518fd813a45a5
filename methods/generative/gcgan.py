"""Implements training on source images that a geometry-consistent GAN (GcGAN) has translated."""

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.translation import Translating


class GcGAN(Translating):
    """Translate in one direction without a cycle loss, with equivariance to rotation instead."""

    card = Card(
        name="gcgan",
        paper="Fu et al., 2019, CVPR, as in the authors' code",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR},
        departures="The networks are those of cyclegan. The translation of the rotated image is "
        "rotated back and passed to the same discriminator, where the authors have a second one. "
        "The identity loss is computed on unrotated images only, at twice the weight.",
    )

    class Options(Method.Options):
        geometry: float = option(20.0, search=(5, 40))
        identity: float = option(10.0, search=(0, 20))
