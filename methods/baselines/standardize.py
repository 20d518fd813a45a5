"""Per-domain standardization of the inputs."""

from copy import deepcopy

from torch import Tensor

from geoshift.methods import Card, Family, Method, Network, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.networks.encoders import Scaler


class Standardize(Method):
    """Z-score each band or feature with the statistics of its domain.

    The target's z-scores are converted to source units, which preserves the normalization that
    the network was trained with.
    """

    card = Card(name="standardize", paper="none", family=Family.BASELINE, shallow=True)

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(SourceOnly), Stage(cls, options, share=0)]

    def prepare(self) -> None:
        self.source_scaler = Scaler(self.source.scene.moments)
        self.target_scaler = Scaler(self.target.moments)

    def predict(self, images: Tensor) -> Prediction:
        # A restoration's residual is added to the original `images`.
        maps = self.network.encoder(
            self.source_scaler.inverse_transform(self.target_scaler(images))
        )
        return self.kind.predict(self.network.decode(images, maps))

    def export_network(self, images: Tensor) -> Network:
        """Fold both scalers into the network's input normalization."""
        network, source, target = deepcopy(self.network), self.source_scaler, self.target_scaler
        scaler = network.encoder.scaler
        scaler.mean = target.inverse_transform(source(scaler.mean[None]))[0]
        scaler.std = scaler.std * target.std / source.std
        return network
