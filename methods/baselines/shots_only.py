"""The few-shot baseline that ignores the source."""

from dataclasses import replace

from geoshift.methods import Card, Family, Need
from geoshift.methods.baselines.source_and_shots import SourceAndShots
from geoshift.methods.pool import LabelledPool


class ShotsOnly(SourceAndShots):
    """Train only on the few labeled target samples: the baseline for few-shot methods."""

    card = Card(
        name="shots-only",
        paper="none",
        family=Family.BASELINE,
        needs={Need.SHOTS},
        settings={"few-shot"},
        shallow=True,
    )
    traits = replace(SourceAndShots.traits, supports_different_bands=True)

    def training_pool(self, translated: LabelledPool) -> LabelledPool:
        assert self.context.shots
        return self.context.shots
