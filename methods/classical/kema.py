"""Kernel manifold alignment (KEMA)."""

from geoshift.methods import Card, Family, Need, option
from geoshift.methods.blocks.estimators import Classical
from geoshift.methods.classical.ssma import SSMA, SSMAAligner


class KEMAAligner(SSMAAligner):
    """Apply SSMA in the feature space of one Gaussian kernel per domain.

    Args:
        width: A factor on each kernel's squared bandwidth.
    """

    width: float = 1.0


class KEMA(Classical):
    """Kernel manifold alignment, using a few labeled target samples."""

    card = Card(
        name="kema",
        paper="Tuia and Camps-Valls, 2016, PLoS ONE",
        family=Family.CLASSICAL,
        needs={Need.VECTORS, Need.SHOTS},
        settings={"few-shot"},
        departures="As for ssma. It is the paper's reduced-rank form, with 500 landmarks per "
        "domain.",
    )
    estimator = KEMAAligner

    class Options(SSMA.Options):
        width: float = option(KEMAAligner.width, search=(0.1, 10), gt=0)
