"""Implements multi-level adversarial domain adaptation (MLADA)."""

from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.adversarial.adda import ADDA
from geoshift.methods.blocks.feature_maps import list_feature_maps, map_to_units
from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.kinds.outputs import Output, Units


class MLADA(ADDA):
    """ADDA with a discriminator at each of three depths."""

    card = Card(
        name="mlada",
        paper="Zhang et al., 2019, IEEE Access 7: its abstract, and Xu et al., 2022",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.IMAGES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources do not specify which levels are used or how they are combined. "
        "Here they are the two deepest feature maps and the features, with equal weights. All "
        "else is as in adda.",
    )

    def extract_levels(self, output: Output, images: Tensor) -> list[Units]:
        map_units = [
            map_to_units(output.maps[name], images) for name in list_feature_maps(output.maps)[-2:]
        ]
        return [subsample_units(units) for units in (*map_units, output.units)]
