"""The batches that methods train on. They have no field for a target label."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.outputs import Prediction

NO_TARGET_MESSAGE = (
    "this stage has no target: its trait `uses_target` is False, or the setting has no target pool"
)
NO_SOURCE_MESSAGE = "this stage has no source: in this setting, only the first stage can read it"


@dataclass(frozen=True)
class View:
    """Augmented samples of one domain. A no-data pixel is NaN in every band."""

    images: Tensor  # [N, bands, rows, columns], or [N, D] on a frozen track; not normalized
    index: Tensor  # [N] indices into the domain's pool, for per-sample state
    geometry: Tensor  # [N, 2, 3] affine transforms that were applied, for `Kind.move`


class Guess(NamedTuple):
    """Pseudo-labels, as the arguments of `Kind.pseudo_labels`."""

    prediction: Prediction  # the labeling model's score for each class
    classes: Tensor  # [N, *U], IGNORE where a unit is excluded from training

    @property
    def confidence(self) -> Tensor:
        """The highest class score of each unit, [N, *U]."""
        return self.prediction.values.amax(-1)

    @property
    def selected_mask(self) -> Tensor:
        """True for the units that have a pseudo-label, [N, *U]."""
        return self.classes != IGNORE

    def where(self, keep_mask: Tensor) -> "Guess":
        """Return a copy whose classes are IGNORE where `keep_mask` is False."""
        return Guess(self.prediction, torch.where(keep_mask, self.classes, IGNORE))


class Batch:
    """The samples of one training step. Reading a domain that the stage lacks raises an error.

    Attributes:
        labels: The labels of the source samples.
        rank_fraction: The fraction of the track's batch that this rank holds.
    """

    def __init__(
        self,
        source: View | None,
        labels: Tensor,
        target: View | None = None,
        rank_fraction: float = 1.0,
    ) -> None:
        self._source, self.labels, self._target = source, labels, target
        self.rank_fraction = rank_fraction

    def to(self, *_: object, **__: object) -> "Batch":
        """Return this batch, which was created on the device. Lightning calls this."""
        return self

    @property
    def source(self) -> View:
        if self._source is None:
            raise AttributeError(NO_SOURCE_MESSAGE)
        return self._source

    @property
    def target(self) -> View:
        if self._target is None:
            raise AttributeError(NO_TARGET_MESSAGE)
        return self._target
