"""The dehazing baseline that scores the input images."""

from dataclasses import replace

from torch import Tensor

from geoshift.methods import Card, Family, Method, Need, Stage
from geoshift.tasks.kinds.outputs import Prediction


class Identity(Method):
    """Return the hazy input image unchanged."""

    card = Card(name="identity", paper="none", family=Family.BASELINE, needs={Need.RESTORATION})
    traits = replace(Method.traits, trains_network=False, uses_target=False)

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(cls, options, share=0)]

    def predict(self, images: Tensor) -> Prediction:
        return Prediction(images.movedim(1, -1).nan_to_num())
