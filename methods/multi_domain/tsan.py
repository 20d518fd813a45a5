"""TSAN: two-stage adaptation to several targets."""

from geoshift.methods import Card, Family, Fidelity, Need, option
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.blocks.staging import WarmStartMethod
from geoshift.methods.multi_domain.amean import AMEAN


class TSAN(WarmStartMethod, AMEAN):
    """First align the source with the mixed target, and then the latent targets with each other."""

    card = Card(
        name="tsan",
        paper="Zheng et al., 2021, IEEE TGRS 60, as Xu et al., 2022 describe it",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-target"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The authors' code joins the two stages in one loss, which is amean's. Here "
        "they follow each other, as the paper's title has it. Otherwise as for amean.",
    )
    warm_up_method = DANN

    class Options(AMEAN.Options):
        warm_up: float = option(0.5, search=(0.2, 0.7), lt=1)
        targets: int = option(4, search=(2, 6), ge=2, le=64)
