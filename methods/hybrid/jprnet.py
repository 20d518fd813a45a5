"""The joint pixel and representation level network (JPRNet)."""

from geoshift.methods import Batch, Card, Family, Fidelity, Need, Stage, option
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.blocks.staging import extract_options
from geoshift.methods.blocks.translation import JointTranslationMethod, Translating
from geoshift.tasks.kinds.outputs import Output


class JointDANN(JointTranslationMethod, DANN):
    """Run DANN on translated source images, while the translator continues to train."""

    def forward_domains(self, batch: Batch) -> tuple[Output, Output]:
        source, target = self.forward_joint(
            self.translator(batch.source.images), batch.target.images
        )
        return source, target


class JPRNet(Translating):
    """Train a CycleGAN end to end with a feature discriminator on its translations."""

    card = Card(
        name="jprnet",
        paper="Shi et al., 2021, IEEE GRSL: its abstract, and as described by Xu et al., 2022",
        family=Family.HYBRID,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.FEATURES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The translator first trains alone for its budget, as in cyclegan, and is then "
        "also updated at each of the network's steps. The discriminator and its weight are those "
        "of dann.",
        revision=2,
    )

    class Options(DANN.Options):
        cycle: float = option(10.0, search=(1, 20))
        identity: float = option(0.0, search=(0, 5))

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        return [
            cls.build_translation_stage(options, translates=False),
            Stage(JointDANN, extract_options(options, DANN)),
        ]
