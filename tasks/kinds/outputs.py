"""Network outputs and predictions, in a format that is common to all kinds.

In shapes, `*U` denotes a kind's unit axes: none for a scene, rows and columns for pixels, and one
axis for proposals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from geoshift.tasks.ranks import total

Head = Callable[[Tensor], Tensor]  # maps features to logits


class Units(NamedTuple):
    """A flattened output, with one row for each image, pixel or proposal."""

    features: Tensor  # [units, D]
    logits: Tensor  # [units, K]
    valid: Tensor  # [units], 1.0 or 0.0; a weight, because selecting rows would synchronize a GPU

    def mean(self, values: Tensor) -> Tensor:
        """Average `values`, [units] or [units, D], over the valid units of all ranks."""
        return total(self.valid @ values) / self.count_valid().clamp(min=1)

    def with_weights(self, weights: Tensor) -> "Units":
        """Return units whose `mean` is weighted. It is exact if the weights sum to at least 1."""
        return self._replace(valid=self.valid * weights.detach())

    def count_valid(self) -> Tensor:
        """Return the sum of `valid` over all ranks."""
        return total(self.valid.sum())


@dataclass(frozen=True)
class Output:
    """The result of a forward pass. A kind may add fields in a subclass."""

    maps: dict[str, Tensor]  # the encoder's feature maps by name, in the encoder's precision
    features: Tensor  # [N, *U, D], float32
    logits: Tensor  # [N, *U, K], float32
    valid: Tensor  # [N, *U]
    head: Head  # the head that produced `logits`, for losses that apply it to other features

    @property
    def units(self) -> Units:
        return Units(self.features.flatten(0, -2), self.logits.flatten(0, -2), self.valid.flatten())

    def with_head(self, head: Head) -> Self:
        """Return a copy whose logits are computed by `head` from the same features."""
        return replace(self, logits=head(self.features), head=head)

    def __getitem__(self, index: slice) -> Self:
        """Slice all tensors along the batch axis."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors: dict[str, Any] = {
            name: value[index] for name, value in values.items() if isinstance(value, Tensor)
        }
        maps = {name: feature_map[index] for name, feature_map in self.maps.items()}
        return replace(self, maps=maps, **tensors)


def concatenate_batches(parts: Sequence[Any]) -> Any:
    """Concatenate tensors, or equal structures of outputs, dictionaries and tuples, on axis 0."""
    match first := parts[0]:
        case Tensor():
            return torch.cat(list(parts))
        case Output():
            return replace(first, **concatenate_batches([vars(part) for part in parts]))
        case dict():
            return {key: concatenate_batches([part[key] for part in parts]) for key in first}
        case tuple():
            return tuple(map(concatenate_batches, zip(*parts, strict=True)))
    return first


class Prediction(NamedTuple):
    """The predictions for a batch of images."""

    values: Tensor  # [N, *U, K]: class probabilities (all zero for an invalid unit), or an image
    boxes: Tensor | None = None  # [N, *U, K, 4] in fractions of the image size; detection only
    novelty: Tensor | None = None  # [N]: higher for samples of unknown classes
    rejected: Tensor | None = None  # [N]: whether each sample is predicted to be unknown

    def cpu(self) -> "Prediction":
        return Prediction._make(None if tensor is None else tensor.cpu() for tensor in self)
