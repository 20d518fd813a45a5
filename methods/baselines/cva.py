"""Change vector analysis, an unsupervised change detection baseline."""

from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.blocks.change_thresholds import ThresholdChangeDetector
from geoshift.tasks.networks.encoders import Scaler


class CVA(ThresholdChangeDetector):
    """Change vector analysis: threshold the norm of the difference between two dates' spectra."""

    card = Card(
        name="cva",
        paper="Malila, 1980, LARS Symposia, in its textbook form",
        family=Family.BASELINE,
        needs={Need.IMAGES, Need.PAIRS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Each date's bands are z-scored on the target, the vector's direction is not "
        "used, and the threshold is Otsu's.",
    )

    def prepare(self) -> None:
        self.scaler = Scaler(self.target.moments)

    def compute_magnitude(self, images: Tensor) -> Tensor:
        before, after = self.scaler.forward(images).chunk(2, dim=1)
        return (after - before).square().sum(1).sqrt()
