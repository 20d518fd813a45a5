"""Implements the DAFormer training strategy."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Need, Network, option
from geoshift.methods.blocks.feature_maps import list_feature_maps, map_to_units
from geoshift.methods.blocks.sampling import (
    count_source_classes,
    get_augmented_view,
    get_source_labels,
)
from geoshift.methods.blocks.teachers import EvalModeTeacher
from geoshift.methods.blocks.unit_sampling import normalize_columns
from geoshift.methods.self_training.dacs import DACS
from geoshift.tasks.kinds.outputs import Output

# The fraction of a tile that a class must cover for the tile to be sampled for that class.
MIN_TILE_CLASS_FRACTION = 1500 / 512**2
# The fraction of a feature map cell that one class must cover for the distance loss to apply.
MIN_CELL_CLASS_FRACTION = 0.75


class DAFormer(DACS):
    """DACS with rare-class sampling and a feature distance loss to the pretrained encoder."""

    card = Card(
        name="daformer",
        paper="Hoyer et al., 2022, CVPR, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.IMAGES, Need.PIXELS, Need.PROBABILITIES},
        departures="This is the training strategy only. The network and the learning rate warm-up "
        "are the track's. With few classes, the authors' temperature samples only tiles that "
        "contain the rarest. Tasks do not mark their thing classes, so the feature distance "
        "covers all but the most frequent class. Losses are means over labeled pixels. Pasted "
        "classes are sampled for each image, not for the batch. Color jitter and the teacher's "
        "BatchNorm and shortest horizon are as in dacs.",
        revision=2,
    )

    class Options(DACS.Options):
        colour: float = option(0.2, search=(0, 0.5))
        horizon: float = option(0.025, search=(0.0004, 0.1))
        temperature: float = option(0.01, search=(0.005, 1), gt=0)
        distance: float = option(0.005, search=(0, 0.05))

    options: Options

    def prepare(self) -> None:
        counts = count_source_classes(self)
        self.majority_class = int(counts.sum(0).argmax())
        contains_class = (
            counts > MIN_TILE_CLASS_FRACTION * self.context.track.build_grid().size ** 2
        )
        self.sampling_probabilities = compute_sampling_probabilities(
            counts, contains_class, self.options.temperature
        )

    def build(self, network: Network) -> None:
        super().build(network)
        self.pretrained_teacher = EvalModeTeacher(network)

    def losses(self, batch: Batch) -> Losses:
        index = torch.multinomial(
            self.sampling_probabilities, len(batch.labels), replacement=True
        ).numpy()
        view = get_augmented_view(self, self.source, index)
        return super().losses(Batch(view, get_source_labels(self, index, view), batch.target))

    def compute_regularizers(self, source: Output, batch: Batch) -> Losses:
        map_name, images = list_feature_maps(source.maps)[-1], batch.source.images
        pretrained_map = self.pretrained_teacher.network.encoder(images)[map_name]
        differences = map_to_units(source.maps[map_name].float() - pretrained_map.float(), images)
        classes = [label for label in range(self.kind.class_count) if label != self.majority_class]
        masks = torch.stack([batch.labels == label for label in classes], 1).float()
        is_single_class = (
            F.adaptive_avg_pool2d(masks, pretrained_map.shape[2:]).amax(1).flatten()
            >= MIN_CELL_CLASS_FRACTION
        )
        selected = differences.with_weights(is_single_class)
        return {"distance": self.options.distance * selected.mean(selected.features.norm(dim=1))}


def compute_sampling_probabilities(
    counts: Tensor, contains_class: Tensor, temperature: float
) -> Tensor:
    """Return each tile's probability under rare-class sampling, [tiles].

    A class is sampled by its rarity, and then a tile that contains it, uniformly.

    Args:
        counts: The pixel count of each class in each tile, [tiles, classes].
        contains_class: Whether each tile is eligible for each class, [tiles, classes].
        temperature: The softmax temperature. Lower values favor rare classes more.
    """
    if not contains_class.any():
        return normalize_columns(torch.ones(len(counts)))
    class_logits = (1 - normalize_columns(counts.sum(0))) / temperature
    class_probabilities = class_logits.masked_fill(~contains_class.any(0), -torch.inf).softmax(0)
    return normalize_columns(contains_class.float()) @ class_probabilities
