"""The supervised upper bound, trained on target labels."""

from dataclasses import replace

from geoshift.methods import Card, Family, Need
from geoshift.methods.baselines.source_only import SourceOnly


class TargetOnly(SourceOnly):
    """Train on the labeled training split of the target: an upper bound, shown but not ranked."""

    # With `Need.TARGET_LABELS`, `self.source` is the training split of the target.
    card = Card(
        name="target-only",
        paper="none",
        family=Family.BASELINE,
        needs={Need.TARGET_LABELS},
        settings={"closed", "generalization", "source-free", "test-time"},
        shallow=True,
    )
    traits = replace(SourceOnly.traits, reusable=False, supports_different_bands=True)
