"""The interfaces that make a method independent of the task kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray
from torch import Tensor, nn

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.tiling import Grid
from geoshift.tasks.kinds.outputs import Output, Prediction
from geoshift.tasks.networks.encoders import ChannelStatistics, Encoder
from geoshift.tasks.scoring import Statistics

SaveArray = Callable[[str, NDArray[Any]], None]  # saves a named array in the run directory


class Network(nn.Module, ABC):
    """An encoder, layers that turn its maps into one feature vector per unit, and a head."""

    encoder: Encoder
    head: nn.Module
    feature_dim: int
    output_count: int

    def forward(self, images: Tensor) -> Output:
        return self.decode(images, self.encoder(images))

    @abstractmethod
    def decode(self, images: Tensor, maps: dict[str, Tensor]) -> Output:
        """Complete the forward pass from the encoder's feature maps."""

    def get_body_modules(self) -> list[nn.Module]:
        """Return all child modules except the head."""
        return [module for module in self.children() if module is not self.head]

    def build_head(self) -> nn.Module:
        """Return a newly initialized head for this network's features."""
        return nn.Linear(self.feature_dim, self.output_count)


@dataclass(frozen=True)
class GroundTruth:
    """The labels that predictions are scored against. A method never receives them.

    Attributes:
        labels: One entry per sample: a class index, a mask, a clear image or boxes.
        scenes: The input images of a dense kind.
        grid: The sliding-window grid that tiles `scenes`.
        cell_size: The side in label pixels of one position of `scenes`.
        shared_class_count: The number of classes in both domains, or None if the domains have the
            same classes.
        scored_class_count: The number of scored classes, or 0 if the domains have the same classes.
        has_unknown_class: Whether the last scored class represents all target-private classes.
    """

    names: NDArray[Any]
    groups: Ints
    labels: Any
    scenes: Sequence[NDArray[Any]] = ()
    grid: Grid | None = None
    cell_size: int = 1
    shared_class_count: int | None = None
    scored_class_count: int = 0
    has_unknown_class: bool = False

    def take_first(self, count: int) -> Self:
        """Return the ground truth of the first `count` samples."""
        return replace(
            self,
            names=self.names[:count],
            groups=self.groups[:count],
            labels=self.labels[:count],
            scenes=self.scenes[:count],
        )

    def merge_private_classes(self, classes: Ints) -> Ints:
        """Map the indices of all source-private classes to `shared_class_count`."""
        if self.shared_class_count is None:
            return classes
        return classes.clip(max=self.shared_class_count)


class Kind(ABC):
    """The network, loss, prediction and scoring of one type of task.

    Labels are one tensor whose first axis is the batch. Only the kind interprets the other axes.
    """

    def __init__(self, class_count: int) -> None:
        self.class_count = class_count

    @abstractmethod
    def build_network(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> Network:
        """Build the network that `track` specifies.

        Args:
            get_source_statistics: Returns the input normalization. It is called only if no
                pretrained weights define one.
        """

    @abstractmethod
    def loss(self, output: Output, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        """Compute the supervised loss. `weight` has one value per label."""

    @abstractmethod
    def predict(self, output: Output) -> Prediction:
        """Convert a forward pass to class probabilities, with boxes if any, or to an image."""

    def pseudo_labels(self, prediction: Prediction, classes: Tensor) -> Tensor:
        """Build labels in this kind's format from `classes` [N, *U], a class or IGNORE per unit."""
        raise NotImplementedError(f"{type(self).__name__} has no classes")

    def get_unit_labels(self, output: Output, labels: Tensor) -> Tensor:
        """Return the index of each unit's true logit, or IGNORE, with shape [units]."""
        raise NotImplementedError(f"{type(self).__name__} has no classes")

    def match_labels(self, labels: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class of each label, and the class of `reference` at the same location.

        Either may be IGNORE. Where `reference` has no object, its class is `self.class_count`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no classes")

    @abstractmethod
    def consistency(self, student: Output, teacher: Output) -> Tensor:
        """Compute the consistency loss of two spatially aligned passes. `teacher` is detached."""

    @abstractmethod
    def move(self, labels: Tensor, geometry: Tensor) -> Tensor:
        """Return the labels of images that were warped by `geometry` [N, 2, 3]."""

    def resize_labels(self, labels: Tensor, size: int) -> Tensor:
        """Return the labels of images that were resampled to `size` x `size` pixels."""
        return labels

    @abstractmethod
    def predict_constant(self, source_labels: Tensor) -> Prediction:
        """Return the input-independent prediction for one image, used to score a diverged run."""

    @abstractmethod
    def evaluate(
        self, predictions: Iterator[Prediction], ground_truth: GroundTruth, save_array: SaveArray
    ) -> Statistics:
        """Compute the statistics of `predictions`, and save the predictions with `save_array`.

        Args:
            predictions: Batches of the samples in order, or of each scene's windows in order.
        """
