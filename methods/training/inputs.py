"""The data that training receives for one run. It has no field for the labels that are scored."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from geoshift.methods.pool import LabelledPool, Pool
from geoshift.tasks.config.settings import SETTINGS, SettingSpec
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.kinds.base import Kind


@dataclass(frozen=True)
class TrainingInputs:
    """The pools and configuration that the stages of a method are trained on.

    Attributes:
        source_key: The hash that represents the content of `source` in stage cache keys.
        target_key: The same for `target`.
        evaluation_key: The same for the data of the intermediate scores.
        domain_pair: The unlabeled pools that a symmetric translator trains on.
        shots: Labeled target samples, for a method that needs them.
        paired_pools: Source and target samples at the same locations, likewise.
        query_rounds: The number of query rounds in the active setting.
        domains: With several sources, the domain index of each source sample.
    """

    kind: Kind
    track: Track
    bands: list[str]
    seed: int
    source: LabelledPool
    target: Pool
    source_key: str = ""
    target_key: str = ""
    evaluation_key: str = ""
    domain_pair: "DomainPair | None" = None
    shots: LabelledPool | None = None
    paired_pools: tuple[Pool, Pool] | None = None
    query_rounds: int = 0
    domains: Ints | None = None
    setting_spec: SettingSpec = SETTINGS["closed"]

    def to(self, device: torch.device) -> "TrainingInputs":
        """Return inputs whose source and target pools load their samples onto `device`."""
        source, target = replace(self.source, device=device), replace(self.target, device=device)
        return replace(self, source=source, target=target)


class DomainPair(NamedTuple):
    """Both domains without labels, in an order that does not depend on the direction."""

    first: Pool
    second: Pool
    key: str
    is_reversed: bool  # `first` is the target
