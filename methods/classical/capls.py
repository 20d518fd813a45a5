"""Confidence-aware pseudo-label selection (CAPLS)."""

from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.blocks.arrays.selective_projection import SelectiveProjection
from geoshift.methods.blocks.estimators import Classical


class CAPLS(Classical):
    """Learn a subspace from the source and the most confident pseudo-labels of each class."""

    card = Card(
        name="capls",
        paper="Wang et al., 2019, IJCNN, as in the authors' code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        departures="The last projection uses every target sample. The authors' code stops one "
        "round earlier, and drops the least confident sample of each selection.",
    )
    estimator = SelectiveProjection
    z_scores = False

    class Options(Method.Options):
        dimensions: int = option(128, search=(16, 128), ge=1)
        rounds: int = option(10, search=(5, 20))
