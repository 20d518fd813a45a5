"""AdaBN: adaptive batch normalization."""

from torch import Tensor

from geoshift.methods import Card, Family, Method, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.tasks.kinds.outputs import Prediction


class AdaBN(Method):
    """Recompute the source network's BatchNorm statistics on the target."""

    card = Card(
        name="adabn",
        paper="Li et al., 2018, Pattern Recognition 80",
        family=Family.BASELINE,
        settings={"closed", "source-free", "test-time"},
        departures="On a frozen track, the only BatchNorm layer is in the bottleneck. In the "
        "test-time setting, the statistics are accumulated over the test stream.",
    )

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(SourceOnly), Stage(cls, options, share=0)]

    def fit_predictor(self) -> None:
        self.sample_count = 0
        for images in self.context.target.iterate_chunks() if self.context.target else ():
            self._update_statistics(images)

    def predict(self, images: Tensor) -> Prediction:
        if self.context.target is None:
            self._update_statistics(images)
        return super().predict(images)

    def _update_statistics(self, images: Tensor) -> None:
        self.sample_count += len(images)
        for layer in self.get_batch_norms():
            # A cumulative mean over samples. The first chunk overwrites the source statistics.
            layer.train().momentum = len(images) / self.sample_count
        self.network(images)
        self.eval()
