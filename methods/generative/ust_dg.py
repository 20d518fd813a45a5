"""Implements unsupervised style transfer with DualGAN (UST-DG)."""

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.translation import Translating
from geoshift.methods.blocks.translators import Design


class USTDG(Translating):
    """Translate with DualGAN, which has non-residual generators and Wasserstein critics."""

    card = Card(
        name="ust-dg",
        paper="UST-DG as Xu et al., 2022 describe it, and the code of DualGAN (Yi et al., 2017)",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The critics have the architecture of cyclegan's discriminators, and take one "
        "step for each generator step. The cycle weight is CycleGAN's; DualGAN's, 500, is for a "
        "far longer budget.",
    )

    class Options(Method.Options):
        cycle: float = option(10.0, search=(1, 500))
        penalty: float = option(10.0, search=(1, 20))

    @classmethod
    def design(cls, options: Options) -> Design:
        return super().design(options).model_copy(update={"generator": "plain"})
