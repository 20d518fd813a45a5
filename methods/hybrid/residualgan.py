"""ResiDualGAN: resize-residual DualGAN translation, followed by output-space alignment."""

from geoshift.methods import Card, Family, Method, Need, Stage, option
from geoshift.methods.adversarial.adaptsegnet import AdaptSegNet
from geoshift.methods.blocks.translation import Translating


class ResiDualGAN(Translating):
    """Translate by a DualGAN with residual, resizing generators, then align the output space."""

    card = Card(
        name="residualgan",
        paper="Zhao et al., 2023, Remote Sensing 15, as in the authors' code",
        family=Family.HYBRID,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PIXELS},
        departures="A task resamples its domains to one resolution, so on a board the resizing "
        "has no effect. The loss weights are those of the authors' run script. The networks are "
        "those of cyclegan, and the Wasserstein critics take one step per generator step, not "
        "five. The second stage is single-level adaptsegnet, which halves its discriminator's "
        "loss.",
    )

    class Options(Method.Options):
        cycle: float = option(10.0, search=(1, 20))
        penalty: float = option(1.0, search=(1, 10))
        weight: float = option(0.02, search=(0.001, 0.1))

    @classmethod
    def then(cls, options: Options, share: float) -> Stage:
        one_level = AdaptSegNet.Options(weight=options.weight, auxiliary_task=0, auxiliary_weight=0)
        return Stage(AdaptSegNet, one_level, share)
